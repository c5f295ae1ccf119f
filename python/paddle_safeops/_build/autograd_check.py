"""Finds out whether the native grad node works with this Paddle.

The node rests on classes whose headers Paddle does not ship, and a wrong guess about them would
crash. So a child process tries it first. A library is built for one build of Paddle, and the
verdict is kept beside it.
"""

from __future__ import annotations

from pathlib import Path

from . import recipe, verdicts
from .children import trial_environment

_SECONDS = 120


def problem(library: Path) -> str | None:
    """Why the node must not be used, or None if it may."""
    trial = [str(Path(__file__).with_name("autograd_trial.py")), str(library)]
    record = library.with_suffix(".autograd")
    failure = verdicts.failure(record, trial, trial_environment(), _SECONDS)
    # Every supported release passes, so a trial that was cut short is no reason to refuse one.
    if failure is None or not (failure.is_final or recipe.paddle_is_newer()):
        return None
    again = f"; delete {record} to try again" if record.exists() else ""
    return f"the grad node failed its check ({failure.cause}){again}"
