"""The graph that to_static is building under the patch, to which views and writes are reported."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import paddle


class Trace(Protocol):
    def note_subscript(self, result: Any, x: Any, index: Any) -> None:
        """``result`` is ``x[index]``."""

    def write(self, x: Any, new: Any) -> Any:
        """Gives ``x`` the elements of ``new``, which nothing else may hold. Returns ``x``."""


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current() -> Any:
    trace = _current.get()
    return None if trace is None or paddle.in_dynamic_mode() else trace


@contextmanager
def using(trace: Trace | None) -> Iterator[None]:
    """With None, the ops that are built mean just what they say."""
    token = _current.set(trace)
    try:
        yield
    finally:
        _current.reset(token)
