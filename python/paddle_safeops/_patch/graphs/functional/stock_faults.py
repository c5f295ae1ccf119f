"""Mends the faults of stock's graphs that need no write to show."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle

from ...._aliasing.graph_writes import comes_from_outside
from .. import pir_ops, stock
from ..pir_ops import DETACH, IF, WHILE, name_of

_WITH_EFFECTS = ("assert", "print", "py_func")


def separate_detached(block: Any) -> None:
    """The last user of a tensor or of its ``detach()`` may overwrite both, even for the caller."""
    ops = list(pir_ops.all_in(block))
    detached = [(place, op) for place, op in enumerate(ops) if name_of(op) == DETACH]
    places = {op.id(): place for place, op in enumerate(ops if detached else ())}
    for place, op in detached:
        x = op.operand_source(0)
        is_used_later = any(places.get(y.id(), place + 1) > place for y in x.all_used_ops())
        users = op.result(0).all_used_ops()
        if any(map(_may_overwrite, users)) if comes_from_outside(x) else is_used_later:
            paddle.pir.set_insertion_point(op)
            copy = paddle.assign(x)
            copy.stop_gradient = op.result(0).stop_gradient
            pir_ops.replace(op, [copy])


def _may_overwrite(op: Any) -> bool:
    """Or hand its operand on to an op that does."""
    name = name_of(op).rstrip("_")
    return name in ("yield", WHILE, "share_data") or hasattr(paddle._C_ops, f"{name}_")


def separate_loop_inputs(block: Any, copy: Callable[[Any], Any]) -> None:
    """A loop frees the values that it starts from, or passes them on to be overwritten."""
    ops = list(pir_ops.all_in(block))
    places = {op.id(): place for place, op in enumerate(ops)}
    for place, op in enumerate(ops):
        first = place - sum(1 for inner in op.blocks() for _ in pir_ops.all_in(inner))
        for operand in op.operands()[1:] if name_of(op) == WHILE else ():
            x = operand.source()
            users = [y for y in x.all_used_ops() if y != op and name_of(y) != "assign_out_"]
            is_needed = _is_callers(x) or any(places.get(y.id(), -1) >= first for y in users)
            if stock.is_dense(x) and is_needed:
                paddle.pir.set_insertion_point(op)
                operand.set_source(copy(x))


def separate_passed_on(block: Any, copy: Callable[[Any], Any]) -> None:
    """A result's last user may overwrite it, and with it whatever the block has passed on."""
    ops = list(pir_ops.all_in(block))
    places = {op.id(): place for place, op in enumerate(ops)}

    def outlives(x: Any, branch: Any) -> bool:
        if name_of(branch) == WHILE or _is_callers(x):
            return True
        around = branch.get_parent_block()
        while around != x.block:
            if name_of(around.parent_op) == WHILE:  # whose next pass needs it again
                return True
            around = around.parent_op.get_parent_block()
        return any(
            places.get(y.id(), -1) > places[branch.id()]
            for y in x.all_used_ops()
            if not _overwrites(y, x)
        )

    for op in ops:
        for inner in op.blocks() if name_of(op) in (IF, WHILE) and op.num_results() else ():
            paddle.pir.set_insertion_point(end := inner.back())
            given = set()
            for operand in end.operands()[name_of(op) == WHILE :]:
                if not stock.is_dense(x := operand.source()):
                    continue
                if x.hash() in given or (x.block != inner and outlives(x, op)):
                    operand.set_source(copy(x))
                given.add(x.hash())


def _is_callers(x: Any) -> bool:
    """Whether it is an input, a parameter or a buffer that must keep its values."""
    return comes_from_outside(x) and not any(_overwrites(op, x) for op in x.all_used_ops())


def _overwrites(op: Any, x: Any) -> bool:
    return name_of(op) == "assign_out_" and op.operand_source(1).is_same(x)


def drop_idle_branches(block: Any) -> None:
    """ONNX refuses one without results, and Paddle's passes for training trip over it."""
    for op in list(pir_ops.all_in(block)):
        if name_of(op) == IF and not op.num_results():
            names = [name_of(each) for inner in op.blocks() for each in pir_ops.all_in(inner)]
            names = [name for name in names if name not in ("assign_value_", DETACH)]
            if not any(name.endswith("_") or name in _WITH_EFFECTS for name in names):
                pir_ops.erase(op)


def separate_yields(block: Any) -> None:
    """A branch's gradient goes astray for a result that it did not make, or that it also uses."""
    for op in list(pir_ops.all_in(block)):
        for inner in op.blocks() if name_of(op) == IF and op.num_results() else ():
            paddle.pir.set_insertion_point(end := inner.back())
            for operand, result in zip(end.operands(), op.results()):
                if stock.is_tracked(result):
                    operand.set_source(paddle.assign(operand.source()))


def differentiate_block(
    append: Callable[..., Any], op: Any, inputs: Any, *arguments: Any, **options: Any
) -> Any:
    """A branch inside another gives no gradient to what the outer one has made.

    Stock looks those gradients up under the copies that the backward pass has of such tensors.
    """
    if name_of(op) == IF and (copies := options.get("control_flow_value_to_copyvalue_map")):
        originals = {copy.hash(): original for original, copy in copies.items()}
        inputs = list(inputs)
        for place in range(len(inputs)):
            while inputs[place].hash() in originals:
                inputs[place] = originals[inputs[place].hash()]
    return append(op, inputs, *arguments, **options)


def keep_gradient(set_type: Callable[[Any, Any], None], x: Any, kind: Any) -> None:
    """The first run of each graph sets this for its parameters, which empties their gradients."""
    gradient = x._grad_ivar()
    if gradient is None or gradient.is_selected_rows() != (kind.name == "SELECTED_ROWS"):
        set_type(x, kind)


def own_arguments(arguments_of: Callable[[Any], Any], owner: Any) -> Any:
    """Stock's objects point into a block's list, and its caches keep them after that is freed.

    pybind11 then hands one out for whatever value next passes through the same address.
    """
    given = arguments_of(owner)
    if isinstance(given, dict):
        return {name: x._clone() for name, x in given.items()}
    return [x._clone() for x in given]
