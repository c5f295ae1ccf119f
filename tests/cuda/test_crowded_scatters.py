"""Scatters whose entries crowd into few places, on each side of the limits between kernels."""

import numpy as np
import pytest

from native import gathers
from records import gather_scatter
from support.arrays import VIEWS, assert_same, values

RNG = np.random.default_rng(0)


def small_numbers(shape, dtype):
    """Their sums are exact in any order."""
    return RNG.integers(-4, 5, shape).astype(dtype)


def skewed(count, size):
    """Half of the entries name one place, as a padding token does. The last place has none."""
    return np.where(RNG.random(count) < 0.5, 1, RNG.integers(0, size - 1, count))


def check(ops, x, index, value, reduce, includes_self):
    arguments = x, index, value, 0, reduce, includes_self
    expected = gather_scatter.put_along_axis(*arguments)
    assert_same(gathers.call(ops, "put_along_axis", *arguments), expected)


@pytest.mark.parametrize("includes_self", [True, False])
@pytest.mark.parametrize("reduce", ["add", "mean", "amin", "amax"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64", "int16"])
def test_single_elements(ops, dtype, reduce, includes_self):
    index = np.stack([skewed(300, 9) for _ in range(3)], 1)
    x = VIEWS["alternating"](small_numbers((9, 3), dtype))
    check(ops, x, index, small_numbers(index.shape, dtype), reduce, includes_self)


@pytest.mark.parametrize("reduce", ["amin", "amax"])
@pytest.mark.parametrize("dtype", ["float16", "float64", "int32", "int64"])
def test_extremes_of_the_dtype(ops, dtype, reduce):
    if "int" in dtype:
        special = [np.iinfo(dtype).min, -1, 0, np.iinfo(dtype).max]
    else:
        special = [-np.inf, np.inf, np.nan, -np.nan, np.finfo(dtype).min, -1, 0]
    pairs = np.array([(a, b) for a in special for b in special], dtype)
    index = np.arange(pairs.size) // 2
    check(ops, np.ones(len(pairs), dtype), index, pairs.ravel(), reduce, False)


@pytest.mark.parametrize("count", [128, 129, 700])
@pytest.mark.parametrize("columns", [17, 18, 43])
def test_rows_in_long_segments(ops, columns, count):
    x, rows = small_numbers((9, columns), "float16"), small_numbers((count, columns), "float16")
    for index in skewed(count, 9), np.full(count, 3):
        expected = x.astype("float32")
        np.add.at(expected, index, rows)
        assert_same(gathers.call(ops, "index_add", x, index, 0, rows), expected.astype("float16"))


def test_an_in_place_scatter_into_a_large_tensor_takes_little_scratch(ops, scratch):
    x, index = np.zeros(100_000, "float32"), np.arange(50)
    arguments = ops, "put_along_axis", x, index, x[:50], 0, "amax"
    assert scratch(gathers.call, *arguments) <= 48 * len(index) + 64
    assert scratch(gathers.call, *arguments[:2], x[:100], *arguments[3:]) <= 16 * len(index) + 64


@pytest.mark.parametrize("count", [2, 1023, 1024, 1025])
def test_the_last_write_wins(ops, count):
    x, index = np.zeros(count, "int32"), RNG.integers(0, count // 2, count)
    check(ops, x, index, np.arange(1, count + 1, dtype="int32"), "assign", True)


def test_indices_of_several_axes_need_no_table(ops, cost, scratch, deferred):
    x, index = values((40, 30), "float32"), RNG.integers(0, 30, (40, 5))
    assert cost(gathers.call, ops, "take_along_axis", x, index, 1) == (1, 0)
    assert scratch(gathers.call, ops, "take_along_axis", x, index, 1) == 0
    assert cost(gathers.call, ops, "put_along_axis", x, index, x[:, :5].copy(), 1) == (3, 0)
