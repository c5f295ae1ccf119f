"""Readies a copy of a finished PIR graph for the Predictor and for converters, as it is saved."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle

from ...._tensors import dtype_name
from .. import pir_ops, stock
from ..functional import in_place, pir_trace, static_mode
from ..pir_ops import name_of
from . import portable_ops, portable_scatters, portable_slices, serving

#: Beside those that are restated, the ops for which a graph is looked at.
_WRITES = {
    *("set_value_", "set_value_with_tensor_", "increment_", "assign_out_"),
    *("index_add", "masked_fill", pir_ops.IF, pir_ops.WHILE, pir_ops.DETACH),
}


def output_vars(listed: Callable[..., Any], outputs: Any, spec: Any, *rest: Any) -> Any:
    """Stock saves a tensor that the model returns twice as one output."""
    distinct = listed(outputs, spec, *rest)
    kinds = paddle.static.Variable, paddle.pir.Value
    return distinct if spec else [x for x in paddle.utils.flatten(outputs) if isinstance(x, kinds)]


def normalize(program: Any, feed_vars: Any, fetch_vars: Any, **kwargs: Any) -> Any:
    feeds, fetches = (x if isinstance(x, list) else [x] for x in (feed_vars, fetch_vars))
    if not all(isinstance(x, paddle.pir.Value) for x in (*feeds, *fetches)):
        raise stock.is_right()  # which says what is wrong
    names = {name_of(op) for op in pir_ops.all_in(program.global_block())}
    is_plain = all(map(portable_ops.keeps_rank, fetches)) and not serving.lost_outputs(fetches)
    has_shared_writes = static_mode.has_shared_writes(program.global_block())
    if is_plain and not has_shared_writes and names.isdisjoint({*_WRITES, *_RESTATED}):
        raise stock.is_right()

    mapping = paddle.pir.IrMapping()
    program = program.clone(mapping)
    feeds, fetches = ([mapping.look_up(x) for x in each] for each in (feeds, fetches))
    block = program.global_block()
    with paddle.static.program_guard(program):
        paddle.pir.set_insertion_point_to_block_end(block)
        holder = pir_ops.hold(fetches)
        if has_shared_writes:
            static_mode.follow_writes(block)
        pir_trace.functionalise(block)
        serving.drop_write_backs_of_training(block, feeds)
        _restate(block)
        paddle.pir.set_insertion_point(holder)
        for operand in holder.operands():
            operand.set_source(portable_ops.without_axes(operand.source()))
        states = {op.operand_source(1).hash() for op in in_place.write_backs(block)}
        barriers = portable_ops.bar_state(holder, states - {x.hash() for x in feeds})
        serving.prepare(block, holder)
        fetches = holder.operands_source()
        pir_ops.erase(holder)
    # Stock leaves out whatever leads to no output.
    lasting = [op.result(0) for op in in_place.write_backs(block)]
    save = stock.unpatched(paddle.static.pir_io.normalize_pir_program)
    saved = save(program, feeds, [*fetches, *lasting, *barriers], **kwargs)
    for op in [op for op in saved.global_block().ops if name_of(op) == "fetch"][len(fetches) :]:
        pir_ops.erase(op)
    return saved


def _restate(block: Any) -> None:
    for op in [op for op in pir_ops.all_in(block) if name_of(op) in _RESTATED]:
        paddle.pir.set_insertion_point(op)
        if (result := _RESTATED[name_of(op)](op)) is not None:
            result.stop_gradient = op.result(0).stop_gradient
            pir_ops.replace(op, [result])


def _position(op: Any) -> Any:
    """Takes a 0-D integer out of oneDNN's hands, since the arithmetic of bounds may get it.

    oneDNN gives it an axis, and lets that arithmetic overwrite it. A reduction undoes both.
    """
    x, result = op.operand_source(0), op.result(0)
    if not stock.is_dense(x) or x.ndim or dtype_name(x) not in ("float32", "bool"):
        return None
    is_integer = dtype_name(result) in ("int32", "int64")
    return paddle.max(paddle.reshape(x.astype(result.dtype), [1])) if is_integer else None


#: Each builds what replaces the op's result, or changes the op and returns None.
_RESTATED: dict[str, Callable[[Any], Any]] = {
    "set_value": portable_slices.set_value,
    "set_value_with_tensor": portable_slices.set_value,
    "cast": _position,
    "slice": portable_slices.mend_slice,
    "strided_slice": portable_slices.mend_strided_slice,
    "gather": portable_scatters.gather,
    "masked_select": portable_scatters.masked_select,
    "scatter": portable_scatters.scatter,
    "put_along_axis": portable_scatters.put_along_axis,
    "index_put": portable_scatters.index_put,
    "broadcast_tensors": portable_scatters.broadcast_tensors,
    "assign_value_": portable_scatters.assign_value,
    "flip": portable_scatters.flip,
    "roll": portable_scatters.roll,
    **dict.fromkeys(["unsqueeze", "expand", "tile", "cumsum"], portable_ops.mend_rank),
    "scale": portable_ops.scale,
    "p_norm": portable_ops.p_norm,
    "rnn": portable_ops.rnn,
}
