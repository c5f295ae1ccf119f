"""Points every op of a finished PIR graph at the latest version of each tensor that it uses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import paddle

from ...._aliasing import source_lines
from ...._aliasing.source_lines import Place
from .. import pir_ops, stock
from ..pir_ops import DETACH, IF, WHILE, name_of
from ..stock import is_differentiable
from .pir_aliases import Aliases, Span, updated_statistics, uses_a_list
from .pir_marks import GradMode, Stopped, Written
from .versions import Node, Versions, common_base, linked, misplaced, refusal, with_gradient_of


@contextmanager
def unlinking_on_failure(block: Any) -> Iterator[None]:
    """Paddle aborts when it frees a half-rewritten loop, whose arguments an op before it uses."""
    try:
        yield
    except BaseException:
        for op in pir_ops.all_in(block):
            for operand in op.operands():
                operand.set_source(paddle.pir.fake_value())
        raise


class Pass:
    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._is_grad_enabled = self._was_grad_enabled = paddle.is_grad_enabled()
        #: The values that need a gradient only because of a write that came to light here.
        self._gained: set[int] = set()
        #: The last write whose gradient the ops that were built with it could not show.
        self._hidden: Place | None = None
        #: Replaced ops live to the end, since a key is an address that Paddle would use again.
        self._replaced: list[Any] = []

    def run(self, block: Any) -> Versions:
        versions = Versions()
        if self._aliases.has_writes:
            self._walk(block, versions)
        return versions

    def clean_up(self) -> None:
        for op in *self._aliases.notes, *reversed(self._replaced):
            pir_ops.erase(op)

    def _walk(self, block: Any, versions: Versions) -> None:
        aliases = self._aliases
        for op in block.ops:
            number = op.id()
            if number not in aliases.positions:  # a constant, or the end of a rebuilt block
                continue
            versions.now = aliases.positions[number]
            paddle.pir.set_insertion_point(op)
            if number in aliases.marks:
                self._apply(op, aliases.marks[number], versions)
            elif number in aliases.spans:
                self._walk_inside(op, aliases.spans[number], versions)
            elif number in aliases.in_place:
                self._rebuild(op, aliases.in_place[number], versions)
            else:
                self._visit(op, versions)

    def _point(self, op: Any, versions: Versions) -> bool:
        """Returns whether the op has an operand that it did not know to need a gradient."""
        gains, constants = False, self._aliases.constants
        for operand in op.operands():
            if (
                (x := operand.source()) is not None
                and x.initialized()
                and x.hash() not in constants
            ):
                latest = versions.read(self._aliases.node(x))
                if not latest.is_same(x):
                    operand.set_source(latest)
                    gains |= (
                        x.stop_gradient or x.hash() in self._gained
                    ) and not latest.stop_gradient
                    self._hidden = self._hidden or versions.changed.get(self._aliases.node(x).root)
                gains |= latest.hash() in self._gained
        return gains

    def _visit(self, op: Any, versions: Versions) -> None:
        name = name_of(op)
        if name.endswith("_grad") and self._aliases.is_traced:
            if self._hidden:
                raise misplaced(
                    "a write through a view or another name comes before a gradient in the graph",
                    self._hidden,
                    "Write to the tensor itself, or take the gradient in eager mode",
                )
            return  # it names the very versions that its op has read
        if self._aliases.lists and uses_a_list(op):
            versions.read(self._aliases.lists)  # which refuses if an entry has been written to
        gains = self._point(op, versions)
        if gains and self._is_grad_enabled and name != DETACH and _passes_gradients(op):
            if name == "set_value":  # whose gradient would also reach what it overwrites
                op = self._with_tensor(op)
            for result in op.results():
                if result.initialized() and (result.is_combine() or is_differentiable(result)):
                    self._gain(result)
        for result in op.results():
            if result.initialized() and self._aliases.is_new(result):
                self._note_view(self._aliases.node(result), versions)
        for slot in (
            updated_statistics(op) if "batch_norm" in name and self._aliases.is_traced else ()
        ):
            versions.write(self._aliases.node(op.operand_source(slot)), op.result(slot), None)

    def _with_tensor(self, op: Any) -> Any:
        x, *bounds = op.operands_source()
        value = pir_ops.constant_of(op)
        axes = (op.attrs()[name] for name in ("axes", "decrease_axes", "none_axes"))
        new = paddle._C_ops.set_value_with_tensor(x, value, *bounds, *axes)
        self._aliases.substitute(op.result(0), new)
        self._gained.add(new.hash())
        self._replaced.append(op)
        return new.get_defining_op()

    def _gain(self, x: Any) -> None:
        if x.stop_gradient:
            x.stop_gradient = False
            self._gained.add(x.hash())

    def _note_view(self, node: Node, versions: Versions) -> None:
        if node.base:
            node.is_detached |= self._is_under_no_grad and is_differentiable(node.value)
            versions.note_view(node)
            node.view = node.view.with_operands(lambda x: versions.read(self._aliases.node(x)))

    def _apply(self, op: Any, mark: Any, versions: Versions) -> None:
        if isinstance(mark, GradMode):
            self._is_grad_enabled = mark.is_enabled
        elif isinstance(mark, Stopped):
            node = self._aliases.node(op.operand_source(0))
            node.is_detached |= mark.flag and node.base is not None
            if versions.is_readable(node):
                versions.read(node).stop_gradient = mark.flag
        elif isinstance(mark, Written):
            x, new = op.operands_source()
            node = self._aliases.node(x)
            if mark.is_load and node.is_whole() and is_differentiable(new):
                new = with_gradient_of(versions.read(node), new)
            self._write(node, new, mark.place, versions)

    @property
    def _is_under_no_grad(self) -> bool:
        return self._was_grad_enabled and not self._is_grad_enabled

    def _write(self, node: Node, new: Any, place: Place | None, versions: Versions) -> None:
        if self._is_under_no_grad and is_differentiable(new):
            new = with_gradient_of(versions.read(node), new)
        versions.write(node, new, place)

    def _rebuild(self, op: Any, operand: int, versions: Versions) -> None:
        """One of stock's ops that work in place."""
        node, name = self._aliases.node(op.operand_source(operand)), name_of(op)
        self._point(op, versions)
        x, place = op.operand_source(0), source_lines.of_op(op)
        if name in ("exponential_", "random_"):  # which have no other form
            op.operand(0).set_source(paddle.assign(x))
            paddle.pir.set_insertion_point_after(op)
            self._write(node, op.result(0), place, versions)
            return
        if name == "assign_out_":
            new = paddle.assign(x) if self._aliases.is_traced else x
        elif name == "increment_":
            pir_ops.require(op, 1, "value")
            new = paddle._C_ops.increment(x, op.attrs()["value"])
        else:
            new = stock.set_value_like(op, in_place=False)
        self._replaced.append(op)
        if name == "assign_out_" and node.is_outside and not self._aliases.is_traced:
            versions.store(node, new, place)  # a trace has passed this write on already
        else:
            self._write(node, new, place, versions)

    def _walk_inside(self, op: Any, span: Span, versions: Versions) -> None:
        aliases, is_loop = self._aliases, name_of(op) == WHILE
        carried, detached = _carried(span) if name_of(op) in (IF, WHILE) else ([], [])
        # Read here, so that a loop does not replay them in each pass.
        roots = {node.root for node in carried}
        inputs = [versions.read(node) for node in span.used if node.root not in roots]
        extra = [versions.read(node) for node in (*carried, *detached)]
        self._point(op, versions)
        span.op = op
        kept = [n for n, x in enumerate(op.results()) if aliases.is_new(x) and n not in span.unused]
        if name_of(op) in (IF, WHILE):
            self._replaced.append(op)
            span.op = pir_ops.carrying(op, kept, extra)
            pairs = [(op.results(), span.op.results())]
            pairs += [(old.args(), new.args()) for old, new in zip(op.blocks(), span.op.blocks())]
            for olds, news in pairs:
                for slot, new in zip(kept, news):
                    aliases.substitute(olds[slot], new)
        is_differentiated = self._is_grad_enabled and (
            span.is_differentiated or any(map(stock.is_tracked, (*inputs, *extra)))
        )

        def take(values: list[Any], into: Versions, places: dict[Node, Place | None]) -> None:
            for node, value in zip(carried, values[len(kept) :]):
                into.store(node, value, places.get(node.root))
            for node, value in zip(detached, values[len(kept) + len(carried) :]):
                into.set_history(node, value)

        places: dict[Node, Place | None] = {}
        lost: dict[Node, Place | None] = {}
        for block in span.op.blocks():
            inner = Versions(versions)
            if is_loop:
                for argument in filter(
                    is_differentiable, block.args() if is_differentiated else ()
                ):
                    self._gain(argument)
                take(block.args(), inner, {})
            self._walk(block, inner)
            if name_of(op) in (IF, WHILE):
                self._finish_block(block, len(kept) + is_loop, [*carried, *detached], inner)
            places |= inner.changed
            lost |= inner.lost
        lost |= {root: place for root, place in places.items() if root not in roots}
        lost = {root: place for root, place in lost.items() if root.position < span.start}
        for node in span.used if is_loop else ():
            if node.root in lost:
                raise refusal(lost[node.root])
        if name_of(op) in (IF, WHILE):
            self._set_result_flags(span.op)
        paddle.pir.set_insertion_point(op)
        take(span.op.results(), versions, places)
        versions.lost |= lost

    def _finish_block(self, block: Any, count: int, nodes: list[Node], inner: Versions) -> None:
        end = block.back()
        paddle.pir.set_insertion_point(end)
        for number, operand in enumerate(end.operands()):
            node = self._aliases.node(operand.source()) if number < count else nodes[number - count]
            operand.set_source(inner.read(node))

    def _set_result_flags(self, op: Any) -> None:
        columns = [pir_ops.yielded(op, block) for block in op.blocks()]
        columns += [op.operands_source()[1:]] * (name_of(op) == WHILE)
        for result, *sources in zip(op.results(), *columns):
            if is_differentiable(result):
                result.stop_gradient = True
                if not all(x.stop_gradient for x in sources):
                    self._gain(result)


