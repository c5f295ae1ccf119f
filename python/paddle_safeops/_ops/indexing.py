"""Reading and writing through an index or a mask."""

from __future__ import annotations

import sys
from typing import Any

import paddle
from paddle import Tensor

from .._aliasing import graph_writes, trace
from .._calls import graph, registered, results
from .._calls.graph import in_place_op, public_op
from .._calls.registered import ops
from .._native.library import native


@public_op
def getitem(x: Tensor, index: Any) -> Tensor:
    """Return ``x[index]``, by NumPy's rules.

    Like stock Paddle, this departs from NumPy in three ways:

    - Integers, including 0-D integer arrays and tensors, apply first. So ``x[0, :, [1, 2]]`` is
      ``x[0][:, [1, 2]]``.
    - An ellipsis that covers no axes does not separate arrays.
    - Slice bounds may be tensors with one element, and an empty index may have any dtype.

    On a GPU the host waits for the count of a mask, and for the check of an array of positions
    unless that is deferred with ``set_index_checks``.

    Args:
        x: A tensor of any shape and dtype.
        index: An entry, or a tuple of up to 32. An entry is an integer, a slice, ``None``, ``...``,
            a bool, or a list, array or tensor of integers or bools. ``np.s_[...]`` spells one.

    Returns:
        A tensor with the dtype of ``x``. In eager mode, an index of only integers, slices, ``None``
        and ``...`` gives a view. Any other gives a copy.

    Raises:
        TypeError: ``x`` is not a tensor, or an entry has another type or dtype.
        IndexError: A position is out of range, there are too many entries, or a mask does not have
            the shape of the axes that it covers.
        ValueError: A step is zero, there are two ellipses, the arrays do not broadcast together, or
            the result would have more than 9 axes.
        RuntimeError: A CUDA graph is being captured, and the index holds a mask, or an integer or
            bound in a GPU tensor.

    Example:
        >>> import numpy as np
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(12).reshape([3, 4])
        >>> so.getitem(x, np.s_[::-1, [0, 1]]).tolist()
        [[8, 9], [4, 5], [0, 1]]
        >>> so.getitem(x, x > 9).tolist()
        [10, 11]
    """
    if graph.is_eager():
        return native.getitem(x, index)
    result = registered.call("getitem", x, index)
    if (building := trace.current()) and not isinstance(x, Tensor):
        building.note_subscript(result, x, index)
    return result


@in_place_op
def setitem(x: Tensor, index: Any, value: Any) -> Tensor:
    """Do ``x[index] = value``, by NumPy's rules, and return ``x``.

    All indices are checked before anything is written, unless ``set_index_checks`` defers that on a
    GPU. Of repeated indices the last wins, on every device, and only that one gets a gradient. If
    ``x`` overlaps itself other than by broadcasting, the order of writes to one address is not
    defined. The write bumps the in-place version, and reaches the gradients of the base of ``x``
    and of its other views.

    Casts round to nearest, and float8_e4m3fn overflows to NaN. Integers wrap, and those that fit
    are stored exactly. Floats truncate to integers; NaN and values out of range give what stock
    Paddle gives on x86. A real ``x`` drops the imaginary part of an array or tensor.

    With ``to_static(full_graph=False)`` this is an eager call between two graphs. Under ``patch``,
    a full graph follows the write as eager mode does. Without it, later uses of ``x`` see the
    write, but the caller's own tensor and the base of a view do not. In a plain static graph, and
    without the patch also in a branch or loop on a tensor that ``x`` was made before and for a leaf
    that needs a gradient, ``x`` stays as it was: use the returned tensor.

    Args:
        x: A tensor of any shape and dtype. The write runs on its device.
        index: As for ``getitem``.
        value: A scalar, list, array or tensor of any dtype that broadcasts to the shape of
            ``x[index]``, once extra leading axes of size 1 are dropped. One that overlaps ``x``
            acts as if copied first.

    Returns:
        ``x``, or in a static graph the tensor that has the write.

    Raises:
        TypeError: As for ``getitem``; or ``value`` holds no numbers, or is a Python complex for a
            real ``x``.
        IndexError: As for ``getitem``.
        ValueError: As for ``getitem``; or ``value`` does not broadcast. Outside ``no_grad`` also if
            ``x`` is a leaf that needs a gradient or a view of one, or if the write changes a
            gradient and ``x`` is a view that overlaps itself. In a static graph also if ``x``
            cannot change and the call is a statement of its own, so that the write would be lost.
        RuntimeError: Paddle's in-place ops have changed both a base and its view, in an order that
            cannot be known. Or a CUDA graph is being captured and ``getitem`` would refuse the
            index, except that one value can be written through a lone mask.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.setitem(x, x > 3, -1).tolist()
        [[0, 1, 2], [3, -1, -1]]
        >>> _ = so.setitem(x, (0, [2, 2]), [7, 8])
        >>> x.tolist()
        [[0, 1, 8], [3, -1, -1]]
    """
    if graph.is_eager():
        return native.setitem(x, index, value)
    result = registered.write("setitem", x, index, value)
    if not paddle.in_dynamic_mode():
        graph_writes.settle(x, result, caller=sys._getframe(1))
    return result


@public_op
def masked_select(
    x: Tensor, mask: Tensor, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Return the elements of ``x`` where ``mask`` is set, in row-major order.

    The result's size depends on the data, so the host waits for a GPU.

    Args:
        x: A tensor of any shape and dtype.
        mask: A bool tensor. It and ``x`` are broadcast together.
        name: Ignored; stock Paddle's function has it.
        out: Receives the result. If it has the result's shape, dtype and device it is written in
            place; otherwise it takes over the result's storage.

    Returns:
        A tensor [n] with the dtype of ``x``, which is ``out`` if that is given.

    Raises:
        TypeError: An argument is not a tensor, or ``mask`` is not bool.
        ValueError: The shapes do not broadcast together, or ``out`` needs a gradient.
        RuntimeError: A CUDA graph is being captured. Index with the positions that
            ``nonzero_static`` gives.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> so.masked_select(x, paddle.to_tensor([True, False, True])).tolist()
        [0, 2, 3, 5]
    """
    return results.into("masked_select", out, ops().masked_select(x, mask))
