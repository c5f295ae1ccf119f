"""Reading and writing through an index or a mask."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._runtime import graph
from .._runtime.graph import public_op
from .._runtime.hook_autograd import LinearInput, needs_gradient, record_linear, record_write, zeros
from .._runtime.library import native
from . import index_forms


@public_op
def getitem(x: Tensor, index: Any) -> Tensor:
    """Return ``x[index]``, by NumPy's rules.

    Integers, slices, ``None`` and ``...`` give a view. Bools, and lists, arrays and tensors of
    integers or bools, give a copy.
    """
    op = "getitem"
    if not graph.is_eager():
        return graph.call(op, x, *index_forms.encode(op, graph.tensor(op, "x", x), index))
    result = native.getitem(x, index)
    if result is NotImplemented:
        result = native.getitem(x, index_forms.normalize(op, index))
    if not needs_gradient(x):
        return result
    frozen, shape = index_forms.freeze(op, index), x.shape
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
    graph.tensor(op, "x", x)
    if not graph.is_eager():
        return _registered_setitem(x, index, value)

    is_tracked = needs_gradient(x) or (isinstance(value, Tensor) and needs_gradient(value))
    if not is_tracked and native.setitem(x, index, value) is x:
        return x
    value = index_forms.to_value(op, value, index_forms.dtype_name(x))
    if needs_gradient(x) and x.is_leaf:
        raise ValueError(
            f"{op}: x must not be a leaf that needs a gradient; write under paddle.no_grad()"
        )
    tracks_value = isinstance(value, Tensor) and needs_gradient(value)
    if not (needs_gradient(x) or tracks_value) or not index_forms.has_gradients(x):
        return native.setitem(x, index_forms.normalize(op, index), value)

    frozen = index_forms.freeze(op, index)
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
    if out is not None and not graph.tensor(op, "out", out).stop_gradient:
        raise ValueError(f"{op}: out must not need a gradient, got stop_gradient=False")
    if not graph.is_eager():
        result = graph.call(op, graph.tensor(op, "x", x), graph.constant(op, "mask", mask))
    else:
        result = native.masked_select(x, mask)
        if needs_gradient(x):
            frozen, shape = index_forms.copy_of(mask), x.shape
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
    value = index_forms.to_value(op, value, index_forms.dtype_name(x))
    if not index_forms.has_gradients(x) and graph.is_tensor(value):
        value = graph.constant(op, "value", value)
    # Neither input may be 0-D, for the reason that graph.loses_gradient gives.
    if value.ndim == 0:
        value = getitem(value, None) if graph.is_tensor(value) else np.array([value.obj]).data
    if x.ndim == 0:
        entries = index if isinstance(index, tuple) else (index,)
        return getitem(_registered_setitem(getitem(x, None), (0, *entries), value), 0)
    inputs = graph.all_or_no_gradients(x, index_forms.as_tensor(x, value))
    return graph.call(op, *inputs, *index_forms.encode(op, x, index))


def _written_value(x: Tensor, index: index_forms.Index, value: Tensor) -> LinearInput:
    x_kind = x.shape, x.dtype, x.place
    dtype, shape = index_forms.dtype_name(value), value.shape
    return LinearInput(
        value,
        lambda change: native.setitem(zeros(*x_kind), index, change),
        lambda grad: native.setitem_value_grad(grad, index, dtype, shape),
    )
