"""Indexing in NumPy, with the places where stock departs from it on purpose."""

import numpy as np


def _is_integer(entry):
    return np.ndim(entry) == 0 and np.asarray(entry).dtype.kind in "iu"


def _axes_taken(entry):
    if entry is None or entry is ...:
        return 0
    is_mask = not isinstance(entry, slice) and np.asarray(entry).dtype == bool
    return np.ndim(entry) if is_mask else 1


def getitem(x, index):
    """Integers apply first, and an ellipsis stands for its slices."""
    entries = list(index) if isinstance(index, tuple) else [index]
    spare = x.ndim - sum(map(_axes_taken, entries))
    entries = [e for entry in entries for e in ([slice(None)] * spare if entry is ... else [entry])]
    integers = []
    for entry in entries:
        integers += [int(entry)] if _is_integer(entry) else [slice(None)] * _axes_taken(entry)
    return x[(*integers, ...)][(*(entry for entry in entries if not _is_integer(entry)), ...)]


def places(shape, index):
    """The row-major position of each element that the index selects."""
    return getitem(np.arange(np.prod(shape, dtype=int)).reshape(shape), index)


def _last_writes(shape, index, value_shape):
    """The positions written, and for each the position in the value that it ends up with."""
    targets = places(shape, index)
    sources = np.arange(np.prod(value_shape, dtype=int)).reshape(value_shape)
    sources = sources.reshape(value_shape[max(sources.ndim - targets.ndim, 0) :])
    sources = np.broadcast_to(sources, targets.shape)
    written, last = np.unique(targets.ravel()[::-1], return_index=True)
    return written, sources.ravel()[::-1][last]


def setitem(x, index, value):
    written, sources = _last_writes(x.shape, index, value.shape)
    result = x.flatten()
    result[written] = value.ravel()[sources].astype(x.dtype)
    return result.reshape(x.shape)


def _added(shape, positions, terms, dtype):
    sums = np.zeros(
        np.prod(shape, dtype=int), "complex128" if terms.dtype.kind == "c" else "float64"
    )
    np.add.at(sums, positions.ravel(), terms.ravel().astype(sums.dtype))
    return sums.reshape(shape).astype(dtype)


def getitem_grad(x, index, grad):
    return _added(x.shape, places(x.shape, index), grad, x.dtype)


def setitem_grads(index, value, grad):
    written, sources = _last_writes(grad.shape, index, value.shape)
    x_grad = setitem(grad, index, np.zeros((), grad.dtype))
    return x_grad, _added(value.shape, sources, grad.ravel()[written], value.dtype)


def masked_select_grad(x, mask, grad):
    positions, mask = np.broadcast_arrays(places(x.shape, ...), mask)
    return _added(x.shape, positions[mask], grad, x.dtype)
