"""The records of the gathers, scatters and rearrangements.

A scatter finds its places by gathering from an array of element numbers, and then loops over them.
"""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from records.record import MATRIX, Bad, Data, assigned, flags, positions, record, row

_ROWS = np.array([2, 0, 2])
_COLUMNS = np.array([[3, 0], [1, 1], [-1, 2]])
X = Data(3, 4, 5)
_COORDINATES = np.stack([positions(3, 2, 3), positions(4, 2, 3)], -1)
_REDUCTIONS = ["assign", "add", "mul", "mean", "amin", "amax"]


@record(
    {"x": MATRIX, "index": _ROWS, "axis": 1},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"index": np.array([9])}),
        Bad(ValueError, "axis", {"axis": 2}),
    ],
    grid=[
        row(X, positions(3, 6)),
        row(X, positions(4, 6, 1, dtype="int32"), -2),
        row(X, positions(5), 2),
        row(X, positions(4, 0), 1),
    ],
)
def gather(x, index, axis=0):
    return np.take(
        x, index[:, 0] if index.shape[1:] == (1,) else index, 0 if axis is None else axis
    )


@record(
    {"x": MATRIX, "index": _ROWS, "axis": 1},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"index": np.array([9])}),
        Bad(TypeError, "index must hold integers", {"index": MATRIX[0]}),
    ],
    grid=[row(X, positions(5, 7), -1), row(Data(0, 4), positions(4, 2), 1)],
)
def index_select(x, index, axis=0):
    return gather(x, np.atleast_1d(index), axis)


@record(
    {"x": MATRIX, "index": _COLUMNS[1:]},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"index": np.array([[0, 9]])}),
        Bad(ValueError, "2 coordinates of x", {"index": _ROWS}),
    ],
    grid=[row(X, _COORDINATES), row(X, positions(3, 2, 0))],
)
def gather_nd(x, index):
    rows = [x[tuple(index[row])] for row in np.ndindex(index.shape[:-1])]
    return np.array(rows, x.dtype).reshape(index.shape[:-1] + x.shape[index.shape[-1] :])


@record(
    {"x": MATRIX, "index": 7 * _COLUMNS, "mode": "wrap"},
    bad=[
        Bad(IndexError, "index 21 is out of range", {"mode": "raise"}),
        Bad(ValueError, "mode must be", {"mode": "x"}),
    ],
    grid=[
        row(X, positions(60, 2, 9)),
        row(X, positions(200, 9), "wrap"),
        row(X, positions(200, 9, dtype="int32"), "clip"),
        row(Data(), positions(1, 3), in_stock=False),
    ],
)
def take(x, index, mode="raise"):
    # NumPy wraps a position by adding the size again and again.
    return np.take(x, index % x.size if mode == "wrap" and x.size else index, mode=mode)


@record(
    {"arr": MATRIX, "indices": _COLUMNS, "axis": 1, "broadcast": True},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"indices": np.full((3, 1), 9)}),
        Bad(ValueError, "axes of", {"indices": _ROWS}),
    ],
    grid=[
        row(X, positions(4, 3, 2, 5), 1),
        row(X, positions(4, 3, 2, 1), 1),
        row(X, positions(5, 1, 1, 2, dtype="int32"), -1),
        row(X, positions(3, 2, 1, 5), 0),
        row(Data(1, 4), positions(4, 3, 6), 1),
        row(X, positions(4, 2, 6, 3), 1, False),
        row(X, positions(4, 3, 0, 5), 1, in_stock=False),
    ],
)
def take_along_axis(arr, indices, axis, broadcast=True):
    if not broadcast:
        kept = [slice(size) for size in indices.shape]
        kept[axis] = slice(None)
        arr = arr[tuple(kept)]
    return np.take_along_axis(arr, indices, axis)


@record(
    {"x": MATRIX, "index": _COLUMNS},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"index": np.full((3, 1), 9)}),
        Bad(ValueError, "index must have 2 axes", {"index": _ROWS}),
    ],
    grid=[row(Data(3, 4), positions(4, 3, 6))],
)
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
    values = assigned(np.asarray(values).astype(x.dtype), np.shape(places))
    for place, value in zip(np.ravel(places).tolist(), values.astype(wide).ravel().tolist()):
        members.setdefault(place, []).append(value)
    olds = result.astype(wide).tolist()
    for place, group in members.items():
        group = [olds[place]] * include_self + group
        total = _REDUCTIONS[reduce](group)
        if x.dtype.kind in "iu":
            total = _wrapped(total, x.dtype)
        with np.errstate(over="ignore"):
            result[place] = total
    return result.reshape(x.shape)


def _wrapped(number, dtype):
    lowest = int(np.iinfo(dtype).min)
    return (number - lowest) % 2 ** (8 * dtype.itemsize) + lowest


