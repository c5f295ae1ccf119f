"""The way to the registered ops, which static graphs and saved models use."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Union

import numpy as np
import paddle
from paddle.base.data_feeder import convert_dtype
from paddle.base.layer_helper import LayerHelper
from paddle.utils.cpp_extension.extension_utils import parse_op_info

from .._native.library import load, native
from .._tensors import is_tensor

Integer = Union[int, "np.integer[Any]", paddle.Tensor]
Integers = Union[Sequence[Integer], "np.ndarray[Any, Any]", paddle.Tensor]
_Function = TypeVar("_Function", bound=Callable[..., Any])

#: Whether a call takes the eager bindings. The tests replace it to drive the registered ops.
is_eager: Callable[[], bool] = paddle.in_dynamic_mode

_PIR_VALUE = paddle.pir.Value
_MARKED_TYPE_ERROR = re.compile(r"TypeError: (.*?)(?: \(at |$)", re.MULTILINE)

# Paddle 2.6's bytecode tracer loses the defaults of keyword-only arguments in frames it rewrites.
if hasattr(paddle.base.core, "eval_frame_skip_file_prefix"):
    paddle.base.core.eval_frame_skip_file_prefix(
        (os.path.dirname(os.path.dirname(__file__)) + os.sep,)
    )


def public_op(function: _Function) -> _Function:
    """Make to_static call the function as it calls Paddle's own, without rewriting its code."""
    marker = getattr(paddle.jit, "marker", None)
    marked: _Function = (marker.unified if marker else paddle.jit.not_to_static)(function)
    return marked


def in_place_op(function: _Function) -> _Function:
    """As public_op, except that the bytecode tracer ends its graph and makes an eager call.

    It would otherwise go on using the argument as it was before the call.
    """
    marker = getattr(paddle.jit, "marker", None)
    marked: _Function = marker.unified(function, for_sot=False) if marker else public_op(function)
    return marked


def tensor(op: str, argument: str, value: Any) -> Any:
    if not is_tensor(value):
        raise TypeError(f"{op}: {argument} must be a Tensor, got {type(value).__name__}")
    return value


def constant(op: str, argument: str, value: Any) -> Any:
    """A tensor for an op without gradients, cut off so that the results need none."""
    return value if tensor(op, argument, value).stop_gradient else value.detach()


def known_now(op: str, argument: str, value: Any) -> Any:
    """An argument that shapes the graph, and so cannot wait for a static tensor's value."""
    entries = value if isinstance(value, (list, tuple)) else [value]
    if any(is_tensor(entry) and not isinstance(entry, paddle.Tensor) for entry in entries):
        raise TypeError(f"{op}: {argument} must be constant in a static graph, got a Tensor")
    return value


def integer_option(op: str, argument: str, value: Integer) -> int:
    """An integer that becomes an attribute of a registered op."""
    option: int = native.integer(op, argument, known_now(op, argument, value))
    return option


class IntegerLists:
    """Splits lists of integers and tensors into string attributes and the op's tensor input.

    glue/registered/registered_op.h describes the format.
    """

    def __init__(self, op: str) -> None:
        self._op = op
        self._tensors: list[Any] = []

    def _constants(self, argument: str, value: Integers) -> str:
        values = native.integers(self._op, argument, known_now(self._op, argument, value))
        return ",".join(map(str, values))

    def encode(self, argument: str, value: Any, length: int | None = None) -> str:
        """``length`` is how many entries to expect in a tensor whose size is not known yet."""
        if is_tensor(value):
            if min(value.shape, default=0) >= 0:
                length = int(np.prod(value.shape))
            if length is None:
                raise ValueError(
                    f"{self._op}: {argument} must have a known length, "
                    f"got a tensor of shape {value.shape}"
                )
            return self._refer_to(argument, value, length)
        if not isinstance(value, (list, tuple)):
            return self._constants(argument, value)
        return ",".join(
            self._refer_to(argument, entry, 1)
            if is_tensor(entry)
            else self._constants(argument, [entry])
            for entry in value
        )

    @property
    def tensors(self) -> list[Any] | None:
        return self._tensors or None

    def _refer_to(self, argument: str, value: Any, length: int) -> str:
        if length == 0:
            return ""
        dtype = convert_dtype(value.dtype)
        if "int" not in dtype or value.dtype == paddle.bfloat16:  # which Paddle calls uint16
            raise TypeError(f"{self._op}: {argument} must hold integers, got {value.dtype}")
        self._tensors.append(value)
        return f"?{length}"


