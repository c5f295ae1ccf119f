"""Reads and edits the ops of a finished PIR graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle

from ..._tensors import dtype_name
from . import stock, tensors

IF, WHILE, DETACH = "if", "while", "share_data_"
SET_VALUES = ("set_value", "set_value_with_tensor")


def name_of(op: Any) -> str:
    """Without the dialect. It is empty for None, which is what defines a loop's argument."""
    return "" if op is None else str(op.name().partition(".")[2])


def all_in(block: Any) -> Iterator[Any]:
    """With those of the branches and loops, each before the op that holds it."""
    for op in block.ops:
        for inner in op.blocks():
            yield from all_in(inner)
        yield op


def require(op: Any, operands: int, *attributes: str) -> None:
    if op.num_operands() != operands or not all(map(op.has_attr, attributes)):
        raise RuntimeError(
            f"export: this Paddle's {op.name()} has other arguments than the patch knows, so the "
            f"exported model might not give the eager answer. Export with a supported Paddle"
        )


def sources(op: Any) -> list[Any]:
    """Without the optional operands that are absent."""
    return [x for x in op.operands_source() if x is not None and x.initialized()]


def slot_of(argument: Any) -> int:
    """Its place among the arguments of its block."""
    return next(n for n, each in enumerate(argument.block.args()) if each.is_same(argument))


def known_integers(listed: Any) -> list[int] | None:
    op = listed.get_defining_op()
    return list(op.attrs()["value"]) if name_of(op) == "full_int_array" else None


def integers(listed: Any, count: int) -> list[Any]:
    """The entries of an operand such as ``starts``: integers if known, or else 0-D tensors."""
    if (known := known_integers(listed)) is not None:
        return known
    op = listed.get_defining_op()
    if (
        name_of(op) == "stack"
        and name_of(op := op.operand_source(0).get_defining_op()) == "combine"
    ):
        return [_integer(entry) for entry in op.operands_source()]
    flat = tensors.merge_leading(tensors.cast(listed, "int64"), listed.ndim)
    return [stock.read(flat, place) for place in range(count)]


def _integer(entry: Any) -> Any:
    x = entry
    while x.has_one_use():  # since another user may write to it
        op = x.get_defining_op()
        if name_of(op) == "full":
            return int(op.attrs()["value"])
        if name_of(op) != "reshape":
            break
        x = op.operand_source(0)
    return tensors.drop_axes(tensors.cast(entry, "int64"), range(entry.ndim))


def is_natural(x: Any) -> bool:
    """Whether an integer is known not to be negative, as the variable of ``for i in range(n)``."""
    op: Any = x.get_defining_op() if isinstance(x, paddle.pir.Value) else None
    name = name_of(op)
    if op is None:
        return isinstance(x, paddle.pir.Value) and _counts_upwards(x)
    if name == "full":
        return bool(op.attrs()["value"] >= 0)
    if name == "slice":  # another view could have been written to
        users = {name_of(user) for user in op.operand_source(0).all_used_ops() if user != op}
        return users <= {"shape", "shape64", "combine"} and is_natural(op.operand_source(0))
    if name == "arange":
        return is_natural(op.operand_source(0)) and is_natural(op.operand_source(2))
    keeps_sign = name in ("add", "multiply") or (name == "scale" and op.attrs()["bias"] >= 0)
    # Only one step back through arithmetic, so that a long chain takes no time.
    return keeps_sign and all(
        name_of(each.get_defining_op()) in ("full", "slice") and is_natural(each)
        for each in op.operands_source()
    )


def _counts_upwards(argument: Any) -> bool:
    """Whether it is the counter of a finished loop, which nothing but its own step changes."""
    body, loop = argument.block, argument.block.parent_op
    if name_of(loop) != WHILE or body.empty() or name_of(body.back()) != "yield":
        return False
    slot = slot_of(argument)
    step = yielded(loop, body)[slot].get_defining_op()
    return (
        name_of(step) == "scale"
        and step.operand_source(0).is_same(argument)
        and step.attrs()["bias"] >= 0
        and is_natural(step.operand_source(1))
        and is_natural(loop.operand_source(slot + 1))
        and not any(name_of(user).endswith("_") for user in argument.all_used_ops())
    )


