"""Finds out whether the native grad node works with this Paddle.

The node rests on classes whose headers Paddle does not ship, and a wrong guess about them would
crash. So a child process tries it first. A library is built for one build of Paddle, and the
verdict is kept beside it.
"""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
from pathlib import Path

from .children import child_environment

_SECONDS = 120
#: What the trial prints once it has loaded the library, and when it has passed.
_STARTED, _PASSED = "started", "passed"
#: Signals that come from outside, and so say nothing about the node.
_INTERRUPTIONS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


def problem(library: Path) -> str | None:
    """Why the node must not be used, or None if it may."""
    record = library.with_suffix(".autograd")
    verdict = ""
    with contextlib.suppress(OSError):
        verdict = record.read_text(errors="replace")
    if not verdict:
        verdict, is_final = _try(library)
        if is_final:
            with contextlib.suppress(OSError):  # then every process tries for itself
                record.write_text(verdict)
    return None if verdict == _PASSED else verdict


def _try(library: Path) -> tuple[str, bool]:
    """The verdict, and whether it is about the node rather than about the circumstances."""
    script = Path(__file__).with_name("autograd_trial.py")
    try:
        finished = subprocess.run(
            [sys.executable, "-W", "ignore", str(script), str(library)],
            env=child_environment() | {"CUDA_VISIBLE_DEVICES": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"its check could not be run ({type(error).__name__})", False
    printed, status = finished.stdout.splitlines(), finished.returncode
    if status == 0 and _PASSED in printed:
        return _PASSED, True
    last_words = finished.stderr.strip().rpartition("\n")[2]
    cause = signal.strsignal(-status) if status < 0 else last_words
    return f"its check failed ({cause})", _STARTED in printed and -status not in _INTERRUPTIONS
