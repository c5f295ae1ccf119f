"""Makes the writes and the outputs of a functional graph safe from the Predictor's passes."""

from __future__ import annotations

from typing import Any

import paddle

from ...._aliasing.graph_writes import comes_from_outside
from .. import pir_ops, stock
from ..functional import in_place, stock_faults
from ..pir_ops import name_of

_WITH_EFFECTS = ("assert", "print", "py_func")


def prepare(block: Any, holder: Any) -> None:
    """``holder`` is the op that holds the outputs."""
    _drop_idle_branches(block)
    _screen_buffers(block)
    _screen_yields(block)
    stock_faults.separate_loop_inputs(block, pir_ops.lasting_copy)
    reusing = in_place.InPlaceForExport(block)
    reusing.rewrite()
    stock_faults.separate_passed_on(block, pir_ops.lasting_copy)
    _keep_states_from_loops(block, reusing.lasting)
    _separate_results(block, holder, reusing.lasting)


def drop_write_backs_of_training(block: Any, feeds: list[Any]) -> None:
    """A program of static mode may also update tensors from its labels or its gradients."""
    fed = {x.hash() for x in feeds}
    unserved: set[int] = set()
    for op in block.ops:
        inner = (
            x for b in op.blocks() for each in pir_ops.all_in(b) for x in pir_ops.sources(each)
        )
        is_label = name_of(op) == "data" and op.result(0).hash() not in fed
        is_tainted = any(x.hash() in unserved for x in (*pir_ops.sources(op), *inner))
        if is_label or is_tainted or name_of(op).endswith("_grad"):
            unserved.update(x.hash() for x in op.results())
    for op in in_place.write_backs(block):
        if op.result(0).hash() in unserved and op.result(0).use_empty():
            pir_ops.erase(op)


def _keep_states_from_loops(block: Any, lasting: set[int]) -> None:
    """A loop takes the storage of what it starts from, and the write-back would fill another."""
    states = {op.operand_source(1).hash() for op in in_place.write_backs(block)}
    for op in [op for op in pir_ops.all_in(block) if name_of(op) == pir_ops.WHILE]:
        for operand, result in zip(op.operands()[1:], op.results()):
            if operand.source().hash() in states and result.hash() not in lasting:
                with pir_ops.inserting_before(op):
                    operand.set_source(pir_ops.lasting_copy(operand.source(), may_be_folded=False))


def _drop_idle_branches(block: Any) -> None:
    """ONNX refuses one without results."""
    for op in list(pir_ops.all_in(block)):
        if name_of(op) == pir_ops.IF and not op.num_results():
            names = [name_of(each) for inner in op.blocks() for each in pir_ops.all_in(inner)]
            names = [name for name in names if name != "assign_value_"]
            if not any(name.endswith("_") or name in _WITH_EFFECTS for name in names):
                pir_ops.erase(op)


def _screen_yields(block: Any) -> None:
    """A later op may overwrite a branch's result, and so the constant that it was folded into.

    And where a block gives one tensor twice, ONNX Runtime leaves one of the results unwritten.
    """
    varying = in_place.varying_values(block)
    for op in [op for op in pir_ops.all_in(block) if name_of(op) == "yield"]:
        is_loop, given = name_of(op.get_parent_block().parent_op) == pir_ops.WHILE, set()
        for number, x in list(enumerate(op.operands_source()))[is_loop:]:
            is_constant = x.get_defining_op() and x.hash() not in varying
            if stock.is_dense(x) and (is_constant or x.hash() in given):
                _give_copy(op, number, may_be_folded=False)
            given.add(x.hash())


def _screen_buffers(block: Any) -> None:
    """The Predictor would run an op once and for all if it only has buffers and constants."""
    backs = in_place.write_backs(block)
    varying = in_place.varying_values(block) if backs else set()
    for back in backs:
        buffer = back.operand_source(1)
        for op in buffer.all_used_ops():
            if op != back and not any(x.hash() in varying for x in op.results()):
                for number, x in enumerate(op.operands_source()):
                    if x.is_same(buffer):
                        _give_copy(op, number, may_be_folded=False)
    varying = in_place.varying_values(block) if backs else set()
    for back in backs:
        if back.result(0).hash() not in varying:
            _give_copy(back, 0, may_be_folded=False)


def _separate_results(block: Any, holder: Any, lasting: set[int]) -> None:
    """Gives a copy to each output, and each new value of a buffer, that would not arrive."""
    backs = in_place.write_backs(block)
    finals = {op.operand_source(0).hash() for op in backs}
    for op, number in (
        *((op, 0) for op in backs),
        *((holder, n) for n in range(holder.num_operands())),
    ):
        x = op.operand_source(number)
        is_final = x.hash() in finals and x.hash() in lasting and not comes_from_outside(x)
        if not is_final and _may_lie_in(x, lasting):  # which a write-back overwrites
            _give_copy(op, number, before=backs[0])
    fetched: dict[int, Any] = {}
    for number in lost_outputs(holder.operands_source()):
        x = holder.operand_source(number)
        paddle.pir.set_insertion_point(holder)
        # A copy of the last copy, since the Predictor merges equal ops.
        fetched[x.hash()] = pir_ops.lasting_copy(fetched.get(x.hash(), x))
        holder.operand(number).set_source(fetched[x.hash()])


def _may_lie_in(x: Any, storages: set[int]) -> bool:
    pending, seen = [x], set()
    while pending:
        if (x := pending.pop()).hash() in storages:
            return True
        op = x.get_defining_op()
        if op is not None and op.id() not in seen and (in_place.may_share(op) or op.num_regions()):
            seen.add(op.id())
            pending += pir_ops.sources(op)
            pending += [y for block in op.blocks() for y in pir_ops.yielded(op, block)]
    return False


def lost_outputs(fetches: list[Any]) -> list[int]:
    """The places of those that repeat another or an input, or that stock takes for their operand.

    It does that for ``x + number`` wherever ``x`` has a name.
    """
    lost, seen = [], set()
    for number, x in enumerate(fetches):
        op = x.get_defining_op()
        is_shifted = name_of(op) == "scale" and op.attrs()["bias"] != 0
        is_idle = name_of(op) == "scale" and in_place.may_share(op)  # and is dropped
        source = op.operand_source(0).get_defining_op() if is_idle else op
        is_input = name_of(source) == "data"  # which the Predictor may refuse
        if x.hash() in seen or is_input or (is_shifted and op.operand_source(0).has_name):
            lost += [number] * stock.is_dense(x)
        seen.add(x.hash())
    return lost


def _give_copy(op: Any, operand: int, may_be_folded: bool = True, before: Any = None) -> None:
    paddle.pir.set_insertion_point(before or op)
    op.operand(operand).set_source(pir_ops.lasting_copy(op.operand_source(operand), may_be_folded))
