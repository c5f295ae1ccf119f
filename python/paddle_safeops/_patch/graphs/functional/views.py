"""The ways in which a tensor can show another's elements, each with its replay and its inverse."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle

from ...._aliasing.source_lines import Place
from ...._tensors import is_tensor
from .. import pir_ops, stock, subscripts, tensors
from ..selection import ALL, bounds, holds_tensor, select
from . import layouts
from .layouts import Layout


class View:
    """This one shows its base as it is. ``read`` also serves eager tensors."""

    #: Whether eager mode copies instead, for some strides of the base.
    may_copy = False

    def read(self, base: Any) -> Any:
        return base

    def write(self, base: Any, value: Any) -> Any:
        """A copy of ``base`` in which the view shows ``value``."""
        return value

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        """From the layout and the shape of the base. None where eager mode copies."""
        return base

    def with_operands(self, change: Callable[[Any], Any]) -> View:
        """The same view, with ``change`` applied to the tensors that describe it."""
        return self


class Copy(View):
    """No view at all, though the graph's last op may look like one."""

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        return None


class Contiguous(View):
    may_copy = True

    def read(self, base: Any) -> Any:
        return base.contiguous() if isinstance(base, paddle.Tensor) else base

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        return base if layouts.is_dense(base) else None


@dataclass
class Subscript(View):
    index: tuple[Any, ...]

    def read(self, base: Any) -> Any:
        return base[self.index]

    def write(self, base: Any, value: Any) -> Any:
        return subscripts.written(base, self.index, value)

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        selection = select("getitem", list(shape), self.index)
        sliced = []
        for cut, (size, stride) in zip(selection.cuts, base):
            if isinstance(cut, slice):
                taken = range(size)[slice(1, None) if holds_tensor(cut) else cut]
                step = cut.step if isinstance(cut.step, int) else 2 if is_tensor(cut.step) else 1
                sliced.append((max(len(taken), 2 * holds_tensor(cut)), stride * step))
        return [(1, 1) if axis is None else sliced[axis] for axis in selection.kept]

    def with_operands(self, change: Callable[[Any], Any]) -> View:
        return Subscript(_changed(self.index, change))


@dataclass
class Operand:
    """Stands in for one of the tensors of a view, by its number in some list."""

    number: int


