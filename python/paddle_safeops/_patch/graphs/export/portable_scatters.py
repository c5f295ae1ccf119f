"""Restates the gathers, scatters and rearrangements that Paddle2ONNX gets wrong or refuses.

Each function takes an op of a finished PIR graph. It builds what replaces the op's result, or else
changes the graph itself and returns None.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import paddle

from ...._tensors import dtype_name, is_tensor
from .. import advanced, pir_ops, stock, tensors
from ..selection import ALL


def gather(op: Any) -> None:
    """A column of positions would add an axis."""
    pir_ops.require(op, 3)
    if (index := op.operand_source(1)).ndim == 2:
        op.operand(1).set_source(tensors.merge_leading(index, 2))


def masked_select(op: Any) -> None:
    """Unknown sizes would not be broadcast."""
    pir_ops.require(op, 2)
    rank = max(each.ndim for each in op.operands_source())
    if rank <= stock.MAX_RANK and any(-1 in each.shape for each in op.operands_source()):
        x, mask = (tensors.with_rank(each, rank) for each in op.operands_source())
        op.operand(0).set_source(tensors.stretched(x, tensors.sizes(mask)))
        op.operand(1).set_source(tensors.stretched(mask, tensors.sizes(x)))


def scatter(op: Any) -> Any:
    """Where the updates add up to zero, the old element would stay."""
    pir_ops.require(op, 3, "overwrite")
    if op.attrs()["overwrite"]:
        return None
    x, index, updates = op.operands_source()
    cleared = paddle._C_ops.scatter(x, index, paddle.zeros_like(updates), True)
    return cleared + paddle._C_ops.scatter(paddle.zeros_like(x), index, updates, False)


def put_along_axis(op: Any) -> Any:
    """Of the two names for a product, one would be taken for an assignment."""
    pir_ops.require(op, 3, "axis", "reduce", "include_self")
    given = op.attrs()
    if given["reduce"] != "mul":
        return None
    options = given["axis"], "multiply", given["include_self"]
    return paddle._C_ops.put_along_axis(*op.operands_source(), *options)


def index_put(op: Any) -> Any:
    """A mask would line up with the last axes. The Predictor gets this op wrong as well."""
    pir_ops.require(op, 3, "accumulate")
    x, listed, value = op.operands_source()
    indices = listed.get_defining_op().operands_source()
    return advanced.index_put(x, indices, value, op.attrs()["accumulate"])


def broadcast_tensors(op: Any) -> None:
    """It would be refused, and stock puts it before any index of several arrays."""
    pir_ops.require(op, 1)
    arrays = op.operand_source(0).get_defining_op().operands_source()
    if all(dtype_name(array) in ("int32", "int64") for array in arrays):
        zeros = functools.reduce(operator.add, map(paddle.zeros_like, arrays))
        for user in op.result(0).all_used_ops():
            if user.name() == "builtin.split":
                pir_ops.replace(user, [array + zeros for array in arrays])


def assign_value(op: Any) -> Any:
    """A constant mask would be refused."""
    if dtype_name(op.result(0)) != "bool" or not op.operand_source(0).has_one_use():
        return None
    pir_ops.require(op, 1, "values", "shape")
    return tensors.constant(np.array(op.attrs()["values"], bool).reshape(op.attrs()["shape"]))


def flip(op: Any) -> Any:
    """Doubles would be rounded to float32, and an unknown size refused."""
    pir_ops.require(op, 1, "axis")
    x = op.operand_source(0)
    if not 0 < x.ndim <= stock.MAX_RANK:
        return None
    axes = {axis % x.ndim for axis in op.attrs()["axis"]}
    if not axes or (dtype_name(x) != "float64" and all(x.shape[axis] > 0 for axis in axes)):
        return None
    index = tuple(slice(None, None, -1) if axis in axes else ALL for axis in range(x.ndim))
    return tensors.cast(stock.read(tensors.widened(x), index), dtype_name(x))


def roll(op: Any) -> Any:
    """A shift beyond the size would not wrap around."""
    pir_ops.require(op, 2, "axis")
    x, axes = op.operand_source(0), op.attrs()["axis"]
    shifts = pir_ops.integers(op.operand_source(1), len(axes) or 1)
    result = x if axes else tensors.merge_leading(x, x.ndim)
    axes = [axis % result.ndim for axis in axes or [0]]
    if all(not is_tensor(n) and abs(n) < result.shape[axis] for n, axis in zip(shifts, axes)):
        return None
    result = tensors.widened(result)
    for shift, axis in zip(shifts, axes):
        (size,) = tensors.sizes(result, [axis])
        period = paddle.maximum(tensors.scalar(size), tensors.scalar(1))
        sources = (tensors.numbered([size]) - tensors.scalar(shift)) % period
        sources.stop_gradient = True
        result = paddle.gather(result, sources, axis)
    if not op.attrs()["axis"]:
        result = tensors.reshape(result, tensors.sizes(x))
    return tensors.cast(result, dtype_name(x))
