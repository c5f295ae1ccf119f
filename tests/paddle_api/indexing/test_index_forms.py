"""Indices and values in the forms that people pass."""

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support.arrays import arange, assert_same, placed
from support.paddle_backend import to_array, to_tensor

T = paddle.to_tensor
X = arange(3, 4)


@pytest.mark.parametrize(
    "index",
    [
        [2, 0],
        [[0, 1], [1, 2]],
        ((0, 1),),
        range(2),
        [],
        ([], []),
        [True, False, True],
        [True, 2],
        np.int8(-1),
        np.True_,
        np.array(False),
        np.array(1, "uint64"),
        np.array([2, 0], "uint8"),
        np.array([2, 0], ">i4"),
        np.array([2, 0], "longlong"),
        np.array([[0, 1], [2, 0]]).T,
        X > 4,
        (slice(np.int32(1), np.array(3)), [0, 1]),
        slice(True, None),
        (),
    ],
    ids=repr,
)
def test_numpy_forms(index, route):
    assert_same(so.getitem(T(X), index).numpy(), X[index])
    expected = X.copy()
    expected[index] = -1
    assert_same(so.setitem(T(X), index, -1).numpy(), expected)


def test_tensors_inside_slices_and_lists(route):
    assert_same(so.getitem(T(X), slice(T([2]), T(0, "int32"), T(-1))).numpy(), X[2:0:-1])
    assert_same(so.getitem(T(X), [T(2), 0, T(1, "int32")]).numpy(), X[[2, 0, 1]])
    assert_same(so.getitem(T(X), [T([2]), T([0])]).numpy(), X[[[2], [0]]])
    assert so.setitem(T([0.0, 0.0]), ..., [T(1.5), 2]).tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("dtype", "value", "stored"),
    [
        ("int64", 2**53 + 1, 2**53 + 1),
        ("int64", np.int64(2**53 + 1), 2**53 + 1),
        ("int64", [2**53 + 1, 0.5], [2**53 + 1, 0]),
        ("int64", 2**70 + 5, 5),
        ("int64", [2**63, -1], [-(2**63), -1]),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("uint8", -1, 255),
        ("uint8", (300, True), [44, 1]),
        ("int32", -2.7, -2),
        ("float64", 0.1, 0.1),
        ("float64", 2**70, 2.0**70),
        ("float64", np.array([2**63, 1], "uint64"), [2.0**63, 1]),
        ("float32", np.float16(1.5), 1.5),
        ("float32", np.array([1, 2], "bfloat16"), [1, 2]),
        ("float32", np.array([1, 2], "uint16"), [1, 2]),
        ("float32", np.array([1, 0, 2], ">f8")[::2], [1, 2]),
        ("float32", [[[1, 2]]], [1, 2]),
        ("float32", placed(np.array([1.0, 2.0]), shift=1), [1, 2]),
        ("float32", range(2), [0, 1]),
        ("float16", 1e6, np.inf),
        ("bool", 2**64, True),
        ("bool", 0.5, True),
        ("complex64", 1 + 2j, 1 + 2j),
        ("complex128", [0.1j, 3], [0.1j, 3]),
    ],
    ids=repr,
)
def test_values(dtype, value, stored, route):
    result = so.setitem(to_tensor(np.zeros(2, dtype)), slice(None), value)
    assert_same(to_array(result), np.broadcast_to(np.array(stored, dtype), 2))


def _holds_itself():
    nested = []
    nested.append(nested)
    return nested


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (1.0, TypeError),
        ("a", TypeError),
        ({0}, TypeError),
        ([0.5], TypeError),
        ([slice(None), 0], TypeError),
        (slice(1.0, 2), TypeError),
        (slice(T(1.0), 2), TypeError),
        (T(1.0), TypeError),
        (slice(T([0, 1]), 2), ValueError),
        ([[0], [0, 1]], ValueError),
        ([T([0]), T([0, 1])], ValueError),
        (_holds_itself(), ValueError),
        (np.zeros([1] * 10, int), ValueError),
        (2**70, IndexError),
        ([2**70], IndexError),
        (np.array([2**64 - 1], "uint64"), IndexError),
        (T(3), IndexError),
        ((True,) * 33, IndexError),
    ],
    ids=lambda case: getattr(case, "__name__", type(case).__name__),
)
def test_bad_indices(index, error, route):
    x = T(X)
    with pytest.raises(error, match="getitem: "):
        so.getitem(x, index)
    with pytest.raises(error, match="setitem: "):
        so.setitem(x, index, 0)
    assert_same(x.numpy(), X)
    assert x.inplace_version == 0


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (None, TypeError),
        ("1", TypeError),
        (1j, TypeError),
        ([1, None, 2, 3], TypeError),
        (np.array(["a"]), TypeError),
        ([[1], [1, 2]], ValueError),
        (10**400, ValueError),
    ],
    ids=lambda case: getattr(case, "__name__", type(case).__name__),
)
def test_bad_values(value, error, route):
    with pytest.raises(error, match="setitem: value"):
        so.setitem(T(X), 0, value)


def test_a_released_buffer():
    buffer = memoryview(np.zeros(4, "int64"))
    buffer.release()
    with pytest.raises(ValueError, match="released"):
        so.getitem(T(X), buffer)


def test_x_must_be_a_tensor(route):
    for call in (
        lambda: so.getitem(X, 0),
        lambda: so.getitem(X, [0]),
        lambda: so.setitem(X, 0, 1),
        lambda: so.masked_select(X, T(True)),
        lambda: so.as_strided(X, [1], [1]),
    ):
        with pytest.raises(TypeError, match="x must be a Tensor, got"):
            call()
