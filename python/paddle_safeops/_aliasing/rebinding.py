"""Lets one tensor stand for another, in the code that to_static has rewritten.

That code looks up every variable that it loads in a map, which stock's ``x[i] = v`` fills.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import paddle

_MOVED = (AttributeError, ImportError, TypeError)


def rebind(x: Any, result: Any) -> bool:
    """False if there is no such map to tell."""
    if not paddle.base.dygraph.base.in_to_static_mode():
        return False
    try:
        table, key = _entry(x)
        table.add(paddle.static.default_main_program(), key, result)
    except _MOVED:
        return False
    return True


def forget(x: Any) -> None:
    with suppress(*_MOVED, KeyError):
        table, key = _entry(x)
        translator = paddle.jit.dy2static.program_translator
        table.params_dict[translator._program_hash(paddle.static.default_main_program())].pop(key)


def in_loop(build: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Forgets what was rebound while a loop of PIR's was built.

    The map goes by addresses, and Paddle frees a loop's arguments as it finishes the loop. A later
    tensor at such an address would stand for another.
    """
    program = paddle.jit.dy2static.program_translator._program_hash(
        paddle.static.default_main_program()
    )
    before = list(_pir_map().params_dict.get(program, {}).items())
    try:
        return build(*arguments, **options)
    finally:
        _pir_map().params_dict.pop(program, None)
        for x, result in before:
            _pir_map().add(paddle.static.default_main_program(), x, result)


def _entry(x: Any) -> tuple[Any, Any]:
    if isinstance(x, paddle.static.Variable):
        return _legacy_map(), x.desc.id()
    return _pir_map(), x


def _legacy_map() -> Any:
    return paddle.jit.api.ProgramTranslator.get_instance()._inplace_map


def _pir_map() -> Any:
    try:
        module = importlib.import_module("paddle.jit.dy2static.parameter_recorder")
    except ImportError:
        module = importlib.import_module("paddle.jit.pir_dy2static.parameter_recorder")
    return module._global_inplace_map
