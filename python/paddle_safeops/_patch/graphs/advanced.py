"""Reads and writes through arrays and masks.

Both rest on gather and gather_nd, whose stock kernels check positions. Stock's index_put does not,
and its gradient is wrong for a place that is written twice.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle

from ..._tensors import dtype_name, is_tensor
from . import stock, tensors
from .selection import Selection, Term, select


def read(sliced: Any, selection: Selection) -> Any:
    terms, order = selection.terms, _indexed_first(selection)
    moved = tensors.transpose(sliced, order)
    if len(terms) == 1 and terms[0].axes:
        indexed = paddle.gather_nd(moved, _coordinates(sliced, terms[0]))
    else:
        rows = _rows(sliced, terms)
        table = tensors.merge_leading(moved, _taken(selection))
        indexed = paddle.gather_nd(table, tensors.insert_axes(rows, [rows.ndim]))
    indexed = tensors.insert_axes(indexed, _new_axes(selection))
    return tensors.transpose(indexed, np.argsort(_result_order(selection)).tolist())


def write(sliced: Any, selection: Selection, value: Any) -> Any:
    """A changed copy of the sliced x. ``value`` has at least the rank of what ``read`` gives."""
    if _is_masked_fill(selection, value):
        return _masked_fill(sliced, selection.terms[0], value)
    return _write_rows(sliced, selection, value, replace)


def _write_rows(sliced: Any, selection: Selection, value: Any, put: Callable[..., Any]) -> Any:
    """``put`` takes the arguments of ``replace``."""
    order, taken, rank = _indexed_first(selection), _taken(selection), len(selection.index_shape)
    moved = tensors.transpose(sliced, order)
    rows = _rows(sliced, selection.terms)

    extra = range(value.ndim - len(selection.shape))
    value = tensors.transpose(value, [*extra, *(len(extra) + a for a in _result_order(selection))])
    value = tensors.drop_axes(value, [*extra, *(len(extra) + a for a in _new_axes(selection))])
    # The value's rows are repeated by number, since 2.6 cannot expand a tensor to no rows.
    sources = paddle.zeros_like(rows)
    if any(size != 1 for size in value.shape[:rank]):
        sources = sources + tensors.numbered(tensors.sizes(value, range(rank)))
    row_shape = tensors.sizes(moved, range(taken, moved.ndim))
    value = tensors.broadcast(tensors.merge_leading(value, rank), [None, *row_shape])

    rows, sources = (tensors.merge_leading(each, rank) for each in (rows, sources))
    table = put(tensors.merge_leading(moved, taken), 0, rows, value, sources)
    if taken != 1:
        table = tensors.reshape(table, tensors.sizes(moved))
    return tensors.transpose(table, np.argsort(order).tolist())


def index_put(x: Any, indices: Sequence[Any], value: Any, accumulate: bool) -> Any:
    """Stands in for the op in an export.

    Stock's kernel copies x only into an output that has no storage yet. The Predictor keeps storage
    from one request to the next, so every request would get the first one's x.
    """
    selection = select("index_put", list(x.shape), tuple(indices))
    value = tensors.with_rank(tensors.widened(value), max(value.ndim, len(selection.shape)))

    # Not `replace`, whose concat oneDNN refuses for an empty value.
    def scatter(table: Any, axis: int, rows: Any, value: Any, sources: Any) -> Any:
        rows, sources = _of_one_length(rows, sources)
        updates = paddle.gather(value, sources, axis)
        if accumulate:
            return table + paddle.scatter(paddle.zeros_like(table), rows, updates, overwrite=False)
        return paddle.scatter(table, rows, updates)

    return tensors.cast(_write_rows(tensors.widened(x), selection, value, scatter), dtype_name(x))


def replace(x: Any, axis: int, positions: Any, value: Any, sources: Any) -> Any:
    """Along the axis, puts ``value[sources[i]]`` at ``positions[i]``. The last write wins."""
    own = tensors.numbered(tensors.sizes(x, [axis])) + tensors.scalar(*tensors.sizes(value, [axis]))
    origins = paddle.scatter(own, *_of_one_length(positions, sources))
    origins.stop_gradient = True
    result = paddle.gather(paddle.concat([value, x], axis), origins, axis)
    is_inferred = list(result.shape) == list(x.shape)
    return result if is_inferred else paddle.reshape(result, tensors.sizes(x))


def _of_one_length(positions: Any, sources: Any) -> tuple[Any, Any]:
    """As far as shape inference knows."""
    if list(sources.shape) != list(positions.shape):  # 2.6 minds if just one size is unknown
        positions, sources = (tensors.forget_length(each) for each in (positions, sources))
    if positions.shape[0] > 0 > sources.shape[0]:  # 3.0 minds too, and does not forget
        sources = paddle.reshape(sources, positions.shape)
    return positions, sources


def _is_masked_fill(selection: Selection, value: Any) -> bool:
    """With known sizes only, since a mask of the wrong shape would broadcast rather than fail."""
    term, *others = selection.terms
    if others or not (term.is_mask and is_tensor(term.array) and term.axes):
        return False
    shape = selection.sliced_shape
    fits = list(term.array.shape) == [shape[axis] for axis in term.axes] and min(shape) > 0
    is_one_number = all(size == 1 for size in value.shape) and value.stop_gradient
    return (
        fits
        and is_one_number
        and len(shape) <= stock.MAX_RANK
        and "complex" not in dtype_name(value)
    )


def _masked_fill(sliced: Any, term: Term, value: Any) -> Any:
    shape = list(sliced.shape)
    mask = tensors.insert_axes(term.array, [a for a in range(sliced.ndim) if a not in term.axes])
    if mask is not term.array:
        mask.stop_gradient = True  # or expand refuses it
    value = paddle.reshape(value, [1] * sliced.ndim)
    return paddle.where(tensors.broadcast(mask, shape), tensors.broadcast(value, shape), sliced)


def _taken(selection: Selection) -> int:
    return sum(len(term.axes) for term in selection.terms)


def _indexed_first(selection: Selection) -> list[int]:
    """An order for the axes of the sliced x."""
    indexed = [axis for term in selection.terms for axis in term.axes]
    return indexed + [axis for axis in selection.kept if axis is not None]


def _result_order(selection: Selection) -> list[int]:
    """Likewise for those of the result."""
    start, end = selection.outer_rank, selection.outer_rank + len(selection.index_shape)
    return [*range(start, end), *range(start), *range(end, len(selection.shape))]


def _new_axes(selection: Selection) -> list[int]:
    """Their places while the indexed axes are first.

    They are added before the transpose and dropped after it. The other way round, the Predictor
    fuses the two into a oneDNN op that fails for any dtype but float32.
    """
    first = len(selection.index_shape)
    return [first + place for place, axis in enumerate(selection.kept) if axis is None]


def _rows(sliced: Any, terms: list[Term]) -> Any:
    """Each entry's row-major position among the axes that the terms take."""
    rows = None
    for term in terms:
        shape = tensors.sizes(sliced, term.axes) or [1]
        # Looking the number up, rather than computing it, checks each axis on its own.
        own = paddle.gather_nd(tensors.numbered(shape), _coordinates(sliced, term))
        rows = own if rows is None else rows * tensors.scalar(tensors.product(shape)) + own
    assert rows is not None
    rows.stop_gradient = True
    return rows


