"""Other arrangements of a tensor's elements: frames, diagonals, sections, flips and rolls."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._calls import graph
from .._calls.graph import Integer, Integers, public_op
from .._calls.registered import ops
from .._native.library import native
from .._native.records import attribute_to
from .._tensors import dtype_name, is_tensor
from . import strided

_MOST_EMPTY_SECTIONS = 2**16


@public_op
def unfold(
    x: Tensor, axis: Integer, size: Integer, step: Integer, name: str | None = None
) -> Tensor:
    """Return the frames of ``x`` along an axis. Where they overlap, their gradients add up.

    Args:
        x: A tensor of any shape and dtype.
        axis: The axis.
        size: The length of a frame.
        step: The distance from the start of one frame to that of the next.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor with the frames along ``axis``, and their elements on a new last axis. In eager
        mode it is a view.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> so.unfold(paddle.arange(4), 0, 2, 1).tolist()
        [[0, 1], [1, 2], [2, 3]]
    """
    return ops().unfold(x, axis, size, step)


@public_op
def diagonal(
    x: Tensor, offset: Integer = 0, axis1: Integer = 0, axis2: Integer = 1, name: str | None = None
) -> Tensor:
    """Return a diagonal of the matrices that two axes of ``x`` span.

    Args:
        x: A tensor with at least two axes, of any dtype.
        offset: How far above the main diagonal it lies.
        axis1: The axis of the rows.
        axis2: The axis of the columns.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor without those axes, and with the diagonal on a new last axis. In eager mode it is a
        view.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.diagonal(x, 1).tolist()
        [1, 5]
    """
    return ops().diagonal(x, offset, axis1, axis2)


@public_op
def flip(x: Tensor, axis: Integer | Integers, name: str | None = None) -> Tensor:
    """Return ``x`` with these axes reversed.

    Args:
        x: A tensor of any shape and dtype.
        axis: An axis, or a list of them.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A copy in the shape of ``x``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.flip(x, -1).tolist()
        [[2, 1, 0], [5, 4, 3]]
    """
    return ops().flip(x, _listed(axis))


@public_op
def roll(
    x: Tensor,
    shifts: Integer | Integers,
    axis: Integer | Integers | None = None,
    name: str | None = None,
) -> Tensor:
    """Return ``x`` with its elements moved on, and those that leave at the end back at the start.

    Args:
        x: A tensor of any shape and dtype.
        shifts: How far to move, for each axis.
        axis: An axis, or a list of them. Without one, ``x`` rolls as if it were flat.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A copy in the shape of ``x``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.roll(x, 1, axis=1).tolist()
        [[2, 0, 1], [5, 3, 4]]
    """
    shifts, axes = _listed(shifts), [] if axis is None else _listed(axis)
    # The bindings clamp larger integers, which suits a bound but not a remainder.
    if type(shifts) in (list, tuple) and any(
        type(s) is int and s.bit_length() > 63 for s in shifts
    ):
        raise ValueError("roll: each shift must be less than 2^63 in size")
    return ops().roll(x, shifts, axes)


@public_op
def split(
    x: Tensor, num_or_sections: Integer | Integers, axis: Integer = 0, name: str | None = None
) -> list[Tensor]:
    """Return ``x`` cut into sections along an axis.

    Args:
        x: A tensor of any shape and dtype. In a static graph, the length of the axis must be known.
        num_or_sections: How many equal sections to make, or a list of their lengths. One length may
            be -1, for what the others leave.
        axis: The axis.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A list of copies.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> [part.tolist() for part in so.split(paddle.arange(5), [2, -1])]
        [[0, 1], [2, 3, 4]]
    """
    op = "split"
    rank, axis = graph.tensor(op, "x", x).ndim, graph.integer_option(op, "axis", axis)
    if not -rank <= axis < rank:
        raise ValueError(f"{op}: axis must be among the {rank} of x, got {axis}")
    lengths = _section_lengths(num_or_sections, x.shape[axis])
    is_plain = dtype_name(x) in ("float32", "float64") and rank < 7
    if is_plain and not x.stop_gradient and 0 not in (*x.shape, *lengths):
        # Stock is right here, and its gradient is one concat. Slices would each have one like x.
        return list(paddle.split(strided.contiguous(x), lengths, axis))
    ends = itertools.accumulate(lengths)
    try:
        sections = [strided.slice(x, [axis], [end - n], [end]) for n, end in zip(lengths, ends)]
    except (TypeError, ValueError) as error:
        attribute_to(op, error)
        raise
    return list(map(native.contiguous, sections)) if graph.is_eager() else sections


def _is_one_integer(integers: Any) -> bool:
    return isinstance(integers, (int, np.integer)) or getattr(integers, "ndim", None) == 0


def _listed(integers: Any) -> Any:
    return [integers] if _is_one_integer(integers) else integers


def _section_lengths(sections: Any, length: int) -> list[int]:
    op, argument = "split", "num_or_sections"
    if length < 0:
        raise ValueError(f"{op}: the length of the axis must be known in a static graph")
    if _is_one_integer(sections) or not (isinstance(sections, Iterable) or is_tensor(sections)):
        count = graph.integer_option(op, argument, sections)
        if not 0 < count <= max(length, _MOST_EMPTY_SECTIONS) or length % count:
            raise ValueError(f"{op}: {argument} must divide the length {length}, got {count}")
        return [length // count] * count
    entries = graph.known_now(op, argument, sections)
    lengths = [graph.integer_option(op, argument, entry) for entry in entries]
    if lengths.count(-1) == 1 and sum(lengths) < length:
        lengths[lengths.index(-1)] = length - sum(lengths) - 1
    if sum(lengths) != length or min(lengths, default=-1) < 0:
        raise ValueError(f"{op}: {argument} must add up to the length {length}, got {lengths}")
    return lengths
