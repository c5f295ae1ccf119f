"""Makes the writes and the outputs of a functional graph safe from the Predictor's passes."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import paddle

from ...._aliasing.graph_writes import comes_from_outside
from .. import pir_ops, stock
from ..functional import in_place, stock_faults
from ..pir_ops import name_of

_IGNORED_ATTRIBUTES = "op_callstack", "struct_name", "stop_gradient", "origin_id"


def prepare(block: Any, holder: Any) -> None:
    """``holder`` is the op that holds the outputs."""
    stock_faults.drop_idle_branches(block)
    stock_faults.separate_detached(block)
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
    outputs = holder.operands_source()
    numbers = _value_numbers(outputs)
    fetched: dict[int, Any] = {}
    for place in lost_outputs(outputs):
        paddle.pir.set_insertion_point(holder)
        # A copy of the last copy, since the Predictor merges equal ops.
        copy = pir_ops.lasting_copy(fetched.get(numbers[place], outputs[place]))
        fetched[numbers[place]] = copy
        holder.operand(place).set_source(copy)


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
    lost, numbers = [], _value_numbers(fetches)
    for place, x in enumerate(fetches):
        op = x.get_defining_op()
        is_shifted = name_of(op) == "scale" and op.attrs()["bias"] != 0
        is_input = name_of(_without_idle_ops(x).get_defining_op()) == "data"  # which may be refused
        is_repeated = numbers.index(numbers[place]) < place
        if is_repeated or is_input or (is_shifted and op.operand_source(0).has_name):
            lost += [place] * stock.is_dense(x)
    return lost


def _value_numbers(values: list[Any]) -> list[int]:
    """Equal for those that the Predictor may merge, as the same ops on the same operands."""
    values = list(map(_without_idle_ops, values))
    if len({(name_of(x.get_defining_op()), str(x.type())) for x in values}) == len(values):
        return list(range(len(values)))
    numbers: dict[int, int] = {}
    known: dict[Any, int] = {}
    for op in values[0].block.ops:
        attributes = {}
        with suppress(NotImplementedError):  # as for complex numbers, which then all count as equal
            attributes = {k: v for k, v in op.attrs().items() if k not in _IGNORED_ATTRIBUTES}
        sources = tuple(numbers.get(_without_idle_ops(x).hash()) for x in pir_ops.sources(op))
        key = op.id() if op.num_regions() else (op.name(), str(attributes), sources)
        for slot, x in enumerate(op.results()):
            numbers[x.hash()] = known.setdefault((key, slot), len(known))
    return [numbers[x.hash()] for x in values]


def _without_idle_ops(x: Any) -> Any:
    """Those that the Predictor drops."""
    while name_of(op := x.get_defining_op()) in ("assign", "scale") and in_place.may_share(op):
        x = op.operand_source(0)
    return x


def _give_copy(op: Any, operand: int, may_be_folded: bool = True, before: Any = None) -> None:
    paddle.pir.set_insertion_point(before or op)
    op.operand(operand).set_source(pir_ops.lasting_copy(op.operand_source(operand), may_be_folded))
