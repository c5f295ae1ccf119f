"""The coordinates of non-zero elements."""

from __future__ import annotations

import numbers

import paddle
from paddle import Tensor

from .._runtime import graph
from .._runtime.graph import Integer, public_op
from .._runtime.library import native
from .strided import reduce_read, slice


@public_op
def nonzero(
    x: Tensor | None = None,
    as_tuple: bool = False,
    *,
    out: Tensor | None = None,
    input: Tensor | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """Return the int64 coordinates, [n, rank], of the non-zero elements in row-major order.

    NaN and subnormals count, and -0.0 does not. With ``as_tuple`` the result is one 1-D tensor per
    axis. ``out`` receives the [n, rank] matrix either way. ``input`` is an alias of ``x``.
    """
    if input is not None:
        if x is not None:
            raise TypeError("nonzero: give either x or its alias input, got both")
        x = input
    if out is not None and not graph.tensor("nonzero", "out", out).stop_gradient:
        raise ValueError("nonzero: out must not need a gradient, got stop_gradient=False")

    if graph.is_eager():
        rows = native.nonzero(x)
    else:
        rows = graph.call("nonzero", graph.constant("nonzero", "x", x))
    if out is not None:
        (native.assign_result if paddle.in_dynamic_mode() else paddle.assign)(rows, out)
    if as_tuple:
        return _columns(rows)
    return rows if out is None else out


@public_op
def argwhere(input: Tensor) -> Tensor:
    """Return the int64 coordinates, [n, rank], of the non-zero elements, as ``np.argwhere``."""
    if graph.is_eager():
        return native.argwhere(input)
    return graph.call("nonzero", graph.constant("argwhere", "input", input))


@public_op
def nonzero_static(x: Tensor, size: Integer, fill_value: Integer = -1) -> Tensor:
    """Return the first ``size`` rows of ``nonzero(x)``, padded with ``fill_value``.

    The result's shape is known in advance, so a GPU is never synchronised.
    """
    op = "nonzero_static"
    fill = _to_int64(op, "fill_value", fill_value)
    if graph.is_eager():
        return native.nonzero_static(x, size, fill)
    rows = graph.integer_option(op, "size", size)
    return graph.call(op, graph.constant(op, "x", x), rows, fill)


def _to_int64(op: str, argument: str, value: Integer) -> int:
    if type(value) is int and -(2**63) <= value < 2**63:
        return value
    saturated = graph.integer_option(op, argument, value)
    if isinstance(value, numbers.Integral) and saturated != int(value):
        raise ValueError(f"{op}: {argument} must fit in int64, got {value}")
    return saturated


def _columns(rows: Tensor) -> tuple[Tensor, ...]:
    if graph.is_eager():
        columns = native.split_columns(rows)
        return tuple(columns) if isinstance(columns, list) else (columns,)
    # Summing over an axis of size 1 drops it. Stock's ways to do so refuse empty tensors on 2.6.
    return tuple(reduce_read(slice(rows, [1], [i], [i + 1]), 1) for i in range(rows.shape[1]))
