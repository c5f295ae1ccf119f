"""Decides, call by call, between these kernels and stock's."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import paddle

from .._runtime.errors import DeviceMismatchError
from .._runtime.library import native
from .._runtime.requirements import paddle_is_before
from . import devices, report
from .conventions import StockOnly
from .families import Op
from .graphs.stock import warn_of_legacy_graphs

if TYPE_CHECKING:
    from .._audit.watching.watcher import Watcher

#: The audit in progress, if any.
watcher: Watcher | None = None


def route(op: Op, stock: Callable[..., Any]) -> Callable[..., Any]:
    """A function that counts each call, and serves it or passes it on."""
    build = _graph_route(op, stock)
    if op.builder:
        return build
    ours = op.ours or getattr(native, op.name)
    counts, is_eager = report.counts[op.name], paddle.in_dynamic_mode
    survey = native.survey if devices.has_accelerators() else None

    def routed(*arguments: Any, **options: Any) -> Any:
        if not is_eager():
            return build(*arguments, **options)
        reason = None
        if survey:
            everything = (*arguments, *options.values()) if options else arguments
            traits = survey(everything)
            reason = devices.reason_to_pass(traits, everything, op.follows_amp)
            if traits & devices.STARTS_PINNED and not reason and not op.in_place:
                arguments, options = _with_first(devices.to_current_gpu, arguments, options)
        if not reason:
            # Trying first keeps the usual call quick. An op that refuses has written nothing.
            try:
                if watcher is None:
                    result = ours(*arguments, **options)
                else:
                    result = watcher.serve(op, ours, arguments, options)
            except (StockOnly, TypeError, ValueError) as error:
                reason = refusal_reason(error, arguments, options)
                if not reason:
                    raise
            else:
                counts.served += 1
                return result
        counts.passed[reason] += 1
        if watcher:
            watcher.pass_on(f"left to stock: {reason}")
        return stock(*arguments, **options)

    return routed


def _graph_route(op: Op, stock: Callable[..., Any]) -> Callable[..., Any]:
    counts, is_2_6 = report.counts[op.name], paddle_is_before(3, 0)

    def build(*arguments: Any, **options: Any) -> Any:
        if watcher:
            watcher.pass_on("they build a graph")
        # Paddle 3 builds many of the ops that the lowering needs only in PIR.
        if op.in_graph and (is_2_6 or paddle.framework.in_pir_mode()):
            try:
                result = op.in_graph(*arguments, **options)
            except StockOnly:
                pass
            else:
                counts.served += 1
                return result
        elif op.in_graph:
            warn_of_legacy_graphs()
        counts.passed["static graph"] += 1
        return stock(*arguments, **options)

    return build


def _with_first(
    change: Callable[[Any], Any], arguments: tuple[Any, ...], options: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if arguments:
        return (change(arguments[0]), *arguments[1:]), options
    name = next(iter(options))
    return arguments, options | {name: change(options[name])}


def refusal_reason(
    error: Exception, arguments: tuple[Any, ...], options: dict[str, Any]
) -> str | None:
    """None if the call is at fault. Stock must not get that one: it might crash."""
    for tensor in devices.tensors_in([*arguments, *options.values()]):
        if tensor.is_dist():
            return "distributed tensor"
        if tensor.is_sparse() or tensor.is_selected_rows():
            return "sparse tensor"
        if not tensor._is_initialized() and 0 not in tensor.shape:
            return "uninitialised tensor"
    if isinstance(error, DeviceMismatchError):
        return "tensors on different devices"
    return str(error) if isinstance(error, StockOnly) else None
