"""Reading and writing through an index or a mask."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from . import _doors, _index
from ._autograd import LinearInput, needs_gradient, record_linear, record_write, zeros
from ._doors import public_op
from ._library import native


@public_op
def getitem(x: Tensor, index: Any) -> Tensor:
    """Return ``x[index]``, by NumPy's rules.

    Integers, slices, ``None`` and ``...`` give a view. Bools, and lists, arrays and tensors of
    integers or bools, give a copy.
    """
    op = "getitem"
    if not _doors.is_eager():
        return _doors.call(op, x, *_index.encode(op, _doors.tensor(op, "x", x), index))
    result = native.getitem(x, index)
    if result is NotImplemented:
        result = native.getitem(x, _index.normalize(op, index))
    if not needs_gradient(x):
        return result
    frozen, shape = _index.freeze(op, index), x.shape
    return record_linear(
        x,
        result,
        lambda change: native.getitem(change, frozen),
        lambda grad: native.getitem_grad(grad, frozen, shape),
    )


@public_op
def setitem(x: Tensor, index: Any, value: Any) -> Tensor:
    """Do ``x[index] = value``, by NumPy's rules, and return ``x``.

    The value is broadcast and cast to the dtype of ``x``. Of writes to one place, the last wins.
    In a static graph ``x`` stays as it was, and only the returned tensor has the write.
    """
    op = "setitem"
    _doors.tensor(op, "x", x)
    if not _doors.is_eager():
        return _registered_setitem(x, index, value)

    is_tracked = needs_gradient(x) or (isinstance(value, Tensor) and needs_gradient(value))
    if not is_tracked and native.setitem(x, index, value) is x:
        return x
    value = _index.to_value(op, value, _index.dtype_name(x))
    if needs_gradient(x) and x.is_leaf:
        raise ValueError(
            f"{op}: x must not be a leaf that needs a gradient; write under paddle.no_grad()"
        )
    tracks_value = isinstance(value, Tensor) and needs_gradient(value)
    if not (needs_gradient(x) or tracks_value) or not _index.has_gradients(x):
        return native.setitem(x, _index.normalize(op, index), value)

    frozen = _index.freeze(op, index)
    native.setitem(x, frozen, value)
    inputs = []
    if needs_gradient(x):

        def clear(grad: Tensor) -> Tensor:
            return native.setitem_grad(grad, frozen)

        inputs.append(LinearInput(x, clear, clear))
    if tracks_value:
        inputs.append(_written_value(x, frozen, value))
    return record_write(x, inputs)


@public_op
def masked_select(
    x: Tensor, mask: Tensor, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Return the elements of ``x`` where the bool ``mask`` is set, in row-major order.

    The two are broadcast together. ``out`` receives the result.
    """
    op = "masked_select"
    if out is not None and not _doors.tensor(op, "out", out).stop_gradient:
        raise ValueError(f"{op}: out must not need a gradient, got stop_gradient=False")
    if not _doors.is_eager():
        result = _doors.call(op, _doors.tensor(op, "x", x), _doors.constant(op, "mask", mask))
    else:
        result = native.masked_select(x, mask)
        if needs_gradient(x):
            frozen, shape = _index.copy_of(mask), x.shape
            result = record_linear(
                x,
                result,
                lambda change: native.masked_select(change, frozen),
                lambda grad: native.masked_select_grad(grad, frozen, shape),
            )
    if out is None:
        return result
    if not paddle.in_dynamic_mode():
        return paddle.assign(result, out)
    native.assign_result(result, out)
    if not result.stop_gradient:
        native.take_history(out, result)
    return out


def _registered_setitem(x: Tensor, index: Any, value: Any) -> Tensor:
    op = "setitem"
    value = _index.to_value(op, value, _index.dtype_name(x))
    if not _index.has_gradients(x) and _doors.is_tensor(value):
        value = _doors.constant(op, "value", value)
    # Neither input may be 0-D, for the reason that _doors.loses_gradient gives.
    if value.ndim == 0:
        value = getitem(value, None) if _doors.is_tensor(value) else np.array([value.obj]).data
    if x.ndim == 0:
        entries = index if isinstance(index, tuple) else (index,)
        return getitem(_registered_setitem(getitem(x, None), (0, *entries), value), 0)
    inputs = _doors.all_or_no_gradients(x, _index.as_tensor(x, value))
    return _doors.call(op, *inputs, *_index.encode(op, x, index))


def _written_value(x: Tensor, index: _index.Index, value: Tensor) -> LinearInput:
    x_kind = x.shape, x.dtype, x.place
    dtype, shape = _index.dtype_name(value), value.shape
    return LinearInput(
        value,
        lambda change: native.setitem(zeros(*x_kind), index, change),
        lambda grad: native.setitem_value_grad(grad, index, dtype, shape),
    )
