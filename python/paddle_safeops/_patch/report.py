"""Counts the calls that reach the patch."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from .._table import table
from . import kernel_table


@dataclass
class Counts:
    served: int = 0
    passed: Counter[str] = field(default_factory=Counter)


counts: defaultdict[str, Counts] = defaultdict(Counts)


@dataclass(frozen=True)
class PatchReport:
    #: Calls that these kernels answered, by op.
    served: dict[str, int]
    #: Calls that went to stock Paddle, by op and then by reason.
    passed: dict[str, dict[str, int]]
    #: Runs of our kernels from Paddle's kernel table, by the kernel's name there.
    kernels: dict[str, int] = field(default_factory=dict)
    #: Runs that were left to stock's kernel, for arguments that only it takes.
    kernels_passed: dict[str, int] = field(default_factory=dict)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """How IPython shows it."""
        printer.text(str(self))

    def __str__(self) -> str:
        rows = [("Op", "Served", "Passed to stock")]
        for op in sorted({*self.served, *self.passed}):
            reasons = [f"{n} ({reason})" for reason, n in self.passed.get(op, {}).items()]
            if op in self.served or reasons:
                rows.append((op, str(self.served.get(op, 0)), ", ".join(reasons) or "0"))
        for name in sorted({*self.kernels, *self.kernels_passed}):
            numbers = self.kernels.get(name, 0), self.kernels_passed.get(name, 0)
            rows.append((f"{name} kernel", str(numbers[0]), str(numbers[1])))
        return table(rows)


def patch_report(*, reset: bool = False) -> PatchReport:
    """Return this process's counts of the calls that have reached the patch.

    Args:
        reset: Whether the counts start again from zero once they are read.

    Returns:
        A snapshot that prints as a table. ``served[op]`` counts the calls that these kernels
        answered without raising, and ``passed[op][reason]`` those that went to stock Paddle.
        ``kernels[name]`` and ``kernels_passed[name]`` count the same for Paddle's kernel table,
        through which graphs and exported models run. Ops without such calls are left out.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> before = so.patch_report().served.get("nonzero", 0)
        >>> with so.patch():
        ...     rows = paddle.nonzero(paddle.ones([2]))
        >>> so.patch_report().served["nonzero"] - before
        1
    """
    report = PatchReport(
        {op: count.served for op, count in counts.items() if count.served},
        {op: dict(count.passed) for op, count in counts.items() if count.passed},
        *map(dict, kernel_table.calls(reset)),
    )
    if reset:
        for count in counts.values():
            count.served = 0
            count.passed.clear()
    return report
