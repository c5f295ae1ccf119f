"""The strides that a tensor would have in eager mode, which decide whether ``reshape`` copies."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence

#: The size and the stride of each axis.
Layout = list[tuple[int, int]]
#: Stands for a size that is not known yet. It has many divisors, since a reshape may split it.
ANY_SIZE = 5040


def dense(shape: Sequence[int], stride: int = 1) -> Layout:
    layout: Layout = []
    for size in reversed(shape):
        layout.insert(0, (size if size >= 0 else ANY_SIZE, stride))
        stride *= layout[0][0]
    return layout


def is_dense(layout: Layout) -> bool:
    return [stride for _, stride in _runs(layout)] in ([], [1])


def reshaped(layout: Layout, old: Sequence[int], new: Sequence[int]) -> Layout | None:
    """None if no strides can show the elements in the new shape."""
    runs, sizes = _runs(layout), _sizes(layout, old, new)
    count = math.prod(size for size, _ in layout)
    if len(runs) <= 1 or count == 0:
        return dense(sizes, runs[0][1] if runs else 1)
    if math.prod(sizes) != count:
        return None
    result: Layout = []
    for size in reversed(sizes):
        left, stride = runs.pop() if size > 1 else (1, 1)
        if left % size:
            return None
        result.insert(0, (size, stride))
        if left > size:
            runs.append((left // size, stride * size))
    return result


def sizes_for_a_view(
    layout: Layout, old: Sequence[int], new: Sequence[int]
) -> list[tuple[int, int]]:
    """For a reshape that copies as a rule: each unknown axis and size for which it does not."""
    known = [size for size in new if size > 0]
    sizes = sorted({1, *known, *itertools.accumulate(known, operator.mul)})
    return [
        (axis, size)
        for axis, (_, stride) in enumerate(layout)
        for size in (sizes if old[axis] < 0 else ())
        if reshaped([*layout[:axis], (size, stride), *layout[axis + 1 :]], old, new) is not None
    ]


def _runs(layout: Layout) -> Layout:
    """With the axes merged that one stride can walk."""
    runs: Layout = []
    for size, stride in layout:
        if size != 1 and runs and runs[-1][1] == size * stride:
            runs[-1] = runs[-1][0] * size, stride
        elif size != 1:
            runs.append((size, stride))
    return runs


def _sizes(layout: Layout, old: Sequence[int], new: Sequence[int]) -> list[int]:
    """Unknown sizes are taken to keep their order, and the last takes what is left."""
    sizes, unknown = list(new), [axis for axis, size in enumerate(new) if size < 0]
    before = (size for (size, _), known in zip(layout, old) if known < 0)
    for axis in unknown[:-1]:
        sizes[axis] = next(before, ANY_SIZE)
    for axis in unknown[-1:]:
        sizes[axis] = max(1, math.prod(size for size, _ in layout) // max(1, -math.prod(sizes)))
    return sizes
