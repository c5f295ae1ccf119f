"""Tells autograd of ``copy_`` and ``set_value``, where they spoil a tensor that it has saved.

Stock tells it nothing, and scripts rely on that where no harm is done.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import paddle
from paddle import Tensor

from .._errors import users_line
from .._native.library import native

_Result = TypeVar("_Result")
#: The lines that may have spoilt such a tensor since the last backward pass, in order.
lines: dict[str, None] = {}


@dataclass
class _Swap:
    """What autograd has saved of a tensor. Loading that back, as after an EMA's turn, mends it."""

    saved: Tensor
    saved_version: int
    version: int
    owner: weakref.ref[Tensor]


#: By the id of the tensor.
_swaps: dict[int, _Swap] = {}
#: A version that is taken back must not come again soon, since an op may have saved it meanwhile.
_far_steps = itertools.count(1_000_003, 1_000_003)


def load(x: Tensor, write: Callable[[], _Result]) -> _Result:
    """``write`` must leave the in-place version of x alone, unless autograd records it."""
    is_saved = native.may_be_saved(x)
    can_compare = is_saved and not native.obstacle_to(x)
    before, version = (_dense_copy(x), x.inplace_version) if can_compare else (None, 0)
    result = write()
    spoils = is_saved and (before is None or _differ(before, x))
    native.note_load(x, spoils)
    if spoils:
        lines[users_line()] = None
        if before is not None and native.is_saved_itself(x):
            _note_swap(x, before, version)
    return result


def _note_swap(x: Tensor, before: Tensor, version: int) -> None:
    key = id(x)
    swap = _swaps.pop(key, None)
    if swap is None or swap.version != version:
        swap = _Swap(before, version, version, weakref.ref(x, lambda _: _swaps.pop(key, None)))
    elif not _differ(swap.saved, x):
        native.set_inplace_version(x, swap.saved_version)
        return
    swap.version = (swap.saved_version + next(_far_steps)) % 2**32
    native.set_inplace_version(x, swap.version)
    _swaps[key] = swap


def forget() -> None:
    """After a backward pass."""
    lines.clear()
    _swaps.clear()


def _dense_copy(x: Tensor) -> Tensor:
    return native.broadcast_read(x.detach(), x.shape)


def _differ(before: Tensor, x: Tensor) -> bool:
    if (before.shape, before.dtype) != (x.shape, x.dtype):
        return True
    if x.dtype in (paddle.float32, paddle.float64, paddle.int32, paddle.int64):
        return not paddle.equal_all(before, x.detach())
    return bool(before.numpy().tobytes() != _dense_copy(x).numpy().tobytes())
