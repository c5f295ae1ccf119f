import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support import reference
from support.arrays import arange, assert_same, values

T = paddle.to_tensor
WINDOWS = [
    ([3, 3], [1, 1], 0),
    ([2, 3], [-5, 2], 7),
    ([4], [0], 15),
    ([], [], 3),
    ([1], [2**62], 2),
]


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_values_and_gradients(window, dtype, route):
    array = values((4, 4), dtype)
    x = T(array, stop_gradient=False)
    result = so.as_strided(x, *window[:2], window[2] * array.itemsize)
    assert_same(result.numpy(), reference.strided_read(array, *window))
    grad, expected = values(window[0], dtype, seed=1), np.zeros(16, dtype)
    np.add.at(expected, reference.strided_read(np.arange(16), *window), grad)
    assert_same(paddle.grad(result, x, T(grad))[0].numpy().ravel(), expected)


def test_the_offset_counts_bytes_from_the_start_of_the_storage():
    x = T(arange(6))
    view = so.as_strided(so.getitem(x, slice(4, None)), [2], [2], 4)
    assert view.tolist() == [1, 3]
    so.setitem(view, 0, -1)
    assert (x.tolist()[1], x.inplace_version) == (-1, 1)
    words = T(np.arange(8, dtype="uint8").view("int16"))
    assert so.as_strided(words, [2], [1], 1).tolist() == [0x0201, 0x0403]


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (lambda x: x.t(), [[0, 1, 2], [1, 0, 0]]),
        (lambda x: so.getitem(x, 1), [[0, 0, 0], [1, 0, 0]]),
        (lambda x: so.getitem(x, (..., slice(None, None, -2))), [[0, 0, 2], [1, 0, 0]]),
        (lambda x: so.as_strided(x, [4, 3], [0, 1]), [[0, 1, 2], [0, 0, 0]]),
        (lambda x: so.as_strided(x, [2, 3], [1, 1]), [[0, 1, 2], [1, 0, 0]]),
    ],
)
def test_gradients_reach_the_base_of_a_view(view, expected):
    x = T(arange(2, 3), stop_gradient=False)
    so.as_strided(view(x), [2, 2], [1, 1], 4).sum().backward()
    assert x.grad.tolist() == expected


@pytest.mark.parametrize(
    "window",
    [
        ([64, 64], [64, 1], 0),
        ([2], [-1], 0),
        ([2], [1], -4),
        ([1], [1], 2**63 - 4),
        ([3], [2**62], 0),
        ([2, 2], [2**63 - 1, 2**63 - 1], 8),
        ([2**62, 4], [0, 0], 0),
        ([-1], [1], 0),
        ([2], [1, 1], 0),
    ],
    ids=str,
)
def test_bad_windows(window, route):
    with pytest.raises(ValueError, match="strided"):
        so.as_strided(T(arange(16)), *window)


def test_edges_of_the_storage(place):
    x = T(arange(1024))  # a size that no allocator rounds up
    assert so.as_strided(x, [1], [1], 4092).tolist() == [1023]
    assert so.as_strided(x, [0, 5], [1, 2**60], 10**9).shape == [0, 5]
    with pytest.raises(ValueError, match="4096 bytes"):
        so.as_strided(x, [1], [1], 4093)
    with pytest.raises(ValueError, match="0 bytes"):
        so.as_strided(paddle.zeros([0]), [1], [1])
    x.stop_gradient = False
    with pytest.raises(ValueError, match="fall on an element"):
        so.as_strided(x, [1], [1], 2)
