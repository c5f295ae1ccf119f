"""Sorts the entries of an index by what they do, and checks what is known before the graph runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._calls import index_inputs
from ..._native import index_forms
from ..._tensors import dtype_name, is_tensor
from . import stock

ALL = slice(None)


class Term(NamedTuple):
    """An array of positions or a mask, as a tensor or in NumPy. A bool is a 0-D mask."""

    array: Any
    is_mask: bool
    #: The axes that it takes, in the sliced x.
    axes: range


@dataclass
class Selection:
    """Integers and slices narrow x. Terms index what is left, and None adds axes."""

    #: An integer, 0-D tensor or slice for each axis of x.
    cuts: list[Any] = field(default_factory=list)
    #: With -1 for unknown sizes, as in all shapes here.
    sliced_shape: list[int] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    #: The terms' shapes, broadcast together.
    index_shape: list[int] = field(default_factory=list)
    #: The result's other axes: each an axis of the sliced x, or None for a new one.
    kept: list[int | None] = field(default_factory=list)
    #: How many of those come before the indexed axes.
    outer_rank: int = 0

    @property
    def shape(self) -> list[int]:
        kept = [1 if axis is None else self.sliced_shape[axis] for axis in self.kept]
        return [*kept[: self.outer_rank], *self.index_shape, *kept[self.outer_rank :]]

    @property
    def new_axes(self) -> list[int]:
        """Where None puts axes in the result."""
        shift = len(self.index_shape)
        places = (place for place, axis in enumerate(self.kept) if axis is None)
        return [place + shift * (place >= self.outer_rank) for place in places]


def select(op: str, shape: list[int], index: Any) -> Selection:
    entries = [_unwrapped(op, entry) for entry in index_forms.normalize(op, index)]
    selection = Selection()
    for entry in _without_ellipsis(op, entries, len(shape)):
        axis = len(selection.cuts)
        if entry is None:
            selection.kept.append(None)
        elif isinstance(entry, slice):
            cut = _checked_slice(op, entry)
            selection.kept.append(len(selection.sliced_shape))
            selection.cuts.append(cut)
            selection.sliced_shape.append(_length(cut, shape[axis]))
        elif _is_mask(entry) or (type(entry) is not int and entry.ndim):
            _add_term(op, selection, entry, shape)
        else:
            _check_positions(op, entry, axis, shape[axis])
            selection.cuts.append(entry)
    return selection


def spelled_out(op: str, rank: int, index: tuple[Any, ...]) -> tuple[Any, ...]:
    """The same index with slices in the place of its ellipsis."""
    entries = [_unwrapped(op, entry) for entry in index_forms.normalize(op, index)]
    count = len(_without_ellipsis(op, entries, rank)) - len(entries) + 1
    return tuple(e for entry in index for e in ([ALL] * count if entry is ... else [entry]))


def bounds(cut: slice) -> tuple[Any, Any, Any]:
    return cut.start, cut.stop, cut.step


def holds_tensor(cut: Any) -> bool:
    return any(map(is_tensor, bounds(cut) if isinstance(cut, slice) else [cut]))


def is_whole(cut: Any) -> bool:
    return isinstance(cut, slice) and all(bound is None for bound in bounds(cut))


def _unwrapped(op: str, entry: Any) -> Any:
    if isinstance(entry, (memoryview, bool)):
        return np.asarray(entry)
    if is_tensor(entry) and not ("int" in dtype_name(entry) or _is_mask(entry)):
        if 0 in entry.shape and min(entry.shape) >= 0:
            return np.zeros(entry.shape, "int64")
        raise TypeError(f"{op}: a tensor in index must hold integers, got {dtype_name(entry)}")
    return entry


def _is_mask(entry: Any) -> bool:
    return hasattr(entry, "dtype") and dtype_name(entry) == "bool"


def _without_ellipsis(op: str, entries: list[Any], rank: int) -> list[Any]:
    ellipses = [place for place, entry in enumerate(entries) if entry is ...]
    if len(ellipses) > 1:
        raise ValueError(f"{op}: index must have at most one ellipsis, got {len(ellipses)}")
    taken = sum(e.ndim if _is_mask(e) else e is not None and e is not ... for e in entries)
    if taken > rank:
        raise IndexError(f"{op}: index must take at most the {rank} axes of x, got {taken}")
    place = ellipses[0] if ellipses else len(entries)
    return [*entries[:place], *[ALL] * (rank - taken), *entries[place + 1 :]]


def _checked_slice(op: str, cut: slice) -> slice:
    start, stop, step = (_checked_bound(op, bound) for bound in bounds(cut))
    if type(step) is int:
        if step == 0:
            raise ValueError(f"{op}: the step of a slice must not be zero")
        if stock.IS_2_6 and step < 0 and type(stop) is int and stop == -1:
            stop = None  # as conventions.py has it
    return slice(start, stop, step)


def _checked_bound(op: str, bound: Any) -> Any:
    if not is_tensor(bound):
        return None if bound is None else index_inputs.to_bound(op, bound)
    if "int" not in dtype_name(bound):
        raise TypeError(f"{op}: a tensor in a slice must hold integers, got {dtype_name(bound)}")
    if any(size not in (1, -1) for size in bound.shape):
        raise ValueError(f"{op}: a tensor in a slice must have one element, got {bound.shape}")
    return bound


def _length(cut: slice, size: int) -> int:
    if size < 0 or holds_tensor(cut):
        return 0 if size == 0 else -1
    return len(range(size)[cut])


def _check_positions(op: str, positions: Any, axis: int, size: int) -> None:
    if is_tensor(positions) or size < 0 or np.size(positions) == 0:
        return
    for position in np.min(positions), np.max(positions):
        if not -size <= int(position) < size:
            raise IndexError(
                f"{op}: index {position} is out of range for axis {axis} of size {size}"
            )


def _add_term(op: str, selection: Selection, array: Any, shape: list[int]) -> None:
    axis, is_mask = len(selection.cuts), _is_mask(array)
    taken = shape[axis : axis + (array.ndim if is_mask else 1)]
    if is_mask:
        differs = any(min(pair) >= 0 and pair[0] != pair[1] for pair in zip(array.shape, taken))
        if differs and 0 not in array.shape:
            raise IndexError(
                f"{op}: a mask must have shape {taken} on axis {axis} of x, got {list(array.shape)}"
            )
        own = [-1 if is_tensor(array) else int(array.sum())]
    else:
        _check_positions(op, array, axis, taken[0])
        own = list(array.shape)

    together = not selection.terms or selection.outer_rank == len(selection.kept)
    selection.outer_rank = len(selection.kept) if together else 0
    first = len(selection.sliced_shape)
    selection.terms.append(Term(array, is_mask, range(first, first + len(taken))))
    selection.index_shape = _common_shape(op, selection.index_shape, own)
    selection.cuts += [ALL] * len(taken)
    selection.sliced_shape += taken


def _common_shape(op: str, left: list[int], right: list[int]) -> list[int]:
    rank = max(len(left), len(right))
    common = []
    for pair in zip([1] * (rank - len(left)) + left, [1] * (rank - len(right)) + right):
        known = set(pair) - {1, -1}
        if len(known) > 1:
            raise IndexError(f"{op}: the arrays in index must broadcast, got {left} and {right}")
        common.append(known.pop() if known else min(pair))
    return common
