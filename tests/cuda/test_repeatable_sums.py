"""Under Paddle's deterministic flag, a sum does not depend on the order in which threads run."""

import numpy as np
import pytest

from native import gathers


@pytest.fixture
def repeatable(ops):
    ops.library.safeops_want_repeatable_sums(1)
    yield
    ops.library.safeops_want_repeatable_sums(0)


@pytest.mark.parametrize("columns", [1, 40])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_terms_are_added_in_the_order_of_the_index(ops, repeatable, dtype, columns):
    rng = np.random.default_rng(0)
    index, x = rng.integers(0, 3, 700), np.zeros((3, columns), dtype)
    terms = (rng.normal(size=(700, columns)) * 10.0 ** rng.integers(-6, 6, (700, 1))).astype(dtype)
    expected = x.copy()
    np.add.at(expected, index, terms)
    np.testing.assert_array_equal(gathers.call(ops, "index_add", x, index, 0, terms), expected)
    gradient = gathers.derivative(ops, "gather", "x", "gradient", terms, x, index)
    np.testing.assert_array_equal(gradient, expected)


@pytest.mark.parametrize(("dtype", "total"), [("float64", "float64"), ("float16", "float32")])
def test_overlapping_frames_are_added_in_order(ops, repeatable, dtype, total):
    rng = np.random.default_rng(0)
    frames = (rng.normal(size=(40, 50)) * 10.0 ** rng.integers(-3, 3, (40, 1))).astype(dtype)
    expected = np.zeros(89, total)
    for start, frame in enumerate(frames):
        expected[start : start + 50] += frame
    gradient = gathers.derivative(ops, "unfold", "x", "gradient", frames, np.zeros(89), 0, 50, 1)
    np.testing.assert_array_equal(gradient, expected.astype(dtype), strict=True)
