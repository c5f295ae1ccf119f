"""Small pieces of graph that hold for any rank, dtype and unknown size."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import paddle

from ..._tensors import dtype_name, is_tensor
from . import stock

#: For dtypes that some kernel lacks, one that all have and that holds the same values.
_WIDER = dict.fromkeys(("bool", "int8", "uint8", "int16"), "int32")
_WIDER |= dict.fromkeys(("float16", "bfloat16"), "float32")


def cast(x: Any, dtype: str) -> Any:
    # The method, since 2.6's paddle.cast refuses int8.
    return x if dtype_name(x) == dtype else x.astype(dtype)


def widened(x: Any) -> Any:
    return cast(x, _WIDER.get(dtype_name(x), dtype_name(x)))


def sizes(x: Any, axes: Iterable[int] | None = None) -> list[Any]:
    """Integers where they are known, and otherwise 0-D int64 tensors."""
    axes = list(range(x.ndim) if axes is None else axes)
    if all(x.shape[axis] >= 0 for axis in axes):
        return [x.shape[axis] for axis in axes]
    shape = cast(paddle.shape(x), "int64")
    shape.stop_gradient = True
    return [x.shape[axis] if x.shape[axis] >= 0 else stock.read(shape, axis) for axis in axes]


def product(factors: Sequence[Any]) -> Any:
    known = math.prod(factor for factor in factors if not is_tensor(factor))
    unknown = [factor for factor in factors if is_tensor(factor)]
    if not unknown:
        return known
    # A Python number would make a scale op, which the Predictor drops after an integer product.
    return functools.reduce(operator.mul, unknown if known == 1 else [*unknown, scalar(known)])


def scalar(value: Any) -> Any:
    return value if is_tensor(value) else paddle.full([], value, "int64")


def from_the_start(positions: Any, size: Any) -> Any:
    """Those that are out of range stay so, even for an op that counts from the end itself."""
    positions = cast(positions, "int64")
    # 2.6 cannot add a number to an empty tensor.
    is_padded = stock.IS_2_6 and list(positions.shape) == [-1]
    if is_padded:
        positions = paddle.concat([positions, paddle.zeros([1], "int64")])
    moved = positions + scalar(size)
    result = paddle.where(paddle.logical_and(positions < 0, moved >= 0), moved, positions)
    return stock.read(result, slice(0, -1)) if is_padded else result


def numbered(shape: Sequence[Any]) -> Any:
    """Each element's row-major position."""
    return reshape(paddle.arange(0, product(shape), dtype="int64"), shape)


def reshape(x: Any, shape: Sequence[Any]) -> Any:
    return x if x.ndim == len(shape) == 1 else paddle.reshape(x, _shape_argument(shape))


def forget_length(x: Any) -> Any:
    """The same 1-D tensor, with a length that shape inference does not know."""
    return paddle.reshape(x, paddle.shape(x))


def zeros(shape: Sequence[Any], dtype: str) -> Any:
    return cast(paddle.zeros(_shape_argument(shape), _WIDER.get(dtype, dtype)), dtype)


def insert_axes(x: Any, axes: Sequence[int]) -> Any:
    """``axes`` rise, and count in the result."""
    if not axes:
        return x
    # Not for a 0-D tensor, to which oneDNN may have given an axis by the time that this runs.
    if x.ndim and x.ndim + len(axes) <= stock.MAX_RANK:
        return paddle.unsqueeze(x, list(axes))
    shape = sizes(x)
    for axis in axes:
        shape.insert(axis, 1)
    return reshape(x, shape)


def drop_axes(x: Any, axes: Sequence[int]) -> Any:
    """They must have size 1 by the time that the graph runs."""
    if not axes:
        return x
    if x.ndim <= stock.MAX_RANK:
        return paddle.squeeze(x, list(axes))
    return paddle.reshape(x, _shape_argument(sizes(x, sorted(set(range(x.ndim)) - set(axes)))))


