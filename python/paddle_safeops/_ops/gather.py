"""Paddle's gathers. Each is some ``x[index]``, and negative positions count from the end."""

from __future__ import annotations

from typing import Any

from paddle import Tensor

from .._calls import results
from .._calls.graph import Integer, public_op
from .._calls.registered import ops


@public_op
def gather(
    x: Tensor,
    index: Any,
    axis: Integer | None = None,
    name: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return the slices of ``x`` at these positions along an axis.

    Args:
        x: A tensor of any shape and dtype.
        index: A tensor, array or list of integers, of shape [n], [n, 1] or []. Other shapes act as
            in ``numpy.take``.
        axis: The axis; by default 0.
        name: Ignored; stock Paddle's function has it.
        out: Receives the result, as in ``masked_select``.

    Returns:
        A tensor like ``x`` with n slices along ``axis``, or without that axis for a 0-D index.

    Raises:
        IndexError: A position is out of range.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.gather(x, [2, 0], axis=1).tolist()
        [[2, 0], [5, 3]]
    """
    return results.into("gather", out, ops().gather(x, index, 0 if axis is None else axis))


@public_op
def gather_nd(x: Tensor, index: Any, name: str | None = None) -> Tensor:
    """Return the parts of ``x`` at these coordinates.

    Args:
        x: A tensor of any shape and dtype.
        index: A tensor, array or list of integers, of shape [..., k]. Each row holds positions on
            the first k axes of ``x``.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor of shape ``index.shape[:-1] + x.shape[k:]``.

    Raises:
        IndexError: A position is out of range.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.gather_nd(x, [[1, 2], [0, 1]]).tolist()
        [5, 1]
    """
    return ops().gather_nd(x, index)


@public_op
def index_select(
    x: Tensor, index: Any, axis: Integer = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Return the slices of ``x`` at these positions, as ``gather`` does, but always keep the axis.

    Args:
        x: A tensor of any shape and dtype.
        index: A tensor, array or list of integers, of shape [n], [n, 1] or [].
        axis: The axis.
        name: Ignored; stock Paddle's function has it.
        out: Receives the result, as in ``masked_select``.

    Returns:
        A tensor like ``x`` with n slices along ``axis``.

    Raises:
        IndexError: A position is out of range.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.index_select(x, [-1]).tolist()
        [[3, 4, 5]]
    """
    return results.into("index_select", out, ops().index_select(x, index, axis))


@public_op
def index_sample(x: Tensor, index: Any) -> Tensor:
    """Return, from each row of ``x``, the elements that the same row of ``index`` names.

    Args:
        x: A tensor [n, m] of any dtype.
        index: A tensor, array or list of integers, of shape [n, k].

    Returns:
        A tensor [n, k].

    Raises:
        IndexError: A position is out of range.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.index_sample(x, [[2], [0]]).tolist()
        [[2], [3]]
    """
    return ops().index_sample(x, index)


@public_op
def take(x: Tensor, index: Any, mode: str = "raise", name: str | None = None) -> Tensor:
    """Return the elements of ``x`` at these positions in row-major order.

    Args:
        x: A tensor of any shape and dtype.
        index: A tensor, array or list of integers, of any shape.
        mode: What becomes of a position out of range: 'raise', 'wrap' or 'clip'. With 'clip' a
            negative position is 0.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tensor with the shape of ``index``.

    Raises:
        IndexError: A position is out of range.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.take(x, [1, 10], mode='wrap').tolist()
        [1, 4]
    """
    return ops().take(x, index, mode)


@public_op
def take_along_axis(
    arr: Tensor, indices: Any, axis: Integer, broadcast: bool = True, *, out: Tensor | None = None
) -> Tensor:
    """Return the elements of ``arr`` that ``indices`` names, with one position for each.

    Args:
        arr: A tensor of any shape and dtype.
        indices: A tensor, array or list of integers, with as many axes as ``arr``.
        axis: The axis that the positions are on.
        broadcast: Whether the two broadcast together on the other axes. If not, ``indices`` may be
            shorter than ``arr`` there.
        out: Receives the result, as in ``masked_select``.

    Returns:
        A tensor with the shape of ``indices``, after broadcasting.

    Raises:
        IndexError: A position is out of range.
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.take_along_axis(x, [[2, 0]], axis=1).tolist()
        [[2, 0], [5, 3]]
    """
    result = ops().take_along_axis(arr, indices, axis, broadcast)
    return results.into("take_along_axis", out, result)
