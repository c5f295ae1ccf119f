"""Keeps the graphs that to_static has built apart from those that it needs for other settings."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

import paddle
from paddle.jit.dy2static import program_translator

from . import recorded_calls, replacing

#: The bytecode tracer's caches, by their module.
_TRACER_CACHES = {
    "paddle.jit.sot.opcode_translator.executor.executor_cache": "OpcodeExecutorCache",
    "paddle.jit.sot.symbolic.compile_cache": "CompileSIRCache",
}
_families: set[str] = set()
_hooks = ExitStack()
_is_training = ContextVar("is_training", default=False)
#: What the caches held for other sets of families.
_shelved: dict[tuple[frozenset[str], type, str], Any] = {}


def install(family: str, undo: ExitStack) -> None:
    _switch(_families | {family})
    undo.callback(lambda: _switch(_families - {family}))


def _switch(families: set[str]) -> None:
    for owner, name in _caches():
        cache = getattr(owner, name)
        _shelved[frozenset(_families), type(owner), name] = cache
        shelved = _shelved.pop((frozenset(families), type(owner), name), None)
        setattr(owner, name, type(cache)() if shelved is None else shelved)
    if not families:
        _hooks.close()
    elif not _families:
        replacing.wrap(program_translator.CacheKey, "__hash__", _with_families, _hooks)
        replacing.wrap(program_translator.ProgramCache, "last", _built_again, _hooks)
        replacing.wrap(program_translator.ProgramCache, "__getitem__", _unless_thawed, _hooks)
    _families.clear()
    _families.update(families)


def _caches() -> Iterator[tuple[Any, str]]:
    """Those of rewritten code and of the bytecode tracer, whose keys leave no room for more."""
    for name in "_converted_static_func_caches", "_code_to_ast_caches":
        yield program_translator._FUNCTION_CACHE, name
    for module, name in _TRACER_CACHES.items():
        if singleton := getattr(sys.modules.get(module), name, None):
            yield singleton(), "cache"


def _with_families(stock: Callable[..., int], key: Any) -> int:
    """A graph that was traced under no_grad has no gradients, so that counts too."""
    return hash((stock(key), frozenset(_families), paddle.is_grad_enabled()))


def _unless_thawed(find: Callable[..., Any], cache: Any, key: Any) -> Any:
    found = find(cache, key)
    if not recorded_calls.has_thawed(found[1]):
        return found
    del cache._caches[cache._recent_key]
    return find(cache, key)


def noting_mode(call: Callable[..., Any], function: Any, *arguments: Any, **options: Any) -> Any:
    """Between breaks, every tensor that a part in ``eval()`` has made claims to need a gradient."""
    is_training = function._is_train_mode() or recorded_calls.need_gradients((*arguments, options))
    token = _is_training.set(is_training)
    try:
        return call(function, *arguments, **options)
    finally:
        _is_training.reset(token)


def by_grad_mode(call: Callable[..., Any], part: Any, *arguments: Any, **options: Any) -> Any:
    """The bytecode tracer keeps one graph for each part of a function, and asks for no other."""
    graphs, mode = vars(part).setdefault("safeops_graphs", {}), paddle.is_grad_enabled()
    if graphs:
        part.partial_program = graphs.get(mode)
    if part.partial_program and recorded_calls.has_thawed(part.partial_program):
        part.partial_program = None
    as_traced = part.is_training  # in eval(), it would give no gradients
    part.is_training = as_traced or (mode and _is_training.get())
    if part.partial_program:
        part.partial_program.training = part.is_training
    try:
        return call(part, *arguments, **options)
    finally:
        graphs[mode], part.is_training = part.partial_program, as_traced


def guarding_unpacked(run: Callable[..., Any], tracer: Any, instruction: Any) -> Any:
    """The bytecode tracer would reuse the graph of ``f(*args, **kwargs)`` for more arguments."""
    has_both = instruction.opname == "CALL_FUNCTION_EX" and instruction.arg & 1
    for depth in (1, 2) if has_both else (1,):
        unpacked = tracer.stack.peek[depth]
        if unpacked.tracker.is_traceable():
            tracer._graph.add_global_guarded_variable(unpacked)
    return run(tracer, instruction)


def whole_key(stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The bytecode tracer's key for a result's shape takes ``x[[0, 0]]`` for ``x[0, 0]``."""
    key = stock(*arguments, **options)
    return key and (key, _form((arguments, *options.values())), paddle.is_grad_enabled())


def _form(given: Any) -> Any:
    return (type(given), *map(_form, given)) if isinstance(given, (list, tuple)) else type(given)


def _built_again(stock: Callable[..., Any], cache: Any) -> Any:
    """jit.save, when it is given no input_spec, takes the graph of the last call."""
    if cache._recent_cache_key is not None:
        cache[cache._recent_cache_key]
    return stock(cache)
