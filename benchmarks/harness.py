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
    parts = result if isinstance(result, (list, tuple)) else [result]
    return [np.asarray(p.numpy() if hasattr(p, "numpy") else p) for p in parts if p is not None]


def check(case: Case) -> None:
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


def _seconds(run: Callable[[], Any], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def measure(case: Case) -> dict[str, float]:
    """The median seconds per call of each contender."""
    check(case)
    calls = {
        name: max(1, int(_SHORTEST_SAMPLE / _seconds(run, 1)))
        for name, run in case.contenders.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, run in case.contenders.items():
            samples[name].append(_seconds(run, calls[name]))
    return {name: statistics.median(times) for name, times in samples.items()}
