"""Our kernels in Paddle's kernel table, which reaches graphs, exported models and the Predictor.

The work is done in glue/kernel_table.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from typing import NamedTuple

from .._native.library import is_loaded, native
from . import bypasses

_bypasses_closed = ExitStack()


def switch_on(families: Iterable[str]) -> None:
    """Switch on the kernels of these families, and switch off all others."""
    chosen = set(families)
    if chosen or is_loaded():
        native.use_kernel_table(list(chosen))
    _bypasses_closed.close()
    bypasses.close(chosen, _bypasses_closed)


def calls(reset: bool) -> tuple[Counter[str], Counter[str]]:
    """By kernel, the calls that ours served and those that it left to stock's."""
    served: Counter[str] = Counter()
    passed: Counter[str] = Counter()
    for name, _, ours, stocks, _ in native.kernel_statuses(reset) if is_loaded() else []:
        served[name] += ours
        passed[name] += stocks
    return +served, +passed


def left_alone() -> dict[str, str]:
    """The kernels that cannot be replaced in this Paddle, each with the reason."""
    return {name: obstacle for name, obstacle, *_ in native.kernel_statuses(False) if obstacle}


class Guard(NamedTuple):
    """A row of glue/kernel_table/guard_rows.cc, for one of its kernels."""

    kernel: str
    rule: str
    #: Where stock needs it, if not everywhere.
    scope: str
    #: Why stock's kernel is left alone, if it is.
    obstacle: str
    #: The calls that it has refused, answered or changed in this process.
    steps_in: int


def guards() -> list[Guard]:
    return [Guard(*row) for row in native.guard_records()]


def guarded_calls() -> Counter[str]:
    return +Counter({guard.kernel: guard.steps_in for guard in guards()} if is_loaded() else {})
