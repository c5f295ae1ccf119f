"""Counts the calls that reach the patch."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from .._table import table
from .families import FAMILIES


@dataclass
class Counts:
    served: int = 0
    passed: Counter[str] = field(default_factory=Counter)


counts = {op.name: Counts() for ops in FAMILIES.values() for op in ops}


@dataclass(frozen=True)
class PatchReport:
    #: Calls that these kernels answered, by op.
    served: dict[str, int]
    #: Calls that went to stock Paddle, by op and then by reason.
    passed: dict[str, dict[str, int]]

    def __str__(self) -> str:
        rows = [("Op", "Served", "Passed to stock")]
        for op in counts:
            reasons = [f"{n} ({reason})" for reason, n in self.passed.get(op, {}).items()]
            if op in self.served or reasons:
                rows.append((op, str(self.served.get(op, 0)), ", ".join(reasons) or "0"))
        return table(rows)


def patch_report(*, reset: bool = False) -> PatchReport:
    """Return this process's counts of patched calls: ``served[op]`` and ``passed[op][reason]``.

    Ops without calls are left out. The result prints as a table. ``reset`` restarts the counts.
    """
    report = PatchReport(
        {op: count.served for op, count in counts.items() if count.served},
        {op: dict(count.passed) for op, count in counts.items() if count.passed},
    )
    if reset:
        for count in counts.values():
            count.served = 0
            count.passed.clear()
    return report
