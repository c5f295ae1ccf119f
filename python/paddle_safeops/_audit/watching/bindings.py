"""Watches the calls that only the kernel table serves, which knows nothing of Python's lines.

In eager mode they come through the kernel's namesake in ``paddle._C_ops``. A wrapper there changes
no answer. It shows the call to the watcher, and the worker repeats it with the table and without.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import paddle

from ..._native.library import native
from ..._native.records import records
from ..._patch import kernel_table, routing
from ..._patch.families import Op
from ..calls import op_of

_Function = Callable[..., Any]
_Watch = Callable[[routing.Observer, Op, tuple[Any, ...], dict[str, Any]], Any]

_wrappers = ExitStack()


def install(undo: ExitStack) -> None:
    undo.callback(remove)
    # A kernel without a record is there for speed alone, and stock's is right.
    replaced = {name for name, *_ in native.kernel_statuses(False) if op_of(name) in records()}
    guarded = {guard.kernel for guard in kernel_table.guards() if not guard.obstacle}
    for name in replaced | guarded:
        if hasattr(paddle._C_ops, name):
            _wrap(name, _every_call if name in replaced else _suspect_calls)


def remove() -> None:
    _wrappers.close()


def _wrap(name: str, watch: _Watch) -> None:
    binding = getattr(paddle._C_ops, name)
    op = Op(paddle._C_ops, name, binding)

    @functools.wraps(binding)
    def watched(*arguments: Any, **options: Any) -> Any:
        observer = routing.observer
        if observer and paddle.in_dynamic_mode() and not native.obstacle_to(*arguments):
            return watch(observer, op, arguments, options)
        return binding(*arguments, **options)

    def restore() -> None:
        # The patch wraps some of these too, and may have come or gone since.
        if getattr(paddle._C_ops, name) is watched:
            setattr(paddle._C_ops, name, binding)

    setattr(paddle._C_ops, name, watched)
    _wrappers.callback(restore)


def _every_call(
    observer: routing.Observer, op: Op, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    assert op.ours
    return observer.serve(op, op.ours, arguments, options)


def _suspect_calls(
    observer: routing.Observer, op: Op, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """A guard leaves an ordinary call to stock's kernel, so there is nothing to compare."""
    assert op.ours
    if native.has_empty(*arguments):
        return observer.serve(op, op.ours, arguments, options)
    try:
        return op.ours(*arguments, **options)
    except ValueError as error:
        refusal = error

    def refuse(*_: Any, **__: Any) -> None:
        raise refusal

    return observer.serve(op, refuse, arguments, options)
