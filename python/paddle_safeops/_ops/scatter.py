"""Paddle's scatters. Each is ``x[index] = value`` for some index, or a reduction into those places.

The value is cast to the dtype of ``x``. Of repeated positions the last write wins, and alone gets a
gradient. Sums of half-precision numbers are taken in float32.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._calls import graph, results
from .._calls.graph import Integer, Integers, public_op
from .._calls.results import in_place_form_of
from .._native.library import native
from .._native.records import attribute_to
from .._tensors import dtype_name, is_tensor
from .scatter_calls import put, write
from .stock_operands import for_stock


@public_op
def scatter(
    x: Tensor,
    index: Any,
    updates: Any,
    overwrite: bool = True,
    name: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return ``x`` with the rows that ``index`` names replaced.

    Args:
        x: A tensor of any shape and dtype.
        index: A tensor, array or list of integers, of shape [n], [n, 1] or [].
        updates: A tensor, array, list or number that broadcasts to those n rows. Further rows are
            ignored.
        overwrite: Whether the last update of a row wins. If not, the row becomes the sum of its
            updates.
        name: Ignored; stock Paddle's function has it.
        out: Receives the result, as in ``masked_select``.

    Returns:
        A tensor like ``x``.

    Raises:
        IndexError: A position is out of range. Nothing has been written then.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> so.scatter(paddle.arange(3), [1, 1], [7, 8], overwrite=False).tolist()
        [0, 15, 2]
    """
    result = write("scatter", x, index, updates, "assign" if overwrite else "add")
    return results.into("scatter", out, result)


@in_place_form_of(scatter)
def scatter_(
    x: Tensor, index: Any, updates: Any, overwrite: bool = True, name: str | None = None
) -> Tensor:
    return write("scatter_", x, index, updates, "assign" if overwrite else "add")


@public_op
def scatter_nd_add(x: Tensor, index: Any, updates: Any, name: str | None = None) -> Tensor:
    """Return ``x`` with ``updates`` added at these coordinates.

    Args:
        x: A tensor of any shape and dtype.
        index: As for ``gather_nd``.
        updates: A tensor, array, list or number that broadcasts to the shape of ``gather_nd(x,
            index)``.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor like ``x``.

    Raises:
        IndexError: A position is out of range. Nothing has been written then.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.scatter_nd_add(x, [[1, 2], [1, 2]], [10, 20]).tolist()
        [[0, 1, 2], [3, 4, 35]]
    """
    return write("scatter_nd_add", x, index, updates)


@public_op
def index_put(
    x: Tensor, indices: Any, value: Any, accumulate: bool = False, name: str | None = None
) -> Tensor:
    """Return ``x`` with ``value`` written to, or added to, ``x[indices]``.

    Args:
        x: A tensor of any shape and dtype.
        indices: A tuple or list of index arrays or masks, for the first axes of ``x``.
        value: A tensor, array, list or number that broadcasts to the shape of ``x[indices]``.
        accumulate: Whether to add, once for each time that a place is named.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor like ``x``.

    Raises:
        IndexError: A position is out of range. Nothing has been written then.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.index_put(x, ([0, 1], [2, 0]), -1).tolist()
        [[0, 1, -1], [-1, 4, 5]]
    """
    reduce = "add" if accumulate else "assign"
    return write("index_put", x, _subscript("index_put", indices), value, reduce)


@in_place_form_of(index_put)
def index_put_(
    x: Tensor, indices: Any, value: Any, accumulate: bool = False, name: str | None = None
) -> Tensor:
    reduce = "add" if accumulate else "assign"
    return write("index_put_", x, _subscript("index_put_", indices), value, reduce)


