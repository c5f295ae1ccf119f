"""``%load_ext paddle_safeops``, which patches Paddle and adds the magic ``%%safeops_audit``."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from ._audit.findings import AuditReport, Finding
from ._audit.watching.session import audit
from ._patch import patch

_MAGIC = "safeops_audit"


def load(shell: Any) -> None:
    scope = patch()
    shell.register_magic_function(functools.partial(_audit_cell, shell), "cell", _MAGIC)
    print(scope)


def _audit_cell(shell: Any, line: str, cell: str) -> AuditReport:
    """Runs the cell, and lists the lines on which stock Paddle goes wrong.

    With --real-values the report shows the values of your tensors, and not made-up ones.
    """
    from IPython.core.error import UsageError

    if line.split() not in ([], ["--real-values"]):
        raise UsageError(f"%%{_MAGIC} takes no option but --real-values, got {line!r}")
    # The inner cell is to have this one's number, and IPython may have counted on already.
    number, count = len(shell.history_manager.input_hist_raw) - 1, shell.execution_count
    shell.execution_count = number
    try:
        with audit(real_values=bool(line.split())) as report:
            # The comment keeps the numbers of the lines. IPython shows any error itself.
            outcome = shell.run_cell(f"# %%{_MAGIC}\n{cell}")
    finally:
        shell.execution_count = count
    report.findings = [_by_cell(shell, each) for each in report.findings]
    if not outcome.success:
        print(f"The cell In[{number}] has failed, so the audit ends there.")
    return report


def _by_cell(shell: Any, finding: Finding) -> Finding:
    """A cell's code has the name of a temporary file."""
    label = shell.compile.format_code_name(finding.at.file)
    at = dataclasses.replace(finding.at, file=" ".join(label)) if label else finding.at
    return dataclasses.replace(finding, at=at)
