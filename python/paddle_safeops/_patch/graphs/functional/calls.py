"""Runs a functional graph from eager mode, and leaves the caller's tensors as eager mode would."""

from __future__ import annotations

import copy
import functools
import inspect
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from paddle import Tensor
from paddle.utils import flatten, pack_sequence_as

from ...._tensors import is_tensor
from .. import pir_ops, recorded_calls, stock
from ..buffers import Buffer, adopt, stand_in
from . import stock_faults
from .in_place import InPlace, write_backs
from .results import Results, Retake

_KINDS = paddle.base.core.VarDesc.VarType
_DENSE = _KINDS.DENSE_TENSOR if hasattr(_KINDS, "DENSE_TENSOR") else _KINDS.LOD_TENSOR
_is_for_shapes = ContextVar("is_for_shapes", default=False)


@dataclass
class Traced:
    """What a trace hands to ``layer_for``, as an attribute of its graph."""

    program: Any
    results: Results
    needs_preparing: bool
    #: The keyword arguments with which the function was traced.
    options: dict[str, Any]
    buffers: list[Buffer]


def layer_for(build: Callable[..., Any], built: Any, from_method: bool = False) -> Any:
    """``build`` makes the object with which to_static runs a graph."""
    traced: Traced | None = getattr(built.main_program, "safeops_traced", None)
    if traced is None or _is_for_shapes.get():
        return build(built, from_method)
    results, changed = traced.results, built
    if not results.is_plain:
        changed = copy.copy(built)
        changed.main_program, changed.outputs = traced.program, [results.values]
    layer = build(changed, from_method)
    is_legacy = isinstance(traced.program, paddle.base.framework.Program)
    if traced.buffers or not results.is_plain or recorded_calls.differentiates_a_loop(layer):
        layer.__class__ = _with_results(layer.__class__)
        layer.safeops_call = _Call(built, traced, layer, from_method)
    if not is_legacy and (traced.needs_preparing or not results.is_plain):
        layer.add_hooker(_hook(len(results.write_backs), len(results.assigned)))
    return layer


