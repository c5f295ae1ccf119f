"""Reading and writing through an index or a mask."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._runtime import graph, index_forms
from .._runtime.graph import public_op
from .._runtime.library import native


@public_op
def getitem(x: Tensor, index: Any) -> Tensor:
    """Return ``x[index]``, by NumPy's rules.

    Integers, slices, ``None`` and ``...`` give a view. Bools, and lists, arrays and tensors of
    integers or bools, give a copy.
    """
    if graph.is_eager():
        return native.getitem(x, index)
    op = "getitem"
    return graph.call(op, x, *index_forms.encode(op, graph.tensor(op, "x", x), index))


@public_op
def setitem(x: Tensor, index: Any, value: Any) -> Tensor:
    """Do ``x[index] = value``, by NumPy's rules, and return ``x``.

    The value is broadcast and cast to the dtype of ``x``. Of writes to one place, the last wins.
    In a static graph ``x`` stays as it was, and only the returned tensor has the write.
    """
    if graph.is_eager():
        return native.setitem(x, value, index)
    return _registered_setitem(graph.tensor("setitem", "x", x), index, value)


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
    if graph.is_eager():
        result = native.masked_select(x, mask)
    else:
        result = graph.call(op, graph.tensor(op, "x", x), graph.constant(op, "mask", mask))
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
