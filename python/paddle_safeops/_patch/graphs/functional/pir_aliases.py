"""Finds which values of a finished PIR graph are one tensor in eager mode, or share storage."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import paddle

from .. import pir_ops, stock, tensors
from ..pir_ops import DETACH, IF, WHILE, name_of
from ..static_writes import VIEWS
from . import layouts, views
from .pir_marks import Marks, Stopped, Viewed, Written
from .versions import Node, link

#: The ops that stock's functions build to change a tensor, with the number of that operand.
_USERS_WRITES = {"assign_out_": 1, "increment_": 0, "exponential_": 0, "random_": 0}
#: A trace holds these only as part of a loaded model, whose slices are no views.
_WRITES = {**_USERS_WRITES, "set_value_": 0, "set_value_with_tensor_": 0}
_MAY_VIEW = {*VIEWS, "split"}


@dataclass
class Span:
    """An op that holds blocks."""

    start: int
    end: int = 0
    #: The nodes from before it that its blocks use.
    used: dict[Node, None] = field(default_factory=dict)
    #: The roots that its blocks write to.
    written: dict[Node, None] = field(default_factory=dict)
    #: Whether any of its ops gives something that needs a gradient.
    is_differentiated: bool = False
    #: The results that nothing needs. to_static gives one for every name that the blocks assign.
    unused: set[int] = field(default_factory=set)
    #: The op as it is in the end, since it may be built anew.
    op: Any = None

    @functools.cached_property
    def skips(self) -> Any:
        """Whether a loop runs no pass. It overwrites its own condition, so it gets another."""
        with pir_ops.inserting_before(self.op):
            skips = paddle.logical_not(self.op.operand_source(0))
            self.op.operand(0).set_source(paddle.logical_not(skips))
        return skips


class Aliases:
    def __init__(self, block: Any, marks: Marks | None, is_static: bool = False) -> None:
        """Without marks the graph means what it says, and only ``detach`` shares storage.

        One from static mode has marks only for writes, so its subscripts are read off its ops.
        """
        self._is_static = is_static
        self.marks = marks or {}
        self.is_traced = marks is not None
        self._writes = _USERS_WRITES if self.is_traced and not is_static else _WRITES
        self.positions: dict[int, int] = {}
        self.spans: dict[int, Span] = {}
        #: The ops of all marks.
        self.notes: list[Any] = []
        #: Stock's ops that change a tensor, by their id, with the number of that operand.
        self.in_place: dict[int, int] = {}
        self.has_writes = self.has_detach = False
        #: The roots of which the graph takes a view that for other strides would be a copy.
        self.reshaped: set[Node] = set()
        #: For a value that is another in eager mode, that other one.
        self._earlier: dict[int, Any] = {}
        self._viewed: dict[int, Any] = {}
        self._nodes: dict[int, Node] = {}
        #: Stands for the entries of all lists that a branch or loop on a tensor fills.
        self.lists: Node | None = None
        #: The bounds and shapes that stock's functions build, which no code can write to.
        self.constants: set[int] = set()
        #: For a reshape that copies unless an unknown size has certain values: the view, and those.
        self._views_at_times: dict[Node, tuple[Node, list[tuple[int, int]]]] = {}
        self._clock = 0
        self._has_lists = False
        self._results: list[Any] = []
        self._identify(block)
        is_related = bool(self.spans or self._has_lists)
        if self.has_writes and not is_related:  # now, while each view's op still names its base
            for x in self._results:
                self.node(x)
        if self.has_writes and (is_related or self._views_at_times):
            self._relate(block, [], math.inf)

    def first(self, x: Any) -> Any:
        while (earlier := self._earlier.get(x.hash())) is not None:
            x = earlier
        return x

    def is_new(self, x: Any) -> bool:
        return x.hash() not in self._earlier

    def node(self, x: Any) -> Node:
        if (node := self._nodes.get(x.hash())) is None:
            node = self._classified(x) if self.is_new(x) else self.node(self.first(x))
            self._nodes[x.hash()] = node
        return node

    def substitute(self, old: Any, new: Any) -> None:
        if self.is_new(old):
            node = self._nodes[new.hash()] = self.node(old)
            node.value = new
        else:
            self._equate(new, old)
        old.replace_all_uses_with(new)

    def check_views(self) -> None:
        """Some are refused even where nothing is written."""
        for note in self._viewed.values():
            mark: Any = self.marks[note.id()]
            if isinstance(mark.view, views.Strided):
                self.node(note.operands_source()[-1])

    def _equate(self, x: Any, earlier: Any) -> None:
        self._earlier[x.hash()] = self.first(earlier)

    def _identify(self, block: Any) -> None:
        for op in block.ops:
            number, name = op.id(), name_of(op)
            if name == "full_int_array" and number not in self.marks:
                self.constants.add(op.result(0).hash())
                continue
            self._clock += 1
            self.positions[number] = self._clock
            self._has_lists |= "array" in name and number not in self.marks
            if number not in self.marks:
                self._results += [x for x in op.results() if x.initialized()]
            if mark := self.marks.get(number):
                self._identify_mark(op, mark)
            elif name in self._writes and self._is_write(op, self._writes[name]):
                self.has_writes, self.in_place[number] = True, self._writes[name]
                self._equate(op.result(0), op.operand_source(self._writes[name]))
            elif self.is_traced and "batch_norm" in name and (slots := updated_statistics(op)):
                users = (each for slot in slots for each in op.operand_source(slot).all_used_ops())
                self.has_writes |= any(name_of(each) in VIEWS for each in users)
            elif name == DETACH:
                self.has_detach = True
            elif op.num_regions():
                span = self.spans[number] = Span(self._clock)
                for inner in op.blocks():
                    self._identify(inner)
                self._clock += 1
                span.end = self._clock
                self._identify_results(op)

    def _is_write(self, op: Any, operand: int) -> bool:
        """``assign`` also serves to fill lists, and to give a tensor another shape."""
        x = op.operand_source(operand)
        if not stock.are_alike(x, op.operand_source(0)):
            return False
        # Stock's recurrent layers count in place, and their gradients rest on that.
        loop = op.get_parent_block().parent_op
        is_counter = x.ndim == 0 and not stock.is_differentiable(x)
        return not (
            self.is_traced and is_counter and name_of(loop) == WHILE and not loop.num_results()
        )

    def _identify_mark(self, op: Any, mark: Any) -> None:
        self.notes.append(op)
        if isinstance(mark, Viewed):
            self._viewed[op.operands_source()[-1].hash()] = op
        elif isinstance(mark, Written):
            x, new = op.operands_source()
            self.has_writes = True
            self._equate(new, x)

    def _identify_results(self, op: Any) -> None:
        if name_of(op) == IF:
            columns = zip(*(pir_ops.yielded(op, block) for block in op.blocks()))
            for result, (one, other) in zip(op.results(), columns):
                if stock.is_dense(result) and self.first(one).is_same(self.first(other)):
                    self._equate(result, one)
        elif name_of(op) == WHILE:
            (body,) = op.blocks()
            slots = zip(op.operands_source()[1:], body.args(), pir_ops.yielded(op, body))
            for result, (initial, argument, last) in zip(op.results(), slots):
                if stock.is_dense(result) and self.first(last).is_same(argument):
                    self._equate(argument, initial)
                    self._equate(result, initial)

    def _classified(self, x: Any) -> Node:
        op = x.get_defining_op()
        position = self.positions.get(op.id(), -1) if op else -1
        may_be_view = name_of(op) in _MAY_VIEW or x.hash() in self._viewed
        base, view = self._view_by(op, x) if may_be_view and stock.is_dense(x) else (None, None)
        if view is None:
            node = Node(x, position)
        else:
            node = Node.viewing(self.node(base), view, x, position)
            node.is_detached = name_of(op) == DETACH
            if view.may_copy:
                self.reshaped.add(self.node(base).root)
            if isinstance(view, views.Reshape) and not node.base:
                source = self.node(base)
                if cases := layouts.sizes_for_a_view(source.layout, source.value.shape, view.shape):
                    self._views_at_times[node] = Node(x, position, source, view), cases
        if node.is_outside:
            node.position = -1
        elif self.has_writes:
            node.last_use = position
        return node

    def _view_by(self, op: Any, x: Any) -> tuple[Any, views.View | None]:
        if note := self._viewed.get(x.hash()):
            *operands, base, _ = note.operands_source()
            mark: Any = self.marks[note.id()]
            return base, mark.view.with_operands(lambda operand: operands[operand.number])
        name = name_of(op)
        if not (name == DETACH or (self.is_traced and name and op.num_operands())):
            return None, None
        base = op.operand_source(0)
        if op.name() == "builtin.split" and name_of(maker := base.get_defining_op()) == "unbind":
            base = maker.operand_source(0)
            return base, views.along(maker.attrs()["axis"], x.index(), base.ndim)
        if not stock.is_dense(base):
            return None, None
        if name in ("slice", "strided_slice"):
            attributes = op.attrs()
            dropped = attributes.get("decrease_axis", ())
            if dropped and not self._is_static:  # only in a subscript, which has its mark
                return None, None
            columns = [pir_ops.known_integers(x) or x for x in op.operands_source()[1:]]
            return base, views.Slice(base.ndim, attributes["axes"], columns, dropped)
        return base, views.View() if name == DETACH else views.of_op(name, op.attrs, x)

    def _relate(self, block: Any, around: list[Span], end: float) -> None:
        """Finds who uses what and for how long, and links what a branch or loop may pass on."""
        for op in block.ops:
            number = op.id()
            if (position := self.positions.get(number)) is None:
                continue
            mark = self.marks.get(number)
            if mark is None or isinstance(mark, Written):
                nodes = [self.node(x) for x in self._needed_by(op)]
                self._note_uses(nodes, position, around)
                if mark or number in self.in_place:
                    for each in around:
                        each.written[nodes[self.in_place.get(number, 0)].root] = None
            if name_of(op) in ("reshape", "flatten"):
                self._link_to_view(self.node(op.result(0)), position, end)
            if self.is_traced and uses_a_list(op):
                self._relate_to_lists(op, position, around)
            for slot in updated_statistics(op) if self.is_traced else ():
                for each in around:
                    each.written[self.node(op.operand_source(slot)).root] = None
            if (
                around
                and not around[-1].is_differentiated
                and any(map(stock.is_tracked, op.results()))
            ):
                for each in around:
                    each.is_differentiated = True
            if span := self.spans.get(number):
                self._relate_inside(op, span, around, end)

    def _link_to_view(self, copy: Node, start: int, end: float) -> None:
        if copy in self._views_at_times:
            view, cases = self._views_at_times[copy]
            condition = functools.partial(_has_any_size, view.chain()[-2].value, cases)
            link(copy, view, _choosing(condition, True), start, end)

    def _relate_to_lists(self, op: Any, position: int, around: list[Span]) -> None:
        """A graph's list holds copies, where Python's holds the tensors themselves."""
        if self.lists is None:
            self.lists = Node(op.operand_source(0), -1)
            self.lists.is_outside, self.lists.last_use = False, position
        self._note_uses([self.lists], position, around)
        if name_of(op) == "array_write_":
            entry = self.node(op.operand_source(1))
            later_passes = [each.start for each in around if entry.root.position < each.start]
            link(entry, self.lists, start=min([position, *later_passes]))
        elif name_of(op) in ("array_read", "slice_array_dense"):
            link(self.node(op.result(0)), self.lists, start=position)

    def _needed_by(self, op: Any) -> list[Any]:
        sources = pir_ops.sources(op)
        if name_of(op) != "yield":
            return sources
        parent = op.get_parent_block().parent_op
        unused, first = self.spans[parent.id()].unused, -(name_of(parent) == WHILE)
        return [x for slot, x in enumerate(sources, first) if slot not in unused]

    def _is_unused(self, x: Any) -> bool:
        users = (op for op in x.all_used_ops() if not isinstance(self.marks.get(op.id()), Stopped))
        return not any(x.is_same(y) for user in users for y in self._needed_by(user))

    def _note_uses(self, nodes: list[Node], position: int, around: list[Span]) -> None:
        for node in nodes:
            node.root.last_use = max(node.root.last_use, position)
            for span in around:
                if node.position < span.start:
                    span.used[node] = None

    def _relate_inside(self, op: Any, span: Span, around: list[Span], end: float) -> None:
        is_loop = name_of(op) == WHILE
        arguments = [x for block in op.blocks() for x in block.args()]
        for slot, result in enumerate(op.results() if name_of(op) in (IF, WHILE) else ()):
            values = [result, *arguments[slot : slot + 1]]
            if stock.is_dense(result) and all(map(self._is_unused, values)):
                span.unused.add(slot)
        for block in op.blocks():
            for argument in filter(self.is_new, block.args()):
                self.node(argument).position = span.start
            for argument, initial in zip(block.args(), op.operands_source()[1:] if is_loop else ()):
                if self.is_new(argument) and stock.is_dense(argument):
                    link(self.node(argument), self.node(initial), None, span.start, span.end)
            self._relate(block, [*around, span], span.end)
        if is_loop:  # whose next pass uses them again
            self._note_uses(list(span.used), span.end, [])
        if name_of(op) in (IF, WHILE):
            for side, block in enumerate(op.blocks()):
                self._link_results(op, span, side, block, end)

    def _link_results(self, op: Any, span: Span, side: int, block: Any, end: float) -> None:
        is_loop = name_of(op) == WHILE
        results, arguments = op.results(), block.args()
        slots: dict[Node, int] = {}
        outer, twins = [], []
        for slot, last in enumerate(pir_ops.yielded(op, block)):
            if slot in span.unused or not (self.is_new(results[slot]) and stock.is_dense(last)):
                continue
            node, result = self.node(last), self.node(results[slot])
            if not layouts.is_dense(node.layout) and node.value.ndim == result.value.ndim:
                result.known_layout = node.layout
            if is_loop:
                initial = self.node(op.operand_source(slot + 1))
                link(result, initial, _choosing(lambda: span.skips, True), span.end, end)
            if node.position < span.start and not is_loop:
                choose = _choosing(lambda: span.op.operand_source(0), side == 0)
                link(result, node, choose, span.end, end)
                continue
            for root in _sharers(node.root, span):
                if root.position < span.start:
                    outer.append((slot, root))
                elif slots.setdefault(root, slot) != slot:
                    twins.append((slot, slots[root]))
        for values, start, stop in (results, span.end, end), (arguments, span.start, span.end):
            for slot, root in outer if values else ():
                link(self.node(values[slot]), root, None, start, stop)
            for slot, other in twins if values else ():
                link(self.node(values[slot]), self.node(values[other]), None, start, stop)


def uses_a_list(op: Any) -> bool:
    is_plumbing = name_of(op) in (WHILE, "yield", "array_length")
    return not is_plumbing and any(x.is_dense_tensor_array_type() for x in pir_ops.sources(op))


def updated_statistics(op: Any) -> tuple[int, ...]:
    """The operands of a batch norm in training, each of which comes back as that result."""
    if name_of(op).rstrip("_") not in ("batch_norm", "sync_batch_norm"):
        return ()
    attributes = op.attrs()
    return () if attributes["is_test"] or attributes["use_global_stats"] else (1, 2)


def _sharers(root: Node, span: Span) -> Iterator[Node]:
    """Those made inside the span, and the nearest of those from before it."""
    seen, pending = {root}, [root]
    while pending:
        yield (each := pending.pop())
        if each.position >= span.start:
            found = {far.root for _, far, _, start, _ in each.links if start < span.end} - seen
            pending += sorted(found, key=lambda node: node.position)
            seen |= found


def _has_any_size(x: Any, cases: list[tuple[int, int]]) -> Any:
    sizes = tensors.sizes(x)
    matches = (sizes[axis] == tensors.scalar(size) for axis, size in cases)
    return functools.reduce(paddle.logical_or, matches)


def _choosing(condition: Callable[[], Any], if_true: bool) -> Callable[[Any, Any], Any]:
    def choose(if_linked: Any, otherwise: Any) -> Any:
        choices = (if_linked, otherwise) if if_true else (otherwise, if_linked)
        return pir_ops.either(condition(), *choices)

    return choose
