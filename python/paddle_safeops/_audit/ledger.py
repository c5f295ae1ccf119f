"""Each audited process keeps a page in one folder, and the report is the sum of the pages.

A page is rewritten as the run goes on, since workers are often killed rather than asked to end.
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
class Page:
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


def new_path(folder: Path) -> Path:
    return folder / f"{uuid.uuid4().hex}.json"


def write(page: Page, path: Path) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(vars(page)))
    draft.replace(path)


def read(folder: Path) -> list[Page]:
    return [Page(**json.loads(path.read_text())) for path in sorted(folder.glob("*.json"))]


def merge(pages: list[Page]) -> AuditReport:
    calls: Counter[tuple[Any, ...]] = Counter()
    checked: Counter[tuple[Any, ...]] = Counter()
    found: dict[tuple[Any, ...], Finding] = {}
    for page in pages:
        for *line, all_calls, checked_calls in page.lines:
            calls[tuple(line)] += all_calls
            checked[tuple(line)] += checked_calls
        for finding in map(_finding, page.findings):
            first = found.setdefault((*_line_of(finding), finding.kind), finding)
            if first is not finding:
                first.count += finding.count

    passed = _total(page.passed for page in pages)
    failed = _total(page.unchecked for page in pages)
    skipped = sum(calls.values()) - sum(checked.values()) - sum(failed.values())
    return AuditReport(
        findings=[
            dataclasses.replace(found[key], calls=calls[key[:-1]], checked=checked[key[:-1]])
            for key in sorted(found)
        ],
        calls=sum(calls.values()) + sum(passed.values()),
        checked=sum(checked.values()),
        unchecked=_total([{SAMPLED_OUT: skipped}, failed, passed]),
        unchecked_gradients=_total(page.unchecked_gradients for page in pages),
        unchecked_kernels=_total(page.unchecked_kernels for page in pages),
        processes=len({page.process for page in pages if page.lines}),
        paddle_versions=sorted({page.paddle_version for page in pages}),
    )


def _finding(fields: dict[str, Any]) -> Finding:
    at, library = (fields[name] and Frame(**fields[name]) for name in ("at", "library"))
    return dataclasses.replace(Finding(**fields), at=at, library=library)


def _line_of(finding: Finding) -> tuple[Any, ...]:
    library = finding.library or Frame("", 0, "")
    return finding.at.file, finding.at.line, library.file, library.line, finding.op


def _total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()).most_common())
