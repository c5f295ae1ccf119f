"""Stock's reads of views that forget the strides or the offset."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import paddle
from paddle import Tensor

from ..._native.library import native
from ..._versions import paddle_is_before
from ..graphs import replacing

_Function = Callable[..., Any]


def install(undo: ExitStack) -> None:
    native.follow_strides_of_integers(True)  # a shape, say, that is a column of some table
    undo.callback(native.follow_strides_of_integers, False)
    replacing.wrap(paddle._C_ops, "view_dtype", _reinterpreting, undo)
    if paddle_is_before(3, 0):
        for name in "as_complex", "as_real":
            replacing.wrap(paddle._C_ops, name, _of_a_dense_copy, undo)
        replacing.wrap(paddle._C_ops, "flatten_", _flattening, undo)


def _reinterpreting(stock: _Function, x: Any, dtype: Any) -> Any:
    """Stock scales the offset by the ratio of the widths, though it counts bytes."""
    if not isinstance(x, Tensor) or native.obstacle_to(x):
        return stock(x, dtype)
    strides, offset, width = native.placement(x)
    new_width = paddle.base.core.size_of_dtype(dtype)
    if new_width > width and paddle_is_before(3, 1):  # where it divides by zero
        raise ValueError(
            f"view: this Paddle cannot show {x.dtype} as a wider dtype. Use 3.1 or newer"
        )
    if not offset or new_width == width or min(strides, default=0) < 0:
        return stock(x, dtype)
    result = stock(native.as_strided(x, x.shape, strides, 0), dtype)
    return native.as_strided(result, result.shape, result.strides, offset)


def _is_strided(x: Any) -> bool:
    return isinstance(x, Tensor) and not (native.obstacle_to(x) or native.is_contiguous(x))


def _of_a_dense_copy(stock: _Function, x: Any) -> Any:
    return stock(x.clone() if _is_strided(x) else x)


def _flattening(stock: _Function, x: Any, *axes: Any) -> Any:
    if not _is_strided(x):
        return stock(x, *axes)
    native.rebind(x, paddle._C_ops.flatten(x, *axes))
    return x
