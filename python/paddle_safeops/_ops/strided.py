"""Slices and as_strided, which are views in eager mode, and the reads, which give dense tensors."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from paddle import Tensor

from .._calls import graph, registered
from .._calls.graph import Integer, Integers, public_op
from .._calls.registered import ops
from .._native.library import native
from .._tensors import dtype_name

_AXIS_LISTS = frozenset({type(None), list, tuple, range})


@public_op
def contiguous(x: Tensor) -> Tensor:
    """Return ``x`` if it is dense, else a dense copy. Unlike stock's, this never changes ``x``.

    Args:
        x: A tensor of any shape, dtype and strides.

    Returns:
        A tensor in row-major order, with the shape, dtype and values of ``x``.

    Raises:
        TypeError: ``x`` is not a tensor.
        MemoryError: The copy does not fit in memory.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> column = so.slice(paddle.arange(6).reshape([3, 2]), [1], [0], [1])
        >>> dense = so.contiguous(column)
        >>> dense.tolist(), dense.is_contiguous(), column.is_contiguous()
        ([[0], [2], [4]], True, False)
    """
    if graph.is_eager():
        return x if native.is_contiguous(x) else native.contiguous(x)
    return registered.call("contiguous", x)


@public_op
def slice(input: Tensor, axes: Integers, starts: Integers, ends: Integers) -> Tensor:
    """Apply ``start:end`` to each of ``axes``, by Python's rules.

    Args:
        input: A tensor of any shape and dtype.
        axes: Distinct axes. Negative ones count from the last.
        starts: The first position on each of ``axes``: integers of any size, an integer tensor, or
            a list that mixes both. Negative ones count from the end, and all are clamped.
        ends: Likewise, the position before which each axis stops.

    Returns:
        A tensor with the rank and dtype of ``input``: a view in eager mode, and otherwise a copy.

    Raises:
        TypeError: An argument has the wrong type or dtype, or ``axes`` is not constant in a static
            graph.
        ValueError: An axis is repeated or out of range, or the lists differ in length.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(12).reshape([3, 4])
        >>> so.slice(x, [0, -1], [1, -2], [100, 4]).tolist()
        [[6, 7], [10, 11]]
    """
    if graph.is_eager():
        return native.slice(input, axes, starts, ends)
    steps = [1] * len(native.integers("slice", "axes", graph.known_now("slice", "axes", axes)))
    return registered.call("slice", input, axes, starts, ends, strides=steps)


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

    Args:
        x: A tensor of any shape and dtype.
        axes: Distinct axes. Negative ones count from the last.
        starts: The first position on each of ``axes``: integers of any size, an integer tensor, or
            a list that mixes both. Negative ones count from the end, and all are clamped.
        ends: Likewise, the position before which each axis stops. To run backwards through element
            0, give one below minus the axis's size.
        strides: The step on each axis, in the same forms. A negative one runs backwards.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor with the rank and dtype of ``x``: a view in eager mode, and otherwise a copy.

    Raises:
        TypeError: An argument has the wrong type or dtype, or ``axes`` is not constant in a static
            graph.
        ValueError: An axis is repeated or out of range, a stride is zero, or the lists differ in
            length.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> so.strided_slice(paddle.arange(5), [0], [4], [-6], [-2]).tolist()
        [4, 2, 0]
    """
    return ops().strided_slice(x, axes, starts, ends, strides)


