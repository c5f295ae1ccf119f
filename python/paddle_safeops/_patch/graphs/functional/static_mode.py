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
from .pir_trace import functionalise


def has_tags(block: Any) -> bool:
    return any(op.has_attr(static_writes.TAG) for op in pir_ops.all_in(block))


def follow_writes(block: Any) -> None:
    """An op at the block's end must hold its results."""
    marks: Marks = {}
    for op in pir_ops.all_in(block):
        if op.has_attr(static_writes.TAG) and op.name() == "builtin.combine":
            file, _, line = op.attrs()[static_writes.TAG].rpartition(":")
            marks[op.id()] = Written(Place(file, int(line)), is_shared=True)
    functionalise(block, Aliases(block, marks, is_static=True))


def add_fetches(add: Callable[..., None], program: Any, fetch_list: Any, **options: Any) -> None:
    """The executor calls ``add`` on its own copy of the graph."""
    block = program.global_block()
    names = {pir_ops.name_of(op) for op in pir_ops.all_in(block)}
    if (is_tagged := has_tags(block)) or pir_ops.DETACH in names:
        places = [n for n, x in enumerate(fetch_list) if isinstance(x, paddle.pir.Value)]
        fetch_list = list(fetch_list)
        with paddle.static.program_guard(program):
            paddle.pir.set_insertion_point_to_block_end(block)
            holder = pir_ops.hold([fetch_list[place] for place in places])
            if is_tagged:
                follow_writes(block)
                stock_faults.separate_loop_inputs(block, paddle.assign)
            stock_faults.separate_detached(block)
            if is_tagged and not any(name.endswith("_grad") for name in names):
                InPlace(block).rewrite()
        for place, x in zip(places, holder.operands_source()):
            fetch_list[place] = x
        pir_ops.erase(holder)
    add(program, fetch_list, **options)
