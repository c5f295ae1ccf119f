"""``x[index]`` and ``x[index] = value``."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle

from ..._aliasing import source_lines, trace
from ..._native import index_forms
from ..._tensors import dtype_name, is_tensor
from . import advanced, basic, plain, static_writes, stock, tensors
from .selection import Selection, is_whole, select, spelled_out


def getitem(x: Any, indices: Any) -> Any:
    if not stock.is_dense(x):
        raise stock.is_right()
    selection = select("getitem", list(x.shape), indices)
    if not plain.is_plain_read(x, indices, selection):
        return read(x, selection)
    if plain.trips_over_ellipsis(indices):
        return stock.read(x, spelled_out("getitem", x.ndim, indices))
    raise stock.is_right()


def setitem(x: Any, indices: Any, values: Any) -> Any:
    if not stock.is_dense(x):
        raise stock.is_right()
    new = written(x, indices, values)
    if new is x:
        return x
    building = trace.current()
    if building:
        return building.write(x, new)
    # In the older kind of graph this is paddle.static.setitem, which leaves x as it is.
    is_write = static_writes.is_on() and not isinstance(x, paddle.static.Variable)
    return static_writes.write(x, new) if is_write else new


def written(x: Any, indices: Any, values: Any) -> Any:
    """A changed copy of ``x``, or ``x`` itself if nothing is selected."""
    selection = select("setitem", list(x.shape), indices)
    value = index_forms.to_value("setitem", values, dtype_name(x))
    value = value if is_tensor(value) else np.asarray(value)
    if _lines_up_with_x(x, selection, value):
        mask = selection.terms[0].array
        mask = mask if is_tensor(mask) else tensors.constant(mask)
        spread = tensors.broadcast(
            tensors.with_rank(_as_tensor(value, x), x.ndim), tensors.sizes(x)
        )
        return tensors.cast(paddle.where(mask, spread, tensors.widened(x)), dtype_name(x))
    _check_value(value, selection.shape)
    if 0 in value.shape or not plain.is_plain_write(x, indices, selection, value):
        return _write(x, selection, value)
    if plain.trips_over_ellipsis(indices):
        indices = spelled_out("setitem", x.ndim, indices)
    elif _is_plain_value(values, x, selection) and not any(map(is_tensor, selection.cuts)):
        return stock.write(x, indices, values)
    indices = _with_safe_positions(x, indices, selection)
    return stock.write(x, indices, tensors.cast(_as_tensor(value, x), dtype_name(x)))


def read(x: Any, selection: Selection) -> Any:
    shape = selection.shape
    # Older versions refuse most ops on empty tensors.
    if not stock.TAKES_ANY_BOUNDS and 0 in shape and min(shape) >= 0:
        return tensors.zeros(shape, dtype_name(x))
    result = basic.read(tensors.widened(x), selection.cuts)
    if selection.terms:
        result = advanced.read(result, selection)
    else:
        result = tensors.insert_axes(result, selection.new_axes)
    return tensors.cast(result, dtype_name(x))


def _with_safe_positions(x: Any, indices: Any, selection: Selection) -> Any:
    if not any(map(is_tensor, selection.cuts)):
        return indices
    cuts = enumerate(selection.cuts)
    positions = (basic.safe_position(cut, x, axis) for axis, cut in cuts if is_tensor(cut))
    entries = indices if isinstance(indices, tuple) else (indices,)
    return tuple(next(positions) if is_tensor(e) and e.ndim == 0 else e for e in entries)


def _write(x: Any, selection: Selection, value: Any) -> Any:
    if 0 in selection.shape or 0 in value.shape:
        return x
    wide, cuts, value = tensors.widened(x), selection.cuts, _as_tensor(value, x)
    if selection.terms:
        rank = max(value.ndim, len(selection.shape))
        value = advanced.write(basic.read(wide, cuts), selection, tensors.with_rank(value, rank))
        if all(map(is_whole, cuts)):
            return tensors.cast(value, dtype_name(x))
    else:
        value = _for_slices(value, wide, selection)
    result = basic.write(wide, cuts, value) if x.ndim else paddle.assign(value)
    return tensors.cast(result, dtype_name(x))


def _for_slices(value: Any, x: Any, selection: Selection) -> Any:
    rank, shape = len(selection.shape), selection.sliced_shape
    if value.ndim > rank or x.ndim > stock.MAX_RANK:
        value = tensors.with_rank(value, rank)
    lacking = rank - value.ndim
    value = tensors.drop_axes(value, [a - lacking for a in selection.new_axes if a >= lacking])
    if not plain.has_faulty_gradient(value, shape):
        return value
    full = tensors.sizes(basic.read(x, selection.cuts)) if -1 in shape else shape
    return tensors.broadcast(tensors.with_rank(value, len(shape)), full)


def _as_tensor(value: Any, x: Any) -> Any:
    """Cast as a write to ``x`` does, and then widened."""
    dtype = dtype_name(x)
    if not is_tensor(value):
        if value.dtype.kind == "c" and not dtype.startswith(("complex", "bool")):
            value = value.real
        with np.errstate(all="ignore"):
            value = tensors.constant(value.astype("float32" if dtype == "bfloat16" else dtype))
    elif value is x:  # which set_value, if it comes to run in place, would read while it writes
        value = paddle.assign(value)
    return tensors.widened(tensors.cast(value, dtype))


def _check_value(value: Any, target: list[int]) -> None:
    shape = list(value.shape)
    padded = [1] * (len(shape) - len(target)) + target
    if any(
        size not in (1, -1, full) and full >= 0 for size, full in zip(shape[::-1], padded[::-1])
    ):
        raise ValueError(f"setitem: value must broadcast to {target}, got {shape}")


def _is_plain_value(value: Any, x: Any, selection: Selection) -> bool:
    if is_tensor(value):
        return True
    if not isinstance(value, (bool, int, float, complex, np.ndarray)):
        return False
    array, dtype = np.asarray(value), dtype_name(x)
    if (
        array.dtype.kind == "O"
        or dtype.startswith("complex")  # PIR cannot give such attributes back to Python
        or tensors.exceeds_doubles(array)
        or tensors.has_unloadable_nan(array)
    ):
        return False
    if not selection.terms:
        if not x.stop_gradient and _constants_spoil_gradient(x):
            return False
        return not isinstance(value, np.ndarray) or array.dtype.name == dtype
    # Beside arrays, the value may pass through 32 bits.
    with np.errstate(all="ignore"):
        narrow = array.astype({"i": "int32", "f": "float32"}.get(array.dtype.kind, array.dtype))
    return dtype in ("float16", "bfloat16", "float32") or np.array_equal(narrow, array)


def _constants_spoil_gradient(x: Any) -> bool:
    """In PIR, the op that writes constants passes the gradient on to what it overwrote.

    The bytecode tracer of 2.6 translates its graphs to PIR, and aborts on that gradient.
    """
    return not isinstance(x, paddle.static.Variable) or source_lines.current().is_traced


def _lines_up_with_x(x: Any, selection: Selection, value: Any) -> bool:
    """The convention of 2.6 for a mask of the shape of x, as far as the known sizes decide it."""
    terms, shape = selection.terms, list(value.shape)
    if not (stock.IS_2_6 and len(terms) == 1 and terms[0].is_mask and not selection.kept):
        return False
    if len(terms[0].axes) != x.ndim or len(shape) > x.ndim or all(size == 1 for size in shape):
        return False
    if all(size == 1 for size in shape[:-1]):  # so it might also be one number for each entry
        return bool(shape[-1] == x.shape[-1] >= 0)
    return all(n in (1, -1, full) or full < 0 for n, full in zip(shape[::-1], x.shape[::-1]))
