"""Readies a graph of the older kind for saving: keeps its writes to buffers, and drops index_put.

Its writes are not restated for ONNX, so a graph that would convert wrongly is made not to convert.
"""

from __future__ import annotations

from itertools import takewhile
from typing import Any

import paddle

from ...._tensors import dtype_name
from .. import advanced, static_writes, stock, tensors


def normalize(program: Any, feed_vars: Any, fetch_vars: Any, **kwargs: Any) -> Any:
    if not isinstance(program, paddle.base.framework.Program):
        raise stock.is_right()
    blocks = program.blocks
    fetches = fetch_vars if isinstance(fetch_vars, list) else [fetch_vars]
    static_writes.require_fresh(fetches)
    lasting = _written_buffers(program)
    ops = [op for block in blocks for op in block.ops]
    is_barred = bool(lasting) or any(map(_is_mistranslated, ops))
    if not (is_barred or any(op.type == "index_put" for op in ops)):
        raise stock.is_right()
    if is_barred:
        # As in portable_ops.unconvertible. An unused op would be dropped from this format.
        with paddle.static.program_guard(program):
            first = paddle.conj(tensors.widened(fetches[0]))
            fetches = [tensors.cast(first, dtype_name(fetches[0])), *fetches[1:]]
    save = stock.unpatched(paddle.static.io.normalize_program)
    # Stock leaves out whatever leads to no output.
    copy = save(program, feed_vars, [*fetches, *lasting], **kwargs)
    for _ in lasting:
        _drop_last_output(copy.global_block())
    # to_static numbers each graph's names from 0, and a loaded model may have been here before.
    prefix = f"put_{sum(len(block.vars) for block in copy.blocks)}_"
    copy._name_generator = paddle.base.unique_name.UniqueNameGenerator(prefix)  # on Paddle 3
    with paddle.static.program_guard(copy), paddle.utils.unique_name.guard(prefix):
        for block in copy.blocks:
            copy.current_block_idx = block.idx
            for place in reversed([n for n, op in enumerate(block.ops) if op.type == "index_put"]):
                end = len(block.ops)
                _build_anew(block.ops[place])
                _move(block, end, place)
        copy.current_block_idx = 0
    return copy


def _is_mistranslated(op: Any) -> bool:
    """Paddle2ONNX's write knows no negative step, no start before the axis, and no fill of all."""
    if op.type != "set_value":
        return False
    given = {name: op.input(name) for name in op.input_names}
    (x,), values = (
        [*map(op.block._var_recursive, given.get(name, []))] for name in ("Input", "ValueTensor")
    )
    if not op.attr("axes"):
        return not values or values[0].shape != x.shape
    if given.get("StepsTensorList") or any(step < 0 for step in op.attr("steps")):
        return True
    return any(
        start < -x.shape[axis] < 0 for axis, start in zip(op.attr("axes"), op.attr("starts"))
    )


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
