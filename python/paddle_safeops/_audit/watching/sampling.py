"""Chooses the calls to check: the first of each pattern on a line, and then ever fewer."""

from __future__ import annotations

import functools
import random
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from paddle import Tensor

from ..._native.library import native

FIRST_CALLS = 3
#: Until checks beyond those have taken this long, every call is checked.
OPENING_SECONDS = 0.25
#: After that they take at most this share of the time.
SHARE = 0.05
_LONGEST_GAP = 2000
_MOST_PATTERNS = 64
#: Of a longer list, the first entries stand for all.
_MOST_ENTRIES = 10
_DEEPEST = 3
_BUSY_CALLS, _FULL_LOOK_EVERY = 256, 17  # a prime, which keeps step with few loops
_BASIC_ENTRIES = frozenset({int, slice, type(None), type(...)})


# No dataclasses: to_static's bytecode tracer skips our files, but not code that is generated.
class Pattern:
    def __init__(self) -> None:
        self.calls = 0
        #: The checks that it still gets at once, and the call from which the next sample is due.
        self.owed, self.due = FIRST_CALLS, 0


class Line:
    """One op at one site."""

    def __init__(self) -> None:
        self.calls = self.checked = 0
        self.patterns: dict[object, Pattern] = {}
        self._glances: set[object] = set()

    def is_routine(self, x: Tensor, index: Any) -> bool:
        """Whether a busy line's ``x[index]`` is, at a glance, a plain slice like those before.

        Finding its pattern would take longer than the slice, and such calls can fill a loop.
        """
        if self.calls < _BUSY_CALLS or self.calls % _FULL_LOOK_EVERY == 0:
            return False
        kinds = tuple(map(type, index)) if type(index) is tuple else (type(index),)
        glance = kinds, x.is_contiguous(), 0 in x.shape
        if glance in self._glances:
            return True
        if _BASIC_ENTRIES.issuperset(kinds) and len(self._glances) < _MOST_PATTERNS:
            self._glances.add(glance)
        return False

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
        gap = min(pattern.calls, _LONGEST_GAP)
        pattern.due = pattern.calls + 1 + int(self._random.random() * gap)
        if pattern.owed:
            pattern.owed -= 1
        else:
            self._spent += seconds
            self._resting_until = time.monotonic() + seconds * (1 / SHARE - 1)


def pattern_of(values: Iterable[Any], depth: int = 0) -> tuple[Any, ...]:
    """What decides stock's path through a call: types, signs and kinds of layout, but not sizes.

    Every call comes through here, so the usual arguments are first and cost no function call.
    """
    traits: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is slice:
            step = value.step
            pace = type(step) is int and min(max(step, -2), 2)
            traits += value.start is None, value.stop is None, pace
        elif kind is int:
            traits.append("negative" if value < 0 else "large" if value >= 2**31 else int)
        elif kind is tuple or kind is list:
            traits += kind, depth < _DEEPEST and pattern_of(value[:_MOST_ENTRIES], depth + 1)
        elif isinstance(value, Tensor):
            try:
                strides, offset, width = native.placement(value)
            except (TypeError, ValueError):  # a sparse one, for example
                continue
            layout = _layout(width, *value.shape, *strides)
            traits += layout, offset % 16 == 0, value.dtype.value, value.stop_gradient
        elif kind is np.ndarray:
            traits += value.dtype, value.ndim, value.size == 0
        else:
            traits.append(value if kind is bool or kind is str else kind)
    return tuple(traits)


@functools.lru_cache(maxsize=4096)
def _layout(width: int, *numbers: int) -> str:
    """A character for each axis. The numbers are the shape and then the strides."""
    shape, strides = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
    axes, dense = [], 1
    for size, stride in zip(shape[::-1], strides[::-1]):
        relation = "=" if stride == dense else "<" if stride < dense else ">"
        axes.append(str(size) if size < 2 else relation if stride > 0 else "-" if stride else "*")
        dense *= size
    reach = width * sum((size - 1) * abs(stride) for size, stride in zip(shape, strides))
    return "".join(axes) + "+" * ((reach >= 2**31) + (reach >= 2**32))