def listed(entries: Sequence[Any]) -> Any:
    """The reverse of ``integers``."""
    if all(isinstance(entry, int) for entry in entries):
        return paddle._C_ops.full_int_array(list(entries), paddle.int64, paddle.CPUPlace())
    result = paddle.stack([tensors.scalar(entry) for entry in entries])
    result.stop_gradient = True
    return result


def constant_of(set_value: Any) -> Any:
    """What that op writes, as a tensor."""
    attributes, dtype = set_value.attrs(), dtype_name(set_value.result(0))
    array = np.array(attributes["values"]).astype("float32" if dtype == "bfloat16" else dtype)
    return tensors.cast(tensors.constant(array.reshape(attributes["shape"])), dtype)


def can_copy(x: Any) -> bool:
    """Before Paddle 3.3, strided_slice may lack the other dtypes."""
    is_usual = dtype_name(x) in ("bool", "int32", "int64", "float32", "float64")
    return (stock.TAKES_ANY_BOUNDS or is_usual) and 0 < x.ndim <= stock.MAX_RANK


def lasting_copy(x: Any, may_be_folded: bool = True) -> Any:
    """Unlike ``assign``, which the Predictor drops. It never folds what follows an assign_value."""
    ops, cpu = paddle._C_ops, paddle.CPUPlace()
    if can_copy(x):
        start = [0] if may_be_folded else ops.assign_value([1], paddle.int64, [0], cpu)
        copy = ops.strided_slice(x, [0], start, [stock.MAX_BOUND], [1])
    else:
        zero = ops.assign_value([], paddle.int64, [0], cpu)
        wide = tensors.widened(x) if may_be_folded else x
        copy = tensors.cast(paddle.where(zero == zero, wide, wide), dtype_name(x))
    copy.set_type(x.type())
    copy.stop_gradient = x.stop_gradient
    return copy


def hold(values: Sequence[Any]) -> Any:
    """An op that uses the values and does nothing, so that it follows them as they are replaced."""
    if not values:
        return listed([0]).get_defining_op()
    return paddle._C_ops.builtin_combine(list(values)).get_defining_op()


def erase(op: Any) -> None:
    op.get_parent_block().remove_op(op)


def replace(op: Any, results: Sequence[Any]) -> None:
    for old, new in zip(op.results(), results):
        old.replace_all_uses_with(new)
    erase(op)


@contextmanager
def inserting_before(op: Any) -> Iterator[None]:
    point = paddle.pir.get_current_insertion_point()
    paddle.pir.set_insertion_point(op)
    try:
        yield
    finally:
        paddle.pir.set_insertion_point(point)


def yielded(op: Any, block: Any) -> list[Any]:
    """What a block of a branch or loop gives for each result. A loop's condition is none."""
    return list(block.back().operands_source()[name_of(op) == WHILE :]) if op.num_results() else []


def either(condition: Any, if_so: Any, if_not: Any) -> Any:
    """Unlike ``where``, this copies nothing, and the two may differ in size."""
    pir = paddle.base.libpaddle.pir
    branch = pir.build_if_op(condition)
    for block, x in (branch.true_block(), if_so), (branch.false_block(), if_not):
        with block:
            pir.cf_yield([x])
    branch.update_output()
    (result,) = branch.results()
    result.stop_gradient = if_so.stop_gradient and if_not.stop_gradient
    return result


def carrying(op: Any, kept: Sequence[int], extra: Sequence[Any]) -> Any:
    """A branch or loop to go before ``op``, that takes its ops and gives ``extra`` as well.

    Of the op's own results it gives those that are ``kept``. Nothing uses its arguments yet.
    """
    pir = paddle.base.libpaddle.pir
    condition, *initial = op.operands_source()
    paddle.pir.set_insertion_point(op)
    is_loop = name_of(op) == WHILE
    if is_loop:
        new = pir.build_while_op(condition, [*(initial[slot] for slot in kept), *extra])
    else:
        new = pir.build_if_op(condition)
    blocks = [new.body()] if is_loop else [new.true_block(), new.false_block()]
    for old_block, block in zip(op.blocks(), blocks):
        body, results = list(old_block.ops), yielded(op, old_block)
        again = old_block.back().operands_source()[:1] if is_loop else []
        with block:
            pir.cf_yield([*again, *(results[slot] for slot in kept), *extra])
        if body and name_of(body[-1]) == "yield":
            erase(body.pop())
        for each in body:
            each.move_before(block.back())
    if not is_loop:
        new.update_output()
    return new.as_operation()
