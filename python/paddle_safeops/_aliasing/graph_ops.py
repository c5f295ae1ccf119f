"""The ops of a finished graph in one form, from the legacy IR or from PIR."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import paddle

_BOUNDS = ("starts", "ends", "strides")


class GraphOp(NamedTuple):
    #: Without the dialect, and without the underscore of an op that works in place.
    name: str
    #: As keys, with the tensor that the op slices, reshapes or writes to first.
    inputs: list[Hashable]
    outputs: list[Hashable]
    op: Any


def key_of(x: Any) -> Hashable:
    """What tells a graph's tensor from the others. Its Python objects come and go."""
    key: Hashable = x.name if isinstance(x, paddle.static.Variable) else x.hash()
    return key


def ops_of(block: Any) -> Iterator[GraphOp]:
    """In the order in which they run. The legacy IR shows a branch or loop as one op."""
    for op in block.ops:
        if _is_legacy(op):
            first = [name for slot in ("Input", "X") for name in _slot(op, slot)]
            result = op.output("Out") if "Out" in op.output_names else []
            yield GraphOp(op.type, [*first, *op.input_arg_names], result, op)
            continue
        inputs, outputs = (list(map(key_of, each)) for each in (op.operands_source(), op.results()))
        yield GraphOp(op.name().partition(".")[2].rstrip("_"), inputs, outputs, op)
        for inner in op.blocks():
            yield from ops_of(inner)


def cuts_of(slicing: GraphOp) -> dict[int, slice]:
    """What a slice or strided_slice takes of each axis. Empty if a bound is in a tensor."""
    op = slicing.op
    if _is_legacy(op):
        if any("Tensor" in slot and _slot(op, slot) for slot in op.input_names):
            return {}
        axes, lists = op.attr("axes"), [op.attr(name) for name in _BOUNDS if op.has_attr(name)]
    else:
        makers = [bound.get_defining_op() for bound in op.operands_source()[1:]]
        if any(maker is None or maker.name() != "pd_op.full_int_array" for maker in makers):
            return {}
        axes, lists = op.attrs()["axes"], [maker.attrs()["value"] for maker in makers]
    # For a position of -1, stock slices -1:0.
    return {
        axis: slice(start, None if (start, end) == (-1, 0) else end, *step)
        for axis, start, end, *step in zip(axes, *lists)
    }


def _is_legacy(op: Any) -> bool:
    return isinstance(op, paddle.base.framework.Operator)


def _slot(op: Any, slot: str) -> list[str]:
    return list(op.input(slot)) if slot in op.input_names else []
