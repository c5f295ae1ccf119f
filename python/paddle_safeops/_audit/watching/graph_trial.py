"""Compares stock's graph of a function with stock's eager answer.

The function is the script's, and cannot be sent to the worker. So each run is a fork of this
process, which leaves the script's tensors, buffers and random numbers as they are.
"""

from __future__ import annotations

import os
import pickle
import random
import resource
import signal
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle.jit.dy2static import program_translator
from paddle.utils import flatten, map_structure

from ..._patch import routing, unpatch
from ..._tensors import dtype_name
from ..calls import CRASH, REFUSAL, Verdict, as_numbers
from ..checking.comparison import Values, compare_named, summary
from . import bindings

NOT_EAGER = "a to_static function that cannot run eagerly"
_SECONDS = 300


class _Outcome(NamedTuple):
    #: The results, and what the inputs and the buffers hold afterwards, by their names in reports.
    values: dict[str, Values]
    is_random: bool = False
    error: str | None = None
    signal: int = 0


def as_tensors(given: Any) -> Any:
    if not any(isinstance(x, np.ndarray) for x in flatten(given)):
        return given  # whose lists and dicts the function may change
    return map_structure(lambda x: paddle.to_tensor(x) if isinstance(x, np.ndarray) else x, given)


def judge(function: Any, arguments: Any, options: dict[str, Any]) -> Verdict:
    if paddle.get_device() != "cpu" or paddle.distributed.get_world_size() > 1:
        return Verdict(unchecked="the graph of a to_static function, on a GPU or several ranks")
    is_eval = False

    def run(call: Callable[..., Any]) -> _Outcome:
        return _in_fork(lambda: _outcome(function, call, arguments, options, is_eval))

    eager = run(function._call_dygraph_function)
    if eager.is_random:  # as with dropout, which an export leaves out too
        is_eval = True
        eager = run(function._call_dygraph_function)
    if eager.error and not run(function).error:
        return Verdict(unchecked=NOT_EAGER)
    if eager.error or eager.signal or eager.is_random:
        return Verdict(unchecked="a to_static function that is random, or fails on stock")

    graph = run(function)
    if graph.signal in (signal.SIGALRM, signal.SIGKILL):
        return Verdict(unchecked="the graph of a to_static function took too long")
    if graph.signal:
        name = signal.Signals(graph.signal).name
        return Verdict(CRASH, f"stock's graph ends the process with {name}")
    if graph.error:
        return Verdict.quoting(REFUSAL, "stock's graph raises", graph.error)
    verdict = compare_named(eager.values, graph.values, "in stock's graph, ")
    if verdict.kind or not isinstance(function, program_translator.SymbolicStaticFunction):
        return verdict
    # The bytecode tracer leaves some code to eager mode, and jit.save none. Not every function is
    # meant for that, so only a wrong answer counts.
    whole = run(lambda *a, **k: _as_one_graph(function)(*a, **k))
    is_comparable = not (whole.error or whole.signal)
    where = "in the graph that stock would export, "
    return compare_named(eager.values, whole.values, where) if is_comparable else verdict


def _layer_of(function: Any) -> Any:
    return getattr(function, "class_instance", None) or getattr(function, "_class_instance", None)


def _as_one_graph(function: Any) -> Any:
    layer, code = _layer_of(function), function.dygraph_function
    bound = code if layer is None else code.__get__(layer)
    return program_translator.ASTStaticFunction(bound, **function._kwargs)


def _outcome(
    function: Any, call: Callable[..., Any], arguments: Any, options: Any, is_eval: bool
) -> _Outcome:
    layer = _layer_of(function)
    is_layer = isinstance(layer, paddle.nn.Layer)
    if is_eval and is_layer:
        layer.eval()
    before = _random_state()
    try:
        results = call(*arguments, **options)
    except Exception as error:
        return _Outcome({}, error=summary(error))
    named = {f"result {n}": x for n, x in enumerate(flatten(results))}
    named |= {f"input {n} afterwards": x for n, x in enumerate(flatten([arguments, options]))}
    named |= {f"the buffer {n}": x for n, x in (layer.named_buffers() if is_layer else ())}
    values = {
        name: Values(as_numbers(x.numpy(), dtype_name(x)), dtype_name(x))
        for name, x in named.items()
        if isinstance(x, paddle.Tensor) and x.is_dense() and (x._is_initialized() or 0 in x.shape)
    }
    return _Outcome(values, _random_state() != before)


def _random_state() -> bytes:
    state = paddle.get_rng_state()
    following = paddle.rand([2]).numpy()
    paddle.set_rng_state(state)
    return pickle.dumps((following, random.getstate(), np.random.get_state()))


def _in_fork(run: Callable[[], _Outcome]) -> _Outcome:
    with tempfile.TemporaryFile() as reply:
        if child := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            reply.seek(0)
            if status < 0:
                return _Outcome({}, signal=-status)
            return _Outcome({}, error="an exit") if status else _Outcome(*pickle.load(reply))
        try:
            _become_stock()
            pickle.dump(tuple(run()), reply)
            reply.flush()
            os._exit(0)
        finally:
            os._exit(1)


def _become_stock() -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    paddle.disable_signal_handler()
    for number in signal.SIGALRM, signal.SIGSEGV, signal.SIGABRT:
        signal.signal(number, signal.SIG_DFL)
    signal.alarm(_SECONDS)
    # The threads of OpenMP have not come along, and a parallel region would wait for them.
    paddle.base.core.set_num_threads(1)
    routing.observer = None
    bindings.remove()
    unpatch()
