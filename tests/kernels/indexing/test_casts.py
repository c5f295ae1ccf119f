"""The casts that setitem applies to its value."""

import warnings

import numpy as np
import pytest

from support.arrays import DTYPES, FLOAT8, assert_same, placed, values
from support.index_backends import indexing


def cast(ops, array, dtype):
    return indexing(ops).setitem(np.zeros(array.shape, dtype), ..., array)


def numpy_cast(array, dtype):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # of imaginary parts that are dropped
        return array.astype(dtype)


@pytest.mark.parametrize("source", DTYPES)
def test_every_pair(ops, source):
    array = numpy_cast(np.array([0, 1, 2.5, 7, 96, 0.25]), source)
    for target in DTYPES:
        if target == "uint16" and "library" not in vars(ops):
            continue  # Paddle cannot make one
        try:
            result = cast(ops, array, target)
        except pytest.skip.Exception:  # this Paddle lacks one of the two
            continue
        assert_same(result, numpy_cast(numpy_cast(array, "float64"), target))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", *FLOAT8])
def test_rounding_at_every_value_and_tie(ops, dtype):
    width = np.dtype(dtype).itemsize
    every = np.arange(256**width, dtype=f"u{width}").view(dtype)[:: 1 if width == 1 else 7]
    wide = numpy_cast(every, "float32")
    assert_same(cast(ops, every, "float32"), wide)
    finite = np.unique(wide[np.isfinite(wide)])
    ties = finite[:-1] / 2 + finite[1:] / 2
    near = [np.nextafter(ties, side, dtype="float32") for side in (-np.inf, np.inf)]
    with np.errstate(over="ignore"):
        beyond = finite[-1] * np.linspace(1, 1.3, 50, dtype="float32")
    probes = np.concatenate([wide, ties, *near, beyond])
    assert_same(cast(ops, probes, dtype), numpy_cast(probes, dtype))


def test_wide_values_round_once(ops):
    above_a_tie = np.array([1 + 2.0**-11 + 2.0**-40, 1 + 3 * 2.0**-11 - 2.0**-40, 1e300, 1e-300])
    assert cast(ops, above_a_tie, "float16").tolist() == [1 + 2.0**-10, 1 + 2.0**-10, np.inf, 0]
    assert cast(ops, np.array([2**60 + 2**36 + 1]), "float32").tolist() == [2.0**60 + 2.0**37]


def test_integers_wrap_and_floats_truncate(ops):
    array = values(600, "int64")
    assert_same(cast(ops, placed(array, [3], shift=1), "int16"), array.astype("int16"))
    floats = np.array([2.7, -2.7, 300, np.nan, np.inf, 1e20])
    assert cast(ops, floats, "int32").tolist() == [2, -2, 300, *[-(2**31)] * 3]
    assert cast(ops, floats, "int64").tolist() == [2, -2, 300, *[-(2**63)] * 3]
    assert cast(ops, floats, "uint8").tolist() == [2, 254, 44, 0, 0, 0]
    assert cast(ops, np.array([0, -0.0, 0.5, np.nan, 1j]), "bool").tolist() == [0, 0, 1, 1, 1]
