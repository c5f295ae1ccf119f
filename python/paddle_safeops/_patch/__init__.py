"""Sends eager calls in Paddle's own spelling through these kernels."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack

from .._runtime import source_lines
from .._runtime.library import load
from . import hooks, views
from .families import FAMILIES
from .report import patch_report

__all__ = ["patch", "patch_report", "unpatch"]

_patched: dict[str, ExitStack] = {}  # each family's way back
_changing = threading.Lock()


def patch(families: str | Iterable[str] | None = None) -> AbstractContextManager[None]:
    """Make Paddle's own functions, methods and ``x[...]`` use these kernels, in every thread.

    ``families`` chooses among "nonzero", "slices", "indexing" and "proposals"; the default is all.
    Families that are patched already stay as they are. In a ``with`` statement, the end of the
    block undoes what this call added.
    """
    chosen = choose(families)
    load()  # so that a failed build changes nothing
    with _changing:
        added = [family for family in chosen if family not in _patched]
        for family in added:
            with ExitStack() as undo:
                for op in FAMILIES[family]:
                    hooks.install(op, undo)
                if family == "indexing":
                    views.install(undo)
                    source_lines.mark_traced_writes(undo)
                _patched[family] = undo.pop_all()
    return _Scope(added)


def unpatch() -> None:
    """Restore all that ``patch`` changed. The counts of ``patch_report`` stay."""
    _restore(FAMILIES)


def choose(families: str | Iterable[str] | None) -> list[str]:
    if families is None:
        return list(FAMILIES)
    if not isinstance(families, Iterable):
        raise TypeError(f"patch: families must be names, got {type(families).__name__}")
    names = [families] if isinstance(families, str) else list(families)
    for name in names:
        if not (isinstance(name, str) and name in FAMILIES):
            raise ValueError(f"patch: families must be among {', '.join(FAMILIES)}, got {name!r}")
    return list(dict.fromkeys(names))


def _restore(families: Iterable[str]) -> None:
    with _changing:
        for family in families:
            if family in _patched:
                _patched.pop(family).close()


class _Scope(AbstractContextManager[None]):
    def __init__(self, families: list[str]) -> None:
        self._families = families

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _restore(self._families)
