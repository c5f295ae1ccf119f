"""Brings indices and values into the few forms that the eager bindings and registered ops take.

The bindings call back into this module for any other form.
"""

from __future__ import annotations

import math
import numbers
import operator
from typing import Any, NoReturn

import numpy as np
import paddle

from .._tensors import dtype_name, is_tensor

#: Entries are int, bool, slice, None, Ellipsis, a tensor, or a C-ordered array in a memoryview.
Index = tuple[Any, ...]

#: The most axes that an array may have. Loading the library sets its limit in place of NumPy's.
max_rank = 32

_SEQUENCES = (list, tuple)
_PLAIN = frozenset({int, bool, float})
_KINDS = "integers, slices, None, ..., bools, or arrays of integers or bools"
_READABLE = {"bool", "uint8", "int32", "int64", "float32", "float64", "complex64", "complex128"}


def normalize(op: str, index: Any, argument: str = "index") -> Index:
    entries = index if isinstance(index, tuple) else (index,)
    return tuple(_normalize_entry(op, entry, argument) for entry in entries)


def refuse_uint8(op: str) -> NoReturn:
    raise TypeError(
        f"{op}: a tensor in an index must not be uint8, which NumPy reads as positions and PyTorch "
        "as a mask; say which you mean with astype('int64') or astype('bool')"
    )


def to_positions(op: str, index: Any, argument: str) -> Any:
    """A tensor, or an array in a memoryview, for an op that takes no other kind of index."""
    entry = _normalize_entry(op, index, argument, "integers or bools")
    if is_tensor(entry) or isinstance(entry, memoryview):
        return entry
    if not isinstance(entry, int):
        raise TypeError(f"{op}: {argument} must be a Tensor, an array or a list, got {index!r}")
    # A larger integer is as far out of range as the nearest one that fits.
    return wrap(np.asarray(max(min(entry, 2**63 - 1), -(2**63))))


def to_value(op: str, value: Any, target: str, argument: str = "value") -> Any:
    """A tensor, or an array in a memoryview, that casts to ``target`` as ``value`` does."""
    if is_tensor(value):
        return value
    if _holds_tensor(value):
        return _stack(op, value)
    array = _to_array(op, argument, value)
    if not isinstance(value, (np.ndarray, np.generic)):
        if array.dtype.kind == "c" and not target.startswith(("complex", "bool")):
            raise TypeError(
                f"{op}: {argument} must be real for a tensor of dtype {target}, got complex"
            )
        # NumPy may have rounded large integers to floats, or kept them as objects.
        if array.dtype.kind == "O" or (array.dtype.kind == "f" and (abs(array) >= 2**53).any()):
            array = _exact_array(op, argument, value, target)
    if array.dtype.name not in _READABLE or not array.dtype.isnative:
        array = array.astype(_readable_dtype(op, argument, array.dtype, target))
    return wrap(array)


def _normalize_entry(op: str, entry: Any, argument: str, kinds: str = _KINDS) -> Any:
    if entry is None or entry is ... or isinstance(entry, (bool, slice)) or is_tensor(entry):
        return entry
    if isinstance(entry, np.bool_):
        return bool(entry)
    if not isinstance(entry, np.ndarray) and hasattr(entry, "__index__"):
        return int(operator.index(entry))
    if _holds_tensor(entry):
        return _stack(op, entry)
    array = _to_array(op, argument, entry)
    if array.dtype.kind not in "biu" and array.size:
        if array.dtype.kind == "O" and all(isinstance(e, numbers.Integral) for e in array.flat):
            raise IndexError(f"{op}: index {max(array.flat, key=abs)} is out of range for any axis")
        got = type(entry).__name__ + (f" of {array.dtype}" if array.ndim else "")
        raise TypeError(f"{op}: {argument} must hold {kinds}, got {got}")
    if array.ndim == 0:
        return array.item()
    if array.dtype == np.uint64:  # which must not wrap into a position from the end
        array = np.minimum(array, np.uint64(2**63 - 1))
    return wrap(array if array.dtype in (np.bool_, np.int32) else array.astype("int64", copy=False))


def _to_array(op: str, argument: str, value: Any) -> np.ndarray[Any, Any]:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{op}: {argument} must be a regular array: {error}") from None
    if array.ndim > max_rank:
        raise ValueError(f"{op}: {argument} must have at most {max_rank} axes, got {array.ndim}")
    return array


def wrap(array: np.ndarray[Any, Any]) -> memoryview:
    # The dtype goes by name, because NumPy has two int64 types with different buffer formats.
    wrapped: memoryview = np.require(array, None, ["C", "A"]).view(array.dtype.name).data
    return wrapped


def _readable_dtype(op: str, argument: str, dtype: np.dtype[Any], target: str) -> str:
    if dtype.kind in "iu":
        return "float64" if dtype.name == "uint64" and "int" not in target else "int64"
    if dtype.kind == "c":
        return "complex128"
    if "float" not in dtype.name:  # by name, for bfloat16 and float8
        raise TypeError(f"{op}: {argument} must hold numbers, got {dtype}")
    return "float64"


def _exact_array(op: str, argument: str, value: Any, target: str) -> np.ndarray[Any, Any]:
    objects = np.array(value, object)
    for element in objects.flat:
        if not isinstance(element, (numbers.Real, np.bool_)):
            raise TypeError(f"{op}: {argument} must hold numbers, got {type(element).__name__}")
    if "int" in target and any(isinstance(e, numbers.Integral) for e in objects.flat):
        wrapped = [int(e) % 2**64 if abs(e) < math.inf else 2**63 for e in objects.flat]
        return np.array(wrapped, np.uint64).reshape(objects.shape)
    try:
        return objects.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{op}: {argument} must fit in a float, got a larger integer") from None


def _holds_tensor(value: Any, depth: int = 0) -> bool:
    if not isinstance(value, _SEQUENCES):
        return is_tensor(value)
    if depth > max_rank or _PLAIN.issuperset(map(type, value)):  # a list may hold itself
        return False
    return any(_holds_tensor(element, depth + 1) for element in value)


def _stack(op: str, nested: Any) -> Any:
    """Nested lists with tensors in them as one tensor, through which gradients flow."""
    if is_tensor(nested):
        return nested
    if not _holds_tensor(nested):
        return paddle.to_tensor(_to_array(op, "a list", nested))
    parts = [_stack(op, element) for element in nested]
    if len({tuple(part.shape) for part in parts}) > 1:
        shapes = [list(part.shape) for part in parts]
        raise ValueError(f"{op}: the entries of a list must have one shape, got {shapes}")
    names = {dtype_name(part) for part in parts}
    if len(names) > 1:
        common = np.result_type(*(name.replace("bfloat16", "float32") for name in names))
        parts = [part.astype(common.name) for part in parts]
    return paddle.stack(parts)
