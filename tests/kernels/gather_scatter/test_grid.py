"""Each row of the grid, for every dtype and layout, against NumPy and finite differences."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from native import gathers
from native.gathers import is_native, run
from records import ROWS, gather_scatter
from records.record import positions
from support.arrays import DTYPES, VIEWS, assert_same, values
from support.differences import joined

each_row = pytest.mark.parametrize("row", ROWS, ids=str)


def check(ops, row, arguments):
    result, expected = run(ops, row.op, *arguments), row.reference(*arguments)
    if row.reduction == "mean" and expected.dtype.kind in "fcV":
        # The sums are exact. A narrow mean is rounded twice, and a complex one in each part.
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        one_ulp = float(ml_dtypes.finfo(expected.dtype).eps)
        return np.testing.assert_allclose(result.astype(complex), expected.astype(complex), one_ulp)
    assert_same(joined(result), joined(expected))


def laid_out(argument, layout):
    if isinstance(argument, tuple):
        return tuple(laid_out(entry, layout) for entry in argument)
    return layout(argument) if isinstance(argument, np.ndarray) else argument


@each_row
def test_dtypes(ops, row):
    for dtype in filter(row.takes, DTYPES if is_native(ops) else ops.dtypes):
        check(ops, row, row.of_dtype(dtype))


@each_row
def test_layouts(ops, row):
    for number, layout in enumerate(VIEWS.values()):
        dtype = ["float32", "float16", "int64"][number % 3]
        check(ops, row, laid_out(tuple(row.of_dtype(dtype)), layout))


@pytest.mark.parametrize("reduce", ["assign", "add", "amax", "mean"])
@pytest.mark.parametrize(("dtype", "columns"), [("float32", 1), ("float16", 150), ("int32", 1)])
def test_many_entries(ops, reduce, dtype, columns):
    """Enough for several threads, radix passes and stretches of a row."""
    count = (6000 if ops.emulated else 90000) // columns
    x, updates = values((count // 3, columns), dtype), values((count, columns), dtype, seed=1)
    if reduce == "mean" and dtype != "int32":  # so that it is exact
        x, updates = np.full_like(x, 3), np.full_like(updates, 3)
    arguments = x, positions(len(x), count, 1), updates, 0, reduce
    assert_same(run(ops, "put_along_axis", *arguments), gather_scatter.put_along_axis(*arguments))


@pytest.mark.parametrize("length", [65, 128, 700, 2049, 8193])
def test_dense_rows_around_the_prefetched_lengths(ops, length):
    x = values((3, 11, length), "uint8")
    for count in (1, 2, 40):
        index = positions(11, count)
        assert_same(run(ops, "index_select", x, index, 1), x[:, index])
        updates, expected = values((count, length), "uint8", seed=1), x[0].copy()
        expected[index] = updates
        assert_same(run(ops, "scatter", x[0], index, updates), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_sums_in_float32(ops, dtype):
    """Adding ones in the dtype itself would stop at 2048, or at 256."""
    x, ones = np.zeros((2, 9), dtype), np.ones((4096, 9), dtype)
    assert run(ops, "index_add", x, np.ones(4096, "int64"), 0, ones)[1].tolist() == [4096] * 9


@pytest.mark.parametrize("reduce", ["amin", "amax"])
def test_nan_wins_an_extreme(ops, reduce):
    x, updates = np.float32([1, np.nan, 3]), np.float32([np.nan, 5, 2, 3])
    result = run(ops, "put_along_axis", x, np.array([0, 0, 1, 2]), updates, 0, reduce)
    assert_same(result, np.float32([np.nan, np.nan, 3]))


@pytest.mark.parametrize("crowd", [0, 0.6], ids=["even", "one crowded place"])
@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
@pytest.mark.parametrize("columns", [1, 2])
def test_a_long_index_into_few_places(ops, index_dtype, crowd, columns):
    """The CPU keeps running totals of single elements, and sorts rows in several rounds."""
    rng, count, places = np.random.default_rng(0), 3000 if ops.emulated else 150_000, 5000
    index = np.where(rng.random(count) < crowd, 77, rng.integers(0, places, count))
    x, updates = np.full(places, -1.0), rng.integers(0, 99, count).astype("float64")
    members, sums = (np.bincount(index, weights, places) for weights in (None, updates))
    expected = np.where(members, sums / np.maximum(members, 1), x)
    x, updates, expected = (np.outer(a, [1, 2][:columns]) for a in (x, updates, expected))
    arguments = x, index.astype(index_dtype)[:, None], updates, 0, "mean", False
    assert_same(run(ops, "put_along_axis", *arguments), expected)


@pytest.mark.parametrize("reduce", ["assign", "mean", "amin", "amax"])
@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize("spacing", [1, 3001], ids=["close places", "far places"])
def test_gradients_with_ties(ops, reduce, own, spacing):
    """The CPU has other loops for places that lie close together."""
    rng = np.random.default_rng(0)
    index = np.r_[1, spacing * rng.integers(0, 9, 60)]
    x, updates = (rng.integers(0, 3, size).astype("float64") for size in (9 * spacing, 61))
    by_x, by_updates = np.ones_like(x), np.zeros_like(updates)
    for place in set(index):
        (entries,) = np.nonzero(index == place)
        members = np.r_[x[place], updates[entries]]
        counted = np.r_[own, entries >= 0]
        if reduce == "assign":
            counted = np.arange(len(members)) == len(entries)
        elif reduce != "mean":
            counted &= members == getattr(np, reduce)(members[counted])
        by_x[place], *by_updates[entries] = counted / counted.sum()
    arguments = x, index, updates, 0, reduce, own
    if is_native(ops):
        gradients = [
            gathers.derivative(ops, "put_along_axis", by, "gradient", np.ones_like(x), *arguments)
            for by in ("x", "value")
        ]
        np.testing.assert_allclose(gradients[1], by_updates)
    else:
        gradients = [ops.gradient("put_along_axis", x, np.ones_like(x), *arguments[1:])]
    np.testing.assert_allclose(gradients[0], by_x)


def test_the_mean_of_integers_is_rounded_down(ops):
    x, index, updates = np.array([[0, 0, -2], [0, 1, 2], [-3, 3, -4]])
    assert run(ops, "put_along_axis", x, index, updates, 0, "mean").tolist() == [-2, 1, -3]


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize(
    "shape", [(3, 1), (300, 1), (3, 40)], ids=["close places", "far places", "rows"]
)
@pytest.mark.parametrize("dtype", ["int64", "bfloat16", "float32", "float64", "complex64"])
def test_a_mean_does_not_overflow(ops, dtype, shape, own):
    """Each shape takes another kernel. The last place has small numbers, beside the huge ones."""
    most = np.iinfo(dtype).max if dtype == "int64" else float(ml_dtypes.finfo(dtype).max)
    half = 2**62 + 1 if dtype == "int64" else most / 2
    groups = [most] * 7, [-half, -most, -half, -most, half, -most, -most], [1, 2, 3, 3, 3, 4, 5]
    places = [0, 1, shape[0] - 1]
    x = np.zeros(shape, dtype)
    x[places] = np.array([group[:1] for group in groups], dtype)
    index = np.tile(places, 6)[:, None]
    updates = np.array(groups, dtype).T[1:].reshape(-1, 1).repeat(shape[1], 1)
    result = run(ops, "put_along_axis", x, index, updates, 0, "mean", own)
    for place, group in zip(places, groups):
        mean = sum(map(Fraction, group[not own :])) / (6 + own)
        if dtype == "int64":
            assert set(result[place].tolist()) == {math.floor(mean)}
        else:
            rounding = 2 * float(ml_dtypes.finfo(dtype).eps)
            np.testing.assert_allclose(result[place].astype(complex), float(mean), rounding)


def _spoiled(argument, position):
    if isinstance(argument, tuple):
        return (_spoiled(argument[0], position), *argument[1:])
    if not (isinstance(argument, np.ndarray) and argument.dtype.kind == "i"):
        return argument
    spoiled = argument.copy()
    spoiled.flat[-1:] = position
    return spoiled


def _has_positions(row):
    index = row.arguments[1][0] if row.op == "index_put" else row.arguments[1]
    is_lenient = row.op == "take" and len(row.arguments) > 2
    return isinstance(index, np.ndarray) and index.dtype != bool and index.size and not is_lenient


@pytest.mark.parametrize("row", list(filter(_has_positions, ROWS)), ids=str)
def test_a_position_out_of_range_is_refused(ops, row):
    for position in 60, -61, 10**9:
        with pytest.raises(IndexError, match=f"index {position} is out of range"):
            run(ops, row.op, *(_spoiled(a, position) for a in row.of_dtype("float32")))
