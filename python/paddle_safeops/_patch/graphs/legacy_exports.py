"""Readies a graph as Paddle 2.6 saves it: keeps its writes to buffers, and takes index_put out."""

from __future__ import annotations

from itertools import takewhile
from typing import Any

import paddle

from . import advanced, stock


def normalize(program: Any, feed_vars: Any, fetch_vars: Any, **kwargs: Any) -> Any:
    blocks = program.blocks if isinstance(program, paddle.static.Program) else []
    fetches = fetch_vars if isinstance(fetch_vars, list) else [fetch_vars]
    lasting = _written_buffers(program) if blocks else []
    if not (lasting or any(op.type == "index_put" for block in blocks for op in block.ops)):
        raise stock.is_right()
    save = stock.unpatched(paddle.static.io.normalize_program)
    # Stock leaves out whatever leads to no output.
    copy = save(program, feed_vars, [*fetches, *lasting], **kwargs)
    for _ in lasting:
        _drop_last_output(copy.global_block())
    # to_static numbers each graph's names from 0, and a loaded model may have been here before.
    prefix = f"put_{sum(len(block.vars) for block in copy.blocks)}_"
    with paddle.static.program_guard(copy), paddle.utils.unique_name.guard(prefix):
        for block in copy.blocks:
            copy.current_block_idx = block.idx
            for place in reversed([n for n, op in enumerate(block.ops) if op.type == "index_put"]):
                end = len(block.ops)
                _build_anew(block.ops[place])
                _move(block, end, place)
        copy.current_block_idx = 0
    return copy


def _written_buffers(program: Any) -> list[Any]:
    """A traced graph ends with the ops that change them."""
    block = program.global_block()
    ops = (op for op in reversed(block.ops) if op.type != "scale")
    targets = (block.var(*op.output("Out")) for op in takewhile(lambda x: x.type == "assign", ops))
    return [x for x in targets if x.persistable]


def _drop_last_output(block: Any) -> None:
    """With the op that stock has put before it, which jit.load would take for an output too."""
    fetched = block.ops[-1].input("X")
    block._remove_op(len(block.ops) - 1)
    for place, op in reversed(list(enumerate(block.ops))):
        if op.type == "scale" and op.output("Out") == fetched:
            block._remove_op(place)


def _build_anew(op: Any) -> None:
    find = op.block._var_recursive
    (x,), indices, (value,) = (list(map(find, op.input(n))) for n in ("x", "indices", "value"))
    result = advanced.index_put(x, indices, value, op.attr("accumulate"))
    paddle.assign(result, find(*op.output("out")))


def _move(block: Any, end: int, place: int) -> None:
    """Ops are built at a block's end. Those from ``end`` on replace the one at ``place``."""
    built = [op.desc for op in block.ops[end:]]
    for number, desc in enumerate(built, place + 1):
        block.desc._insert_op(number).copy_from(desc)
    block.desc._remove_op(end + len(built), end + 2 * len(built))
    block.desc._remove_op(place, place + 1)
    block.ops = [
        paddle.base.framework.Operator(block, block.desc.op(number))
        for number in range(block.desc.op_size())
    ]
