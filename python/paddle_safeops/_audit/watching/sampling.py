"""Chooses the calls to check: the first of each pattern on a line, and then ever fewer."""

from __future__ import annotations

import functools
import random
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from paddle import Tensor

from ..._runtime.library import native

FIRST_CALLS = 3
#: Until checks beyond those have taken this long, every call is checked.
OPENING_SECONDS = 0.25
#: After that they take at most this share of the time.
SHARE = 0.1
_LONGEST_GAP = 2000
_MOST_PATTERNS = 64
#: Of a longer list, the first entries stand for all.
_MOST_ENTRIES = 10
_PLAIN = frozenset({type(None), type(...), bool, str})


@dataclass
class Pattern:
    calls: int = 0
    #: The checks that it still gets at once, and the call from which the next sample is due.
    owed: int = FIRST_CALLS
    due: int = 0


@dataclass
class Line:
    """One op at one site."""

    calls: int = 0
    checked: int = 0
    patterns: dict[object, Pattern] = field(default_factory=dict)

    def pattern(self, key: object) -> Pattern:
        pattern = self.patterns.get(key)
        if pattern is None:
            is_full = len(self.patterns) >= _MOST_PATTERNS
            pattern = self.patterns.setdefault(None if is_full else key, Pattern())
        return pattern


class Sampler:
    def __init__(self) -> None:
        self._spent = self._resting_until = 0.0
        self._random = random.Random(0)  # not the script's, whose numbers must not change

    def wants(self, pattern: Pattern) -> bool:
        pattern.calls += 1
        if pattern.owed or self._spent < OPENING_SECONDS:
            return True
        return pattern.calls >= pattern.due and time.monotonic() >= self._resting_until

    def charge(self, pattern: Pattern, seconds: float) -> None:
        """Takes note of a check. The gaps are random, so that they miss no position in a loop."""
        pattern.due = pattern.calls + self._random.randint(1, min(pattern.calls, _LONGEST_GAP))
        if pattern.owed:
            pattern.owed -= 1
        else:
            self._spent += seconds
            self._resting_until = time.monotonic() + seconds * (1 / SHARE - 1)


def pattern_of(value: Any, depth: int = 0) -> object:
    """What decides stock's path through a call: types, signs and kinds of layout, but not sizes."""
    kind = type(value)
    if kind is int:
        return "negative" if value < 0 else "large" if value >= 2**31 else int
    if kind in _PLAIN:
        return value
    if kind is slice:
        step = value.step
        return value.start is None, value.stop is None, step is None or pattern_of(step, depth + 1)
    if isinstance(value, Tensor):
        try:
            strides, offset, width = native.placement(value)
        except (TypeError, ValueError):  # a sparse one, for example
            return Tensor
        layout = _layout(tuple(value.shape), tuple(strides), width)
        return layout, offset % 16 == 0, value.dtype, value.stop_gradient
    if isinstance(value, (tuple, list)) and depth < 4:
        return kind, *[pattern_of(entry, depth + 1) for entry in value[:_MOST_ENTRIES]]
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.size == 0
    return kind


@functools.lru_cache(maxsize=4096)
def _layout(shape: tuple[int, ...], strides: tuple[int, ...], width: int) -> str:
    axes, dense = [], 1
    for size, stride in zip(shape[::-1], strides[::-1]):
        relation = "=" if stride == dense else "<" if stride < dense else ">"
        axes.append(str(size) if size < 2 else relation if stride > 0 else "-" if stride else "*")
        dense *= size
    reach = width * sum((size - 1) * abs(stride) for size, stride in zip(shape, strides))
    return "".join(axes) + "+" * ((reach >= 2**31) + (reach >= 2**32))