@public_op
def index_add(
    x: Tensor,
    index: Any,
    axis: Integer,
    value: Any,
    alpha: float = 1,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return ``x`` with ``value`` added to the slices that ``index`` names.

    Args:
        x: A tensor of any shape and dtype.
        index: A tensor, array or list of integers, of shape [n].
        axis: The axis that the positions are on.
        value: A tensor, array, list or number that broadcasts to those n slices.
        alpha: A factor for ``value``.
        name: Ignored; stock Paddle's function has it.
        out: Receives the result, as in ``masked_select``.

    Returns:
        A tensor like ``x``.

    Raises:
        IndexError: A position is out of range. Nothing has been written then.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.index_add(x, [0, 0], 1, 10).tolist()
        [[20, 1, 2], [23, 4, 5]]
    """
    result = write("index_add", x, index, axis, value if alpha == 1 else _scaled(value, alpha))
    return results.into("index_add", out, result)


@in_place_form_of(index_add)
def index_add_(
    x: Tensor, index: Any, axis: Integer, value: Any, alpha: float = 1, name: str | None = None
) -> Tensor:
    return write("index_add_", x, index, axis, value if alpha == 1 else _scaled(value, alpha))


@public_op
def index_fill(x: Tensor, index: Any, axis: Integer, value: Any, name: str | None = None) -> Tensor:
    """Return ``x`` with the slices that ``index`` names filled with one value.

    Args:
        x: A tensor of any shape and dtype.
        index: A tensor, array or list of integers, of shape [n].
        axis: The axis that the positions are on.
        value: A number or a 0-D tensor.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor like ``x``.

    Raises:
        IndexError: A position is out of range. Nothing has been written then.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.index_fill(x, [-1], 1, 9).tolist()
        [[0, 1, 9], [3, 4, 9]]
    """
    return write("index_fill", x, index, axis, value)


@in_place_form_of(index_fill)
def index_fill_(
    x: Tensor, index: Any, axis: Integer, value: Any, name: str | None = None
) -> Tensor:
    return write("index_fill_", x, index, axis, value)


@public_op
def put_along_axis(
    arr: Tensor,
    indices: Any,
    values: Any,
    axis: Integer,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """Return ``arr`` with ``values`` written to, or reduced into, the places in ``indices``.

    Elements that tie for a minimum or maximum share its gradient equally, and NaN wins. The mean of
    integers is rounded down.

    Args:
        arr: A tensor of any shape and dtype. Complex numbers have no minimum or maximum.
        indices: A tensor, array or list of integers, with as many axes as ``arr``.
        values: A tensor, array, list or number that broadcasts to the shape of the positions.
        axis: The axis that the positions are on.
        reduce: 'assign', 'add', 'mul' or 'multiply', 'mean', 'amin' or 'amax'.
        include_self: Whether an element of ``arr`` takes part in the reduction that replaces it.
        broadcast: Whether ``indices`` broadcasts to ``arr`` on the other axes. If not, it may be
            shorter than ``arr`` there, and shorter than ``values`` on any axis.

    Returns:
        A tensor like ``arr``.

    Raises:
        IndexError: A position is out of range. Nothing has been written then.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.put_along_axis(x, [[0, 0]], [[2, 7]], 1, 'amax').tolist()
        [[7, 1, 2], [7, 4, 5]]
    """
    run = put if graph.is_eager() else write
    return run("put_along_axis", arr, indices, values, axis, reduce, include_self, broadcast)


@in_place_form_of(put_along_axis)
def put_along_axis_(
    arr: Tensor,
    indices: Any,
    values: Any,
    axis: Integer,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    run = put if graph.is_eager() else write
    return run("put_along_axis_", arr, indices, values, axis, reduce, include_self, broadcast)


@public_op
def masked_fill(x: Tensor, mask: Any, value: Any, name: str | None = None) -> Tensor:
    """Return ``value`` where ``mask`` is set, and ``x`` elsewhere.

    Args:
        x: A tensor of any shape and dtype.
        mask: A tensor, array or list. What is not bool counts as set where it is not zero.
        value: A tensor, array, list or number.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor with the dtype of ``x``, in the shape to which all three broadcast.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.masked_fill(x, [True, False, False], -1).tolist()
        [[-1, 1, 2], [-1, 4, 5]]
    """
    return write("masked_fill", x, _as_mask("masked_fill", mask), value)


@in_place_form_of(masked_fill)
def masked_fill_(x: Tensor, mask: Any, value: Any, name: str | None = None) -> Tensor:
    return write("masked_fill_", x, _as_mask("masked_fill_", mask), value)


@public_op
def masked_scatter(x: Tensor, mask: Any, value: Any, name: str | None = None) -> Tensor:
    """Return ``x`` with the elements of ``value``, one after the other, where ``mask`` is set.

    The host waits for a GPU, to learn how many those are.

    Args:
        x: A tensor of any shape and dtype.
        mask: A tensor, array or list of bools that broadcasts to ``x``.
        value: A tensor, array or list of any shape, with at least as many elements as are set.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor like ``x``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.masked_scatter(x, x > 3, [7, 8, 9]).tolist()
        [[0, 1, 2], [3, 7, 8]]
    """
    return write("masked_scatter", x, mask, value)


@in_place_form_of(masked_scatter)
def masked_scatter_(x: Tensor, mask: Any, value: Any, name: str | None = None) -> Tensor:
    return write("masked_scatter_", x, mask, value)


@public_op
def slice_scatter(
    x: Tensor,
    value: Any,
    axes: Integers,
    starts: Integers,
    ends: Integers,
    strides: Integers,
    name: str | None = None,
) -> Tensor:
    """Return ``x`` with ``value`` written to a strided slice of it.

    Args:
        x: A tensor of any shape and dtype.
        value: A tensor, array, list or number that broadcasts to the slice.
        axes: The axes to slice, which may count from the end.
        starts: For each axis, the start, by Python's rules.
        ends: For each axis, the end.
        strides: For each axis, the step, which is not zero.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor like ``x``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.slice_scatter(x, [[7], [8]], [-1], [0], [1], [1]).tolist()
        [[7, 1, 2], [8, 4, 5]]
    """
    op = "slice_scatter"
    bounds = [
        _bounds(op, *pair) for pair in (("starts", starts), ("ends", ends), ("strides", strides))
    ]
    axes = native.integers(op, "axes", graph.known_now(op, "axes", axes))
    if any(len(entries) != len(axes) for entries in bounds):
        raise ValueError(
            f"{op}: starts, ends and strides must have one entry for each of axes {axes}"
        )
    subscript = _on_axes(op, x, axes, list(map(slice, *bounds)))
    return _assigned(op, x, subscript, value)


@public_op
def select_scatter(
    x: Tensor, values: Any, axis: Integer, index: Integer, name: str | None = None
) -> Tensor:
    """Return ``x`` with ``values`` written to one position along an axis.

    Args:
        x: A tensor of any shape and dtype.
        values: A tensor, array, list or number that broadcasts to the shape of ``x`` without that
            axis.
        axis: The axis.
        index: The position.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor like ``x``.

    Raises:
        IndexError: A position is out of range. Nothing has been written then.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.select_scatter(x, [7, 8], 1, -1).tolist()
        [[0, 1, 7], [3, 4, 8]]
    """
    op = "select_scatter"
    position = index if is_tensor(index) else native.integer(op, "index", index)
    subscript = _on_axes(op, x, [graph.integer_option(op, "axis", axis)], [position])
    return _assigned(op, x, subscript, values)


def _assigned(op: str, x: Tensor, subscript: tuple[Any, ...], value: Any) -> Tensor:
    """An index_put whose errors name the op that the user called."""
    try:
        return write("index_put", x, subscript, value, "assign")
    except (TypeError, ValueError, IndexError) as error:
        attribute_to(op, error)
        raise


def _subscript(op: str, indices: Any) -> tuple[Any, ...]:
    if not isinstance(indices, (tuple, list)):
        raise TypeError(f"{op}: indices must be a tuple or a list, got {type(indices).__name__}")
    return tuple(indices)


def _scaled(value: Any, alpha: float) -> Any:
    return (np.asarray(value) if isinstance(value, (list, tuple)) else value) * alpha


def _as_mask(op: str, mask: Any) -> Any:
    if not is_tensor(mask):
        if np.asarray(mask).dtype.kind in "OSU":
            raise TypeError(f"{op}: mask must hold bools or numbers, got {type(mask).__name__}")
        return np.asarray(mask, bool)
    is_bool = mask.dtype == paddle.bool or dtype_name(mask) == "bool"
    return mask if is_bool else for_stock(mask).astype("bool")


def _bounds(op: str, argument: str, bounds: Any) -> list[Any]:
    is_sequence = isinstance(bounds, (list, tuple))
    return list(
        bounds
        if is_sequence
        else native.integers(op, argument, graph.known_now(op, argument, bounds))
    )


def _on_axes(op: str, x: Tensor, axes: list[int], entries: list[Any]) -> tuple[Any, ...]:
    """The subscript that has these entries on these axes, and takes all of the others."""
    by_axis = dict(zip(checked_axes(op, x, axes), entries))
    return tuple(by_axis.get(axis, slice(None)) for axis in range(x.ndim))


def checked_axes(op: str, x: Tensor, axes: list[int]) -> list[int]:
    """The axes, counted from the start."""
    rank = graph.tensor(op, "x", x).ndim
    checked = [axis % rank for axis in axes if -rank <= axis < rank]
    if len(set(checked)) != len(axes):
        raise ValueError(f"{op}: the axes must differ and be among the {rank} of x, got {axes}")
    return checked
