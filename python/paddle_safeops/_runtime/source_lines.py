"""Finds the line of the user's code for which a graph is being built."""

from __future__ import annotations

import inspect
import re
import sys
from types import FrameType
from typing import Any, NamedTuple

_LIBRARIES = ("paddle", "paddle_safeops")
_TRACEBACK_LINE = re.compile(r'File "(.*)", line (\d+)')


class Place(NamedTuple):
    file: str
    line: int
    #: Whether the bytecode tracer builds the graph, in which case the user's code is not running.
    is_traced: bool
    #: The local variables of the user's frames.
    variables: list[Any]


def current() -> Place:
    """Where Paddle's records are not as expected, this gives the nearest line on the stack."""
    users: list[FrameType] = []
    is_traced = False
    frame = inspect.currentframe()
    while frame:
        if not _is_library(frame):
            users.append(frame)
        elif not users:
            if replayed := _replayed_statement(frame):
                return replayed
            is_traced |= frame.f_globals["__name__"].startswith("paddle.jit.sot")
        frame = frame.f_back
    if not users:
        return Place("<unknown>", 0, is_traced, [])
    file, line = _before_rewriting(users[0].f_code.co_filename, users[0].f_lineno)
    variables = [v for f in users if f.f_locals is not f.f_globals for v in f.f_locals.values()]
    return Place(file, line, is_traced, variables)


def _is_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES


def _replayed_statement(frame: FrameType) -> Place | None:
    """The bytecode tracer records each statement with its line, and builds the graph later."""
    if frame.f_code.co_name != "run_sir":
        return None
    found = _TRACEBACK_LINE.search(str(getattr(frame.f_locals.get("stmt"), "stmt_stack", "")))
    return Place(found[1], int(found[2]), True, []) if found else None


def _before_rewriting(file: str, line: int) -> tuple[str, int]:
    """With full_graph, to_static runs a rewritten copy of the code from a temporary file."""
    module = sys.modules.get("paddle.jit.dy2static.origin_info")
    origin = getattr(module, "global_origin_info_map", {}).get((file, line))
    location = getattr(origin, "location", None)
    return getattr(location, "filepath", file), getattr(location, "lineno", line)
