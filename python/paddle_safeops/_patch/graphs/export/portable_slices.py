"""Restates the slices and writes of a finished PIR graph in forms that Paddle2ONNX gets right.

Its set_value knows no negative step, no start before the axis, no write to a whole tensor and no
broadcast. ONNX's own Slice reads element 0 where Python, going backwards, starts before it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import paddle

from ...._tensors import dtype_name, is_tensor
from .. import pir_ops, stock, tensors
from ..integers import add, choose, divide, less, times
from ..pir_ops import name_of


class _Range(NamedTuple):
    """A slice that runs forwards from inside the axis. Each is an integer or a 0-D tensor."""

    start: Any
    stop: Any
    step: Any
    count: Any


def set_value(op: Any) -> Any:
    """Builds either of the ops that give a changed copy anew."""
    x = op.operand_source(0)
    has_tensor = "with_tensor" in name_of(op)
    names = "axes", "decrease_axes", "none_axes"
    pir_ops.require(op, 4 + has_tensor, *names, *(() if has_tensor else ("shape", "values")))
    attributes = op.attrs()
    axes, dropped = ([axis % x.ndim for axis in attributes[name]] for name in names[:2])
    columns = (pir_ops.integers(each, len(axes)) for each in op.operands_source()[-3:])
    cuts = dict(zip(axes, zip(*columns))) or {0: (0, stock.MAX_BOUND, 1)}
    value = op.operand_source(1) if has_tensor else pir_ops.constant_of(op)
    kept = [axis for axis in range(x.ndim) if axis not in dropped]
    is_one_number = all(size == 1 for size in value.shape)
    value = tensors.with_rank(value, len(kept))

    counts = []
    for place, axis in enumerate(kept):
        if axis not in cuts:
            counts += tensors.sizes(x, [axis])
            continue
        step = cuts[axis][2]
        forwards = _forwards(*cuts[axis], *tensors.sizes(x, [axis]))
        cuts[axis] = forwards[:3]
        counts.append(forwards.count)
        if value.shape[place] != 1:
            value = _in_rising_order(value, place, step)
    if not is_one_number:
        value = tensors.stretched(value, counts)

    write = paddle._C_ops.set_value_with_tensor
    axes = sorted(cuts)
    bounds = map(pir_ops.listed, zip(*(cuts[axis] for axis in axes)))
    result = write(x, tensors.cast(value, dtype_name(x)), *bounds, axes, sorted(dropped), [])
    result.stop_gradient = op.result(0).stop_gradient
    return result


def mend_slice(op: Any) -> None:
    """Only the plain kernel knows a start before the axis, and -1:0 for a position of -1."""
    pir_ops.require(op, 3, "axes", "decrease_axis")
    x, axes, dropped = op.operand_source(0), op.attrs()["axes"], op.attrs()["decrease_axis"]
    if not stock.is_dense(x):
        return
    starts, stops = (pir_ops.integers(each, len(axes)) for each in op.operands_source()[1:])
    for place, (axis, start) in enumerate(zip(axes, starts)):
        if axis in dropped and is_tensor(start):
            if pir_ops.is_natural(start):  # as in most loops, which these ops would slow down
                continue
            stops[place] = choose(less(start, 0), _after(start), stops[place])
            op.operand(2).set_source(pir_ops.listed(stops))
        elif axis not in dropped and not is_tensor(start) and start < -x.shape[axis] < 0:
            starts[place] = 0
            op.operand(1).set_source(pir_ops.listed(starts))


def mend_strided_slice(op: Any) -> None:
    """Makes a slice that runs backwards from before its axis stop at once."""
    pir_ops.require(op, 4, "axes")
    x, axes = op.operand_source(0), op.attrs()["axes"]
    starts, stops, steps = (pir_ops.integers(each, len(axes)) for each in op.operands_source()[1:])
    is_changed = False
    for place, (axis, start, step) in enumerate(zip(axes, starts, steps)):
        if (not is_tensor(step) and step > 0) or (not is_tensor(start) and start >= -1):
            continue
        is_before = less(add(start, *tensors.sizes(x, [axis])), 0)
        if is_before is not False:
            is_changed = True
            for bounds in starts, stops:
                ended = choose(less(step, 0), 0, bounds[place])
                bounds[place] = choose(is_before, ended, bounds[place])
    if is_changed:
        op.operand(1).set_source(pir_ops.listed(starts))
        op.operand(2).set_source(pir_ops.listed(stops))


def _after(negative: Any) -> Any:
    return choose(less(negative, -1), add(negative, 1), stock.MAX_BOUND)


def _in_rising_order(value: Any, axis: int, step: Any) -> Any:
    if is_tensor(step):
        rising = tensors.numbered(tensors.sizes(value, [axis]))
        order = paddle.where(less(step, 0), stock.read(rising, slice(None, None, -1)), rising)
        order.stop_gradient = True
        return paddle.gather(tensors.widened(value), order, axis)
    if step > 0:
        return value
    return stock.read(tensors.widened(value), (*[slice(None)] * axis, slice(None, None, -1)))


def _forwards(start: Any, stop: Any, step: Any, size: Any) -> _Range:
    """The same positions as ``range(size)[start:stop:step]``, in rising order."""
    is_backwards = less(step, 0)
    shift, stride = choose(is_backwards, 1, 0), choose(is_backwards, times(step, -1), step)

    def edge(bound: Any) -> Any:
        """Going backwards, a bound stands for the edge after its element."""
        if not is_tensor(bound) and abs(bound) >= stock.MAX_BOUND - 1:
            return size if bound > 0 else 0
        moved = add(choose(less(bound, 0), add(bound, size), bound), shift)
        if not is_tensor(moved) and moved <= 0:
            return 0
        return choose(less(moved, 0), 0, choose(less(size, moved), size, moved))

    one, other = edge(start), edge(stop)
    low, high = choose(is_backwards, other, one), choose(is_backwards, one, other)
    if is_tensor(low) or low > 0:
        low = choose(less(high, low), high, low)
    count = divide(add(add(high, times(low, -1)), add(stride, -1)), stride)
    lowest = add(high, add(times(add(count, -1), times(stride, -1)), -1))
    low = choose(is_backwards, choose(less(count, 1), high, lowest), low)
    return _Range(low, high, stride, count)
