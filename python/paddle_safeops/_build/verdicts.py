"""Has a child process try what might crash, and keeps the verdict for later processes."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

#: What a trial prints once it knows that a failure would be its subject's, and when it has passed.
STARTED, PASSED = "started", "passed"
#: Signals that come from outside, and so say nothing about the subject.
INTERRUPTIONS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


class Failure(NamedTuple):
    cause: str
    #: Whether it is about the subject rather than about the circumstances.
    is_final: bool


def failure(
    record: Path, arguments: list[str], environment: dict[str, str], seconds: float
) -> Failure | None:
    """Why Python fails with these arguments, or None if it passes. It sees no GPU.

    A trial gives its reason as the last line of its standard error.
    """
    verdict, is_final = "", True
    with contextlib.suppress(OSError):
        verdict = record.read_text(errors="replace")
    if not verdict:
        verdict, is_final = _try(arguments, environment, seconds)
        if is_final:
            with contextlib.suppress(OSError):  # then every process tries for itself
                record.write_text(verdict)
    return None if verdict == PASSED else Failure(verdict, is_final)


def _try(arguments: list[str], environment: dict[str, str], seconds: float) -> tuple[str, bool]:
    """The verdict, and whether it is final."""
    try:
        finished = subprocess.run(
            [sys.executable, "-W", "ignore", *arguments],
            env=environment | {"CUDA_VISIBLE_DEVICES": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"it could not be run: {type(error).__name__}", False
    printed, status = finished.stdout.splitlines(), finished.returncode
    if status == 0 and PASSED in printed:
        return PASSED, True
    last_words = finished.stderr.strip().rpartition("\n")[2]
    cause = signal.strsignal(-status) if status < 0 else last_words
    return cause or f"exit status {status}", STARTED in printed and -status not in INTERRUPTIONS
