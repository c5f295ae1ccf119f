"""What the process runs in: its PADDLE_SAFEOPS_* variables, and whether it is a notebook's."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence


class SettingError(ValueError):
    pass


def variable(name: str) -> str:
    """Without the spaces that a YAML or .env file may leave. Empty if it is not set."""
    return os.environ.get(name, "").strip()


def choice(name: str, choices: Sequence[str], if_unset: str) -> str:
    chosen = variable(name).lower() or if_unset
    if chosen not in choices:
        *others, last = map(repr, choices)
        listed = f"{', '.join(others)} or {last}" if others else last
        raise SettingError(f"{name} must be {listed}, got {variable(name)!r}")
    return chosen


def count(name: str, most: int, if_unset: int) -> int:
    text = variable(name) or str(if_unset)
    if not (text.isdecimal() and 1 <= int(text) <= most):
        raise SettingError(f"{name} must be an integer from 1 to {most}, got {text!r}")
    return int(text)


def is_in_ipython() -> bool:
    return "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None
