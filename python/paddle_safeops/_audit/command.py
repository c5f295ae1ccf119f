"""The audit command: runs a script as `run` does, waits for it, and reports for its processes."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from .. import _launch
from . import process_logs

#: Holds the folder of the audit that asked for them, so that no other audit inherits the choice.
REAL_VALUES_VARIABLE = "_PADDLE_SAFEOPS_REAL_VALUES"
_PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
_SENT_BY_TERMINAL = 0x80  # Linux's SI_KERNEL


def main(
    command: list[str], request: _launch.Request, json_file: Path | None, real_values: bool
) -> int:
    """The exit status is the script's if it fails, and otherwise 1 if there are findings."""
    folder = tempfile.mkdtemp(prefix="paddle-safeops-audit-")
    environment = _launch.environment(request._replace(audit_folder=folder))
    if real_values:
        environment[REAL_VALUES_VARIABLE] = folder
    try:
        status = _wait_for(command, environment)
        report = process_logs.merge(process_logs.read(Path(folder)))
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # a process that the script left may still write
    print(f"\n{report}", file=sys.stderr)
    if status:
        print(f"The script failed with status {status}, so the audit ends there.", file=sys.stderr)
    if json_file:
        json_file.write_text(f"{report.to_json()}\n")
    return status or int(bool(report.findings))


def _wait_for(command: list[str], environment: dict[str, str]) -> int:
    """Signals go on to the script, so that a job that is stopped early still gets its report."""
    awaited = {*_PASSED_ON, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if inherited as ignored, no status would come
    unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    script = os.posix_spawn(command[0], command, environment, setsigmask=unblocked)
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo != signal.SIGCHLD:
            if received.si_code != _SENT_BY_TERMINAL:  # which has reached the script already
                os.kill(script, received.si_signo)
        elif (ended := os.waitpid(script, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
            return status if status >= 0 else 128 - status
