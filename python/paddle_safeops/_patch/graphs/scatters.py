"""The gathers and scatters whose Python makes a graph that would differ from eager mode."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle
from paddle.base.layer_helper import LayerHelper

from ..._ops.scatter import checked_axes
from ..._tensors import dtype_name, is_tensor
from ..._versions import paddle_is_before
from . import stock, subscripts, tensors
from .selection import ALL


def take_along_axis(
    arr: Any, indices: Any, axis: int, broadcast: bool = True, *, out: Any = None
) -> Any:
    """Stock broadcasts to the larger of two sizes, and takes an unknown one for the smaller."""
    if not (broadcast and stock.is_dense(arr) and stock.is_dense(indices)):
        raise stock.is_right()
    if not (indices.ndim == arr.ndim and -arr.ndim <= axis < arr.ndim <= stock.MAX_RANK):
        raise stock.is_right()
    others = [each for each in range(arr.ndim) if each != axis % arr.ndim]
    if all(min(arr.shape[each], indices.shape[each]) >= 0 for each in others):
        raise stock.is_right()
    pairs = zip(tensors.sizes(arr, others), tensors.sizes(indices, others))
    shape: list[Any] = [None] * arr.ndim
    for each, (one, other) in zip(others, pairs):
        shape[each] = _common_size(one, other)
    arr, indices = (tensors.broadcast(each, shape) for each in (arr, indices))
    indices.stop_gradient = True
    result = stock.take_along_axis(arr, indices, axis % arr.ndim)
    return result if out is None else paddle.assign(result, out)


def take(x: Any, index: Any, mode: str = "raise", name: str | None = None) -> Any:
    """Stock computes with -1 where a size is unknown."""
    is_usual = stock.is_dense(x) and stock.is_dense(index) and mode in ("raise", "wrap", "clip")
    if not (
        is_usual and dtype_name(index) in ("int32", "int64") and -1 in (*x.shape, *index.shape)
    ):
        raise stock.is_right()
    flat, positions = (tensors.merge_leading(each, each.ndim) for each in (x, index))
    size, positions = tensors.scalar(*tensors.sizes(flat)), tensors.cast(positions, "int64")
    if mode == "raise":
        positions = tensors.from_the_start(positions, size)
    elif mode == "wrap":
        positions = positions % size
    else:
        last = size - tensors.scalar(1)
        positions = paddle.minimum(paddle.maximum(positions, tensors.scalar(0)), last)
    positions.stop_gradient = True
    taken = tensors.cast(paddle.gather(tensors.widened(flat), positions), dtype_name(x))
    return tensors.reshape(taken, tensors.sizes(index))


def _common_size(one: Any, other: Any) -> Any:
    for known, rest in (one, other), (other, one):
        if not is_tensor(known):
            return rest if known == 1 else known
    return paddle.where(one == tensors.scalar(1), other, one)


def slice_scatter(x: Any, value: Any, axes: Any, *arguments: Any, **options: Any) -> Any:
    """Stock's shape inference crashes on an axis that counts from the end, or is out of range."""
    axes = checked_axes("slice_scatter", x, list(axes))
    return stock.unpatched(paddle.slice_scatter)(x, value, axes, *arguments, **options)


def select_scatter(x: Any, values: Any, axis: int, index: int, name: str | None = None) -> Any:
    """Stock adds the size to a negative position, even an unknown size, and checks nothing."""
    return _written_along("select_scatter", x, axis, index, values)


def index_fill(x: Any, index: Any, axis: int, value: Any, name: str | None = None) -> Any:
    """Stock copies the value, which then gets no gradient."""
    if not (stock.is_dense(value) and not value.stop_gradient and value.ndim == 0):
        raise stock.is_right()
    return _written_along("index_fill", x, axis, index, value)


def _written_along(op: str, x: Any, axis: int, index: Any, value: Any) -> Any:
    if not stock.is_dense(x):
        raise stock.is_right()
    (axis,) = checked_axes(op, x, [axis])
    new = subscripts.written(x, (*[ALL] * axis, index), value)
    return paddle.assign(x) if new is x else new


