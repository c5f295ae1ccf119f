"""Puts a trace around each graph that to_static builds, in either of its modes."""

from __future__ import annotations

import importlib
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import paddle
from paddle.jit.dy2static import program_translator

from ...._aliasing import rebinding, trace
from ...._tensors import is_tensor
from .. import replacing, retracing, static_writes, stock
from ..export.pir import output_vars
from ..stock import is_differentiable
from . import call_stacks, calls, inputs, legacy_control, methods, static_mode, stock_faults
from .legacy_trace import LegacyTrace
from .pir_marks import Stopped
from .pir_trace import PirTrace
from .recording import Assigned, in_graph

_TRACER = "paddle.jit.sot"


def install(undo: ExitStack) -> None:
    inputs.install(undo)
    methods.install(undo)
    if hasattr(program_translator.ConcreteProgram, "from_func_spec"):
        _install_for_legacy_graphs(undo)
    if not stock.IS_2_6:
        _install_for_pir(undo)
    replacing.wrap(paddle.nn.Layer, "__setattr__", _set_attribute, undo)
    replacing.wrap(
        program_translator.SymbolicStaticFunction, "_perform_call", retracing.noting_mode, undo
    )
    replacing.wrap(paddle.Tensor, "_set_grad_type", stock_faults.keep_gradient, undo)
    replacing.wrap(paddle.jit.api, "_get_output_vars", output_vars, undo)
    if _TRACER in sys.modules:
        _install_in_tracer(undo)
    else:  # it takes a while to load, and most scripts never need it
        pending = [undo]

        def first_call(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
            with suppress(ImportError, IndexError):
                _install_in_tracer(pending.pop())
            return call(*arguments, **options)

        replacing.wrap(program_translator.SymbolicStaticFunction, "_perform_call", first_call, undo)


def _install_for_pir(undo: ExitStack) -> None:
    from paddle.autograd import ir_backward
    from paddle.jit.dy2static import pir_partial_program

    value = paddle.pir.Value
    methods.install_on(value, undo)
    replacing.wrap(paddle.base.executor, "_add_pir_fetch_ops", static_mode.add_fetches, undo)
    replacing.wrap(program_translator.ConcreteProgram, "pir_from_func_spec", _build, undo)
    replacing.wrap(pir_partial_program, "partial_program_from", calls.layer_for, undo)
    replacing.wrap(ir_backward, "append_backward_ops", stock_faults.differentiate_block, undo)
    if hasattr(program_translator, "check_view_api_used_by_inplace"):
        replacing.put(program_translator, "check_view_api_used_by_inplace", id, undo)
    replacing.wrap(ir_backward, "calc_gradient_helper", static_mode.gradients, undo)
    block, loop = paddle.pir.Block, paddle.base.libpaddle.pir.WhileOp
    for owner, name in (block, "args"), (block, "kwargs"), (loop, "block_arguments"):
        replacing.wrap(owner, name, stock_faults.own_arguments, undo)
    replacing.wrap(paddle.pir.Operation, "blocks", _blocks, undo)
    flag = vars(value)["stop_gradient"]

    def set_flag(x: Any, stops: bool) -> None:
        flag.fset(x, stops)
        if (tracing := trace.current()) and is_differentiable(x):
            tracing.mark(Stopped(bool(stops)), x)

    replacing.put(value, "stop_gradient", property(flag.fget, set_flag), undo)


def _blocks(blocks: Callable[[Any], Any], op: Any) -> Any:
    """Stock's iterator ends with a C++ exception, which takes most of a walk over a graph."""
    return blocks(op) if op.num_regions() else ()


def _install_for_legacy_graphs(undo: ExitStack) -> None:
    from paddle.jit.dy2static import partial_program

    methods.install_on(paddle.static.Variable, undo)
    replacing.wrap(paddle.static.Executor, "_check_fetch_list", static_writes.checked_fetches, undo)
    replacing.wrap(program_translator.ConcreteProgram, "from_func_spec", _build, undo)
    replacing.wrap(partial_program, "partial_program_from", calls.layer_for, undo)
    replacing.wrap(paddle.base.framework.Block, "append_op", _append_op, undo)
    replacing.wrap(paddle.static.Variable, "detach", _detach, undo)
    replacing.wrap(paddle.static.Variable, "clone", _clone, undo)
    replacing.wrap(paddle.static.nn, "cond", legacy_control.cond, undo)
    replacing.wrap(paddle.static.nn, "while_loop", legacy_control.while_loop, undo)


def _install_in_tracer(undo: ExitStack) -> None:
    def module(name: str) -> Any:
        return importlib.import_module(f"{_TRACER}.{name}")

    # It would point the caller's tensor at the graph's result, away from the tensor's views.
    graph = module("opcode_translator.executor.function_graph").FunctionGraph
    replacing.put(graph, "add_inplace_tensors", lambda graph, variable: None, undo)
    replacing.put(module("symbolic.interpreter").Interpreter, "api", _run_statement, undo)
    replacing.wrap(
        module("symbolic.compile_cache").FallbackWrapper, "__call__", retracing.by_grad_mode, undo
    )
    replacing.wrap(module("infer_meta"), "infer_meta_for_layer", calls.for_shapes_only, undo)
    executor = module("opcode_translator.executor.opcode_executor").OpcodeExecutorBase
    for opcode in "CALL_FUNCTION_EX", "DICT_MERGE", "DICT_UPDATE", "LIST_EXTEND":
        replacing.wrap(executor, opcode, retracing.guarding_unpacked, undo)
    for cache in "InferMetaCache", "LayerInferMetaCache":
        replacing.wrap(getattr(module("infer_meta"), cache)(), "key_fn", retracing.whole_key, undo)
    # These run eagerly, since the tracer would not see a new shape, and a graph no storage.
    config = module("utils.paddle_api_config")
    names = {*methods.RETARGETING, "as_strided", "view", "gcd_"}
    functions = {getattr(paddle, name) for name in names if hasattr(paddle, name)}
    known = getattr(config, "break_graph_functions", None)
    for breaks, ours in (
        (config.break_graph_tensor_method, names),
        (config.break_graph_set if known is None else known, functions),
    ):
        undo.callback(breaks.difference_update, ours - breaks)
        breaks.update(ours)
    # On 2.6 it lists a graph tensor's methods when it is imported, which may be before the patch.
    if (listed := getattr(config, "paddle_tensor_methods", None)) is not None:
        undo.callback(listed.__setitem__, slice(None), list(listed))
        listed[:] = config.get_tensor_methods()


def _run_statement(interpreter: Any, statement: Any, inputs: Any) -> Any:
    arguments, options = inputs
    if paddle.in_dynamic_mode() and statement.api is paddle.static.setitem:  # see calls.py
        x, index, value = arguments
        x[index] = value
        return x
    return methods.with_out(statement.api, *arguments, **options)


def _build(
    build: Callable[..., Any],
    func_spec: Any,
    input_spec: Any,
    input_kwargs_spec: Any,
    class_instance: Any,
    carried: Any = None,
    **options: Any,
) -> Any:
    tracing = PirTrace() if build.__name__.startswith("pir") else LegacyTrace()
    specs = func_spec, input_spec, input_kwargs_spec, class_instance
    with ExitStack() as undo:
        undo.callback(tracing.restore_buffers)
        with trace.using(tracing), ExitStack() as hooks:
            if isinstance(tracing, PirTrace):  # only now, since eager mode calls it often
                replacing.wrap(paddle.base.core, "_set_has_grad", _set_grad_mode, hooks)
                replacing.wrap(paddle.static.nn, "while_loop", rebinding.in_loop, hooks)
                call_stacks.install(hooks)
            else:
                given, modes = inputs.remember_first(func_spec, hooks), paddle.base.dygraph.base
                replacing.wrap(modes, "_set_grad_enabled", _set_grad_mode, hooks)
                replacing.wrap(modes, "is_grad_enabled", _grad_mode, hooks)
            replacing.wrap(paddle.nn.Layer, "__getattr__", tracing.read_attribute, hooks)
            if carried:
                tracing.carried, tracing.is_second = carried, True
                replacing.wrap(paddle.static.nn, "cond", tracing.cond, hooks)
                replacing.wrap(paddle.static.nn, "while_loop", tracing.while_loop, hooks)
            built = build(*specs, **options)
        if tracing.carried and not carried:
            tracing.restore_buffers()
            return _build(build, *specs, tracing.carried, **options)
        if isinstance(tracing, LegacyTrace):
            built.inputs = (*[class_instance] * (class_instance is not None), *given[0])
        undo.enter_context(trace.using(None))
        undo.enter_context(paddle.base.framework._dygraph_guard(None))
        undo.enter_context(paddle.static.program_guard(built.main_program, built.startup_program))
        if names := getattr(built, "name_generator", None):
            undo.enter_context(paddle.utils.unique_name.guard(names))
        is_between_breaks = str(built.function.__module__).startswith(_TRACER)
        assigned = tracing.assigned()
        _require_fixed_shapes(assigned)
        program, results = tracing.finish(built, assigned, is_between_breaks)
    buffers = list(tracing.buffers.values())
    # The graph has one value for a tensor that two attributes hold, as after `self.h = self.h0`.
    holders = Counter(id(each.traced) for each in buffers)
    is_shared = any(holders[id(each.traced)] > 1 for each, _ in results.assigned)
    results.runs_eagerly = tracing.retargets_outside or is_shared
    keywords = dict(input_kwargs_spec or {})
    built.main_program.safeops_traced = calls.Traced(
        program, results, tracing.needs_preparing, keywords, buffers
    )
    return built


def _require_fixed_shapes(assigned: list[Assigned]) -> None:
    """A call can leave the next one to eager mode, but an export cannot."""
    callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
    changed = [
        each for each in assigned if _is_read(each.old) and not stock.are_alike(each.old, each.new)
    ]
    if changed and any(
        code.co_name == "save" and code.co_filename == paddle.jit.api.__file__ for code in callers
    ):
        raise NotImplementedError(
            f"jit.save: the buffer {changed[0].buffer.name} gets another shape or dtype in each "
            f"call, which an export cannot follow. Make the state an input and an output"
        )


def _is_read(x: Any) -> bool:
    if isinstance(x, paddle.static.Variable):
        return any(
            x.name in op.input_arg_names for block in x.block.program.blocks for op in block.ops
        )
    return not x.use_empty()


def _set_grad_mode(set_mode: Callable[[bool], None], is_enabled: bool) -> None:
    set_mode(is_enabled)
    if tracing := trace.current():
        tracing.set_grad_mode(is_enabled)


def _grad_mode(mode: Callable[[], bool]) -> bool:
    """The older kind of graph has none of its own."""
    tracing = trace.current()
    return bool(tracing.is_grad_enabled if tracing else mode())


def _append_op(append: Callable[..., Any], block: Any, *arguments: Any, **options: Any) -> Any:
    tracing = trace.current()
    if options.get("type") == "fill_constant" and options["attrs"].get("value") == stock.MAX_BOUND:
        # The end of a slice. Translation to PIR rounds it to float32, and so out of int32.
        options["attrs"]["value"] = stock.MAX_BOUND - 127.0
    if "type" in options and tracing:
        return tracing.append_op(append, block, **options)
    if "type" in options and not paddle.in_dynamic_mode():
        return static_writes.append_op(append, block, **options)
    return append(block, *arguments, **options)


def _detach(detach: Callable[[Any], Any], x: Any) -> Any:
    tracing = trace.current()
    return tracing.detach(x) if tracing and stock.is_dense(x) else detach(x)


def _clone(clone: Callable[[Any], Any], x: Any) -> Any:
    """Stock's clone of a buffer counts as a buffer too. Its assign takes fewer dtypes."""
    is_buffer = trace.current() and stock.is_dense(x) and x.persistable
    return paddle.assign(x) if is_buffer else clone(x)


def _set_attribute(assign: Callable[..., None], layer: Any, name: str, value: Any) -> None:
    tracing = trace.current()
    is_buffer = tracing and is_tensor(vars(layer).get("_buffers", {}).get(name))
    if (
        is_buffer
        and stock.is_dense(value := in_graph(value))
        and (tracing.is_at_top() or stock.are_alike(getattr(layer, name), value))
    ):
        tracing.assign_buffer(layer, name, value)
    else:
        assign(layer, name, value)
