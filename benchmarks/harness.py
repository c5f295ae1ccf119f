"""Times contenders in turns, after checking that they agree."""

from __future__ import annotations

import statistics
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

OURS = "ours"
#: A plain copy of as many bytes as the result has. A limit, so neither checked nor a peer.
COPY = "copy"
#: Ours on an ordinary input of the same size. It stands in for a peer, and is not checked.
ORDINARY = "ordinary input"

_ROUNDS, _LEAST_ROUNDS = 11, 3
# In seconds. After its first rounds, a contender drops out once it has used its budget.
_SHORTEST_SAMPLE = 0.003
_BUDGET = 0.1
_LONGEST_WARM_UP = 0.02
_LONGEST_SPIN = 0.3

_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Case:
    name: str
    #: Each call allocates its own result.
    contenders: dict[str, Callable[[], Any]]
    tolerance: float = 0
    #: What our contender runs within. Entered before the clock starts.
    setting: Callable[[], AbstractContextManager[None]] = nullcontext


@dataclass(frozen=True)
class Turn:
    run: Callable[[], Any]
    #: Entered before the clock starts.
    setting: Callable[[], AbstractContextManager[None]] = nullcontext


def _arrays(result: Any) -> list[Any]:
    if hasattr(result, "cpu"):
        result = result.cpu()
    if hasattr(result, "numpy"):
        result = result.numpy()
    if isinstance(result, (list, tuple)):
        return [array for part in result if part is not None for array in _arrays(part)]
    return [np.asarray(result)]


def _agree(ours: Any, theirs: Any, tolerance: float) -> bool:
    return bool(ours.shape == theirs.shape) and (
        np.array_equal(ours, theirs) or np.allclose(ours, theirs, tolerance, tolerance)
    )


def check(case: Case) -> None:
    """Raise AssertionError if a peer's result differs from ours."""
    with case.setting():
        ours = _arrays(case.contenders[OURS]())
    for name, run in case.contenders.items():
        if name in (OURS, COPY, ORDINARY):
            continue
        # A peer may leave out trailing results, such as counts that it has no use for.
        pairs = list(zip(ours, _arrays(run())))
        if not pairs or not all(_agree(*pair, case.tolerance) for pair in pairs):
            raise AssertionError(f"{case.name}: {name} gives another result than ours")


def _other_threads_run() -> bool:
    for thread in Path("/proc/self/task").iterdir():
        try:
            state = (thread / "stat").read_text().rpartition(") ")[2][0]
        except OSError:  # it has ended
            continue
        if state == "R" and int(thread.name) != threading.get_native_id():
            return True
    return False


def _sample(turn: Turn, calls: int, wait: Callable[[], None], warms_up: bool) -> float:
    # Thread pools spin for a while after their work, which would take cores from the next in turn.
    deadline = time.perf_counter() + _LONGEST_SPIN
    while _other_threads_run() and time.perf_counter() < deadline:
        continue
    run = turn.run
    with turn.setting():
        if warms_up:  # so that the caches and the heap do not depend on who came before
            run()
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            run()
        wait()
        return (time.perf_counter() - start) / calls


def time_in_turns(
    turns: Mapping[_Key, Turn], wait: Callable[[], None] = lambda: None
) -> dict[_Key, float]:
    """The median seconds per call of each. ``wait`` lets a device finish."""
    calls = dict.fromkeys(turns, 1)
    latest = {key: _sample(turn, 1, wait, False) for key, turn in turns.items()}
    samples: dict[_Key, list[float]] = {key: [] for key in turns}
    for key, turn in turns.items():
        # A first call can take many times as long as a later one.
        while calls[key] * latest[key] < _SHORTEST_SAMPLE / 2:
            calls[key] = int(_SHORTEST_SAMPLE / latest[key])
            latest[key] = _sample(turn, calls[key], wait, False)
    for done in range(_ROUNDS):
        for key, turn in turns.items():
            if done < _LEAST_ROUNDS or sum(samples[key]) * calls[key] < _BUDGET:
                samples[key].append(_sample(turn, calls[key], wait, latest[key] < _LONGEST_WARM_UP))
    return {key: statistics.median(times) for key, times in samples.items()}


def measure(case: Case, wait: Callable[[], None] = lambda: None) -> dict[str, float]:
    """The median seconds per call of each contender."""
    turns = {
        name: Turn(run, case.setting if name == OURS else nullcontext)
        for name, run in case.contenders.items()
    }
    return time_in_turns(turns, wait)
