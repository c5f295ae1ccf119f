"""Times contenders in turns, cold and warm, after checking that they agree."""

from __future__ import annotations

import functools
import random
import statistics
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

OURS = "ours"
#: NumPy's copy of a dense array of the result's size, which runs on one thread.
COPY = "copy"
#: Our copy of a dense tensor of the result's size, on all threads.
DENSE = "dense"
#: Our maximum of the input, which only reads it, and our fill of a new tensor of the result's size.
READ, WRITE = "read", "write"
#: These only move memory. They show how fast a case could be.
YARDSTICKS = (COPY, DENSE, READ, WRITE)
#: Ours on an ordinary input of the same size. It stands in for a peer.
ORDINARY = "ordinary input"
#: These compute something else than ours, so their results are not compared.
_UNCHECKED = (*YARDSTICKS, ORDINARY)

COLD, WARM = "cold", "warm"

_ROUNDS, _LEAST_ROUNDS = 11, 3
# In seconds. After its first rounds, a contender drops out once it has used its budget.
_BUDGET = 0.1
_SHORTEST_SAMPLE = 0.002
_LONGEST_SPIN = 0.3
# The last-level cache gives up another contender's data only after several passes over one's own.
_WARMING_CALLS, _LONGEST_WARMING = 8, 0.01
# A call this long cannot gain from what the call before it left behind, so it is timed only cold.
_LONGEST_WARM_CALL = 0.05
# One call is enough for a contender that takes this long, in seconds and as a multiple of the next
# fastest after ours, since it cannot be the best peer.
_HOPELESS_SECONDS, _HOPELESS_FACTOR = 0.05, 3


@dataclass(frozen=True)
class Case:
    name: str
    #: Each call allocates its own result.
    contenders: dict[str, Callable[[], Any]]
    tolerance: float = 0
    #: What our contender runs within. Entered before the clock starts.
    setting: Callable[[], AbstractContextManager[None]] = nullcontext

    def setting_of(self, contender: str) -> AbstractContextManager[None]:
        return self.setting() if contender == OURS else nullcontext()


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
        if name == OURS or name in _UNCHECKED:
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


def _await_sleeping_threads() -> None:
    """Thread pools spin for a while after their work, which would take cores from the next turn."""
    deadline = time.perf_counter() + _LONGEST_SPIN
    while _other_threads_run() and time.perf_counter() < deadline:
        continue


@functools.cache
def _ballast() -> Any:
    """An array as large as all of a core's caches together."""
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    kibibytes = sum(int(file.read_text().strip().removesuffix("K")) for file in files)
    return np.ones((kibibytes or 32 << 10) * 1024 // 8, "int64")


def _cold_sample(case: Case, contender: str) -> float:
    run = case.contenders[contender]
    with case.setting_of(contender):
        if case.setting is not nullcontext:
            run()  # Python looks methods up again after a patch, which a model pays for only once
        _ballast().max()
        _await_sleeping_threads()
        start = time.perf_counter()
        run()
        return time.perf_counter() - start


def _warm_up(run: Callable[[], Any], wait: Callable[[], None]) -> None:
    """So that the caches and the heap do not depend on who came before."""
    deadline = time.perf_counter() + _LONGEST_WARMING
    for _ in range(_WARMING_CALLS):
        run()
        wait()
        if time.perf_counter() > deadline:
            return


def _warm_sample(case: Case, contender: str, calls: int, wait: Callable[[], None]) -> float:
    run = case.contenders[contender]
    _await_sleeping_threads()
    with case.setting_of(contender):
        _warm_up(run, wait)
        start = time.perf_counter()
        for _ in range(calls):
            run()
        wait()
        return (time.perf_counter() - start) / calls


def measure_cold(case: Case) -> dict[str, float]:
    """The median seconds of single calls, each made with cold caches and sleeping threads."""
    names = list(case.contenders)
    samples = {name: [_cold_sample(case, name)] for name in names}
    peers = [samples[name][0] for name in names if name not in (OURS, *YARDSTICKS)]
    hopeless = max(_HOPELESS_SECONDS, _HOPELESS_FACTOR * min(peers, default=0))
    names = [name for name in names if name == OURS or samples[name][0] < hopeless]
    for done in range(1, _ROUNDS):
        # Each call inherits the heap of the one before it, so the order changes.
        random.Random(done).shuffle(names)
        for name in names:
            if done < _LEAST_ROUNDS or sum(samples[name]) < _BUDGET:
                samples[name].append(_cold_sample(case, name))
    return {name: statistics.median(times) for name, times in samples.items()}


def measure_warm(
    case: Case, wait: Callable[[], None] = lambda: None, only: Iterable[str] | None = None
) -> dict[str, float]:
    """The median seconds per call in loops of calls. ``wait`` lets a device finish."""
    calls = dict.fromkeys(case.contenders if only is None else only, 1)
    samples = {name: [_warm_sample(case, name, 1, wait)] for name in calls}
    for name, times in samples.items():
        while calls[name] * times[0] < _SHORTEST_SAMPLE / 2:
            calls[name] = int(_SHORTEST_SAMPLE / times[0])
            times[0] = _warm_sample(case, name, calls[name], wait)
    names = list(samples)
    for done in range(1, _ROUNDS):
        random.Random(done).shuffle(names)
        for name in names:
            # A turn has at least one more call than it times.
            if done < _LEAST_ROUNDS or sum(samples[name]) * (calls[name] + 1) < _BUDGET:
                samples[name].append(_warm_sample(case, name, calls[name], wait))
    return {name: statistics.median(times) for name, times in samples.items()}


def measure(case: Case) -> dict[str, dict[str, float]]:
    """Seconds per call on the CPU, by method and contender."""
    cold = measure_cold(case)
    short = [name for name, seconds in cold.items() if seconds < _LONGEST_WARM_CALL]
    return {COLD: cold, WARM: cold | measure_warm(case, only=short)}
