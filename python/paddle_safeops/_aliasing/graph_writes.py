"""Lets the out-of-place op behind ``setitem`` act in place, where a static graph allows that."""

from __future__ import annotations

import dis
import warnings
from types import FrameType
from typing import Any

import paddle

from . import rebinding, source_lines, trace


def settle(x: Any, result: Any, caller: FrameType | None, op: str = "setitem") -> None:
    """Make ``result`` stand for ``x``, or else refuse a call that would have no effect."""
    if (building := trace.current()) and not isinstance(x, paddle.Tensor):
        building.write(x, result)
        return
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
    if comes_from_outside(x):
        message = (
            f"{op}: this writes to an input, a parameter or a buffer. Without so.patch(), in a "
            f"static graph the write lasts only for the rest of the call"
        )
        place = source_lines.current()
        warnings.warn_explicit(message, UserWarning, place.file, place.line)


def comes_from_outside(x: Any) -> bool:
    """Whether it is an input, a parameter or a buffer."""
    if isinstance(x, paddle.static.Variable):
        return bool(x.is_data or (x.persistable and x.op is None))
    op = x.get_defining_op()
    return op is not None and op.name() in ("pd_op.data", "pd_op.feed", "builtin.parameter")


def is_of_current_block(x: Any) -> bool:
    """False inside a branch or loop on a tensor, for what was made before it."""
    if isinstance(x, paddle.static.Variable):
        return bool(x.block.idx == paddle.static.default_main_program().current_block().idx)
    op = x.get_defining_op()
    current = paddle.base.libpaddle.pir.get_current_insertion_point().block()
    return op is not None and bool(op.get_parent_block() == current)


def _obstacle(x: Any) -> str | None:
    if not paddle.base.dygraph.base.in_to_static_mode() or isinstance(x, paddle.Tensor):
        return "outside to_static"
    if not is_of_current_block(x):
        # to_static decides from the source which variables a branch or loop changes.
        return "inside a branch or loop on a tensor"
    if comes_from_outside(x) and not x.stop_gradient:
        return "if it is a leaf that needs a gradient"  # which eager mode refuses
    return None


def _discards_result(caller: FrameType | None) -> bool:
    """Whether the call that the frame is making is a statement of its own."""
    if caller is None:
        return False
    later = (i for i in dis.get_instructions(caller.f_code) if i.offset > caller.f_lasti)
    return next((instruction.opname for instruction in later), None) == "POP_TOP"
