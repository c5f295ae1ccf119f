"""Records the views and writes of a PIR graph as to_static builds it, and then rewrites it."""

from __future__ import annotations

from typing import Any

import paddle

from ...._aliasing import rebinding, source_lines
from ...._aliasing.graph_writes import comes_from_outside
from .. import pir_ops, stock
from ..pir_ops import hold
from . import stock_faults
from .pir_aliases import Aliases
from .pir_marks import GradMode, Mark, Marks, Viewed, Written
from .pir_pass import Pass, unlinking_on_failure
from .recording import Assigned, Recording, in_graph
from .results import Results, WriteBack
from .views import Contiguous, Operand, View


class PirTrace(Recording):
    def __init__(self) -> None:
        super().__init__()
        self._marks: Marks = {}

    def mark(self, mark: Mark, *values: Any) -> None:
        self._marks[hold(values).id()] = mark

    def set_grad_mode(self, is_enabled: bool) -> None:
        self.mark(GradMode(is_enabled))

    def note_view(self, result: Any, x: Any, view: View) -> None:
        operands: list[Any] = []

        def numbered(operand: Any) -> Any:
            operands.append(in_graph(operand))
            return Operand(len(operands) - 1)

        self.mark(Viewed(view.with_operands(numbered)), *operands, x, result)

    def write(self, x: Any, new: Any, is_load: bool = False) -> Any:
        if new.get_defining_op().num_regions():  # whose results are sorted out on their own
            new = paddle.assign(new)
        self.mark(Written(source_lines.current(), is_load), x, new)
        rebinding.rebind(x, new)  # so that the code sees whether it now needs a gradient
        return new

    def retarget(self, x: Any, new: Any) -> None:
        if comes_from_outside(x):  # whose Python object to_static still needs
            rebinding.rebind(x, new)
        else:
            x.value_assign(new)

    def is_at_top(self) -> bool:
        return bool(self.block() == paddle.static.default_main_program().global_block())

    def block(self) -> Any:
        return paddle.base.libpaddle.pir.get_current_insertion_point().block()

    def finish(
        self, built: Any, assigned: list[Assigned], keeps_strides: bool
    ) -> tuple[Any, Results]:
        with unlinking_on_failure(built.main_program.global_block()):
            return built.main_program, self._rewrite(built, assigned, keeps_strides)

    def _rewrite(self, built: Any, assigned: list[Assigned], keeps_strides: bool) -> Results:
        block = built.main_program.global_block()
        flat = paddle.utils.flatten(built.outputs)
        places = [place for place, x in enumerate(flat) if isinstance(x, paddle.pir.Value)]
        given = [flat[place] for place in places]
        paddle.pir.set_insertion_point_to_block_end(block)
        holder = hold([*given, *(each.new for each in assigned)])
        aliases = Aliases(block, self._marks)
        nodes = list(map(aliases.node, given))
        self.needs_preparing = aliases.has_writes or bool(aliases.spans)
        aliases.check_views()
        rewriting = Pass(aliases)
        versions = rewriting.run(block)

        paddle.pir.set_insertion_point_to_block_end(block)
        finals = versions.finals()
        states = [paddle.assign(x) for x in holder.operands_source()[len(given) :]]
        # In an export the new state overwrites the old, whose elements the outputs must keep.
        nodes = versions.apart_from({aliases.node(each.old) for each in assigned}, nodes)
        results = Results.of(nodes, versions.read, keeps_strides)
        for root, final in finals.items():
            if stock.are_alike(root.value, final):
                back = WriteBack(root.value, results.add(final), root in aliases.reshaped)
                results.write_backs.append(back)
        outputs = list(map(versions.read, nodes))
        results.assigned = [(each.buffer, results.add(x)) for each, x in zip(assigned, states)]
        backs = [(root.value, final) for root, final in finals.items()]
        backs.sort(key=lambda pair: stock.are_alike(*pair))
        for x, final in *backs, *zip((each.old for each in assigned), states):
            is_constant = x.stop_gradient
            paddle._C_ops.assign_out_(final, x)
            x.stop_gradient = is_constant  # or stock looks for its gradient

        keeper = hold([*outputs, *results.values])
        pir_ops.erase(holder)
        self._drop_copies(aliases)
        rewriting.clean_up()
        if aliases.has_detach or aliases.has_writes:
            stock_faults.separate_detached(block)
        kept = keeper.operands_source()
        pir_ops.erase(keeper)
        results.values = kept[len(outputs) :]
        for place, new in zip(places, kept):
            flat[place] = new
        if built.outputs is not None:
            built.outputs = paddle.utils.pack_sequence_as(built.outputs, flat)
        return results

    def _drop_copies(self, aliases: Aliases) -> None:
        """``contiguous`` has left an op, which only served to tell its result from its operand."""
        for op in aliases.notes:
            mark = self._marks[op.id()]
            if isinstance(mark, Viewed) and isinstance(mark.view, Contiguous):
                copy = op.operand_source(1).get_defining_op()
                if pir_ops.name_of(copy) == "assign":
                    pir_ops.replace(copy, [copy.operand_source(0)])


def functionalise(block: Any, aliases: Aliases | None = None) -> None:
    """For a graph that no trace has seen, or not all of it. An op must hold its results."""
    aliases = aliases or Aliases(block, None)
    rewriting = Pass(aliases)
    with unlinking_on_failure(block):
        versions = rewriting.run(block)
        paddle.pir.set_insertion_point(block.back())
        for root, final in versions.finals().items():
            paddle._C_ops.assign_out_(final, root.value)
    rewriting.clean_up()