def with_rank(x: Any, rank: int) -> Any:
    """Adds or drops leading axes of size 1."""
    if x.ndim > rank:
        return drop_axes(x, range(x.ndim - rank))
    return insert_axes(x, range(rank - x.ndim))


def merge_leading(x: Any, count: int) -> Any:
    """Makes one axis of the first ``count``."""
    if count == 0:
        return insert_axes(x, [0])
    return x if count == 1 else paddle.flatten(x, 0, count - 1)


def transpose(x: Any, order: Sequence[int]) -> Any:
    return x if list(order) == sorted(order) else paddle.transpose(x, list(order))


def broadcast(x: Any, shape: Sequence[Any]) -> Any:
    """To a shape of the same rank, in which None keeps a size."""
    if all(n is None or (not is_tensor(n) and n == have) for n, have in zip(shape, x.shape)):
        return x
    if x.ndim > stock.MAX_RANK:  # which expand refuses on 2.6
        ones = [1 if size is None else size for size in shape]
        return x * paddle.ones(_shape_argument(ones), x.dtype)
    full = [sizes(x, [axis])[0] if size is None else size for axis, size in enumerate(shape)]
    return paddle.expand(x, _shape_argument(full))


def stretched(x: Any, shape: Sequence[Any]) -> Any:
    """Repeats the axes that turn out to have size 1, and leaves any other mismatch to the next op.

    So does one of size 1 that should be empty, since tile refuses that.
    """
    repeats = []
    for axis, full in enumerate(shape):
        if full is None or x.shape[axis] not in (1, -1) or (not is_tensor(full) and full <= 1):
            repeats.append(1)
            continue
        full = paddle.maximum(full, scalar(1)) if is_tensor(full) else full
        (size,) = sizes(x, [axis])
        repeats.append(
            paddle.where(size == scalar(1), scalar(full), scalar(1)) if is_tensor(size) else full
        )
    if not any(is_tensor(count) or count > 1 for count in repeats):
        return x
    return cast(paddle.tile(widened(x), _shape_argument(repeats)), dtype_name(x))


def constant(array: np.ndarray[Any, Any]) -> Any:
    """Exact, which stock's constants are not for all 64-bit numbers."""
    if array.size == 0:
        return zeros(array.shape, array.dtype.name)
    if array.ndim == 0:
        return paddle.reshape(constant(array.reshape(1)), [])
    if array.dtype.kind == "c":
        return paddle.complex(constant(array.real), constant(array.imag))
    if array.dtype.name in _WIDER:
        return cast(constant(array.astype(_WIDER[array.dtype.name])), array.dtype.name)
    if has_unloadable_nan(array):
        is_nan = np.isnan(array)
        zero_for_nan = (np.where(is_nan, 0, each).astype(array.dtype) for each in (array, 1))
        return operator.truediv(*map(constant, zero_for_nan))
    if array.dtype == np.int64 and exceeds_doubles(array):
        high = constant(array >> 32) * scalar(2**32)
        return high + constant(array & (2**32 - 1))
    if array.dtype == np.float64 and stock.IS_2_6:  # whose assign rounds to float32
        flat = stock.write(paddle.zeros([array.size], "float64"), slice(0, None), array.ravel())
        result = reshape(flat, array.shape)
    else:
        result = paddle.assign(np.ascontiguousarray(array))
    result.stop_gradient = True
    return result


def has_unloadable_nan(array: np.ndarray[Any, Any]) -> bool:
    """Paddle 3 saves a model with NaN among its constants, and then cannot load it."""
    return not stock.IS_2_6 and array.dtype.kind == "f" and bool(np.isnan(array).any())


def exceeds_doubles(array: np.ndarray[Any, Any]) -> bool:
    return array.dtype.kind in "iu" and bool(((array > 2**53) | (array < -(2**53))).any())


def _shape_argument(shape: Sequence[Any]) -> list[Any]:
    # 2.6 turns the integers among tensors into int32, and wants one dtype.
    return [cast(n, "int32") if stock.IS_2_6 and is_tensor(n) else n for n in shape]
