"""Finds the user's line, and the library's, behind a call."""

from __future__ import annotations

import functools
import inspect
import linecache
import os
import sys
import sysconfig
from pathlib import Path
from types import FrameType

import paddle

from ..findings import Frame

#: The user's file and line, and the library's, which are "" and 0 if the user made the call.
Site = tuple[str, int, str, int]

_USER, _LIBRARY, _PADDLE, _PLUMBING = range(4)
_OURS = os.path.join(Path(__file__).parents[2], "")
_PADDLES = os.path.join(Path(paddle.__file__).parent, "")
_STANDARD = os.path.join(sysconfig.get_path("stdlib"), "")
#: A function of Paddle's that takes any arguments only hands them on.
_FORWARDING = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_MOST_CHARACTERS = 200


def current_site() -> Site:
    """Of several libraries, a model zoo's line says more than the line of Paddle that it calls."""
    library: FrameType | None = None
    in_paddle: FrameType | None = None
    frame: FrameType | None = sys._getframe(2)  # past the watcher
    while frame:
        file = frame.f_code.co_filename
        owner = _owner(file)
        if owner == _USER:
            if inner := library or in_paddle:
                return file, frame.f_lineno, inner.f_code.co_filename, inner.f_lineno
            return file, frame.f_lineno, "", 0
        if owner == _LIBRARY:
            library = library or frame
        elif owner == _PADDLE and not in_paddle and ~frame.f_code.co_flags & _FORWARDING:
            in_paddle = frame
        frame = frame.f_back
    if inner := library or in_paddle:
        return inner.f_code.co_filename, inner.f_lineno, "", 0
    return "<unknown>", 0, "", 0


def frames(site: Site) -> tuple[Frame, Frame | None]:
    return _frame(*site[:2]), _frame(*site[2:]) if site[2] else None


def _frame(file: str, line: int) -> Frame:
    return Frame(file, line, linecache.getline(file, line).strip()[:_MOST_CHARACTERS])


@functools.lru_cache(maxsize=4096)
def _owner(file: str) -> int:
    if file.startswith((_OURS, "<frozen ", "<decorator-gen-")):
        return _PLUMBING
    parts = set(file.split(os.sep))
    is_installed = parts & {"site-packages", "dist-packages"}
    if is_installed and parts & {"decorator", "decorator.py"}:  # which Paddle 2.6 wraps with
        return _PLUMBING
    if file.startswith(_PADDLES):
        return _PADDLE
    if is_installed:
        return _LIBRARY
    return _PLUMBING if file.startswith(_STANDARD) else _USER