@public_op
def as_strided(
    x: Tensor, shape: Integers, stride: Integers, offset: Integer = 0, name: str | None = None
) -> Tensor:
    """Return a view of the storage of ``x`` with any shape and strides.

    Gradients of overlapping elements add up, and parts of the view outside ``x`` pass none on. In a
    static graph the storage is ``x`` itself, and the result is a copy.

    Args:
        x: A tensor of any shape and dtype.
        shape: The view's sizes, up to 9 of them.
        stride: The step along each axis, in elements. Steps may be negative, zero or overlapping.
        offset: Where the view's first element is, in bytes from the start of the storage rather
            than of ``x``. In a static graph it must be a constant.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor of ``shape`` with the dtype of ``x``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The view leaves the storage, a size or the offset is negative, or ``shape`` and
            ``stride`` differ in length. Also if the offset falls inside an element, where ``x``
            needs a gradient or is in a static graph.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(5, dtype="int32")
        >>> so.as_strided(x, [3, 2], [1, 1], offset=4).tolist()
        [[1, 2], [2, 3], [3, 4]]
    """
    if graph.is_eager():
        return native.as_strided(x, shape, stride, offset)
    op = "as_strided"
    width = native.width_of(dtype_name(graph.tensor(op, "x", x)))
    start = graph.integer_option(op, "offset", offset)
    if start % width:
        raise ValueError(f"{op}: offset must be a multiple of {width} in a graph, got {start}")
    return strided_read(x, shape, stride, start // width)


@public_op
def strided_read(x: Tensor, shape: Integers, strides: Integers, offset: Integer = 0) -> Tensor:
    """Return ``out[i] = flat[offset + i . strides]``, where ``flat`` is ``x`` in row-major order.

    Unlike ``as_strided``, this copies, and does not depend on how ``x`` is stored. Gradients of
    overlapping elements add up.

    Args:
        x: A tensor of any shape and dtype.
        shape: The result's sizes, up to 9 of them.
        strides: The step along each axis, in elements. Steps may be negative, zero or overlapping.
        offset: The position in ``flat`` of the result's first element.

    Returns:
        A dense tensor of ``shape`` with the dtype of ``x``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The window leaves ``x``, a size is negative, or ``shape`` and ``strides`` differ
            in length.
        MemoryError: The result does not fit in memory.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> so.strided_read(paddle.arange(5), [2, 3], [1, -1], offset=2).tolist()
        [[2, 1, 0], [3, 2, 1]]
    """
    return ops().strided_read(x, shape, strides, offset)


@public_op
def broadcast_read(x: Tensor, shape: Integers) -> Tensor:
    """Return ``np.broadcast_to(x, shape)``, made dense.

    Args:
        x: A tensor of any shape and dtype.
        shape: The result's sizes, up to 9 of them. -1 does not stand for a size of ``x``.

    Returns:
        A dense tensor of ``shape`` with the dtype of ``x``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: A size is negative, or ``x`` does not broadcast to ``shape``.
        MemoryError: The result does not fit in memory.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> so.broadcast_read(paddle.to_tensor([[1], [2]]), [2, 3]).tolist()
        [[1, 1, 1], [2, 2, 2]]
    """
    return ops().broadcast_read(x, shape)


@public_op
def reduce_read(
    x: Tensor,
    axis: Integer | Integers | None = None,
    op: Literal["sum", "max", "min"] = "sum",
    keepdim: bool = False,
) -> Tensor:
    """Return the sum, maximum or minimum of any view over any set of axes.

    NaN propagates. Half types add up in float32, and float32 in float64. Elements that tie for a
    maximum or minimum share its gradient equally.

    Args:
        x: A tensor of any shape, and any dtype but float8. Complex numbers have only a sum.
        axis: One axis or a list of distinct ones, which may be negative. ``None`` reduces all axes,
            and ``[]`` none.
        op: "sum", "max" or "min".
        keepdim: Whether the reduced axes stay, with size 1.

    Returns:
        A dense tensor with the other axes of ``x``, and its dtype. But sums of bool and integers
        are int64 (uint64 for uint64), and wrap.

    Raises:
        TypeError: An argument has the wrong type, ``op`` does not take the dtype, or ``axis`` is
            not constant in a static graph.
        ValueError: An axis is repeated or out of range, ``op`` is unknown, or a maximum or minimum
            is taken over an empty axis.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.reduce_read(x).tolist()
        15
        >>> so.reduce_read(x, -1, "max", keepdim=True).tolist()
        [[2], [5]]
    """
    axes: Any = axis if type(axis) in _AXIS_LISTS else _as_list(axis)
    if axes is None and not graph.is_eager():
        axes = range(graph.tensor("reduce_read", "x", x).ndim)
    return ops().reduce_read(x, axes, op, keepdim)


def _as_list(axis: Any) -> Any:
    if isinstance(axis, (list, tuple, Tensor)):
        return axis
    return axis.reshape(-1) if isinstance(axis, np.ndarray) else [axis]
