"""The records of nonzero, the slices and the strided reads."""

import numpy as np

from records.record import MATRIX, Bad, record
from support import reference


@record({"x": MATRIX}, bad=[], differentiable=[])
def nonzero(x):
    return reference.nonzero(x)


@record({"input": MATRIX}, bad=[], differentiable=[])
def argwhere(input):
    return reference.nonzero(input)


@record(
    {"x": MATRIX, "size": 13, "fill_value": -2},
    bad=[Bad(ValueError, "size", {"size": -1})],
    differentiable=[],
)
def nonzero_static(x, size, fill_value):
    return reference.nonzero_static(x, size, fill_value)


@record({"x": MATRIX}, bad=[])
def contiguous(x):
    return np.copy(x)


@record(
    {"input": MATRIX, "axes": [1, 0], "starts": [1, 0], "ends": [3, -1]},
    bad=[Bad(ValueError, "axes", {"axes": [0, 2]}), Bad(ValueError, "starts", {"starts": [0]})],
)
def slice(input, axes, starts, ends):
    return reference.strided_slice(input, axes, starts, ends, [1] * len(axes))


@record(
    {"x": MATRIX, "axes": [1, 0], "starts": [3, 0], "ends": [0, 9], "strides": [-2, 2]},
    bad=[Bad(ValueError, "strides", {"strides": [1, 0]})],
)
def strided_slice(x, axes, starts, ends, strides):
    return reference.strided_slice(x, axes, starts, ends, strides)


@record(
    {"x": MATRIX, "shape": [2, 3], "strides": [5, -1], "offset": 2},
    bad=[Bad(ValueError, "inside", {"offset": 1})],
)
def strided_read(x, shape, strides, offset):
    return reference.strided_read(x, shape, strides, offset)


@record({"x": MATRIX, "shape": [2, 3, 4]}, bad=[Bad(ValueError, "broadcast", {"shape": [4, 3]})])
def broadcast_read(x, shape):
    return np.broadcast_to(x, shape)


@record(
    {"x": MATRIX, "axis": [1], "op": "max", "keepdim": False},
    bad=[Bad(ValueError, "op must be", {"op": "mean"}), Bad(ValueError, "axis", {"axis": [2]})],
)
def reduce_read(x, axis, op, keepdim):
    return reference.reduce_read(x, [axis] if isinstance(axis, int) else axis, op, bool(keepdim))


@record(
    {"x": MATRIX, "shape": [2, 3], "stride": [5, -1], "offset": 16},
    bad=[Bad(ValueError, "inside", {"offset": 48})],
)
def as_strided(x, shape, stride, offset):
    return np.ndarray(shape, x.dtype, x.copy(), offset, [step * x.itemsize for step in stride])
