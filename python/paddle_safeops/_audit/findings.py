"""What an audit has found, and what it has not looked at."""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .text import GRAPH, NOTES_ON_VALUES, plural, printable


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    source: str


@dataclass
class Finding:
    """One way in which stock went wrong in one op on one line, with its first example."""

    #: The innermost line of the user's own code.
    at: Frame
    #: The line of an installed package that made the call, if the user's did not.
    library: Frame | None
    op: str
    kind: str
    detail: str
    #: The call, with a name in the place of each tensor and array.
    call: str
    #: For each of those names: shape, strides, offset, dtype and device.
    inputs: list[dict[str, Any]]
    #: The index of the first element that differs, stock's value there and the right one.
    first_difference: dict[str, Any] | None
    reproduction: str | None
    #: Whether the values above are "real", "made up" or "withheld".
    values: str
    #: The checked calls that went wrong in this way.
    count: int = 1
    #: The checked calls of this op on this line, and all of them.
    checked: int = 0
    calls: int = 0


@dataclass
class AuditReport:
    findings: list[Finding] = field(default_factory=list)
    #: The calls of patched functions, and those of them that were compared with stock.
    calls: int = 0
    checked: int = 0
    #: The other calls, by the reason.
    unchecked: dict[str, int] = field(default_factory=dict)
    #: Checked calls whose gradient was not compared in full, by the reason.
    unchecked_gradients: dict[str, int] = field(default_factory=dict)
    #: Calls that reached only the kernel table, by kernel. None is checked or counted above.
    unchecked_kernels: dict[str, int] = field(default_factory=dict)
    #: Calls that a guard refused, answered or changed, by kernel, whether checked or not.
    guarded: dict[str, int] = field(default_factory=dict)
    processes: int = 0
    paddle_versions: list[str] = field(default_factory=list)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """How IPython shows it."""
        printer.text(str(self))

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [listing(self.findings), summary(self)]))

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2)


def listing(found: list[Finding]) -> str:
    by_line = itertools.groupby(found, key=lambda finding: finding.at)
    blocks = ([_frame(at), *itertools.chain(*map(_finding, group))] for at, group in by_line)
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks)


def summary(report: AuditReport) -> str:
    stock = " ".join(["Paddle", *filter(None, [" and ".join(report.paddle_versions)])])
    if report.findings:
        lines = plural(len({finding.at for finding in report.findings}), "line")
        verdict = f"Stock {stock} goes wrong on {lines}."
    elif report.checked:
        verdict = f"Stock {stock} was right in the calls that were checked."
    else:
        verdict = "No call was checked, so this says nothing about stock Paddle."
    where = f" in {report.processes} processes" * (report.processes > 1)
    rows = [f"{verdict} Checked {report.checked} of {plural(report.calls, 'call')}{where}."]
    rows += [f"Not checked: {plural(n, 'call')} ({why})" for why, n in report.unchecked.items()]
    for why, n in report.unchecked_gradients.items():
        rows.append(f"Not checked: the gradient of {plural(n, 'call')} ({why})")
    if kernels := report.unchecked_kernels:
        rows.append(
            f"Not checked: {plural(sum(kernels.values()), 'call')} from graphs, gradients or "
            f"other kernels, which reach only the kernel table ({', '.join(sorted(kernels))})"
        )
    for kernel, n in report.guarded.items():
        rows.append(f"A guard stepped in for {plural(n, 'call')} of stock's {kernel} kernel")
    rows.append("Only the ops that paddle-safeops replaces or guards are audited.")
    return "\n".join(map(printable, rows))


def _frame(frame: Frame) -> str:
    file = frame.file.removeprefix(os.path.join(os.getcwd(), ""))
    return f"{file}:{frame.line}: {frame.source}".rstrip()


def _finding(finding: Finding) -> Iterator[str]:
    others = f" (of {finding.calls})" * (finding.calls > finding.checked)
    often = f"{finding.count} of {plural(finding.checked, 'checked call')}{others}"
    yield f"  {finding.kind} in {finding.op}, in {often}"
    yield f"    {finding.detail}"
    if finding.values in NOTES_ON_VALUES and finding.op != GRAPH:
        yield f"    {NOTES_ON_VALUES[finding.values]}"
    if finding.library:
        yield f"    through {_frame(finding.library)}"
    yield f"    call: {finding.call}"
    yield from (f"    {_input(entry)}" for entry in finding.inputs)
    if finding.reproduction:
        yield "    to reproduce:"
        yield from (f"      {line}" for line in finding.reproduction.split("\n"))


def _input(entry: dict[str, Any]) -> str:
    offset = f", offset {entry['offset']}" * bool(entry["offset"])
    device = f", {entry['device']}" * (entry["device"] != "cpu")
    layout = f"{entry['shape']}, strides {entry['strides']}{offset}"
    return f"{entry['name']}: {entry['dtype']} {layout}{device}"
