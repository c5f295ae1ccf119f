"""Readies a copy of a finished PIR graph for the Predictor and for converters, as it is saved.

The graph that trains is not touched, so it keeps its cheap writes in place.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle

from ..._tensors import dtype_name
from . import pir_ops, portable_ops, portable_scatters, portable_slices, stock
from .pir_ops import name_of
from .versions import WRITES, Versions

#: The ops that give a changed copy of their first operand.
_SCATTERS = {
    *("set_value", "set_value_with_tensor", "index_add"),
    *("scatter", "put_along_axis", "masked_fill"),
}
#: Before Paddle 3.3, strided_slice may lack the others.
_USUAL_DTYPES = ("bool", "int32", "int64", "float32", "float64")


def normalize(program: Any, feed_vars: Any, fetch_vars: Any, **kwargs: Any) -> Any:
    feeds, fetches = (x if isinstance(x, list) else [x] for x in (feed_vars, fetch_vars))
    if not all(isinstance(x, paddle.pir.Value) for x in (*feeds, *fetches)):
        raise stock.is_right()  # which says what is wrong
    names = {name_of(op) for op in pir_ops.all_in(program.global_block())}
    if names.isdisjoint({*WRITES, *_SCATTERS, *_RESTATED}) and all(
        map(portable_ops.keeps_rank, fetches)
    ):
        raise stock.is_right()

    mapping = paddle.pir.IrMapping()
    program = program.clone(mapping)
    feeds, fetches = ([mapping.look_up(x) for x in each] for each in (feeds, fetches))
    block = program.global_block()
    with paddle.static.program_guard(program):
        paddle.pir.set_insertion_point_to_block_end(block)
        # An op that uses the results follows them as their ops are replaced.
        paddle.base.libpaddle.pir.cf_yield(fetches)
        holder = block.ops[-1]
        for op in [op for op in pir_ops.all_in(block) if name_of(op) in _RESTATED]:
            paddle.pir.set_insertion_point(op)
            if (result := _RESTATED[name_of(op)](op)) is not None:
                result.stop_gradient = op.result(0).stop_gradient
                pir_ops.replace(op, [result])
        Versions(block).rewrite()
        for op in list(pir_ops.all_in(block)):
            if name_of(op) in _SCATTERS:
                _give_own_copy(op)
        paddle.pir.set_insertion_point(holder)
        fetches = list(map(portable_ops.without_axes, holder.operands_source()))
        block.remove_op(holder)
    save = stock.unpatched(paddle.static.pir_io.normalize_pir_program)
    return save(program, feeds, fetches, **kwargs)


def _give_own_copy(op: Any) -> None:
    """The Predictor makes a scatter work in place if it sees no later use of the operand.

    It sees none for a result of oneDNN, which each use gets under a new name. No pass drops a
    strided_slice or lets it share storage, so that is safe to overwrite, as is a scatter's result.
    """
    x = op.operand_source(0)
    source = x.get_defining_op()
    if source is None or name_of(source) in _SCATTERS or not stock.is_dense(x):
        return
    if (stock.TAKES_ANY_BOUNDS or dtype_name(x) in _USUAL_DTYPES) and 0 < x.ndim <= stock.MAX_RANK:
        paddle.pir.set_insertion_point(op)
        copy = paddle._C_ops.strided_slice(x, [0], [0], [stock.MAX_BOUND], [1])
        copy.set_type(x.type())
        op.operand(0).set_source(copy)


def _position(op: Any) -> Any:
    """Takes a 0-D integer out of oneDNN's hands, since the arithmetic of bounds may get it.

    oneDNN gives it an axis, and lets that arithmetic overwrite it. A reduction undoes both.
    """
    x, result = op.operand_source(0), op.result(0)
    if not stock.is_dense(x) or x.ndim or dtype_name(x) not in ("float32", "bool"):
        return None
    is_integer = dtype_name(result) in ("int32", "int64")
    return paddle.max(paddle.reshape(x.astype(result.dtype), [1])) if is_integer else None


def _set_value(op: Any) -> Any:
    return portable_slices.set_value(op, op.operand_source(0), in_place=False)


#: Each builds what replaces the op's result, or changes the op and returns None.
_RESTATED: dict[str, Callable[[Any], Any]] = {
    "set_value": _set_value,
    "set_value_with_tensor": _set_value,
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
