"""Functionalises the older kind of graph, that of Paddle 2.6, while to_static builds it.

There every op passes through one Python method, which can give it the latest versions at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import paddle
from paddle.static import Variable

from ...._aliasing import rebinding, source_lines, trace
from .. import stock
from . import views
from .recording import Assigned, Recording, in_graph
from .results import Results, WriteBack
from .versions import Node, Versions, detached, link, misplaced, with_gradient_of

_PIR_NAMES = {
    **{f"{name}2": name for name in ("reshape", "squeeze", "unsqueeze", "transpose")},
    "flatten_contiguous_range": "flatten",
}
_BOUNDS = "starts", "ends", "strides"


@dataclass
class Scope:
    """A block whose writes can be carried out of it."""

    block: int
    versions: Versions
    #: The nodes from before the block that it has used, with the values that they had then.
    entries: dict[Node, Any] = field(default_factory=dict)


class LegacyTrace(Recording):
    def __init__(self) -> None:
        super().__init__()
        self.scopes = [Scope(0, Versions())]
        self._nodes: dict[str, Node] = {}
        self._reshaped: set[Node] = set()
        self.is_grad_enabled = True
        self._viewed: set[Node] = set()
        #: Stands for the entries of all lists that a branch or loop on a tensor fills.
        self.lists: Node | None = None

    def set_grad_mode(self, is_enabled: bool) -> None:
        self.is_grad_enabled = is_enabled

    def node(self, x: Any) -> Node:
        if x.name not in self._nodes:
            x = in_graph(x)
            self._nodes[x.name] = Node(x, x.op.block.idx if x.op else x.block.idx)
        return self._nodes[x.name]

    def read(self, node: Node, depth: int = -1) -> Any:
        """As the scope at that depth has it. Any ops for that go into the scope's block."""
        depth %= len(self.scopes)
        scope = self.scopes[depth]
        if depth and node.position < scope.block and node not in scope.entries:
            with _appending_to(self.scopes[depth - 1].block):
                scope.entries[node] = self.read(node, depth - 1)
        is_local = node.position == _program().current_block_idx
        with trace.using(None), _appending_to(node.position if is_local else scope.block):
            return scope.versions.read(node)

    def latest(self, given: Any) -> Any:
        if isinstance(given, (list, tuple)):
            return type(given)(map(self.latest, given))
        is_dense = stock.is_dense(given) or isinstance(given, paddle.Tensor)
        return self.read(self.node(given)) if is_dense else given

    def note_view(self, result: Any, x: Any, view: views.View) -> None:
        base, block = self.node(x), _program().current_block_idx
        node = Node.viewing(base, view.with_operands(self.latest), result, block)
        self._nodes[result.name] = node
        if node.base:
            self._viewed.add(node.root)
            node.is_detached = not self.is_grad_enabled and stock.is_differentiable(result)
            self.scopes[-1].versions.note_view(node)
        if view.may_copy:
            self._reshaped.add(base.root)

    def detach(self, x: Any) -> Any:
        result = detached(self.latest(x))
        self.note_view(result, x, views.View())
        self.node(result).is_detached = True
        return result

    def write(self, x: Any, new: Any, is_load: bool = False) -> Any:
        node, new = self.node(x), self.latest(new)
        old = self.read(node)
        if _program().current_block_idx not in (self.scopes[-1].block, node.root.position):
            return self._write_in_unknown_block(x, old, new)
        with trace.using(None):
            is_unseen = not self.is_grad_enabled or (is_load and node.is_whole())
            if is_unseen and stock.is_differentiable(new):
                new = with_gradient_of(old, new)
            self.scopes[-1].versions.write(node, new, source_lines.current())
            if self.scopes[-1].block != _program().current_block_idx:
                # A PyLayer takes its gradients by their names, and through no op.
                paddle.assign(self.read(node.root), node.root.value)
        self._nodes[new.name] = node
        return new

    def _write_in_unknown_block(self, x: Any, old: Any, new: Any) -> Any:
        """Such as a PyLayer's. Only a change of the variable itself outlasts it."""
        if self.node(x).base:
            raise misplaced(
                "a PyLayer or a hand-built block writes through a view of a tensor from outside it",
                source_lines.current(),
                "Write to a clone()",
            )
        with trace.using(None):
            paddle.assign(new, old)
        return x

    def retarget(self, x: Any, new: Any) -> None:
        for each in x, self.node(x).value:
            rebinding.rebind(each, new)
        self._nodes[x.name] = self.node(new)

    def is_at_top(self) -> bool:
        return bool(self.block() == 0)

    def block(self) -> Any:
        return _program().current_block_idx

    def append_op(self, append: Callable[..., Any], block: Any, **options: Any) -> Any:
        kind, given, outputs = (
            options["type"],
            options.get("inputs") or {},
            options.get("outputs") or {},
        )
        if block.program is not _program() or kind in ("while", "conditional_block"):
            return append(block, **options)
        options["inputs"] = {slot: self.latest(each) for slot, each in given.items()}
        result = _single(outputs.get("Out"))
        if kind in ("assign", "increment") and self._is_overwritten(result):
            if block.idx == self.scopes[-1].block and stock.are_alike(result, _single(given["X"])):
                new = block.create_var(dtype=result.dtype, shape=result.shape)
                op = append(block, **options | {"outputs": {"Out": [new]}})
                self.write(result, new)
                return op
            options["outputs"] = {"Out": [self.latest(result)]}
        op = append(block, **options)
        for each in () if self.is_grad_enabled else paddle.utils.flatten(outputs):
            if stock.is_dense(each) and not each.persistable:
                each.stop_gradient = True
        self._note_lists(kind, given, result)
        for slot in ("Mean", "Variance") if kind.endswith("batch_norm") else ():
            updated = in_graph(_single(outputs[f"{slot}Out"]))
            if self.node(updated) in self._viewed and not options["attrs"].get("is_test"):
                with trace.using(None):
                    self.scopes[-1].versions.write(self.node(updated), paddle.assign(updated), None)
        self._note_op(kind, given, options.get("attrs") or {}, outputs.get("Out"))
        return op

    def _note_lists(self, kind: str, inputs: dict[str, Any], result: Any) -> None:
        """A graph's list holds copies, where Python's holds the tensors themselves."""
        x = _single(inputs.get("X", inputs.get("Input")))
        is_read = isinstance(x, Variable) and x.type.name.endswith("TENSOR_ARRAY")
        if kind != "write_to_array" and not is_read:
            return
        self.lists = self.lists or Node(x, 0)
        self.lists.is_outside = False
        if kind != "lod_array_length":
            self.read(self.lists)  # which refuses if an entry has been written to
        if kind in ("write_to_array", "read_from_array", "slice"):
            link(self.node(result if is_read else x), self.lists)

    @staticmethod
    def _is_overwritten(x: Any) -> bool:
        return stock.is_dense(x) and bool(x.op or x.is_data or x.persistable)

    def _note_op(
        self, kind: str, inputs: dict[str, Any], attributes: dict[str, Any], out: Any
    ) -> None:
        x, result = _single(inputs.get("X", inputs.get("Input"))), _single(out)
        if x is None or isinstance(x, str) or not stock.is_dense(x := in_graph(x)):
            return
        if kind == "unbind":
            for position, each in enumerate(out):
                self.note_view(each, x, views.along(attributes["axis"], position, x.ndim))
        elif kind in ("slice", "strided_slice"):
            if not attributes.get("decrease_axis"):  # only in a subscript, which is noted next
                names = _BOUNDS[: 2 + (kind == "strided_slice")]
                columns = [_column(name, inputs, attributes) for name in names]
                self.note_view(result, x, views.Slice(x.ndim, attributes["axes"], columns))
        elif stock.is_dense(result) and (
            view := views.of_op(_PIR_NAMES.get(kind, kind), lambda: attributes, result)
        ):
            self.note_view(result, x, view)

    def finish(
        self, built: Any, assigned: list[Assigned], keeps_strides: bool
    ) -> tuple[Any, Results]:
        versions = self.scopes[0].versions
        flat = paddle.utils.flatten(built.outputs)
        places = [place for place, x in enumerate(flat) if isinstance(x, Variable)]
        finals = versions.finals()
        states = [paddle.assign(self.latest(each.new)) for each in assigned]
        nodes = [self.node(flat[place]) for place in places]
        nodes = versions.apart_from({self.node(each.old) for each in assigned}, nodes)
        results = Results.of(nodes, versions.read, keeps_strides)
        for place, node in zip(places, nodes):
            flat[place] = versions.read(node)
        if built.outputs is not None:
            built.outputs = paddle.utils.pack_sequence_as(built.outputs, flat)
        for root, final in list(finals.items()):
            if stock.are_alike(root.value, final):
                back = WriteBack(root.value, results.add(final), root in self._reshaped)
                results.write_backs.append(back)
            else:
                paddle.assign(finals.pop(root), root.value)
        results.assigned = [(each.buffer, results.add(x)) for each, x in zip(assigned, states)]
        if versions.changed or assigned:  # stock may lose the gradient of a result that an op reads
            results.values = [x if x.stop_gradient else paddle.assign(x) for x in results.values]
        to_run = built.main_program.clone() if finals or assigned else built.main_program
        for root, final in finals.items():
            paddle.assign(final, root.value)
        for each, state in zip(assigned, states):
            paddle.assign(state, each.old)
        return to_run, results


def _program() -> Any:
    return paddle.static.default_main_program()


@contextmanager
def _appending_to(block: int) -> Iterator[None]:
    """A branch or loop joins its parent's ops only when it is finished, and so after these."""
    program = _program()
    current, program.current_block_idx = program.current_block_idx, block
    try:
        yield
    finally:
        program.current_block_idx = current


def _single(given: Any) -> Any:
    return given[0] if isinstance(given, (list, tuple)) and len(given) == 1 else given


def _column(name: str, inputs: dict[str, Any], attributes: dict[str, Any]) -> Any:
    slot = f"{name.capitalize()}Tensor"
    if slot in inputs:
        return _single(inputs[slot])
    return list(inputs.get(f"{slot}List") or attributes[name])