def masked_scatter(x: Any, mask: Any, value: Any, name: str | None = None) -> Any:
    """Stock reshapes to sizes that it may not know."""
    if not all(map(stock.is_dense, (x, mask, value))) or -1 not in (*x.shape, *mask.shape):
        raise stock.is_right()
    if dtype_name(mask) != "bool" or value.dtype != x.dtype or mask.ndim > x.ndim:
        raise stock.is_right()  # which says what is wrong
    shape = tensors.sizes(x)
    flags = tensors.broadcast(tensors.with_rank(tensors.cast(mask, "int64"), x.ndim), shape)
    flags = tensors.merge_leading(flags, x.ndim)
    # The elements that stay read a spare one, so that `value` may be empty.
    sources = paddle.cumsum(flags) * flags
    flat = tensors.widened(tensors.merge_leading(value, value.ndim))
    taken = paddle.gather(paddle.concat([paddle.zeros([1], flat.dtype), flat]), sources)
    old = tensors.widened(tensors.merge_leading(x, x.ndim))
    new = paddle.where(tensors.cast(flags, "bool"), taken, old)
    return tensors.cast(tensors.reshape(new, shape), dtype_name(x))


def scatter_nd_add(x: Any, index: Any, updates: Any, name: str | None = None) -> Any:
    """Stock needs to know the number of coordinates, which the ranks imply."""
    if not (all(map(stock.is_dense, (x, index, updates))) and list(index.shape[-1:]) == [-1]):
        raise stock.is_right()
    count = x.ndim + index.ndim - 1 - updates.ndim
    if not 0 < count <= x.ndim:
        raise stock.is_right()
    index = tensors.reshape(index, [*tensors.sizes(index, range(index.ndim - 1)), count])
    stock.set_shape(index, [*index.shape[:-1], count])
    return stock.unpatched(paddle.scatter_nd_add)(x, index, updates)


def put_along_axis(
    arr: Any,
    indices: Any,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Any:
    """Stock does not broadcast indices that are longer than ``arr`` along the axis.

    On 2.6 it also mistakes an unknown size.
    """
    if not (indices.ndim == arr.ndim and -arr.ndim <= axis < arr.ndim):
        raise stock.is_right()
    if not broadcast:
        return _put_without_broadcasting(arr, indices, values, axis, reduce, include_self)
    if stock.IS_2_6 and -1 in (*arr.shape, *indices.shape):
        sizes = tensors.sizes(arr)
        (sizes[axis],) = tensors.sizes(indices, [axis])
        values = values if is_tensor(values) else tensors.constant(np.asarray(values))
        indices, values = (
            tensors.broadcast(tensors.with_rank(each, arr.ndim), sizes)
            for each in (indices, values)
        )
        return _put_without_broadcasting(arr, indices, values, axis, reduce, include_self)
    shape = list(arr.shape)
    shape[axis] = indices.shape[axis]
    fits = all(size in (1, full) and full > 0 for size, full in zip(indices.shape, shape))
    if not (fits and 0 <= arr.shape[axis] < shape[axis]):
        raise stock.is_right()
    put = stock.unpatched(paddle.put_along_axis)
    return put(arr, paddle.broadcast_to(indices, shape), values, axis, reduce, include_self)


def _put_without_broadcasting(
    arr: Any, indices: Any, values: Any, axis: int, reduce: str, include_self: bool
) -> Any:
    """Paddle 2.6 takes the values for a constant, so that they get no gradient."""
    is_variable = isinstance(values, paddle.static.Variable)
    if not (paddle_is_before(3, 0) and is_variable and values.ndim == arr.ndim):
        raise stock.is_right()
    helper = LayerHelper("put_along_axis")
    result = helper.create_variable_for_type_inference(arr.dtype)
    values = values if values.dtype == arr.dtype else values.astype(arr.dtype)
    helper.append_op(
        type="put_along_axis",
        inputs={"Input": arr, "Index": indices, "Value": values},
        attrs={"Axis": axis % arr.ndim, "Reduce": reduce, "Include_self": include_self},
        outputs={"Result": result},
    )
    return result
