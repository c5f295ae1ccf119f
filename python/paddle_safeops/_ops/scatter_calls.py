"""Takes a scatter to its eager binding or its registered op, in place or not."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._aliasing import graph_writes
from .._calls import graph, index_inputs
from .._errors import NeedsCopyError
from .._native import index_forms
from .._native.library import native
from .._tensors import dtype_name, has_gradients
from . import products

_PRODUCTS = ("mul", "multiply")
_NONLINEAR = (*_PRODUCTS, "amin", "amax")


def write(op: str, x: Tensor, value: Any, index: Any, **options: Any) -> Tensor:
    """``options`` come in the order in which gather_scatter_ops.cc reads them."""
    if not graph.is_eager():
        result = _registered(op.rstrip("_"), graph.tensor(op, "x", x), value, index, options)
        if op.endswith("_"):
            require_shape_of_x(op, x, result)
            if not paddle.in_dynamic_mode():
                graph_writes.settle(x, result, sys._getframe(2), op)
        return result
    if type(index) is not Tensor and not op.startswith("index_put"):
        index = index_inputs.to_array_tensor(op, x, index)
    if type(reduce := options.get("reduce")) is str and reduce in _NONLINEAR:
        return _nonlinear(op, graph.tensor(op, "x", x), value, index, options)
    return getattr(native, op)(x, value, index, *options.values())


def require_shape_of_x(op: str, x: Tensor, result: Tensor) -> None:
    """An in-place op cannot broadcast x. In a graph, a size of -1 is not known yet."""
    sizes = zip(x.shape, result.shape)
    if x.ndim != result.ndim or any(a != b and min(a, b) >= 0 for a, b in sizes):
        raise ValueError(f"{op}: the result must have the shape {x.shape} of x, got {result.shape}")


def _registered(op: str, x: Any, value: Any, index: Any, options: dict[str, Any]) -> Any:
    value = index_inputs.as_tensor(x, index_forms.to_value(op, value, dtype_name(x)))
    if not has_gradients(x):
        value = graph.constant(op, "value", value)
    reduce = str(options.get("reduce", ""))
    if op == "index_put":
        if x.ndim == 0:
            return _registered(op, x.unsqueeze(0), value, (0, *index), options).squeeze(0)
        tensors, subscript = index_inputs.encode(op, x, index)
        return graph.call(op, *_inputs(x, value), tensors, op, subscript, reduce)
    index = index_inputs.to_array_tensor(op, x, index)
    if x.ndim == 0 and op.startswith("masked_"):
        result = _registered(op, x.unsqueeze(0), value, index, options)
        return result if index.ndim or (op == "masked_fill" and value.ndim) else result.squeeze(0)
    axis = str(graph.integer_option(op, "axis", options.get("axis", 0)))
    attributes = axis, bool(options.get("broadcast")), reduce, bool(options.get("include_self"))
    return graph.call("scatter", *_inputs(x, value), index, op, *attributes)


def _inputs(x: Any, value: Any) -> list[Any]:
    # Neither may be 0-D, for the reason that graph.loses_gradient gives.
    if value.ndim == 0:
        value = graph.call("getitem", value, *index_inputs.encode("getitem", value, None))
    return graph.all_or_no_gradients(x, value)


def _nonlinear(op: str, x: Tensor, value: Any, index: Tensor, options: dict[str, Any]) -> Tensor:
    """put_along_axis with a reduction whose gradient needs the elements of both inputs."""
    value = index_forms.to_value(op, value, dtype_name(x))
    if not isinstance(value, Tensor):
        value = paddle.to_tensor(np.asarray(value), place=x.place)
    is_tracked = paddle.is_grad_enabled() and not (x.stop_gradient and value.stop_gradient)
    if is_tracked and options["reduce"] in _PRODUCTS and has_gradients(x):
        if not op.endswith("_"):
            return products.tracked(x, value, index, *options.values())
        # The gradient needs both as they are now, and the value may be a view of x.
        copies = native.contiguous(x), native.contiguous(value)
        return native.setitem(x, products.tracked(*copies, index, *options.values()), ...)
    try:
        return getattr(native, op)(x, value, index, *options.values())
    except NeedsCopyError:
        result = native.put_along_axis(native.contiguous(x), value, index, *options.values())
        return native.setitem(x, result, ...)
