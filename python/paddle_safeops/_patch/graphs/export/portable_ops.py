"""Restates the arithmetic and the recurrent layers that Paddle2ONNX gets wrong without a word.

A function that takes an op builds what replaces the op's result, or else changes the graph itself
and returns None.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle

from ...._tensors import dtype_name
from .. import pir_ops, stock, tensors
from ..pir_ops import name_of

#: These keep the rank that they are told.
_EXACT = ("reshape", "squeeze", "slice", "data", "parameter")


def keeps_rank(x: Any) -> bool:
    """Many ops give a 0-D result one axis. That shows in an output, or where axes are added."""
    return not stock.is_dense(x) or x.ndim > 0 or name_of(x.get_defining_op()) in _EXACT


def without_axes(x: Any) -> Any:
    return x if keeps_rank(x) else paddle.reshape(x, [])


def mend_rank(op: Any) -> None:
    op.operand(0).set_source(without_axes(op.operand_source(0)))


def scale(op: Any) -> Any:
    """Integers would pass through float32, which moves positions and ids beyond 2^24."""
    pir_ops.require(op, 2, "bias", "bias_after_scale")
    x, source = op.operand_source(0), op.operand_source(1).get_defining_op()
    if not stock.is_dense(x) or name_of(source) != "full" or not op.attrs()["bias_after_scale"]:
        return None
    numbers, dtype = (source.attrs()["value"], op.attrs()["bias"]), dtype_name(x)
    if dtype not in ("int32", "int64") or not all(float(n).is_integer() for n in numbers):
        return None
    factor, bias = (np.array(int(number)).astype(dtype) for number in numbers)
    if factor != 1:
        x = x * _number(factor)
    return x + _number(bias) if bias or factor == 1 else x


def p_norm(op: Any) -> Any:
    """The norm of a whole tensor would be taken along its last axis."""
    pir_ops.require(op, 1, "porder", "epsilon", "asvector")
    x, given = op.operand_source(0), op.attrs()
    if not given["asvector"] or x.ndim < 2:
        return None
    norm = paddle._C_ops.p_norm(x.flatten(), given["porder"], 0, given["epsilon"], True, False)
    return paddle.reshape(norm, op.result(0).shape)


def rnn(op: Any) -> None:
    """Of several layers, only the last would give its final state. Lengths would be ignored."""
    names = "dropout_prob", "is_bidirec", "input_size", "hidden_size", "num_layers", "mode", "seed"
    pir_ops.require(op, 5, *names, "is_test")
    x, states, weights, lengths, dropout_state = op.operands_source()
    if lengths.initialized():
        op.operand(3).set_source(unconvertible(lengths))
        return
    given, finals = op.attrs(), _entries(op.result(2))
    layers, directions = given["num_layers"], 1 + given["is_bidirec"]
    if layers == 1 or not given["is_test"] or all(final.use_empty() for final in finals):
        return

    states, weights = (each.get_defining_op().operands_source() for each in (states, weights))
    by_layer = []
    for layer in range(layers):
        first, end = layer * directions, (layer + 1) * directions
        # All the matrices come first and then all the biases, two of each for a direction.
        own = weights[2 * first : 2 * end] + weights[len(weights) // 2 :][2 * first : 2 * end]
        initial = [paddle.slice(state, [0], [first], [end]) for state in states]
        sizes = given["hidden_size"] * directions if layer else given["input_size"]
        options = given["is_bidirec"], sizes, given["hidden_size"], 1, given["mode"], 0, True
        x, _, state = paddle._C_ops.rnn(x, initial, own, None, dropout_state, 0.0, *options)
        by_layer.append(state)
    op.result(0).replace_all_uses_with(x)
    for final, parts in zip(finals, zip(*by_layer)):
        final.replace_all_uses_with(paddle.concat(parts))


def bar_state(holder: Any, buffers: set[int]) -> list[Any]:
    """An unused op that stops a conversion, if an output depends on one of the updated buffers.

    ONNX would start each request from their saved values. ``holder`` uses the outputs.
    """
    reached = set(buffers)
    for op in holder.get_parent_block().ops if buffers else ():
        inner = (each for block in op.blocks() for each in pir_ops.all_in(block))
        if any(x.hash() in reached for each in (op, *inner) for x in pir_ops.sources(each)):
            reached.update(x.hash() for x in op.results())
    is_stateful = any(x.hash() in reached for x in holder.operands_source())
    return [unconvertible(paddle.zeros([1]))] if is_stateful else []


def unconvertible(x: Any) -> Any:
    """A real ``x`` through an op that ONNX lacks, so that a wrong conversion fails instead."""
    return paddle._C_ops.conj(x)


def _number(value: np.ndarray[Any, Any]) -> Any:
    """Paddle2ONNX reads the value of a ``full`` as float32 too."""
    is_exact = abs(int(value)) <= 2**24
    return paddle.full([], int(value), value.dtype.name) if is_exact else tensors.constant(value)


def _entries(listed: Any) -> list[Any]:
    return [x for user in listed.all_used_ops() for x in user.results()]
