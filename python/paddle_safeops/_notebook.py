"""``%load_ext paddle_safeops``, which patches Paddle and adds the magic ``%%safeops_audit``."""

from __future__ import annotations

import functools
from typing import Any

from ._audit.findings import AuditReport
from ._audit.watching.session import audit
from ._patch import patch

_MAGIC = "safeops_audit"


class CellFailed(Exception):
    """Stops the cells that are queued. IPython has shown the error itself."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def load(shell: Any) -> None:
    patch()
    shell.register_magic_function(functools.partial(_audit_cell, shell), "cell", _MAGIC)
    print(f"paddle-safeops has patched Paddle. %unload_ext {__package__} undoes that.")


def _audit_cell(shell: Any, line: str, cell: str) -> AuditReport:
    """Runs the cell, and lists the lines on which stock Paddle goes wrong.

    With --real-values the report shows the values of your tensors, and not made-up ones.
    """
    from IPython.core.error import UsageError
    from IPython.display import display

    if line.split() not in ([], ["--real-values"]):
        raise UsageError(f"%%{_MAGIC} takes no option but --real-values, got {line!r}")
    # The inner cell is to have this one's number, and IPython may have counted on already.
    number, name_cell = len(shell.history_manager.input_hist_raw) - 1, shell.compile.cache
    shell.compile.cache = lambda code, _=0, **options: name_cell(code, number, **options)
    # A comment keeps the numbers of the lines, but another cell magic must come first.
    code = cell if cell.lstrip().startswith("%%") else f"# %%{_MAGIC}\n{cell}"
    try:
        with audit(real_values=bool(line.split())) as report:
            outcome = shell.run_cell(code)
    finally:
        shell.compile.cache = name_cell
    if not outcome.success:
        display(report)
        raise CellFailed(f"The cell In[{number}] has failed, so the audit ends there.")
    return report
