"""The scatters whose Python makes a graph that would differ from eager mode."""

from __future__ import annotations

from typing import Any

import paddle
from paddle.base.layer_helper import LayerHelper

from ..._ops.scatter import checked_axes
from ..._runtime.requirements import paddle_is_before
from . import stock


def slice_scatter(x: Any, value: Any, axes: Any, *arguments: Any, **options: Any) -> Any:
    """Stock's shape inference crashes on an axis that counts from the end, or is out of range."""
    axes = checked_axes("slice_scatter", x, list(axes))
    return stock.unpatched(paddle.slice_scatter)(x, value, axes, *arguments, **options)


def put_along_axis(
    arr: Any,
    indices: Any,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Any:
    """Stock does not broadcast indices that are longer than ``arr`` along the axis."""
    if not (indices.ndim == arr.ndim and -arr.ndim <= axis < arr.ndim):
        raise stock.is_right()
    if not broadcast:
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
    is_tensor = isinstance(values, paddle.static.Variable)
    if not (paddle_is_before(3, 0) and is_tensor and values.ndim == arr.ndim):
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
