"""Slices and as_strided, which are views in eager mode, and the reads, which give dense tensors."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from paddle import Tensor

from .._runtime import graph, index_forms
from .._runtime.graph import Integer, Integers, public_op
from .._runtime.library import native

_AXIS_LISTS = frozenset({type(None), list, tuple, range})


@public_op
def contiguous(x: Tensor) -> Tensor:
    """Return ``x`` if it is dense, else a dense copy. Unlike stock's, this never changes ``x``."""
    if graph.is_eager():
        return x if native.is_contiguous(x) else native.contiguous(x)
    return graph.call("contiguous", graph.tensor("contiguous", "x", x))


@public_op
def slice(input: Tensor, axes: Integers, starts: Integers, ends: Integers) -> Tensor:
    """Apply ``start:end`` to each of ``axes``, by Python's rules.

    Bounds may be integers of any size, tensors, or lists that mix both.
    """
    if graph.is_eager():
        return native.slice(input, axes, starts, ends)
    x = graph.tensor("slice", "input", input)
    return _registered_slice("slice", x, axes, starts, ends, [1] * _count_axes("slice", axes))


@public_op
def strided_slice(
    x: Tensor,
    axes: Integers,
    starts: Integers,
    ends: Integers,
    strides: Integers,
    name: str | None = None,
) -> Tensor:
    """Apply ``start:end:stride`` to each of ``axes``, by Python's rules.

    Bounds and strides may be integers of any size, tensors, or lists that mix both.
    """
    if graph.is_eager():
        return native.strided_slice(x, axes, starts, ends, strides)
    op = "strided_slice"
    return _registered_slice(op, graph.tensor(op, "x", x), axes, starts, ends, strides)


@public_op
def as_strided(
    x: Tensor, shape: Integers, stride: Integers, offset: Integer = 0, name: str | None = None
) -> Tensor:
    """Return a view of the storage of ``x``, which it must not leave.

    Strides count elements, and ``offset`` counts bytes from the start of the storage. Gradients of
    overlapping elements add up. In a static graph the storage is ``x`` itself, and this copies.
    """
    if graph.is_eager():
        return native.as_strided(x, shape, stride, offset)
    op = "as_strided"
    width = native.width_of(index_forms.dtype_name(graph.tensor(op, "x", x)))
    start = graph.integer_option(op, "offset", offset)
    if start % width:
        raise ValueError(f"{op}: offset must be a multiple of {width} in a graph, got {start}")
    return strided_read(x, shape, stride, start // width)


@public_op
def strided_read(x: Tensor, shape: Integers, strides: Integers, offset: Integer = 0) -> Tensor:
    """Return ``out[i] = flat[offset + i . strides]``, where ``flat`` is ``x`` in row-major order.

    Strides and the offset count elements. Strides may be negative, zero or overlapping, but the
    window must stay inside ``x``.
    """
    if graph.is_eager():
        return native.strided_read(x, shape, strides, offset)
    op = "strided_read"
    lists = graph.IntegerLists(op)
    attributes = [
        lists.encode("shape", shape),
        lists.encode("strides", strides),
        lists.encode("offset", [offset]),
    ]
    return graph.call(op, graph.tensor(op, "x", x), lists.tensors, *attributes)


@public_op
def broadcast_read(x: Tensor, shape: Integers) -> Tensor:
    """Return ``np.broadcast_to(x, shape)``, made dense."""
    if graph.is_eager():
        return native.broadcast_read(x, shape)
    op = "broadcast_read"
    lists = graph.IntegerLists(op)
    encoded = lists.encode("shape", shape)
    return graph.call(op, graph.tensor(op, "x", x), lists.tensors, encoded)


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
    axes: Any = axis if type(axis) in _AXIS_LISTS else _as_list(axis)
    if graph.is_eager():
        return native.reduce_read(x, axes, op, keepdim)
    name = "reduce_read"
    graph.tensor(name, "x", x)
    if not isinstance(op, str):
        raise TypeError(f"{name}: op must be a str, got {type(op).__name__}")
    encoded = graph.IntegerLists(name).constants("axis", range(x.ndim) if axes is None else axes)
    return graph.call(name, x, encoded, op, bool(keepdim))


def _as_list(axis: Any) -> Any:
    if isinstance(axis, (list, tuple, Tensor)):
        return axis
    return axis.reshape(-1) if isinstance(axis, np.ndarray) else [axis]


def _count_axes(op: str, axes: Integers) -> int:
    return len(native.integers(op, "axes", graph.known_now(op, "axes", axes)))


def _registered_slice(
    op: str, x: Tensor, axes: Integers, starts: Integers, ends: Integers, strides: Integers
) -> Tensor:
    lists = graph.IntegerLists(op)
    count = _count_axes(op, axes)
    attributes = [
        lists.constants("axes", axes),
        lists.encode("starts", starts, count),
        lists.encode("ends", ends, count),
        lists.encode("strides", strides, count),
    ]
    return graph.call(op, x, lists.tensors, *attributes)
