"""Strided, broadcast and reducing reads. All return dense tensors."""

from __future__ import annotations

from typing import Literal

import numpy as np
from paddle import Tensor

from .._runtime import graph
from .._runtime.graph import Integer, Integers, public_op
from .._runtime.hook_autograd import needs_gradient, record_linear
from .._runtime.library import native

# What the binding reads by itself, in less time.
_PLAIN_AXES = frozenset({type(None), int, list, tuple})


@public_op
def strided_read(x: Tensor, shape: Integers, strides: Integers, offset: Integer = 0) -> Tensor:
    """Return ``out[i] = flat[offset + i . strides]``, where ``flat`` is ``x`` in row-major order.

    Strides and the offset count elements. Strides may be negative, zero or overlapping, but the
    window must stay inside ``x``.
    """
    op = "strided_read"
    if not graph.is_eager():
        lists = graph.IntegerLists(op)
        attributes = [
            lists.encode("shape", shape),
            lists.encode("strides", strides),
            lists.encode("offset", [offset]),
        ]
        return graph.call(op, graph.tensor(op, "x", x), lists.tensors, *attributes)

    result = native.strided_read(x, shape, strides, offset)
    if not needs_gradient(x):
        return result
    x_shape = x.shape
    window = (
        result.shape,
        native.integers(op, "strides", strides),
        native.integer(op, "offset", offset),
    )
    return record_linear(
        x,
        result,
        lambda change: native.strided_read(change, *window),
        lambda grad: native.strided_read_grad(grad, x_shape, *window),
    )


@public_op
def broadcast_read(x: Tensor, shape: Integers) -> Tensor:
    """Return ``np.broadcast_to(x, shape)``, made dense."""
    op = "broadcast_read"
    if not graph.is_eager():
        lists = graph.IntegerLists(op)
        encoded = lists.encode("shape", shape)
        return graph.call(op, graph.tensor(op, "x", x), lists.tensors, encoded)

    result = native.broadcast_read(x, shape)
    if not needs_gradient(x):
        return result
    x_shape, result_shape = x.shape, result.shape
    return record_linear(
        x,
        result,
        lambda change: native.broadcast_read(change, result_shape),
        lambda grad: native.broadcast_read_grad(grad, x_shape),
    )


@public_op
def reduce_read(
    x: Tensor,
    axis: Integer | Integers | None = None,
    op: Literal["sum", "max", "min"] = "sum",
    keepdim: bool = False,
) -> Tensor:
    """Return the sum, maximum or minimum of any view over ``axis``, by default all axes.

    NaN propagates. Sums of bool and integers are int64, and half types add up in float32. Elements
    that tie for a maximum or minimum share its gradient equally.
    """
    name = "reduce_read"
    if not graph.is_eager():
        graph.tensor(name, "x", x)
        if not isinstance(op, str):
            raise TypeError(f"{name}: op must be a str, got {type(op).__name__}")
        encoded = graph.IntegerLists(name).constants("axis", _axes(axis, x))
        return graph.call(name, x, encoded, op, bool(keepdim))

    axes = axis if type(axis) in _PLAIN_AXES else _axes(axis, x)
    result = native.reduce_read(x, axes, op, bool(keepdim))
    if not needs_gradient(x):
        return result
    reduction = native.integers(name, "axis", _axes(axis, x)), op, bool(keepdim)
    version = x.inplace_version

    def unchanged_x() -> Tensor:
        if op != "sum" and x.inplace_version != version:
            raise RuntimeError(f"{name}: the gradient of {op} needs x, which was changed in place")
        return x

    return record_linear(
        x,
        result,
        lambda change: native.reduce_read_tangent(change, unchanged_x(), *reduction),
        lambda grad: native.reduce_read_grad(grad, unchanged_x(), *reduction),
    )


def _axes(axis: Integer | Integers | None, x: Tensor) -> Integers:
    if axis is None:
        return range(x.ndim)
    if isinstance(axis, (list, tuple, range, Tensor)):
        return axis
    return axis.reshape(-1) if isinstance(axis, np.ndarray) else [axis]
