"""Gives each test an audit of its own, so that sampling in one hides no fault from the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable
from typing import Any

import pytest

from ..._patch import patch
from .. import process_logs
from ..findings import Finding, listing, summary
from . import session
from .watcher import Watcher

_Wrapper = Generator[None, Any, None]


class AuditHooks:
    def __init__(self, real_values: bool) -> None:
        self._real_values = real_values
        self._watcher: Watcher | None = None
        #: How often each fault of the running test has been charged to one of its phases.
        self._charged: Counter[tuple[Any, ...]] = Counter()
        self._logs: list[process_logs.Log] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> _Wrapper:
        if not isinstance(collector, pytest.Module):
            yield
            return
        with session.watching(self._real_values) as watcher:
            outcome = yield
            logs = watcher.logs()
        report = outcome.get_result()
        _fail(report, process_logs.merge(logs).findings)
        report.safeops_logs = list(map(vars, logs))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> _Wrapper:
        self._charged.clear()
        # Patched again, in case a test has unpatched.
        with patch(), session.watching(self._real_values) as self._watcher:
            yield

    # First, and so last to see the report: an expected failure must not hide a finding.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> _Wrapper:
        report = (yield).get_result()
        assert self._watcher
        logs = self._watcher.logs()
        _fail(report, list(self._new(process_logs.merge(logs).findings)))
        if report.when == "teardown":
            # A report's attributes are what reaches the main process under pytest-xdist.
            report.safeops_logs = list(map(vars, logs))

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._logs += [process_logs.Log(**log) for log in vars(report).pop("safeops_logs", [])]

    pytest_collectreport = pytest_runtest_logreport

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("paddle-safeops audit")
        terminalreporter.line(summary(process_logs.merge(self._logs)))

    def _new(self, findings: Iterable[Finding]) -> Iterable[Finding]:
        for finding in findings:
            key = finding.at, finding.library, finding.op, finding.kind
            if finding.count > self._charged[key]:
                self._charged[key] = finding.count
                yield finding


def _fail(report: Any, findings: list[Finding]) -> None:
    if not findings:
        return
    message = f"Stock Paddle goes wrong here.\n\n{listing(findings)}"
    if report.failed:
        report.sections.append(("paddle-safeops audit", message))
    else:
        report.outcome, report.longrepr = "failed", message
        vars(report).pop("wasxfail", None)