def for_shapes_only(infer: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The bytecode tracer asks a graph that it never runs for the function's own outputs."""
    token = _is_for_shapes.set(True)
    try:
        return infer(*arguments, **options)
    finally:
        _is_for_shapes.reset(token)


@functools.cache
def _with_results(base: Any) -> type:
    class Layer(base):  # type: ignore[misc]
        def __call__(self, inputs: Any) -> Any:
            return super()._remove_no_value(self.safeops_call.run(super().__call__, inputs))

        def sot_call(self, inputs: Any) -> Any:
            return self.safeops_call.run(super().sot_call, inputs)

        def _remove_no_value(self, results: Any) -> Any:
            return results

    return Layer


def _hook(write_back_count: int, assigned_count: int) -> Any:
    """Stock calls it on the copies of the graph that it makes for training and for inference."""
    from paddle.jit.dy2static.pir_partial_program import PartialProgramLayerHook

    def erase_write_backs(block: Any, count: int) -> None:
        backs = write_backs(block)
        for op in backs[len(backs) - count :]:
            pir_ops.erase(op)

    def prepare(program: Any, results: list[Any], is_differentiated: bool) -> list[Any]:
        block = program.global_block()
        erase_write_backs(block, assigned_count)  # first, since the old states must stay whole
        with paddle.static.program_guard(program):
            holder = pir_ops.hold(results)
            stock_faults.separate_loop_inputs(block, paddle.assign)
            if is_differentiated:
                stock_faults.drop_idle_branches(block)
                stock_faults.separate_yields(block)
            else:
                InPlace(block).rewrite()
            stock_faults.separate_passed_on(block, paddle.assign)
        erase_write_backs(block, write_back_count)
        results = list(holder.operands_source())
        pir_ops.erase(holder)
        return results

    class Hook(PartialProgramLayerHook):  # type: ignore[misc]
        def before_append_backward(self, program: Any, results: list[Any]) -> Any:
            return program, prepare(program, results, not all(x.stop_gradient for x in results))

        def after_infer(self, runnable: Any) -> Any:
            prepare(runnable.program, [], False)
            return runnable

    return Hook()


class _Call:
    def __init__(self, built: Any, traced: Traced, layer: Any, from_method: bool) -> None:
        self._layer, self._results, self._outputs = layer, traced.results, built.outputs
        instance = built.inputs[:from_method]
        function = (
            built.function.__func__
            if from_method and inspect.ismethod(built.function)
            else built.function
        )
        self._function = functools.partial(function, *instance, **traced.options)
        inputs = [x for x in flatten(built.inputs[from_method:]) if is_tensor(x)]
        keys = list(map(stock.key_of, inputs))
        if isinstance(built.parameters, tuple):  # PIR has the graph's values beside the tensors
            self._parameters, values = map(list, built.parameters)
            keys += map(stock.key_of, values)
        else:
            self._parameters = list(built.parameters)
            keys += [x.name for x in self._parameters]
        #: Each input's place among the inputs and then the parameters, which include the buffers.
        self._places = {key: place for place, key in enumerate(keys)}
        if any(stock.key_of(b.target) not in self._places for b in self._results.write_backs):
            raise NotImplementedError(
                f"to_static: {built.function.__name__} writes to a tensor that it gets as a "
                f"keyword-only argument, which a graph is not fed. Give it a positional parameter"
            )
        self._written = [self._places[stock.key_of(b.target)] for b in self._results.write_backs]
        self._input_count = len(inputs)
        places = {id(x): place for place, x in enumerate(self._parameters)}
        #: Each with its place among the parameters.
        self._buffers = [
            (x, places[id(x.traced)]) for x in traced.buffers if id(x.traced) in places
        ]
        self._constants = {len(inputs) + place for x, place in self._buffers if x.is_constant}
        self._is_differentiated = not all(x.stop_gradient for x in self._results.values)
        self._is_plain = self._results.is_plain

    def run(self, run_graph: Callable[[Any], Any], inputs: Any) -> Any:
        if run_graph.__name__ == "sot_call":  # whose mode the whole function's call has settled
            is_recorded = self._layer.training and paddle.is_grad_enabled()
        else:
            is_recorded = recorded_calls.is_recorded(self._layer, inputs)
        parameters = self._current_parameters(is_recorded)
        trains_a_loop = is_recorded and recorded_calls.differentiates_a_loop(self._layer)
        if parameters is None or self._results.runs_eagerly or trains_a_loop:
            return self._run_eagerly(run_graph, inputs, is_recorded)
        if self._is_plain:
            return self._run_with(run_graph, inputs, parameters)

        inputs, flat = _as_tensors(inputs)
        outside = [*(x for x in flat if isinstance(x, Tensor)), *parameters]
        if self._written and not self._fits(outside):
            return self._run_eagerly(run_graph, inputs, is_recorded)
        if self._written and is_recorded and self._is_differentiated:
            copies = iter(self._with_copies(outside))
            flat = [next(copies) if isinstance(x, Tensor) else x for x in flat]
            inputs, parameters = pack_sequence_as(inputs, flat), list(copies)
        values = list(self._run_with(run_graph, inputs, parameters) or ())
        self._write_back(values, outside, is_recorded)
        for buffer, result in self._results.assigned:
            buffer.assign(values[result] if is_recorded else values[result].detach())
        return self._packed([self._output(each, values, outside) for each in self._results.outputs])

    def _current_parameters(self, is_recorded: bool) -> list[Tensor] | None:
        parameters = self._parameters
        found: dict[int, Tensor] = {}
        for buffer, place in self._buffers:
            x = buffer.current(is_recorded)
            if x is None or found.setdefault(place, x) is not x:
                return None
            if x is not parameters[place]:
                parameters = list(parameters) if parameters is self._parameters else parameters
                parameters[place] = x
        return parameters

    def _run_eagerly(self, run_graph: Callable[[Any], Any], inputs: Any, is_recorded: bool) -> Any:
        inputs, _ = _as_tensors(inputs)
        results = self._function(*([inputs] if run_graph.__name__ == "sot_call" else inputs))
        for buffer, _ in self._results.assigned:
            if isinstance(x := buffer.buffers.get(buffer.name), Tensor):
                buffer.assign(x if is_recorded else x.detach())
        return results

    def _with_copies(self, outside: list[Tensor]) -> list[Tensor]:
        """Of the tensors that it writes to, since the backward pass may read their old elements."""
        fed = list(outside)
        for place in self._written:
            fed[place] = outside[place].clone()
            fed[place].name = outside[place].name
            if place >= self._input_count and not fed[place].stop_gradient:
                # Stock does this to its parameters, and cannot give them a gradient otherwise.
                fed[place]._set_grad_type(_DENSE)
        return fed

    def _run_with(
        self, run_graph: Callable[[Any], Any], inputs: Any, parameters: list[Tensor]
    ) -> Any:
        if parameters is self._parameters:
            return run_graph(inputs)
        fed = {
            id(traced): x if x.name == traced.name else stand_in(x, traced.name)
            for traced, x in zip(self._parameters, parameters)
        }
        layer, known = self._layer, self._layer._params
        layer._params = [fed[id(x)] for x in known]
        try:
            return run_graph(inputs)
        finally:
            layer._params = known

    def _fits(self, outside: list[Tensor]) -> bool:
        """The graph takes each tensor that it writes to for apart from the others."""
        for back, place in zip(self._results.write_backs, self._written):
            if back.needs_dense and not outside[place].is_contiguous():
                return False
        storages = list(map(_storage, outside))
        counts = Counter(storages)
        return not any(
            other != place
            and storage == storages[place]
            and _may_meet(outside[place], outside[other])
            for place in self._written
            if counts[storages[place]] > 1
            for other, storage in enumerate(storages)
        )

    def _write_back(self, values: list[Tensor], outside: list[Tensor], is_recorded: bool) -> None:
        pairs = [(p, back.result) for p, back in zip(self._written, self._results.write_backs)]
        finals = {(_storage(outside[place]), result) for place, result in pairs}
        storages = {storage for storage, _ in finals}
        for number, x in enumerate(values if pairs else ()):
            if (storage := _storage(x)) in storages and (storage, number) not in finals:
                values[number] = x.clone()
        for place, result in pairs:
            x, final = outside[place], values[result]
            is_tracked = is_recorded and not (x.stop_gradient and final.stop_gradient)
            if x.shape != final.shape:
                paddle.assign(final.detach(), x)
            elif is_tracked and place < self._input_count and (x.stop_gradient or not x.is_leaf):
                x[...] = final
            elif is_tracked and place in self._constants:
                adopt(x, final)
            elif _storage(x) == _storage(final):
                x._bump_inplace_version()
            else:
                x.detach()[...] = final.detach()

    def _output(self, output: int | Retake, values: list[Tensor], outside: list[Tensor]) -> Tensor:
        if isinstance(output, int):
            return values[output]
        source, key = output.source, stock.key_of(output.outside)
        x = outside[self._places[key]][...] if source is None else values[source]
        for view, is_detached, history in output.steps:
            x = view.with_operands(lambda operand: values[operand.number]).read(x)
            x = x.detach() if is_detached else x
            if history is not None and not values[history].stop_gradient:
                x[...] = values[history]
        return x

    def _packed(self, tensors: list[Tensor]) -> Any:
        if self._outputs is None:
            return None
        taken = iter(tensors)
        flat = [next(taken) if _is_of_graph(x) else x for x in flatten(self._outputs)]
        outputs = pack_sequence_as(self._outputs, flat)
        return outputs[0] if len(outputs) == 1 else outputs


def _as_tensors(inputs: Any) -> tuple[Any, list[Any]]:
    """A graph takes arrays too. Gives them nested and flat."""
    flat = flatten(inputs)
    if not any(isinstance(x, np.ndarray) for x in flat):
        return inputs, flat
    flat = [paddle.to_tensor(x) if isinstance(x, np.ndarray) else x for x in flat]
    return pack_sequence_as(inputs, flat), flat


def _is_of_graph(x: Any) -> bool:
    return is_tensor(x) and not isinstance(x, Tensor)


def _storage(x: Tensor) -> int:
    """Its address. One without elements shares nothing."""
    has_storage = x.is_dense() and x._is_initialized() and 0 not in x.shape
    return int(x.data_ptr() - x.offset) if has_storage else id(x)


def _may_meet(x: Tensor, other: Tensor) -> bool:
    if not (x.is_contiguous() and other.is_contiguous()):
        return True
    first, second = sorted((x, other), key=lambda each: each.offset)
    return bool(first.offset + first.size * first.element_size() > second.offset)
