"""Recognises the indices for which stock builds the right graph. Those stay stock's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._aliasing import source_lines
from ..._tensors import dtype_name, is_tensor
from ..._versions import paddle_is_before
from . import stock
from .selection import Selection, Term, bounds, holds_tensor, is_whole

_POSITION_DTYPES = ("int32", "int64")


def is_plain_read(x: Any, index: Any, selection: Selection) -> bool:
    if not _is_plain(x, index, selection):
        return False
    terms = selection.terms
    if not stock.TAKES_ANY_BOUNDS and any(map(_counts_from_the_end, terms)):
        return False
    # Stock takes a mask for its positions, so that one of the wrong size goes unnoticed.
    masks = (term for term in terms if term.is_mask)
    if any(-1 in (*t.array.shape, *(selection.sliced_shape[a] for a in t.axes)) for t in masks):
        return False
    # Stock stacks the arrays as they are.
    return len({"int64" if term.is_mask else dtype_name(term.array) for term in terms}) <= 1


def is_plain_write(x: Any, index: Any, selection: Selection, value: Any) -> bool:
    """``value`` is a tensor or an array. Positions in tensors still need basic.safe_position."""
    if not _is_plain(x, index, selection) or selection.new_axes or x.ndim == 0:
        return False
    if value.ndim > len(selection.shape) or dtype_name(x) in stock.UNWRITABLE:
        return False
    terms = selection.terms
    if not terms:
        return not has_faulty_gradient(value, selection.shape)
    if any(isinstance(cut, slice) and is_tensor(cut.step) for cut in selection.cuts):
        return False
    if len(terms) > 1 and len({dtype_name(term.array) for term in terms}) > 1:
        return False
    if is_tensor(value) and not value.stop_gradient and _is_known_to_repeat(selection):
        return False
    # Stock moves the indexed axes of x to the front, and those of the value only in one case.
    is_single = value.ndim <= 1 and all(size == 1 for size in value.shape)
    is_like_slices = len(terms) == len(selection.index_shape) == 1 and (
        1 < value.ndim == len(selection.sliced_shape)
    )
    return selection.outer_rank == 0 or is_single or is_like_slices


def are_plain_cuts(x: Any, cuts: Sequence[Any]) -> bool:
    shape = x.shape
    slices = [(cut, size) for cut, size in zip(cuts, shape) if isinstance(cut, slice)]
    positions = [cut for cut in cuts if not isinstance(cut, slice)]
    if len(shape) > stock.MAX_RANK or not all(map(_is_plain_number, positions)):
        return False
    # For a position of -1 stock slices -1:0, which only the op without steps understands.
    has_steps = not all(_has_unit_step(cut) for cut, _ in slices)
    if has_steps and any(map(is_tensor, positions)):
        return False
    # On 2.6 the op with steps forgets the axes that were dropped: in its gradient, and altogether
    # where the graph is translated to PIR, as in its bytecode tracer and without PIR on Paddle 3.
    if has_steps and positions and stock.is_translated(x):
        return False
    forgets = stock.IS_2_6 and has_steps and positions
    if forgets and (not x.stop_gradient or source_lines.current().is_traced):
        return False
    # Once one bound is a tensor, PIR infers wrong sizes from those that are not, or fails.
    if not (stock.IS_2_6 or has_steps) and any(map(holds_tensor, cuts)):
        fixed = (cut for cut, _ in slices if not holds_tensor(cut))
        if not all(map(is_whole, fixed)):
            return False
    return all(_is_plain_slice(cut, size) for cut, size in slices)


def has_faulty_gradient(value: Any, target: list[int]) -> bool:
    """That of set_value fails for a matrix that is repeated along an axis of size 1."""
    if not is_tensor(value) or value.stop_gradient or value.ndim < 2:
        return False
    return any(size == 1 != full for size, full in zip(value.shape[::-1], target[::-1]))


def trips_over_ellipsis(index: Any) -> bool:
    """Stock looks for the ellipsis with ==, which a tensor takes for an op."""
    entries = index if isinstance(index, tuple) else (index,)
    places = [place for place, entry in enumerate(entries) if entry is ...]
    if not places:
        return False
    # It then counts None in the same way, which tensors put up with only from Paddle 3.3 on.
    compared = entries if paddle_is_before(3, 3) else entries[: places[0]]
    return any(is_tensor(entry) or isinstance(entry, np.ndarray) for entry in compared)


def _is_plain(x: Any, index: Any, selection: Selection) -> bool:
    entries = index if isinstance(index, tuple) else (index,)
    if not all(map(_is_understood, entries)) or not are_plain_cuts(x, selection.cuts):
        return False
    if max(len(selection.shape), len(selection.kept)) > stock.MAX_RANK:
        return False
    if selection.terms and 0 in selection.shape and not stock.TAKES_ANY_BOUNDS:
        return False
    return _places_axes(entries, selection)


def _places_axes(entries: Sequence[Any], selection: Selection) -> bool:
    terms = selection.terms
    if not terms:
        # Stock miscounts the integers that come before a None, if they follow another.
        nones = 0
        for entry in entries:
            if nones > 1 and not (entry is None or entry is ... or isinstance(entry, slice)):
                return False
            nones += entry is None
        return True
    # It forgets new axes when it places the arrays, and takes every mask for one axis.
    after = entries[next((n for n, entry in enumerate(entries) if entry is None), len(entries)) :]
    if not all(entry is None or entry is ... or isinstance(entry, slice) for entry in after):
        return False
    # On 2.6, broadcast_tensors takes an unknown size for one that conflicts with a known size.
    sizes = [size for term in terms for size in ([-1] if term.is_mask else term.array.shape)]
    if stock.IS_2_6 and len(terms) > 1 and -1 in sizes and max(sizes) > 1:
        return False
    return all(_is_plain_term(term, entries, selection) for term in terms)


def _is_plain_term(term: Term, entries: Sequence[Any], selection: Selection) -> bool:
    shape = term.array.shape
    if 0 in shape or len(shape) == 0:
        return False
    if not term.is_mask:
        return dtype_name(term.array) in _POSITION_DTYPES
    if shape[0] != selection.sliced_shape[term.axes.start]:  # stock minds if just one is unknown
        return False
    return len(shape) == 1 or len(entries) == 1


def _is_understood(entry: Any) -> bool:
    if isinstance(entry, slice):
        return all(b is None or type(b) is int or is_tensor(b) for b in bounds(entry))
    if isinstance(entry, np.ndarray):
        return entry.ndim > 0 and entry.dtype.name in (*_POSITION_DTYPES, "bool")
    return entry is None or entry is ... or is_tensor(entry) or type(entry) in (int, list, range)


def _is_plain_number(number: Any) -> bool:
    if is_tensor(number):
        return number.ndim <= 1 and dtype_name(number) in _POSITION_DTYPES
    return number is None or abs(number) <= stock.MAX_BOUND


def _has_unit_step(cut: slice) -> bool:
    return not is_tensor(cut.step) and cut.step in (None, 1)


def _is_plain_slice(cut: slice, size: int) -> bool:
    if not all(map(_is_plain_number, bounds(cut))):
        return False
    start, stop, step = bounds(cut)
    if is_tensor(step):  # whose sign stock needs for a missing bound
        return stock.TAKES_ANY_BOUNDS and start is not None and stop is not None
    if not (stock.TAKES_ANY_BOUNDS or size < 0 or holds_tensor(cut) or range(size)[cut]):
        first, end, _ = cut.indices(size)
        return _has_unit_step(cut) and first == end  # the one empty slice that older ones take
    if step is None or step > 0 or stock.TAKES_ANY_BOUNDS or (start is None and stop is None):
        return True
    # Going backwards, older kernels stop short for bounds that lie outside the axis.
    return size >= 0 and all(
        bound is None or (not is_tensor(bound) and -size <= bound < size) for bound in (start, stop)
    )


def _counts_from_the_end(term: Term) -> bool:
    return not (term.is_mask or is_tensor(term.array)) and bool((term.array < 0).any())


def _is_known_to_repeat(selection: Selection) -> bool:
    """Stock gives a gradient to every write to one place, and not only to the last."""
    if any(term.is_mask or is_tensor(term.array) for term in selection.terms):
        return False
    columns = []
    for term in selection.terms:
        size = selection.sliced_shape[term.axes.start]
        if size < 0 and term.array.min() < 0 <= term.array.max():
            return True  # for some size
        columns.append(term.array % size if size > 0 else term.array)
    places = np.stack(np.broadcast_arrays(*columns), -1).reshape(-1, len(columns))
    return len(np.unique(places, axis=0)) < len(places)
