"""Finds the line of the user's code for which a graph is being built."""

from __future__ import annotations

import inspect
import sys
from contextlib import ExitStack, suppress
from types import FrameType
from typing import Any, NamedTuple

_LIBRARIES = ("paddle", "paddle_safeops", "decorator", "contextlib")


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


def mark_traced_writes(undo: ExitStack) -> None:
    """The bytecode tracer records statements and builds the graph later, without their lines.

    Where it is not loaded yet, as on 2.6, a warning names the function's first line instead.
    """
    module = sys.modules.get("paddle.jit.sot.symbolic.statement_ir")
    statement: Any = getattr(module, "Statement", None)
    if statement is None:
        return
    initialise = statement.__init__

    def with_place(self: Any, *arguments: Any, **options: Any) -> None:
        initialise(self, *arguments, **options)
        with suppress(AttributeError, LookupError):
            if "setitem" in self.name:
                self._safeops_place = _traced_place()

    statement.__init__ = with_place
    undo.callback(setattr, statement, "__init__", initialise)


def _traced_place() -> Place:
    module = sys.modules["paddle.jit.sot.opcode_translator.executor.opcode_executor"]
    executor = module.OpcodeExecutorBase.call_stack[-1]
    code = executor.vframe.code if hasattr(executor, "vframe") else executor._code
    return Place(code.co_filename, executor._current_line, True, [])


def _is_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES


def _replayed_statement(frame: FrameType) -> Place | None:
    if frame.f_code.co_name != "run_sir":
        return None
    return getattr(frame.f_locals.get("stmt"), "_safeops_place", None)


def _before_rewriting(file: str, line: int) -> tuple[str, int]:
    """With full_graph, to_static runs a rewritten copy of the code from a temporary file."""
    module = sys.modules.get("paddle.jit.dy2static.origin_info")
    origin = getattr(module, "global_origin_info_map", {}).get((file, line))
    location = getattr(origin, "location", None)
    return getattr(location, "filepath", file), getattr(location, "lineno", line)