@record(
    {"x": MATRIX, "index": _ROWS, "updates": MATRIX + 1, "overwrite": False},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"index": np.array([0, 1, 9])}),
        Bad(ValueError, "does not broadcast", {"updates": MATRIX[:, :3]}),
        Bad(ValueError, "does not broadcast", {"updates": np.tile(MATRIX, 2)}),
    ],
    grid=[
        row(X, positions(3, 5), Data(5, 4, 5)),
        row(Data(6, 9), positions(3, 5, 1), Data(5, 9), False),
        row(Data(4), positions(4, 3), Data(5), in_stock=False),
        row(X, positions(3), Data(4, 5), in_stock=False),
        row(X, positions(3, 0), Data(0, 4, 5), False, in_stock=False),
    ],
    has_in_place_form=True,
)
def scatter(x, index, updates, overwrite=True):
    places = gather(_numbers(x), index)
    named = places.shape[: places.ndim - x.ndim + 1] if updates.ndim == places.ndim else ()
    return _written(
        x, places, updates[(*map(slice, named), ...)], "assign" if overwrite else "add", False
    )


@record(
    {"x": MATRIX, "index": _COLUMNS[1:], "updates": MATRIX[0, :2]},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"index": np.array([[0, 0], [0, 9]])}),
        Bad(ValueError, "does not broadcast", {"updates": MATRIX[0]}),
    ],
    grid=[
        row(X, _COORDINATES, Data(2, 3, 5)),
        row(Data(2, 3), positions(3, 4, 0), Data(4, 2, 3), in_stock=False),
    ],
)
def scatter_nd_add(x, index, updates):
    return _written(x, gather_nd(_numbers(x), index), updates, "add")


@record(
    {"x": MATRIX, "indices": (_ROWS, _ROWS), "value": MATRIX[:, 2], "accumulate": True},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"indices": (_ROWS, np.array([0, 1, 9]))}),
        Bad(IndexError, "at most the 2 axes", {"indices": (_ROWS,) * 3}),
    ],
    grid=[
        row(X, (positions(3, 7), positions(4, 7)), Data(7, 5)),
        row(X, (positions(3, 7, 1), positions(4, 2)), Data(5), True),
        row(X, (flags(3, 4),), Data(5), True),
        row(Data(3, 4), (flags(3, 4),), Data(1), True),
        row(X, (positions(3),), Data(4, 5), True, in_stock=False),
    ],
    has_in_place_form=True,
)
def index_put(x, indices, value, accumulate=False):
    return _written(x, _numbers(x)[tuple(indices)], value, "add" if accumulate else "assign")


@record(
    {"x": MATRIX, "index": _ROWS, "axis": 0, "value": MATRIX + 1},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"index": np.array([0, 1, 9])}),
        Bad(ValueError, "axis", {"axis": 2}),
    ],
    grid=[
        row(Data(3, 20), positions(3, 7), 0, Data(7, 20)),
        row(X, positions(5, 7, dtype="int32"), -1, Data(3, 4, 7)),
        row(Data(0, 3), positions(3, 2), 1, Data(0, 2), in_stock=False),
    ],
    has_in_place_form=True,
)
def index_add(x, index, axis, value):
    return _written(x, index_select(_numbers(x), index, axis), value, "add")


@record(
    {"x": MATRIX, "index": _ROWS, "axis": 1, "value": 0.5},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"index": np.array([0, 9])}),
        Bad(ValueError, "axis", {"axis": 2}),
    ],
    grid=[row(X, positions(4, 3), 1, Data(), in_stock=False)],
    has_in_place_form=True,
)
def index_fill(x, index, axis, value):
    return _written(x, gather(_numbers(x), index, axis), value)


@record(
    {"arr": MATRIX, "indices": _COLUMNS, "values": MATRIX[:, 2:], "axis": 1, "reduce": "amax"},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"indices": np.where(_COLUMNS == 2, 9, 0)}),
        Bad(ValueError, "does not broadcast", {"values": MATRIX}),
        Bad(ValueError, "reduce must be", {"reduce": "max"}),
    ],
    grid=[
        *(
            row(Data(3, 4, 2), positions(4, 3, 4, 2), Data(3, 4, 2), 1, op, own)
            for op in _REDUCTIONS
            for own in (True, False)
        ),
        *(
            row(Data(4, 9), positions(3, 4, 1), Data(4, 9), 0, op, op != "amin")
            for op in _REDUCTIONS
        ),
        row(X, positions(5, 1, 4, 3), Data(), -1, "add"),
        row(Data(3, 2), positions(2, 1, 5), Data(5), 1, "add", in_stock=False),
        row(X, positions(4, 2, 6, 3), Data(3, 6, 4), 1, "assign", True, False),
        row(X, positions(4, 2, 6, 3), Data(3, 6, 4), 1, "mul", True, False),
    ],
    has_in_place_form=True,
)
def put_along_axis(arr, indices, values, axis, reduce="assign", include_self=True, broadcast=True):
    places = take_along_axis(_numbers(arr), indices, axis, broadcast)
    values = values if broadcast else values[tuple(map(slice, places.shape))]
    return _written(arr, places, values, reduce, include_self)