def loses_gradient(x: Any) -> bool:
    """Paddle 3 takes a 0-D input for an absent one while it builds a backward graph."""
    return isinstance(x, _PIR_VALUE) and x.ndim == 0 and not x.stop_gradient


def all_or_no_gradients(*inputs: Any) -> list[Any]:
    """Paddle 2.6 cannot build a gradient op of which only some results are wanted."""
    aliases = list(inputs)
    if not all(each.stop_gradient for each in inputs):
        for number, each in enumerate(inputs):
            if each.stop_gradient and type(each) is paddle.static.Variable:
                aliases[number] = each.detach()
                aliases[number].stop_gradient = False
    return aliases


def call(op: str, *arguments: Any) -> Any:
    """Run or record ``safeops_<op>`` on its inputs and then its attributes, in their order."""
    load()
    if loses_gradient(arguments[0]):
        # Ops with a gradient only repeat such a tensor. setitem, which does more, brings none here.
        return _repeat_like(arguments[0], call(op, arguments[0].detach(), *arguments[1:]))
    outputs = (_run if paddle.in_dynamic_mode() else _record)(f"safeops_{op}", arguments)
    return outputs[0] if len(outputs) == 1 else outputs


def registered_function(name: str) -> Callable[..., Any]:
    """What cpp_extension.load would have generated for an op."""
    if name not in paddle.base.framework.OpProtoHolder.instance().op_proto_map:
        raise AttributeError(name)
    return lambda *arguments: call(name.removeprefix("safeops_"), *arguments)


def _repeat_like(scalar: Any, result: Any) -> Any:
    """As paddle.expand_as, whose gradient on 3.0 is zero where a size is not known yet."""
    if result.ndim == 0:
        return paddle.assign(scalar)
    lists = IntegerLists("broadcast_read")
    sizes = [paddle.shape(result)[axis] if n < 0 else n for axis, n in enumerate(result.shape)]
    shape = lists.encode("shape", sizes)
    return call("broadcast_read", scalar.reshape([1]), lists.tensors, shape)


def _run(name: str, arguments: Sequence[Any]) -> list[Any]:
    try:
        return list(paddle.base.core.eager._run_custom_op(name, *arguments))
    except ValueError as error:
        marked = _MARKED_TYPE_ERROR.search(str(error))
        if marked:
            raise TypeError(marked.group(1)) from None
        raise


def _record(name: str, arguments: Sequence[Any]) -> list[Any]:
    native.clear_inference_error()
    append = _append_pir_op if paddle.framework.in_pir_mode() else _append_legacy_op
    outputs, undo = append(name, arguments)
    try:
        native.raise_inference_error()
    except Exception:
        undo()
        raise
    return outputs


def _append_pir_op(name: str, arguments: Sequence[Any]) -> tuple[list[Any], Callable[[], None]]:
    outputs = list(paddle._C_ops._run_custom_op(name, *arguments))
    op = outputs[0].get_defining_op()
    return outputs, lambda: op.get_parent_block().remove_op(op)


def _append_legacy_op(name: str, arguments: Sequence[Any]) -> tuple[list[Any], Callable[[], None]]:
    inputs, attributes, output_names = parse_op_info(name)
    helper = LayerHelper(name)
    # The op's own inference corrects the dtype.
    outputs = {key: helper.create_variable(dtype="float32") for key in output_names}
    op = helper.append_op(
        type=name,
        inputs={key: value for key, value in zip(inputs, arguments) if value is not None},
        outputs=outputs,
        attrs=dict(zip(attributes, arguments[len(inputs) :])),
    )
    return list(outputs.values()), lambda: op.block._remove_op(op.idx)
