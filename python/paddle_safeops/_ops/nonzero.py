"""The coordinates of non-zero elements."""

from __future__ import annotations

import numbers

import paddle
from paddle import Tensor

from .._calls import graph
from .._calls.graph import Integer, public_op
from .._calls.registered import ops
from .._native.library import native
from .strided import reduce_read, slice


@public_op
def nonzero(
    x: Tensor | None = None,
    as_tuple: bool = False,
    *,
    out: Tensor | None = None,
    input: Tensor | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """Return the coordinates of the non-zero elements, in row-major order.

    NaN, subnormals and a bool with any non-zero byte count as non-zero; -0.0 does not. The result's
    size depends on the data, so the host waits for a GPU; ``nonzero_static`` avoids that.

    Args:
        x: A tensor of any shape and dtype.
        as_tuple: Whether to return one tensor per axis instead of a matrix.
        out: Receives the matrix, even with ``as_tuple``. If it has the matrix's shape, dtype and
            device it is written in place; otherwise it takes over the matrix's storage.
        input: An alias of ``x``.

    Returns:
        The int64 matrix [n, rank], which is ``out`` if that is given. A 0-D ``x`` gives [1, 0] or
        [0, 0]. With ``as_tuple``, a tuple of the matrix's columns, each of shape [n].

    Raises:
        TypeError: ``x`` or ``out`` is not a tensor, or both ``x`` and ``input`` are given.
        ValueError: ``out`` needs a gradient.
        RuntimeError: A CUDA graph is being captured.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.to_tensor([[0, 5, 0], [7, 0, 9]])
        >>> so.nonzero(x).tolist()
        [[0, 1], [1, 0], [1, 2]]
        >>> [column.tolist() for column in so.nonzero(x, as_tuple=True)]
        [[0, 1, 1], [1, 0, 2]]
    """
    if input is not None:
        if x is not None:
            raise TypeError("nonzero: give either x or its alias input, got both")
        x = input
    if out is not None and not graph.tensor("nonzero", "out", out).stop_gradient:
        raise ValueError("nonzero: out must not need a gradient, got stop_gradient=False")

    rows = ops().nonzero(x)
    if out is not None:
        (native.assign_result if paddle.in_dynamic_mode() else paddle.assign)(rows, out)
    if as_tuple:
        return _columns(rows)
    return rows if out is None else out


@public_op
def argwhere(input: Tensor) -> Tensor:
    """Return the matrix of ``nonzero(input)``, under NumPy's name for it.

    Args:
        input: A tensor of any shape and dtype.

    Returns:
        The int64 coordinates [n, rank] of the non-zero elements, in row-major order.

    Raises:
        TypeError: ``input`` is not a tensor.
        RuntimeError: A CUDA graph is being captured. Use ``nonzero_static``.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> so.argwhere(paddle.to_tensor([-0.0, float("nan"), 2.0])).tolist()
        [[1], [2]]
    """
    return ops().argwhere(input)


@public_op
def nonzero_static(x: Tensor, size: Integer, fill_value: Integer = -1) -> Tensor:
    """Return the first ``size`` rows of ``nonzero(x)``, padded with ``fill_value``.

    The result's shape is known in advance, so a GPU is not synchronised, unless ``size`` or
    ``fill_value`` has to be read from a GPU tensor.

    Args:
        x: A tensor of any shape and dtype.
        size: The number of rows, 0 or more.
        fill_value: The integer in every column of the rows that are left over.

    Returns:
        The int64 coordinates [size, rank].

    Raises:
        TypeError: An argument has the wrong type, or ``size`` or ``fill_value`` is not constant in
            a static graph.
        ValueError: ``size`` is negative, or ``fill_value`` does not fit in int64.
        MemoryError: The result does not fit in memory.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> so.nonzero_static(paddle.to_tensor([[0, 5], [7, 0]]), 3).tolist()
        [[0, 1], [1, 0], [-1, -1]]
    """
    return ops().nonzero_static(x, size, _to_int64("nonzero_static", "fill_value", fill_value))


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
