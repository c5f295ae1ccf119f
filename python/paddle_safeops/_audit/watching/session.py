"""Starts and ends the audit of this process."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import multiprocessing.util
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..._environment import is_in_ipython
from ..._patch import patch, routing
from .. import process_logs
from ..command import REAL_VALUES_VARIABLE
from ..findings import AuditReport, Finding
from . import bindings, compiled
from .watcher import Watcher
from .worker_client import worker

#: The audits in progress. The last one watches, and hands its logs to the one before as it ends.
_watchers: list[Watcher] = []
_hooks = contextlib.ExitStack()


def audit(
    families: str | Iterable[str] | None = None, *, real_values: bool = False
) -> contextlib.AbstractContextManager[AuditReport]:
    """Patch Paddle for a block, and find the calls in it on which stock Paddle goes wrong.

    The block runs on these kernels' answers. Stock gets copies of the inputs in another process,
    where it can do no harm. The audit covers every thread and forked child. The other process
    starts with the first check, and stays for later audits.

    Args:
        families: As for ``patch``. Families that are patched already are audited too.
        real_values: Whether findings show the values of your tensors. By default they show
            made-up ones in the same layout, or none if the fault does not show on those.

    Returns:
        A context manager that gives a report, which is filled in as the block ends. It prints as
        the ``audit`` command's does. ``findings`` lists the faults, ``checked`` and ``calls`` say
        how much was compared, and ``to_json()`` gives all of it.

    Raises:
        TypeError: ``families`` is neither a str nor an iterable.
        ValueError: A name is unknown.
        BuildError: The kernels could not be compiled or loaded.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.ones([3, 4])
        >>> with so.audit() as report:
        ...     columns = x[None, :, paddle.to_tensor([0, 1])]
        >>> [(finding.op, finding.kind) for finding in report.findings]
        [('getitem', 'wrong shape')]
    """
    return _audit(families, real_values)


@contextlib.contextmanager
def _audit(families: str | Iterable[str] | None, real_values: bool) -> Iterator[AuditReport]:
    report = AuditReport()
    with patch(families), watching(real_values) as watcher:
        try:
            yield report
        finally:
            vars(report).update(vars(process_logs.merge(watcher.logs())))
            if is_in_ipython():
                report.findings = list(map(_by_cell, report.findings))


def _by_cell(finding: Finding) -> Finding:
    """A cell's code has the name of a temporary file."""
    label = sys.modules["IPython"].get_ipython().compile.format_code_name(finding.at.file)
    at = dataclasses.replace(finding.at, file=" ".join(label)) if label else finding.at
    return dataclasses.replace(finding, at=at)


@contextlib.contextmanager
def watching(real_values: bool) -> Iterator[Watcher]:
    """Audits whatever is patched, with a folder of its own."""
    folder, owner = Path(tempfile.mkdtemp(prefix="paddle-safeops-audit-")), os.getpid()
    watcher = _begin(folder, real_values)
    try:
        yield watcher
    finally:
        watcher.save()
        _watchers.remove(watcher)
        routing.observer = outer = _watchers[-1] if _watchers else None
        if outer:
            outer.resume()
        else:
            _hooks.close()
        if os.getpid() == owner:  # a forked child may leave the block too
            if outer:
                shutil.copytree(folder, outer.folder, dirs_exist_ok=True)
            shutil.rmtree(folder, ignore_errors=True)


def join(folder: str) -> None:
    """Audits the rest of this process, as one of those that a command reports on."""
    _begin(Path(folder), os.environ.get(REAL_VALUES_VARIABLE) == folder)


def _begin(folder: Path, real_values: bool) -> Watcher:
    _save()
    if not _watchers:
        compiled.install(_hooks)
        bindings.install(_hooks)
    routing.observer = watcher = Watcher(folder, real_values)
    _watchers.append(watcher)
    return watcher


def _save() -> None:
    if _watchers:
        _watchers[-1].save()


def _before_fork() -> None:
    if _watchers:
        worker.start()  # so that all children share one, rather than each importing Paddle anew


def _after_fork() -> None:
    worker.leave_parent()
    for watcher in _watchers:
        watcher.start_log()


atexit.register(_save)
os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
# The children that multiprocessing forks end without running atexit's functions.
multiprocessing.util.register_after_fork(
    worker, lambda _: multiprocessing.util.Finalize(None, _save, exitpriority=0)
)
