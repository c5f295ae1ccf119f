"""Makes the call stack that PIR records for each op cheap.

Paddle asks ``traceback`` for it, which looks at every file of the stack on disk each time, and then
formats every frame. That is most of the time of a trace, and the patch adds both frames and ops. So
only the traced code's frames are kept, which are all that to_static shows in an error.
"""

from __future__ import annotations

import functools
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import paddle

from ...._aliasing import trace
from .. import pir_ops, replacing

_PLUMBING = (
    os.path.join(Path(__file__).parents[3], ""),
    paddle.jit.dy2static.convert_operators.__file__,
    paddle.base.wrapped_decorator.__file__,
)


def install(undo: ExitStack) -> None:
    replacing.wrap(traceback, "extract_stack", _extract, undo)
    undo.callback(_summary.cache_clear)


def _extract(extract: Callable[..., Any], f: Any = None, limit: int | None = None) -> Any:
    caller = sys._getframe(2)
    if f or limit is not None or not trace.current():
        return extract(f or caller, limit)
    if caller.f_code is pir_ops.hold.__code__:  # a note, which is taken out again
        return traceback.StackSummary()
    frames = []
    for frame, line in traceback.walk_stack(caller):
        frames.append(_summary(frame.f_code.co_filename, line, frame.f_code.co_name))
        if frame.f_code.co_name == "pir_from_func_spec":
            break
    return traceback.StackSummary([each for each in reversed(frames) if each is not None])


@functools.cache
def _summary(file: str, line: int, function: str) -> traceback.FrameSummary | None:
    return None if file.startswith(_PLUMBING) else traceback.FrameSummary(file, line, function)
