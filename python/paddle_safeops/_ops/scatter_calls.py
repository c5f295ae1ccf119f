"""Takes a scatter to its eager binding or its registered op, in place or not."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._aliasing import graph_writes
from .._calls import graph, registered
from .._errors import NeedsCopyError
from .._native import index_forms
from .._native.library import native
from .._tensors import dtype_name, has_gradients
from . import products

_PRODUCTS = ("mul", "multiply")
_NONLINEAR = (*_PRODUCTS, "amin", "amax")


def write(op: str, x: Tensor, *arguments: Any) -> Tensor:
    if graph.is_eager():
        return getattr(native, op)(x, *arguments)
    takes_0d = op.startswith(("index_put", "masked_"))
    result = (registered.write if takes_0d else registered.call)(op, x, *arguments)
    if op.endswith("_"):
        require_shape_of_x(op, x, result)
        if not paddle.in_dynamic_mode():
            graph_writes.settle(x, result, sys._getframe(2), op)
    return result


def require_shape_of_x(op: str, x: Tensor, result: Tensor) -> None:
    """An in-place op cannot broadcast x. In a graph, a size of -1 is not known yet."""
    sizes = zip(x.shape, result.shape)
    if x.ndim != result.ndim or any(a != b and min(a, b) >= 0 for a, b in sizes):
        raise ValueError(f"{op}: the result must have the shape {x.shape} of x, got {result.shape}")


def put(op: str, x: Tensor, index: Any, value: Any, axis: Any, reduce: str, *flags: bool) -> Tensor:
    """An eager put_along_axis. The gradients of some reductions need both inputs' elements."""
    if type(reduce) is not str or reduce not in _NONLINEAR:
        return getattr(native, op)(x, index, value, axis, reduce, *flags)
    value = index_forms.to_value(op, value, dtype_name(graph.tensor(op, "arr", x)), "values")
    if not isinstance(value, Tensor):
        value = paddle.to_tensor(np.asarray(value), place=x.place)
    is_tracked = paddle.is_grad_enabled() and not (x.stop_gradient and value.stop_gradient)
    if is_tracked and reduce in _PRODUCTS and has_gradients(x):
        if not op.endswith("_"):
            return products.tracked(x, index, value, axis, *flags)
        # The gradient needs both as they are now, and the value may be a view of x.
        old, value = native.contiguous(x), native.contiguous(value)
        return native.setitem(x, ..., products.tracked(old, index, value, axis, *flags))
    try:
        return getattr(native, op)(x, index, value, axis, reduce, *flags)
    except NeedsCopyError:
        result = native.put_along_axis(native.contiguous(x), index, value, axis, reduce, *flags)
        return native.setitem(x, ..., result)
