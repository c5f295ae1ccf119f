"""The two sets of shapes on which a suite's cases run."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

# Axes this short are channels or coordinates, which make a case the kind that it is.
_LONGEST_KEPT = 6
_LEAST_FACTOR, _MOST_FACTOR = 0.5, 1.5


class Shapes:
    """Gives the sizes that the cases name or, with a seed, each times a random factor."""

    def __init__(self, seed: int | None = None) -> None:
        self._random = None if seed is None else random.Random(seed)
        self._drawn: dict[int, int] = {}

    def vary(self, shape: Sequence[int]) -> list[int]:
        """Draws each axis anew."""
        return [self._draw(size) for size in shape]

    def size(self, named: int) -> int:
        """Draws once for each named size, so that tensors that share an axis still agree."""
        if named not in self._drawn:
            self._drawn[named] = self._draw(named)
        return self._drawn[named]

    def _draw(self, size: int) -> int:
        if self._random is None or size <= _LONGEST_KEPT:
            return size
        exponent = self._random.uniform(math.log(_LEAST_FACTOR), math.log(_MOST_FACTOR))
        return round(size * math.exp(exponent))
