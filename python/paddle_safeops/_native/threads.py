"""How many threads the CPU kernels get, unless the user calls ``set_num_threads``."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path

from .._environment import count, variable

_MOST_THREADS = 1024
_OPENMP = "OMP_NUM_THREADS"


def default_threads() -> int:
    cores = _usable_cores()
    # More threads than cores would only wait for each other.
    threads = min(_users_openmp_threads() or cores, cores, _MOST_THREADS)
    return count("PADDLE_SAFEOPS_NUM_THREADS", _MOST_THREADS, threads)


def _users_openmp_threads() -> int | None:
    text = variable(_OPENMP)
    if not text.isdecimal() or (int(text) == 1 and not _was_set_before_paddle()):
        return None
    return int(text)


def _was_set_before_paddle() -> bool:
    """Importing Paddle sets the variable to 1 if it is missing, which is no wish of the user's."""
    # Variables keep the order in which they were added, and Paddle adds this other one first.
    names, paddles_first = list(os.environ), "CUSTOM_DEVICE_ROOT"
    if paddles_first in names and names.index(_OPENMP) < names.index(paddles_first):
        return True
    with contextlib.suppress(OSError):
        return f"\0{_OPENMP}=".encode() in b"\0" + Path("/proc/self/environ").read_bytes()
    return False


def _usable_cores() -> int:
    """The cores that this process may run on, or its container's CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return cores
