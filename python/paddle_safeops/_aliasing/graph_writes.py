"""Lets the out-of-place op behind ``setitem`` act in place, where a static graph allows that."""

from __future__ import annotations

import dis
from types import FrameType
from typing import Any

import paddle

from . import lost_writes, producers, rebinding


def settle(x: Any, result: Any, caller: FrameType | None, op: str = "setitem") -> None:
    """Make ``result`` stand for ``x``, or else refuse a call that would have no effect."""
    obstacle = _obstacle(x)
    if not obstacle and not rebinding.rebind(x, result):
        obstacle = "with this version of Paddle"
    if not _discards_result(caller):
        return
    if obstacle:
        raise ValueError(
            f"{op}: a static graph cannot change x {obstacle}, so this write would be lost; "
            f"use the result, as in x = {op}(x, ...)"
        )
    lost_writes.warn_if_lost(x, reaches_caller=False)


def _obstacle(x: Any) -> str | None:
    if not paddle.base.dygraph.base.in_to_static_mode() or isinstance(x, paddle.Tensor):
        return "outside to_static"
    if not producers.is_of_current_block(x):
        # to_static decides from the source which variables a branch or loop changes.
        return "inside a branch or loop on a tensor"
    if producers.comes_from_outside(x) and not x.stop_gradient:
        return "if it is a leaf that needs a gradient"  # which eager mode refuses
    return None


def _discards_result(caller: FrameType | None) -> bool:
    """Whether the call that the frame is making is a statement of its own."""
    if caller is None:
        return False
    later = (i for i in dis.get_instructions(caller.f_code) if i.offset > caller.f_lasti)
    return next((instruction.opname for instruction in later), None) == "POP_TOP"
