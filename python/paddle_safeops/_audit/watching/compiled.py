"""Runs the functions of to_static eagerly, where their lines show, and has their graphs tried."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import paddle
from paddle.jit.dy2static import program_translator

from ..._patch import routing
from ..._patch.graphs import replacing
from . import graph_trial
from .sampling import pattern_of
from .watcher import Watcher

#: For each function and pattern of arguments that has been tried, whether it can run eagerly.
_tried: weakref.WeakKeyDictionary[Any, dict[object, bool]] = weakref.WeakKeyDictionary()
#: A trial takes as long as a trace.
_MOST_PATTERNS = 4


def install(undo: ExitStack) -> None:
    undo.callback(_tried.clear)
    replacing.wrap(program_translator.StaticFunction, "__call__", _call, undo)


def _call(stock: Callable[..., Any], function: Any, /, *arguments: Any, **options: Any) -> Any:
    watcher = routing.observer
    is_compiled = function._program_trans.enable_to_static and not function.is_property
    if not (isinstance(watcher, Watcher) and is_compiled and paddle.in_dynamic_mode()):
        return stock(function, *arguments, **options)
    # to_static takes arrays for tensors.
    arguments, options = graph_trial.as_tensors((arguments, options))
    tried = _tried.setdefault(function, {})
    key = pattern_of([*arguments, *options.values()]), *options, function._is_train_mode()
    verdict = None
    if key not in tried and len(tried) < _MOST_PATTERNS:
        run = functools.partial(graph_trial.judge, function, arguments, options)
        verdict = watcher.apart(run)
        tried[key] = verdict.unchecked != graph_trial.NOT_EAGER
        if tried[key]:
            _ready_for_export(function, arguments, options)
    code = getattr(inspect.unwrap(function.dygraph_function), "__code__", None)
    site = (code.co_filename, _line_of_def(code), "", 0) if code else ("<unknown>", 0, "", 0)
    watcher.count_graph(site, getattr(code, "co_name", "function"), verdict)
    if not tried.get(key, all(tried.values())):
        return stock(function, *arguments, **options)
    return function._call_dygraph_function(*arguments, **options)


def _ready_for_export(function: Any, arguments: Any, options: dict[str, Any]) -> None:
    """Without an input_spec, jit.save goes by the function's last call."""
    spec = function._function_spec
    arguments, options = spec.unified_args_and_kwargs(arguments, options)
    specs, keywords = spec.args_to_input_spec(arguments, options)
    if isinstance(function, program_translator.SymbolicStaticFunction):
        function.last_call_input_spec = specs
        return

    def traced_first(*given: Any, **named: Any) -> Any:
        del function.concrete_program_specify_input_spec
        function.get_concrete_program(*specs, **keywords, is_train=function._is_train_mode())
        return function.concrete_program_specify_input_spec(*given, **named)

    # Only then, since a trace runs the function's Python once more.
    function.concrete_program_specify_input_spec = traced_first


@functools.cache
def _line_of_def(code: Any) -> int:
    """A code object starts at its first decorator."""
    try:
        source, first = inspect.getsourcelines(code)
    except OSError:
        return int(code.co_firstlineno)
    return first + next((n for n, text in enumerate(source) if "def " in text), 0)
