"""Times contenders in turns, after checking that they agree."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

OURS = "ours"
#: A plain copy of as many bytes as the result has. A limit, so neither checked nor a peer.
COPY = "copy"

_ROUNDS = 7
_SHORTEST_SAMPLE = 0.01  # seconds


@dataclass(frozen=True)
class Case:
    name: str
    #: Each call allocates its own result.
    contenders: dict[str, Callable[[], Any]]
    tolerance: float = 0


def _arrays(result: Any) -> list[Any]:
    if hasattr(result, "cpu"):
        result = result.cpu()
    if hasattr(result, "numpy"):
        result = result.numpy()
    if isinstance(result, (list, tuple)):
        return [array for part in result if part is not None for array in _arrays(part)]
    return [np.asarray(result)]


def check(case: Case) -> None:
    """Raise AssertionError if a peer's result differs from ours."""
    ours = _arrays(case.contenders[OURS]())
    for name, run in case.contenders.items():
        if name in (OURS, COPY):
            continue
        for mine, theirs in zip(ours, _arrays(run())):
            agree = mine.shape == theirs.shape and (
                np.array_equal(mine, theirs)
                or np.allclose(mine, theirs, case.tolerance, case.tolerance)
            )
            if not agree:
                raise AssertionError(f"{case.name}: {name} gives another result than ours")


def _seconds(run: Callable[[], Any], calls: int, wait: Callable[[], None]) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    wait()
    return (time.perf_counter() - start) / calls


def measure(case: Case, wait: Callable[[], None] = lambda: None) -> dict[str, float]:
    """The median seconds per call of each contender. ``wait`` lets a device finish."""
    for run in case.contenders.values():  # warms caches and allocators
        run()
    calls = {
        name: max(1, int(_SHORTEST_SAMPLE / _seconds(run, 1, wait)))
        for name, run in case.contenders.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, run in case.contenders.items():
            samples[name].append(_seconds(run, calls[name], wait))
    return {name: statistics.median(times) for name, times in samples.items()}
