"""The gathers, scatters and rearrangements in NumPy, under Paddle's signatures.

A scatter finds its places by gathering from an array of element numbers, and then loops over them.
"""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def gather(x, index, axis=0):
    return np.take(
        x, index[:, 0] if index.shape[1:] == (1,) else index, 0 if axis is None else axis
    )


def index_select(x, index, axis=0):
    return gather(x, np.atleast_1d(index), axis)


def gather_nd(x, index):
    rows = [x[tuple(index[row])] for row in np.ndindex(index.shape[:-1])]
    return np.array(rows, x.dtype).reshape(index.shape[:-1] + x.shape[index.shape[-1] :])


def take(x, index, mode="raise"):
    # NumPy wraps a position by adding the size again and again.
    return np.take(x, index % x.size if mode == "wrap" and x.size else index, mode=mode)


def take_along_axis(arr, indices, axis, broadcast=True):
    if not broadcast:
        kept = [slice(size) for size in indices.shape]
        kept[axis] = slice(None)
        arr = arr[tuple(kept)]
    return np.take_along_axis(arr, indices, axis)


def index_sample(x, index):
    return np.take_along_axis(x, index, 1)


def _numbers(x):
    return np.arange(x.size).reshape(x.shape)


def _mean(members):
    total = sum(members)
    return total // len(members) if isinstance(total, int) else total / len(members)


_REDUCTIONS = {
    "assign": lambda members: members[-1],
    "add": sum,
    "mul": lambda members: functools.reduce(lambda a, b: a * b, members),
    "mean": _mean,
    "amin": lambda members: next((m for m in members if m != m), min(members)),
    "amax": lambda members: next((m for m in members if m != m), max(members)),
}


def _written(x, places, values, reduce="assign", include_self=True):
    """Computes with Python's numbers, which do not wrap and are wider than any float but one."""
    wide = {"b": "bool", "i": object, "u": object, "c": "complex128"}.get(x.dtype.kind, "float64")
    result, members = x.flatten(), {}
    values = np.broadcast_to(np.asarray(values).astype(x.dtype), np.shape(places))
    for place, value in zip(np.ravel(places).tolist(), values.astype(wide).ravel().tolist()):
        members.setdefault(place, []).append(value)
    olds = result.astype(wide).tolist()
    for place, group in members.items():
        group = [olds[place]] * include_self + group
        total = _REDUCTIONS[reduce](group)
        if x.dtype.kind in "iu":
            bits = 8 * x.itemsize
            if reduce == "mean" and bits == 64:  # where there is no wider type for the sum
                total = _mean([_wrapped(sum(group), x.dtype)] + [0] * (len(group) - 1))
            total = _wrapped(total, x.dtype)
        with np.errstate(over="ignore"):
            result[place] = total
    return result.reshape(x.shape)


def _wrapped(number, dtype):
    lowest = int(np.iinfo(dtype).min)
    return (number - lowest) % 2 ** (8 * dtype.itemsize) + lowest


def scatter(x, index, updates, overwrite=True):
    rows = updates[: len(index)] if index.ndim and index.shape[1:] in ((), (1,)) else updates
    return _written(x, gather(_numbers(x), index), rows, "assign" if overwrite else "add", False)


def scatter_nd_add(x, index, updates):
    return _written(x, gather_nd(_numbers(x), index), updates, "add")


def index_put(x, indices, value, accumulate=False):
    return _written(x, _numbers(x)[tuple(indices)], value, "add" if accumulate else "assign")


def index_add(x, index, axis, value):
    return _written(x, index_select(_numbers(x), index, axis), value, "add")


def index_fill(x, index, axis, value):
    return _written(x, gather(_numbers(x), index, axis), value)


def put_along_axis(arr, indices, values, axis, reduce="assign", include_self=True, broadcast=True):
    places = take_along_axis(_numbers(arr), indices, axis, broadcast)
    values = values if broadcast else values[tuple(map(slice, places.shape))]
    return _written(arr, places, values, reduce, include_self)


def masked_fill(x, mask, value):
    return np.where(mask, np.asarray(value).astype(x.dtype), x)


def masked_scatter(x, mask, value):
    places = _numbers(x)[np.broadcast_to(mask, x.shape)]
    return _written(x, places, value.ravel()[: len(places)])


def slice_scatter(x, value, axes, starts, ends, strides):
    index = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, strides):
        index[axis] = slice(*bounds)
    return _written(x, _numbers(x)[tuple(index)], value)


def select_scatter(x, values, axis, index):
    return _written(x, np.take(_numbers(x), index, axis), values)


def unfold(x, axis, size, step):
    frames = sliding_window_view(_numbers(x), size, axis)
    return x.ravel()[np.take(frames, range(0, x.shape[axis] - size + 1, step), axis % x.ndim)]


def split(x, sections, axis=0):
    if isinstance(sections, list):
        rest = x.shape[axis] - sum(sections) - 1
        sections = np.cumsum([rest if length < 0 else length for length in sections])[:-1]
    return np.split(x, sections, axis)


diagonal, flip, roll = np.diagonal, np.flip, np.roll


def finite_differences(function, arguments, position, weights, step=2.0**-8):
    """The gradient of sum(weights * result) by one float64 argument."""
    array = arguments[position]
    gradient = np.zeros(array.shape)
    for element in np.ndindex(array.shape):
        for sign in 1, -1:
            moved = np.array(array)
            moved[element] += sign * step
            result = function(*arguments[:position], moved, *arguments[position + 1 :])
            gradient[element] += sign * (weights * joined(result)).sum() / (2 * step)
    return gradient


def joined(result):
    """The sections of split as one array."""
    return np.concatenate([part.ravel() for part in result]) if isinstance(result, list) else result
