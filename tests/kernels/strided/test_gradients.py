import numpy as np
import pytest

from support import reference
from support.arrays import COMPLEX, FLOATS, VIEWS, assert_same, values

GATHERS = [
    ("slice", ([0, 2], [1, -4], [9, -1]), lambda x: x[1:, :, -4:-1]),
    ("slice", ([1], [3], [3]), lambda x: x[:, 3:3]),
    ("strided_slice", ([2, 1], [-1, 0], [-99, 5], [-2, 3]), lambda x: x[:, :5:3, ::-2]),
    ("broadcast_read", ([2, 4, 5, 6],), lambda x: np.broadcast_to(x, (2, 4, 5, 6))),
    ("broadcast_read", ([0, 4, 5, 6],), lambda x: np.broadcast_to(x, (0, 4, 5, 6))),
    *[
        ("strided_read", window, lambda x, window=window: reference.strided_read(x, *window))
        for window in [
            ([6, 20], [1, 6], 0),
            ([9, 7], [2, 1], 3),
            ([3, 4, 5], [0, -3, 2], 50),
            ([2, 2], [7, -7], 7),
            ([], [], 5),
        ]
    ],
]


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
@pytest.mark.parametrize(("op", "arguments", "gather"), GATHERS)
def test_gathers(ops, op, arguments, gather, dtype):
    for view in ("dense", "transposed", "odd_byte"):
        x = VIEWS[view](values((4, 5, 6), dtype))
        grad = VIEWS[view](values(gather(x).shape, dtype, seed=1))
        assert_same(
            ops.gradient(op, x, grad, *arguments), reference.gather_gradient(gather, x, grad)
        )
        if grad.size:
            assert_same(ops.tangent(op, x, x, *arguments), gather(x))


def test_broadcast_over_inner_axes(ops):
    x, grad = values((3, 1, 1), "float32"), values((2, 3, 1, 40), "float32")
    expected = grad.sum((0, 3)).reshape(3, 1, 1)
    assert_same(ops.gradient("broadcast_read", x, grad, grad.shape), expected)


def test_many_overlapping_half_gradients_add_up(ops):
    x, grad = np.zeros(3, "bfloat16"), np.ones((1024, 2), "bfloat16")
    expected = np.array([0, 1024, 1024], "bfloat16")
    assert_same(ops.gradient("strided_read", x, grad, [1024, 2], [0, 1], 1), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["sum", "max", "min"])
@pytest.mark.parametrize(("axis", "keepdim"), [([1], False), ([0, 2], True), ([0, 1, 2], False)])
def test_reductions(ops, op, axis, keepdim, dtype):
    # Every extreme is reached exactly four times, so that its shares are exact.
    rng = np.random.default_rng(0)
    distinct = rng.permutation(30).reshape(2, 3, 5)
    x = np.repeat(distinct, 4, axis[-1]).astype(dtype)
    if op != "sum":
        x[x == 7] = np.nan
    weights = reference.reduce_weights(x, axis, op)
    for view in ("dense", "alternating", "odd_byte"):
        grad = values(weights.sum(tuple(axis), keepdims=keepdim).shape, dtype)
        spread = grad if keepdim else np.expand_dims(grad, tuple(axis))
        actual = ops.gradient("reduce_read", VIEWS[view](x), VIEWS[view](grad), axis, op, keepdim)
        assert_same(actual, (weights * spread.astype(float)).astype(dtype))

        change = values(x.shape, dtype, seed=2)
        actual = ops.tangent("reduce_read", VIEWS[view](x), change, axis, op, keepdim)
        expected = (weights * change.astype(float)).sum(tuple(axis), keepdims=keepdim)
        assert_same(actual, np.asarray(expected).astype(dtype))
