"""Functionalises a PIR graph that was built in static mode, as it is run or saved.

Such a graph is never finished, and may be cloned or stored at any time. So the writes that a view
would miss carry a tag in the graph itself, and each copy that is put to use is rewritten.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle

from ...._aliasing.source_lines import Place
from .. import pir_ops, static_writes
from . import stock_faults
from .in_place import InPlace
from .pir_aliases import Aliases
from .pir_marks import Marks, Written
from .pir_pass import Pass
from .pir_trace import functionalise


def has_shared_writes(block: Any) -> bool:
    """Whether some tensor would miss a write to another."""
    ops = list(pir_ops.all_in(block))
    if any(op.has_attr(static_writes.TAG) for op in ops):
        return True
    writes = [
        op
        for op in ops
        if pir_ops.name_of(op) in ("assign_out_", "increment_")
        and op.has_attr("op_callstack")
        and static_writes.is_users_write(op.callstack)
    ]
    places = {op.id(): place for place, op in enumerate(ops if writes else ())}
    return any(_is_missed(op, places) for op in writes)


def _is_missed(write: Any, places: dict[int, int]) -> bool:
    """Whether a base or an earlier view of its target is used afterwards."""
    target, now = write.operands_source()[-1], places[write.id()]
    pending, seen = [target], {target.hash()}
    while pending:
        x = pending.pop()
        for op in x.get_defining_op(), *x.all_used_ops():
            name = pir_ops.name_of(op)
            if op is not None and places.get(op.id(), now + 1) > now:
                if not (x.is_same(target) or name.endswith("_grad")):
                    return True
            elif name in static_writes.VIEWS and name != pir_ops.DETACH:
                ends = op.operand_source(0), op.result(0)
                found = [y for y in ends if y.hash() not in seen]
                pending += found if any(map(x.is_same, ends)) else ()
                seen.update(y.hash() for y in pending)
    return False


def follow_writes(block: Any) -> None:
    """An op at the block's end must hold its results."""
    functionalise(block, _aliases(block))


def gradients(build: Callable[..., Any], outputs: Any, *arguments: Any, **options: Any) -> Any:
    """Gradient ops name the tensors that their ops read, so those must be the latest by now.

    The tags stay, for the ops and the fetches that are still to come.
    """
    block = paddle.static.default_main_program().global_block()
    ops = list(pir_ops.all_in(block)) if static_writes.is_on() else []
    tagged = [op for op in ops if op.has_attr(static_writes.TAG)]
    # Otherwise the pass would replace ops, whose results the script may hold.
    is_simple = not any(
        op.num_regions() or op.name().endswith(("_grad", "_out_", "increment_")) for op in ops
    )
    if tagged and is_simple and all(op.name() == "builtin.combine" for op in tagged):
        # An optimizer asks under no_grad, which would cut the replayed views off.
        with pir_ops.inserting_before(holder := pir_ops.hold(outputs)), paddle.enable_grad():
            Pass(_aliases(block)).run(block)
        outputs = holder.operands_source()
        pir_ops.erase(holder)
    return build(outputs, *arguments, **options)


def _aliases(block: Any) -> Aliases:
    marks: Marks = {}
    for op in pir_ops.all_in(block):
        if op.has_attr(static_writes.TAG) and op.name() == "builtin.combine":
            file, _, line = op.attrs()[static_writes.TAG].rpartition(":")
            marks[op.id()] = Written(Place(file, int(line)))
    return Aliases(block, marks, is_static=True)


def add_fetches(add: Callable[..., None], program: Any, fetch_list: Any, **options: Any) -> None:
    """The executor calls ``add`` on its own copy of the graph."""
    block = program.global_block()
    places = [n for n, x in enumerate(fetch_list) if isinstance(x, paddle.pir.Value)]
    fetch_list = list(fetch_list)
    with paddle.static.program_guard(program):
        paddle.pir.set_insertion_point_to_block_end(block)
        holder = pir_ops.hold([fetch_list[place] for place in places])
        if is_rewritten := has_shared_writes(block):
            follow_writes(block)
            stock_faults.separate_loop_inputs(block, paddle.assign)
        stock_faults.separate_detached(block)
        if is_rewritten and not any(op.name().endswith("_grad") for op in pir_ops.all_in(block)):
            InPlace(block).rewrite()
        stock_faults.separate_passed_on(block, paddle.assign)
    for place, x in zip(places, holder.operands_source()):
        fetch_list[place] = x
    pir_ops.erase(holder)
    add(program, fetch_list, **options)
