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
    if paddle_is_before(3, 0):
        for name in "as_complex", "as_real":
            replacing.wrap(paddle._C_ops, name, _of_a_dense_copy, undo)
        replacing.wrap(paddle._C_ops, "flatten_", _flattening, undo)


def _is_strided(x: Any) -> bool:
    return isinstance(x, Tensor) and not (native.obstacle_to(x) or native.is_contiguous(x))


def _of_a_dense_copy(stock: _Function, x: Any) -> Any:
    return stock(x.clone() if _is_strided(x) else x)


def _flattening(stock: _Function, x: Any, *axes: Any) -> Any:
    if not _is_strided(x):
        return stock(x, *axes)
    native.rebind(x, paddle._C_ops.flatten(x, *axes))
    return x
