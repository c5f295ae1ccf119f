"""Test inputs as NumPy arrays. A back end gives its kernels the same strides and alignment."""

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

assert ml_dtypes.bfloat16  # importing it teaches NumPy the names of bfloat16 and float8

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
FLOAT8 = ["float8_e4m3fn", "float8_e5m2"]
REALS = ["bool", *INTEGERS, *FLOATS]
# In the order of DType in safeops/base/dtype.h.
DTYPES = ["bool", *INTEGERS, *FLOAT8, *FLOATS, *COMPLEX]
ONE_PER_WIDTH = ["uint8", "float16", "float32", "int64", "complex128"]


def values(shape, dtype, density=1.0, seed=0):
    """Random values. Floats are small integers, so that their sums are exact in any order."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    if dtype.name in INTEGERS:
        limits = np.iinfo(dtype)
        array = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    elif dtype.name == "bool":
        array = rng.random(shape) < 0.7
    else:
        array = rng.integers(-60, 60, shape)
        if dtype.kind == "c":
            array = array + 1j * rng.integers(-60, 60, shape)
    array = np.array(array).astype(dtype)
    if density < 1:
        array[rng.random(shape) >= density] = 0
    return array


def arange(*shape, dtype="float32"):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def placed(array, strides=None, shift=0):
    """The same values at other element strides, `shift` bytes past a 64-byte boundary.

    Gaps hold non-zero bytes, so that a kernel that reads one gets a wrong answer.
    """
    if strides is None:
        strides = [np.prod(array.shape[axis + 1 :], dtype=int) for axis in range(array.ndim)]
    steps = [int(stride) * array.itemsize for stride in strides]
    reaches = [step * max(size - 1, 0) for step, size in zip(steps, array.shape)]
    buffer = np.full(sum(map(abs, reaches)) + array.itemsize + shift + 64, 0x55, np.uint8)
    first = -buffer.ctypes.data % 64 + shift - sum(reach for reach in reaches if reach < 0)
    view = np.ndarray(array.shape, array.dtype, buffer, first, steps)
    view[...] = array
    return view


def _strides(array, order=None, padding=0, inner=1):
    strides = [0] * array.ndim
    for axis in reversed(order or range(array.ndim)):
        strides[axis] = inner
        inner *= max(array.shape[axis], 1) + padding
    return np.array(strides, dtype=int)


def _rolled(array, shift):
    return placed(array, _strides(array, np.roll(range(array.ndim), shift).tolist()))


def _repeating(array):
    """Changes the values: the first axis repeats its first entry."""
    return np.broadcast_to(array[:1], array.shape) if array.ndim else array


#: Ways to lay out an array.
VIEWS = {
    "dense": placed,
    "offset": lambda a: placed(a, shift=a.itemsize),
    "odd_byte": lambda a: placed(a, shift=3),
    "cropped": lambda a: placed(a, _strides(a, padding=3), shift=a.itemsize),
    "step2": lambda a: placed(a, _strides(a, inner=2)),
    "step3": lambda a: placed(a, _strides(a, inner=3)),
    "step5": lambda a: placed(a, _strides(a, inner=5, padding=1), shift=1),
    "reversed": lambda a: placed(a, -_strides(a)),
    "alternating": lambda a: placed(a, _strides(a, padding=1) * (-1) ** np.arange(1, a.ndim + 1)),
    "transposed": lambda a: placed(a, _strides(a, list(range(a.ndim))[::-1])),
    "last_outermost": lambda a: _rolled(a, 1),
    "first_innermost": lambda a: _rolled(a, -1),
    "broadcast": _repeating,
}


def storage(array):
    """The bytes from a non-empty view's lowest element to its highest, and where it starts."""
    reaches = [step * (size - 1) for step, size in zip(array.strides, array.shape)]
    lowest = array[(*(slice(-1, None) if r < 0 else slice(1) for r in reaches), ...)]
    first = lowest.reshape(1).view(np.uint8)
    span = as_strided(first, [sum(map(abs, reaches)) + array.itemsize], [1])
    return span, -sum(reach for reach in reaches if reach < 0)


def assert_same(actual, expected):
    """Equal in shape, dtype and value, where NaN equals NaN."""
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        wide = expected.dtype if expected.dtype.isbuiltin == 1 else np.float32
        np.testing.assert_array_equal(actual.astype(wide), expected.astype(wide))