def _carried(span: Span) -> tuple[list[Node], list[Node]]:
    """What a branch or loop must give back: of each storage that it writes, the part that it uses.

    The second list has the detached views inside those parts, which have gradients of their own.
    """
    members: dict[Node, dict[Node, None]] = defaultdict(dict)
    for node in span.used:
        members[node.root][node] = None
    roots: dict[Node, None] = {}
    for written in span.written:
        roots[written] = None
        for root in linked(written, span.start, span.end, only_known=True):
            others = linked(root, span.start, span.end, avoiding=[written])
            if root is written or any(each.last_use > span.start for each in others):
                roots[root] = None
                for near, _, choose, start, end in root.links:
                    if choose and start <= span.end and span.start < end:
                        members[root][near] = None
    carried: list[Node] = []
    detached: dict[Node, None] = {}
    for root in roots:
        outer = [node for node in members[root] if node.position < span.start]
        if outer:
            carried.append(base := common_base(outer))
            below = (each for node in outer for each in node.chain()[len(base.chain()) :])
            detached |= {n: None for n in below if n.is_detached and is_differentiable(n.value)}
    return carried, list(detached)


def _passes_gradients(op: Any) -> bool:
    core = paddle.base.core
    return bool(op.name().startswith("builtin.") or core.has_vjp(op) or core.has_custom_vjp(op))
