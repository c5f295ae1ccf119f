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
    """Return this process's counts of the calls that have reached the patch.

    Args:
        reset: Whether the counts start again from zero once they are read.

    Returns:
        A snapshot that prints as a table. ``served[op]`` counts the calls that these kernels
        answered without raising, and ``passed[op][reason]`` those that went to stock Paddle. Ops
        without such calls are left out.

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
    )
    if reset:
        for count in counts.values():
            count.served = 0
            count.passed.clear()
    return report
