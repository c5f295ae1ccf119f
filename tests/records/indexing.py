"""The records of x[index], x[index] = value, masked_select and the in-place writes."""

import numpy as np

from records.record import MATRIX, Bad, assigned, record
from support import index_reference

_ROW = MATRIX[:1]


def _misfit(argument):
    return [Bad(ValueError, "broadcast|shape", {argument: MATRIX[:2]})]


def _stored_in(x, result):
    return assigned(result, x.shape).astype(x.dtype)


@record(
    {"x": MATRIX, "index": (np.array([2, 0]), 1)},
    bad=[Bad(IndexError, "index 9 is out of range", {"index": (np.array([9]), 1)})],
)
def getitem(x, index):
    return index_reference.getitem(x, index)


@record(
    {"x": MATRIX, "index": (MATRIX[:, 0] < 99, 1), "value": MATRIX[:, 2]},
    bad=[Bad(IndexError, "index 9 is out", {"index": (np.array([0, 1, 9]), 1)}), *_misfit("value")],
)
def setitem(x, index, value):
    return index_reference.setitem(x, index, np.asarray(value))


@record(
    {"x": MATRIX, "mask": MATRIX > 0},
    bad=[Bad(TypeError, "mask must be bool", {"mask": MATRIX})],
)
def masked_select(x, mask):
    return np.extract(*np.broadcast_arrays(mask, x))


@record({"x": MATRIX, "value": 0.5}, bad=_misfit("value"))
def fill_(x, value):
    return _stored_in(x, value)


@record({"x": MATRIX}, bad=[])
def zero_(x):
    return _stored_in(x, 0)


@record({"x": MATRIX, "src": _ROW}, bad=_misfit("src"))
def copy_(x, src):
    return _stored_in(x, src)


@record({"x": MATRIX, "value": MATRIX + 1}, bad=_misfit("value"), differentiable=["x"])
def set_value(x, value):
    return _stored_in(x, value)


@record({"x": MATRIX, "y": _ROW}, bad=_misfit("y"))
def add_(x, y):
    return _stored_in(x, np.add(x, y))


@record({"x": MATRIX, "y": _ROW}, bad=_misfit("y"))
def subtract_(x, y):
    return _stored_in(x, np.subtract(x, y))


@record({"x": MATRIX, "y": _ROW}, bad=_misfit("y"))
def multiply_(x, y):
    return _stored_in(x, np.multiply(x, y))


@record({"x": MATRIX, "y": _ROW + 0.5}, bad=_misfit("y"))
def divide_(x, y):
    return _stored_in(x, np.divide(x, y))


@record({"x": MATRIX, "scale": 2.0, "bias": 0.5}, bad=_misfit("scale"))
def scale_(x, scale, bias):
    return _stored_in(x, x * x.dtype.type(scale) + x.dtype.type(bias))
