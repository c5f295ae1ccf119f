"""Changes an attribute of Paddle's until the patch is undone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


def put(owner: Any, name: str, value: Any, undo: ExitStack) -> None:
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)


def wrap(owner: Any, name: str, around: Callable[..., Any], undo: ExitStack) -> None:
    """``around`` gets stock's function, and then that function's arguments."""
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return around(stock, *arguments, **options)

    is_static = isinstance(vars(owner).get(name), staticmethod)
    put(owner, name, staticmethod(wrapper) if is_static else wrapper, undo)
