"""Makes a write visible to the later uses of a tensor, in a graph that to_static builds.

to_static looks up every variable that the code loads in a map, which stock's ``x[i] = v`` fills.
"""

from __future__ import annotations

import importlib
from typing import Any

import paddle


def rebind(x: Any, result: Any) -> bool:
    """Let ``result`` stand for ``x`` from here on. False if there is no such map to tell."""
    if not paddle.base.dygraph.base.in_to_static_mode():
        return False
    try:
        if isinstance(x, paddle.static.Variable):
            table, key = _legacy_map(), x.desc.id()
        else:
            table, key = _pir_map(), x
        table.add(paddle.static.default_main_program(), key, result)
    except (AttributeError, ImportError, TypeError):
        return False
    return True


def _legacy_map() -> Any:
    return paddle.jit.api.ProgramTranslator.get_instance()._inplace_map


def _pir_map() -> Any:
    try:
        module = importlib.import_module("paddle.jit.dy2static.parameter_recorder")
    except ImportError:
        module = importlib.import_module("paddle.jit.pir_dy2static.parameter_recorder")
    return module._global_inplace_map
