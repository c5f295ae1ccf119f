"""Each audited process keeps a log in one folder, and the report is the sum of the logs.

A log is rewritten as the run goes on, since workers are often killed rather than asked to end.
"""

from __future__ import annotations

import dataclasses
import json
import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .findings import AuditReport, Finding, Frame

SAMPLED_OUT = "skipped by sampling"


@dataclass
class Log:
    #: Tells the process apart from all others, as its number alone would not.
    process: str
    paddle_version: str
    #: Rows of the two frames' files and lines, the op, its calls and its checked calls.
    lines: list[list[Any]] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    #: Calls that no line has counted, since they were not served eagerly.
    passed: dict[str, int] = field(default_factory=dict)
    unchecked: dict[str, int] = field(default_factory=dict)
    unchecked_gradients: dict[str, int] = field(default_factory=dict)
    unchecked_kernels: dict[str, int] = field(default_factory=dict)
    guarded: dict[str, int] = field(default_factory=dict)


def new_path(folder: Path) -> Path:
    return folder / f"{uuid.uuid4().hex}.json"


def write(log: Log, path: Path) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(vars(log)))
    draft.replace(path)


def read(folder: Path) -> list[Log]:
    return [Log(**json.loads(path.read_text())) for path in sorted(folder.glob("*.json"))]


def merge(logs: list[Log]) -> AuditReport:
    calls: Counter[tuple[Any, ...]] = Counter()
    checked: Counter[tuple[Any, ...]] = Counter()
    found: dict[tuple[Any, ...], Finding] = {}
    for log in logs:
        for *line, all_calls, checked_calls in log.lines:
            calls[tuple(line)] += all_calls
            checked[tuple(line)] += checked_calls
        for finding in map(_finding, log.findings):
            first = found.setdefault((*_line_of(finding), finding.kind), finding)
            if first is not finding:
                first.count += finding.count

    passed = _total(log.passed for log in logs)
    failed = _total(log.unchecked for log in logs)
    skipped = sum(calls.values()) - sum(checked.values()) - sum(failed.values())
    return AuditReport(
        findings=[
            dataclasses.replace(found[key], calls=calls[key[:-1]], checked=checked[key[:-1]])
            for key in sorted(found)
        ],
        calls=sum(calls.values()) + sum(passed.values()),
        checked=sum(checked.values()),
        unchecked=_total([{SAMPLED_OUT: skipped}, failed, passed]),
        unchecked_gradients=_total(log.unchecked_gradients for log in logs),
        unchecked_kernels=_total(log.unchecked_kernels for log in logs),
        guarded=_total(log.guarded for log in logs),
        processes=len({log.process for log in logs if log.lines}),
        paddle_versions=sorted({log.paddle_version for log in logs}),
    )


def _finding(fields: dict[str, Any]) -> Finding:
    at, library = (fields[name] and Frame(**fields[name]) for name in ("at", "library"))
    return dataclasses.replace(Finding(**fields), at=at, library=library)


def _line_of(finding: Finding) -> tuple[Any, ...]:
    library = finding.library or Frame("", 0, "")
    return finding.at.file, finding.at.line, library.file, library.line, finding.op


def _total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()).most_common())
