"""Closes the routes on which Paddle would do the work of a patched op without its kernel."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

import paddle

from .._versions import paddle_is_before

_core = paddle.base.core

#: By family, the ops that the compiler CINN lowers to code of its own, which checks no position.
_COMPILED = {
    "slices": {"slice"},
    "indexing": {"slice", "gather", "gather_nd"},
    "gather_scatter": {"gather", "gather_nd", "flip", "split"},
}
#: By family, the gradients that Paddle decomposes into wrong formulas, as it does before CINN.
#: Those of the other ops are right, and higher orders in a graph need them.
_DECOMPOSED = {
    "indexing": {"index_put_grad"},
    "gather_scatter": {"index_put_grad", "put_along_axis_grad", "scatter_grad"},
}


def close(families: Collection[str], undo: ExitStack) -> None:
    def ops_in(table: dict[str, set[str]]) -> set[str]:
        return set().union(*(table.get(family, ()) for family in families))

    if compiled := ops_in(_COMPILED):
        denied = _flag("FLAGS_deny_cinn_ops")
        if denied is not None:
            names = ";".join(sorted({*filter(None, denied.split(";")), *compiled}))
            _set_flag("FLAGS_deny_cinn_ops", names, undo)
        # From 3.3 on, with this flag, a GPU's arithmetic misreads a reversed view, expand gives a
        # view whose rows share their memory, and index_put runs stock's kernel.
        if paddle.is_compiled_with_cuda() and _flag("FLAGS_use_stride_compute_kernel"):
            _set_flag("FLAGS_use_stride_compute_kernel", False, undo)
    for name in ops_in(_DECOMPOSED) - _core.prim_config.get("backward_blacklist", set()):
        op = name.removesuffix("_grad") if paddle_is_before(3, 0) else name
        _core._add_skip_comp_ops(op)
        undo.callback(_core._remove_skip_comp_ops, op)


def _flag(name: str) -> Any:
    """None in a Paddle that lacks it."""
    return _core.globals().get(name)


def _set_flag(name: str, value: Any, undo: ExitStack) -> None:
    undo.callback(paddle.set_flags, {name: _flag(name)})
    paddle.set_flags({name: value})
