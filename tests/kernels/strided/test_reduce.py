import itertools

import numpy as np
import pytest

from support import reference
from support.arrays import COMPLEX, FLOATS, REALS, VIEWS, assert_same, values

OPS = ["sum", "max", "min"]


def check(ops, x, axis, op, keepdim=False):
    assert_same(ops.reduce_read(x, axis, op, keepdim), reference.reduce_read(x, axis, op, keepdim))


def subsets(rank):
    return [list(axes) for n in range(rank + 1) for axes in itertools.combinations(range(rank), n)]


@pytest.mark.parametrize("dtype", REALS + COMPLEX)
def test_every_dtype_and_view(ops, dtype):
    axes = itertools.cycle([None, [0], [1], [-1], [0, 2]])
    for view, op in itertools.product(VIEWS.values(), OPS[:1] if dtype in COMPLEX else OPS):
        check(ops, view(values((3, 17, 70), dtype)), next(axes), op)


@pytest.mark.parametrize("view", VIEWS)
def test_every_set_of_axes(ops, view):
    x = VIEWS[view](values((3, 18, 2, 35), "int32"))
    for i, axes in enumerate(subsets(4)):
        check(ops, x, axes, OPS[i % 3], keepdim=i % 2 == 1)


@pytest.mark.parametrize("rank", range(10))
def test_every_rank(ops, rank):
    x = VIEWS["cropped"](values((2,) * rank, "complex64"))
    for axes in (None, [], list(range(0, rank, 2))):
        check(ops, x, axes, "sum")


@pytest.mark.parametrize(
    "shape",
    [(300_007,), (100_003, 3), (3, 100_003), (4099, 70), (70, 4099), (40, 9001), (5, 2003, 33)],
)
def test_long_axes(ops, shape):
    for axes in subsets(len(shape))[1:]:
        check(ops, values(shape, "float32"), axes, "sum")
        check(ops, values(shape, "int16"), axes, "min")


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_runs_around_every_vector_length(ops, dtype):
    operations = itertools.cycle(OPS)
    for length, count in itertools.product((7, 8, 9, 16, 31, 63, 64, 65, 259), (1, 3, 4, 39)):
        for view in ("dense", "step2"):
            check(ops, VIEWS[view](values((count, length), dtype)), [1], next(operations))
            check(ops, VIEWS[view](values((count, length), dtype)), [0], next(operations))


@pytest.mark.parametrize("shape", [(20_011, 3, 3), (20_011, 5), (3, 40_009)])
def test_short_or_strided_axes_of_a_long_tensor(ops, shape):
    for axes in subsets(len(shape))[1:]:
        check(ops, values(shape, "uint8"), axes, "max")
        check(ops, VIEWS["step2"](values(shape, "int16")), axes, "sum")


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_propagates_from_any_position(ops, dtype):
    x = values((70, 70), dtype)
    x[np.arange(0, 70, 2), np.arange(0, 70, 2)] = np.nan
    x[1, :] = -np.inf
    x[3, 5] = np.inf
    for op, axis in itertools.product(OPS, ([0], [1], None)):
        check(ops, x, axis, op)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_half_value_survives_and_sums_round_to_nearest(ops, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    check(ops, every[:, None], [1], "max")
    pairs = np.stack([every, np.roll(every, 1537)])
    with np.errstate(all="ignore"):
        expected = pairs.astype(np.float32).sum(0).astype(dtype)
    assert_same(ops.reduce_read(pairs, [0], "sum", False), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_small_terms_are_not_lost(ops, dtype):
    x = np.ones((5000, 40), dtype)
    x[0] = 2**24 if dtype == "float32" else 2048
    check(ops, x, [0], "sum")
    check(ops, x.T.copy(), [1], "sum")


def test_any_bool_byte_is_one(ops):
    x = np.arange(1, 201, dtype=np.uint8).view(bool)
    assert ops.reduce_read(x, None, "sum", False) == 200
    assert ops.reduce_read(x, None, "min", False).view(np.uint8) == 1


def test_no_elements(ops):
    x = np.zeros((3, 0, 2), "float32")
    for axes in subsets(3):
        check(ops, x, axes, "sum")
    check(ops, x, [0], "max")
    with pytest.raises(ValueError, match="reduce_read: max and min need at least one element"):
        ops.reduce_read(x, [1], "max", False)


@pytest.mark.parametrize(
    ("dtype", "axis", "op", "error", "message"),
    [
        ("float32", [2], "sum", ValueError, r"axis must lie in \[-2, 2\)"),
        ("float32", [0, -2], "sum", ValueError, "axis must name each axis once"),
        ("float32", [0], "mean", ValueError, "op must be 'sum', 'max' or 'min', got 'mean'"),
        ("complex64", [0], "max", TypeError, "x must have a real dtype .* got complex64"),
        ("float8_e5m2", [0], "sum", TypeError, "x must not have a float8 dtype"),
    ],
)
def test_bad_input(ops, dtype, axis, op, error, message):
    with pytest.raises(error, match=f"reduce_read: {message}"):
        ops.reduce_read(np.ones((2, 3), dtype), axis, op, False)
