"""Reads and writes through integers and slices, in steps that stock gets right."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import paddle

from ..._tensors import is_tensor
from . import advanced, pir_ops, plain, stock, tensors
from .selection import ALL, bounds, holds_tensor, is_whole


def read(x: Any, cuts: Sequence[Any]) -> Any:
    if x.ndim > stock.MAX_RANK:
        for axis in _cut_axes(cuts):
            x = paddle.gather(x, _positions(x, axis, cuts[axis]), axis)
        return tensors.drop_axes(x, _integer_axes(cuts))
    for index in _steps(x, cuts):
        x = stock.read(x, index)
    return x


def write(x: Any, cuts: Sequence[Any], value: Any) -> Any:
    """A changed copy of ``x``."""
    if x.ndim > stock.MAX_RANK:
        value = tensors.insert_axes(value, _integer_axes(cuts))
        return _write_by_positions(x, cuts, _cut_axes(cuts), value)
    return _write_in_steps(x, _steps(x, cuts) or [(...,)], value)


def safe_position(position: Any, x: Any, axis: int) -> Any:
    """For -1 stock slices -1:0, where set_value writes nothing and oneDNN's slice fails."""
    if pir_ops.is_natural(position):  # as in most loops, which these ops would slow down
        return position
    (size,) = tensors.sizes(x, [axis])
    last = size - tensors.scalar(1) if is_tensor(size) else tensors.scalar(size - 1)
    position = tensors.cast(position, "int64")
    return paddle.where(position == tensors.scalar(-1), last, position)


def _write_in_steps(x: Any, steps: Sequence[Any], value: Any) -> Any:
    if len(steps) > 1:
        value = _write_in_steps(stock.read(x, steps[0]), steps[1:], value)
    return stock.write(x, steps[0], value)


def _steps(x: Any, cuts: Sequence[Any]) -> list[tuple[Any, ...]]:
    """First the range that each slice spans, and then its step over the whole of that."""
    cuts = [_inside(cut, x, axis) for axis, cut in enumerate(cuts)]
    if plain.are_plain_cuts(x, cuts):
        steps = [tuple(cuts)]
    else:
        spans, strides = [], []
        for axis, cut in enumerate(cuts):
            if isinstance(cut, slice):
                span, stride = _split(cut, x.shape[axis])
                spans.append(span if is_whole(stride) else _starting_inside(span, x, axis))
                strides.append(stride)
            else:
                spans.append(_number(cut))
        steps = [*_constants_apart(spans), tuple(strides)]
    return [index for index in steps if not all(map(is_whole, index))]


def _inside(cut: Any, x: Any, axis: int) -> Any:
    if is_tensor(cut):
        return safe_position(cut, x, axis)
    has_no_step = isinstance(cut, slice) and cut.step is None
    return _starting_inside(cut, x, axis) if has_no_step and x.shape[axis] >= 0 else cut


def _starting_inside(span: slice, x: Any, axis: int) -> slice:
    """oneDNN's slice, unlike strided_slice, fails for a start that lies before the axis."""
    start = span.start
    if start is None or (not is_tensor(start) and start >= 0):
        return span
    (size,) = tensors.sizes(x, [axis])
    if not (is_tensor(start) or is_tensor(size)):
        return slice(max(start, -size), span.stop)
    return slice(paddle.maximum(tensors.scalar(_number(start)), -tensors.scalar(size)), span.stop)


def _constants_apart(spans: list[Any]) -> list[tuple[Any, ...]]:
    if not any(map(holds_tensor, spans)):
        return [tuple(spans)]
    is_fixed = [isinstance(span, slice) and not holds_tensor(span) for span in spans]
    fixed, others = (
        tuple(span if flag == wanted else ALL for span, flag in zip(spans, is_fixed))
        for wanted in (True, False)
    )
    # Tensors mostly pick a row or a window, which leaves the second step little to copy. But a
    # slice by tensors may come out empty, which older versions refuse to slice again.
    if stock.TAKES_ANY_BOUNDS or not any(isinstance(s, slice) and holds_tensor(s) for s in spans):
        return [others, tuple(cut for cut, span in zip(fixed, spans) if isinstance(span, slice))]
    return [fixed, others]


def _split(cut: slice, size: int) -> tuple[slice, slice]:
    start, stop, step = map(_number, bounds(cut))
    if is_tensor(step):
        return _split_by_sign(start, stop, step)
    if size >= 0 and not (is_tensor(start) or is_tensor(stop)):
        taken = range(size)[cut]
        low, high = sorted((taken[0], taken[-1])) if taken else (0, -1)
        span = ALL if (low, high + 1) == (0, size) else slice(low, high + 1)
        return span, ALL if len(taken) <= 1 or taken.step == 1 else slice(None, None, taken.step)
    if step is None or step == 1:
        return slice(start, stop), ALL
    span = slice(start, stop) if step > 0 else _backward_span(start, stop)
    return span, slice(None, None, step)


def _split_by_sign(start: Any, stop: Any, step: Any) -> tuple[slice, slice]:
    def either(forward: Any, backward: Any, default: int) -> Any:
        choices = (tensors.scalar(default if b is None else b) for b in (forward, backward))
        return paddle.where(step > 0, *choices)

    back = _backward_span(start, stop)
    span = slice(either(start, back.start, 0), either(stop, back.stop, stock.MAX_BOUND))
    before_the_start = -1 if stock.IS_2_6 else -stock.MAX_BOUND
    ends = either(0, stock.MAX_BOUND, 0), either(stock.MAX_BOUND, before_the_start, 0)
    return span, slice(*ends, step)


def _backward_span(start: Any, stop: Any) -> slice:
    # After -1 comes the end of the axis, except that 2.6 runs backwards to -1 through element 0.
    low = stop + 1 if stock.IS_2_6 and stop is not None else _after(stop)
    return slice(low, _after(start))


def _after(bound: Any) -> Any:
    if is_tensor(bound):
        return paddle.where(bound == -1, tensors.scalar(stock.MAX_BOUND), bound + tensors.scalar(1))
    return None if bound is None else stock.MAX_BOUND if bound == -1 else bound + 1


def _number(number: Any) -> Any:
    """A 0-D int64 tensor, or an integer to which stock can add a size without leaving int32."""
    if is_tensor(number):
        return tensors.drop_axes(tensors.cast(number, "int64"), range(number.ndim))
    limit = stock.MAX_BOUND - 1
    return None if number is None else max(-limit, min(number, limit))


def _cut_axes(cuts: Sequence[Any]) -> list[int]:
    return [axis for axis, cut in enumerate(cuts) if not is_whole(cut)]


def _integer_axes(cuts: Sequence[Any]) -> list[int]:
    return [axis for axis, cut in enumerate(cuts) if not isinstance(cut, slice)]


def _positions(x: Any, axis: int, cut: Any) -> Any:
    positions = read(tensors.numbered(tensors.sizes(x, [axis])), [cut])
    return tensors.merge_leading(positions, positions.ndim)


def _write_by_positions(x: Any, cuts: Sequence[Any], axes: Sequence[int], value: Any) -> Any:
    if not axes:
        return tensors.broadcast(value, tensors.sizes(x))
    axis = axes[0]
    positions = _positions(x, axis, cuts[axis])
    part = _write_by_positions(paddle.gather(x, positions, axis), cuts, axes[1:], value)
    return advanced.replace(x, axis, positions, part, tensors.numbered(tensors.sizes(positions)))