@record(
    {"x": MATRIX, "mask": MATRIX[:1] > 0, "value": 0.5},
    bad=[Bad(ValueError, "broadcast", {"mask": _ROWS > 0})],
    grid=[
        row(X, flags(3, 1, 5), Data()),
        row(X, flags(4, 1), Data(3, 1, 5), in_stock=False),
        row(Data(4, 1), flags(3, 1, 5), Data(), in_stock=False),
        row(Data(), flags(), Data(), in_stock=False),
    ],
    has_in_place_form=True,
)
def masked_fill(x, mask, value):
    return np.where(mask, np.asarray(value).astype(x.dtype), x)


@record(
    {"x": MATRIX, "mask": MATRIX > 0, "value": MATRIX + 1},
    bad=[
        Bad(ValueError, "must have at least", {"value": MATRIX[0, :1]}),
        Bad(TypeError, "mask must be bool", {"mask": MATRIX}),
    ],
    grid=[row(X, flags(4, 5), Data(8, 8))],
    has_in_place_form=True,
)
def masked_scatter(x, mask, value):
    places = _numbers(x)[np.broadcast_to(mask, x.shape)]
    return _written(x, places, value.ravel()[: len(places)])


@record(
    {
        "x": MATRIX,
        "value": MATRIX[:, 2:],
        "axes": [-1],
        "starts": [3],
        "ends": [0],
        "strides": [-2],
    },
    bad=[Bad(ValueError, "does not broadcast", {"value": MATRIX})],
    grid=[
        row(X, Data(2, 4, 2), [-1, 0], [4, 0], [0, 9], [-2, 2], in_stock=False),
        row(X, Data(3, 2, 5), [1], [1], [3], [1]),
    ],
)
def slice_scatter(x, value, axes, starts, ends, strides):
    index = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, strides):
        index[axis] = slice(*bounds)
    return _written(x, _numbers(x)[tuple(index)], value)


@record(
    {"x": MATRIX, "values": MATRIX[:, 2], "axis": 1, "index": -1},
    bad=[
        Bad(IndexError, "index 9 is out of range", {"index": 9}),
        Bad(ValueError, "does not broadcast", {"values": MATRIX[0]}),
    ],
    grid=[row(X, Data(3, 5), 1, -1, in_stock=False)],
)
def select_scatter(x, values, axis, index):
    return _written(x, np.take(_numbers(x), index, axis), values)


@record(
    {"x": MATRIX, "axis": 1, "size": 3, "step": 1},
    bad=[Bad(ValueError, "axis", {"axis": 2}), Bad(ValueError, "size", {"size": 5})],
    grid=[
        row(X, -1, 3, 1, in_stock=False),
        row(Data(11, 2), 0, 4, 3, in_stock=False),
        row(Data(80), 0, 40, 1, in_stock=False),
        row(X, 1, 1, 2, in_stock=False),
    ],
)
def unfold(x, axis, size, step):
    frames = sliding_window_view(_numbers(x), size, axis)
    return x.ravel()[np.take(frames, range(0, x.shape[axis] - size + 1, step), axis % x.ndim)]


@record(
    {"x": MATRIX, "num_or_sections": [1, -1], "axis": 1},
    bad=[Bad(ValueError, "must add up", {"num_or_sections": [1, 1]})],
    grid=[row(X, 2, 1), row(X, [1, -1, 2], -1), row(X, [0, 3], 0, in_stock=False)],
)
def split(x, num_or_sections, axis=0):
    sections = num_or_sections
    if isinstance(sections, list):
        rest = x.shape[axis] - sum(sections) - 1
        sections = np.cumsum([rest if length < 0 else length for length in sections])[:-1]
    return np.split(x, sections, axis)


@record(
    {"x": MATRIX, "offset": 1, "axis1": 0, "axis2": 1},
    bad=[Bad(ValueError, "axis1", {"axis1": 1})],
    grid=[row(X, 1, 1, 2), row(X, -1, -1, 0), row(X, 9, 0, 1, in_stock=False)],
)
def diagonal(x, offset=0, axis1=0, axis2=1):
    return np.diagonal(x, offset, axis1, axis2)


@record(
    {"x": MATRIX, "axis": [1]},
    bad=[Bad(ValueError, "axis", {"axis": [2]})],
    grid=[row(X, [0, -1]), row(Data(0, 2), [0], in_stock=False)],
)
def flip(x, axis):
    return np.flip(x, axis)


@record(
    {"x": MATRIX, "shifts": [1, -1], "axis": [0, 1]},
    bad=[Bad(ValueError, "shifts", {"shifts": [1]})],
    grid=[
        row(X, [7], None),
        row(X, [-1, 12, 2], [0, 2, 1]),
        row(Data(0, 2), [1], [0], in_stock=False),
    ],
)
def roll(x, shifts, axis=None):
    return np.roll(x, shifts, axis)
