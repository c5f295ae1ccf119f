"""Tells autograd of ``copy_`` and ``set_value``, where they spoil a tensor that it has saved.

Stock tells it nothing, and scripts rely on that where no harm is done.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import paddle
from paddle import Tensor

from .._errors import users_line
from .._native.library import native

_Result = TypeVar("_Result")
#: The lines that may have spoilt such a tensor since the last backward pass, in order.
lines: dict[str, None] = {}


def load(x: Tensor, write: Callable[[], _Result]) -> _Result:
    """``write`` must leave the in-place version of x alone, unless autograd records it."""
    is_saved = native.may_be_saved(x)
    can_compare = is_saved and not native.obstacle_to(x)
    before = _dense_copy(x) if can_compare else None
    result = write()
    spoils = is_saved and (before is None or _differ(before, x))
    native.note_load(x, spoils)
    if spoils:
        lines[users_line()] = None
    return result


def _dense_copy(x: Tensor) -> Tensor:
    return native.broadcast_read(x.detach(), x.shape)


def _differ(before: Tensor, x: Tensor) -> bool:
    if (before.shape, before.dtype) != (x.shape, x.dtype):
        return True
    if x.dtype in (paddle.float32, paddle.float64, paddle.int32, paddle.int64):
        return not paddle.equal_all(before, x.detach())
    return bool(before.numpy().tobytes() != _dense_copy(x).numpy().tobytes())
