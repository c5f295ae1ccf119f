"""The conditions, besides the default, under which each case is timed again."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import paddle

import paddle_safeops as so
from harness import OURS, Case, Turn, time_in_turns
from report import DEFAULT, ONE_THREAD, SMALL_PAGES, Times

_PR_SET_THP_DISABLE = 41
_LIBC = ctypes.CDLL(None, use_errno=True)


def use_threads(count: int) -> None:
    so.set_num_threads(count)
    paddle.base.core.set_num_threads(count)
    if torch := sys.modules.get("torch"):  # last, since it may share an OpenMP runtime with Paddle
        torch.set_num_threads(count)


@contextmanager
def _one_thread() -> Iterator[None]:
    before = so.get_num_threads()
    use_threads(1)
    yield
    use_threads(before)


@contextmanager
def _instruction_set(name: str) -> Iterator[None]:
    before = so.get_instruction_set()
    so.set_instruction_set(name)
    yield
    so.set_instruction_set(before)


def _forbid_huge_pages(forbidden: bool) -> None:
    if _LIBC.prctl(_PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (forbidden, 0, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), "cannot switch huge pages for this process")
    _LIBC.malloc_trim(0)  # or free memory would be handed out with the pages that it has


@contextmanager
def small_pages() -> Iterator[None]:
    _forbid_huge_pages(True)
    yield
    _forbid_huge_pages(False)


def time_in_all(case: Case) -> Times:
    """A contender that a setting does not concern keeps its default time there."""

    def turn(who: str, setting: Callable[[], AbstractContextManager[None]] = nullcontext) -> Turn:
        @contextmanager
        def both() -> Iterator[None]:
            with setting(), case.setting() if who == OURS else nullcontext():
                yield

        return Turn(case.contenders[who], both)

    turns = {(DEFAULT, who): turn(who) for who in case.contenders}
    for who in (OURS, "PyTorch"):
        if who in case.contenders:
            turns[ONE_THREAD, who] = turn(who, _one_thread)
    for name in reversed(so.instruction_sets()):
        if name != so.get_instruction_set():
            turns[name, OURS] = turn(OURS, partial(_instruction_set, name))

    seconds = time_in_turns(turns)
    default = {who: seconds[DEFAULT, who] for who in case.contenders}
    times = {setting: dict(default) for setting, _ in turns}
    for (setting, who), value in seconds.items():
        times[setting][who] = value

    # These two have rounds of their own, because switching empties the heap that the peers reuse.
    pages = time_in_turns({"huge": turn(OURS), "small": turn(OURS, small_pages)})
    times[SMALL_PAGES] = default | {OURS: default[OURS] * pages["small"] / pages["huge"]}
    return times