def _coordinates(sliced: Any, term: Term) -> Any:
    """An index for gather_nd."""
    array = term.array
    if term.is_mask:
        sizes = [sliced.shape[axis] for axis in term.axes]
        if -1 in (*sizes, *array.shape):
            array = _fitting(array if is_tensor(array) else tensors.constant(array), sliced, term)
        if is_tensor(array):
            coordinates = stock.nonzero(array if array.ndim else tensors.insert_axes(array, [0]))
        else:
            coordinates = tensors.constant(np.argwhere(np.atleast_1d(array)))
    else:
        positions = array if is_tensor(array) else tensors.constant(array.astype("int64"))
        if is_tensor(array) or (array < 0).any():
            positions = tensors.from_the_start(positions, *tensors.sizes(sliced, term.axes))
        coordinates = tensors.insert_axes(positions, [positions.ndim])
    coordinates.stop_gradient = True
    return coordinates


def _fitting(mask: Any, sliced: Any, term: Term) -> Any:
    """The same mask, behind a gather that fails unless it is empty or has the size of its axes."""
    own, whole = (tensors.cast(paddle.shape(each), "int64") for each in (mask, sliced))
    excess = own - stock.read(whole, slice(term.axes.start, term.axes.stop))
    # Not abs, which the Predictor of 2.6 tries to fuse into an op of oneDNN's.
    misfit = paddle.minimum((excess * excess).max(keepdim=True), own.min(keepdim=True))
    shape = own + paddle.gather(paddle.zeros([1], "int64"), misfit)
    shape.stop_gradient = True
    result = paddle.reshape(mask, tensors.cast(shape, "int32") if stock.IS_2_6 else shape)
    stock.set_shape(result, mask.shape)
    return result
