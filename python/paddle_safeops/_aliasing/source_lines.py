"""Finds the line of the user's code for which a graph is being built."""

from __future__ import annotations

import inspect
import os
import re
import sys
from typing import Any, NamedTuple

import paddle

_LIBRARIES = ("paddle", "paddle_safeops", "decorator", "contextlib")
_FOLDERS = tuple(os.path.dirname(x) + os.sep for x in (paddle.__file__, os.path.dirname(__file__)))


class Place(NamedTuple):
    file: str
    line: int
    #: Whether the bytecode tracer is at work, in which case the user's code is not running.
    is_traced: bool = False

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


def current() -> Place:
    """Where Paddle's records are not as expected, this gives the nearest line on the stack."""
    is_traced = False
    frame = inspect.currentframe()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] not in _LIBRARIES:
            return Place(*_before_rewriting(frame.f_code.co_filename, frame.f_lineno), is_traced)
        is_traced |= module.startswith("paddle.jit.sot")
        frame = frame.f_back
    return Place("<unknown>", 0, is_traced)


def of_op(op: Any) -> Place | None:
    """For an op of PIR, which remembers the calls that built it."""
    for entry in reversed(op.callstack if op.has_attr("op_callstack") else []):
        found = re.match(r'\s*File "(.*)", line (\d+)', entry)
        if found and not found[1].startswith(_FOLDERS):
            return Place(found[1], int(found[2]))
    return None


def function_called(call_stack: list[str]) -> str | None:
    """The function of Paddle's that the user's code called, from the stack that an op remembers."""
    called = None
    for file, function in re.findall(r'File "(.*)", line \d+, in (\S+)', "\n".join(call_stack))[
        ::-1
    ]:
        if "decorator" in os.path.basename(file):
            continue
        if not file.startswith(_FOLDERS):
            break
        called = function
    return called


def _before_rewriting(file: str, line: int) -> tuple[str, int]:
    """With full_graph, to_static runs a rewritten copy of the code from a temporary file."""
    module = sys.modules.get("paddle.jit.dy2static.origin_info")
    origin = getattr(module, "global_origin_info_map", {}).get((file, line))
    location = getattr(origin, "location", None)
    return getattr(location, "filepath", file), getattr(location, "lineno", line)