def _changed(entry: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(entry, (list, tuple)):
        return type(entry)(_changed(each, change) for each in entry)
    if isinstance(entry, slice):
        return slice(*_changed(bounds(entry), change))
    return change(entry) if is_tensor(entry) or isinstance(entry, Operand) else entry


@dataclass
class Slice(View):
    """The op of ``paddle.slice`` or ``paddle.strided_slice``."""

    rank: int
    axes: Sequence[int]
    #: The starts, the stops and perhaps the steps. Each is a list or a tensor.
    columns: list[Any]
    #: The axes on which the start is a position.
    dropped: Sequence[int] = ()

    def _subscript(self, columns: Iterable[Sequence[Any]]) -> Subscript:
        index = [ALL] * self.rank
        for axis, *cut in zip(self.axes, *columns):
            index[axis] = cut[0] if axis in self.dropped else slice(*cut)
        return Subscript(tuple(index))

    def _entries(self, column: Any) -> Sequence[Any]:
        if not is_tensor(column):
            return list(column)
        if isinstance(column, paddle.pir.Value):
            return pir_ops.integers(column, len(self.axes))
        return [_flat(column)[place] for place in range(len(self.axes))]

    def read(self, base: Any) -> Any:
        return self._subscript(map(self._entries, self.columns)).read(base)

    def write(self, base: Any, value: Any) -> Any:
        return self._subscript(map(self._entries, self.columns)).write(base, value)

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        is_known = not any(map(is_tensor, paddle.utils.flatten(self.columns)))
        starts = [int(axis not in self.dropped) for axis in self.axes]
        with_a_gap = [starts, [stock.MAX_BOUND] * len(self.axes)]
        return self._subscript(self.columns if is_known else with_a_gap).layout(base, shape)

    def with_operands(self, change: Callable[[Any], Any]) -> View:
        return dataclasses.replace(self, columns=_changed(self.columns, change))


def along(axis: int, position: int, rank: int) -> Subscript:
    return Subscript((*[ALL] * (axis % rank), position))


@dataclass
class Transpose(View):
    order: Sequence[int]

    def read(self, base: Any) -> Any:
        return paddle.transpose(base, list(self.order))

    def write(self, base: Any, value: Any) -> Any:
        back = np.argsort([axis % base.ndim for axis in self.order]).tolist()
        return tensors.transpose(value, back)

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        return [base[axis] for axis in self.order]


@dataclass
class Reshape(View):
    shape: list[int]
    #: A tensor of that shape, where some sizes are not known.
    like: Any
    may_copy: bool

    @classmethod
    def to(cls, result: Any, may_copy: bool) -> Reshape:
        return cls(list(result.shape), result if -1 in result.shape else None, may_copy)

    def read(self, base: Any) -> Any:
        if isinstance(base, paddle.Tensor):
            return base.reshape(self.shape if self.like is None else self.like.shape)
        return tensors.reshape(base, self.shape if self.like is None else tensors.sizes(self.like))

    def write(self, base: Any, value: Any) -> Any:
        return tensors.reshape(value, tensors.sizes(base))

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        layout = layouts.reshaped(base, shape, self.shape)
        return layout if self.may_copy or layout is not None else layouts.dense(self.shape, 2)

    def with_operands(self, change: Callable[[Any], Any]) -> View:
        return self if self.like is None else dataclasses.replace(self, like=change(self.like))


class _ByPositions(View):
    """The inverse reads the view of each element's position, and scatters to those."""

    def write(self, base: Any, value: Any) -> Any:
        sizes = tensors.sizes(base)
        positions = _flat(self.read(tensors.numbered(sizes)))
        positions.stop_gradient = True
        return tensors.reshape(subscripts.written(_flat(base), positions, _flat(value)), sizes)


@dataclass
class Diagonal(_ByPositions):
    offset: int
    axis1: int
    axis2: int

    def read(self, base: Any) -> Any:
        return paddle.diagonal(base, self.offset, self.axis1, self.axis2)

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        axes = self.axis1 % len(base), self.axis2 % len(base)
        (rows, down), (columns, across) = (base[axis] for axis in axes)
        length = max(0, min(rows + min(self.offset, 0), columns - max(self.offset, 0)))
        others = [each for axis, each in enumerate(base) if axis not in axes]
        return [*others, (length, down + across)]


@dataclass
class Unfold(_ByPositions):
    axis: int
    size: int
    step: int

    def read(self, base: Any) -> Any:
        if isinstance(base, paddle.Tensor):
            return paddle.unfold(base, self.axis, self.size, self.step)
        (length,) = tensors.sizes(base, [self.axis])
        starts = paddle.arange(0, length - (self.size - 1), self.step, dtype="int64")
        positions = tensors.insert_axes(starts, [1]) + paddle.arange(self.size, dtype="int64")
        windows = base[(*[ALL] * self.axis, positions)]
        order = [axis for axis in range(windows.ndim) if axis != self.axis + 1]
        return tensors.transpose(windows, [*order, self.axis + 1])

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        length, stride = base[self.axis]
        starts = (length - self.size) // self.step + 1, stride * self.step
        return [*base[: self.axis], starts, *base[self.axis + 1 :], (self.size, stride)]


@dataclass
class Strided(_ByPositions):
    """Of a tensor that is all of its storage."""

    shape: Sequence[int]
    strides: Sequence[int]
    #: In bytes.
    offset: int
    width: int
    place: Place
    may_copy = True

    def positions(self) -> np.ndarray[Any, Any]:
        steps = np.ix_(*(np.arange(n) * stride for n, stride in zip(self.shape, self.strides)))
        return np.asarray(sum(steps, self.offset // self.width), "int64")

    def read(self, base: Any) -> Any:
        if isinstance(base, paddle.Tensor):
            return paddle.as_strided(base, self.shape, self.strides, self.offset)
        taken = _flat(base)[tensors.constant(self.positions().reshape(-1))]
        return paddle.reshape(taken, list(self.shape))

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        return list(zip(self.shape, self.strides))


@dataclass
class ComplexPart(View):
    name: str

    def read(self, base: Any) -> Any:
        return getattr(paddle, self.name)(base)

    def write(self, base: Any, value: Any) -> Any:
        if self.name == "real":
            return paddle.complex(value, paddle.imag(base))
        if self.name == "imag":
            return paddle.complex(paddle.real(base), value)
        return paddle.as_complex(value) if self.name == "as_real" else paddle.as_real(value)

    def layout(self, base: Layout, shape: Sequence[int]) -> Layout | None:
        if self.name == "as_complex":
            return [(size, stride // 2) for size, stride in base[:-1]]
        halves = [(size, 2 * stride) for size, stride in base]
        return [*halves, (2, 1)] if self.name == "as_real" else halves


def of_op(name: str, attributes: Callable[[], dict[str, Any]], result: Any) -> View | None:
    """For the ops that both kinds of graph describe alike, by their names in PIR."""
    if name in ("reshape", "flatten", "squeeze", "unsqueeze"):
        return Reshape.to(result, may_copy=name in ("reshape", "flatten"))
    if name == "transpose":
        return Transpose(attributes().get("perm", attributes().get("axis", ())))
    if name == "diagonal":
        return Diagonal(*(attributes()[each] for each in ("offset", "axis1", "axis2")))
    return ComplexPart(name) if name in ("real", "imag", "as_real", "as_complex") else None


def _flat(x: Any) -> Any:
    return tensors.merge_leading(x, x.ndim)
