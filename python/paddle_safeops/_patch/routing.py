"""Decides, call by call, between these kernels and stock's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import paddle
from paddle import Tensor

from .._errors import DeviceMismatchError, KernelUnavailableError
from .._native.library import native
from .._versions import paddle_is_before
from . import amp, report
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
    # Without any, AMP cannot be turned on either.
    has_accelerators = _has_accelerators()

    def serve(*arguments: Any, **options: Any) -> Any:
        if watcher is None:
            return ours(*arguments, **options)
        return watcher.serve(op, ours, arguments, options)

    def serve_without_amp(*arguments: Any, **options: Any) -> Any:
        with amp.suspended():
            return serve(*arguments, **options)

    def serve_under_amp(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if op.name == "setitem":
            return amp.write(serve_without_amp, *arguments)
        if name := amp.op_of_subscript(*arguments) if op.name == "getitem" else op.amp_name:
            arguments, options = amp.cast_inputs(name, arguments, options)
        return serve_without_amp(*arguments, **options)

    def routed(*arguments: Any, **options: Any) -> Any:
        if not is_eager():
            return build(*arguments, **options)
        reason = None
        if has_accelerators:
            reason = native.device_obstacle(
                (*arguments, *options.values()) if options else arguments
            )
        if not reason:
            # Trying first keeps the usual call quick. An op that refuses has written nothing.
            try:
                if has_accelerators and amp.is_on():
                    result = serve_under_amp(arguments, options)
                elif watcher is None:
                    result = ours(*arguments, **options)
                else:
                    result = serve(*arguments, **options)
            except (StockOnly, KernelUnavailableError, TypeError, ValueError) as error:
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


def _has_accelerators() -> bool:
    return bool(
        paddle.is_compiled_with_cuda()
        or paddle.is_compiled_with_xpu()
        or paddle.device.is_compiled_with_ipu()
        or paddle.device.get_all_custom_device_type()
    )


def _tensors_in(arguments: Iterable[Any]) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, Tensor):
            yield argument
        elif isinstance(argument, tuple):  # an index
            yield from _tensors_in(argument)


def refusal_reason(
    error: Exception, arguments: tuple[Any, ...], options: dict[str, Any]
) -> str | None:
    """None if the call is at fault. Stock must not get that one: it might crash."""
    if isinstance(error, KernelUnavailableError):
        return error.reason
    for tensor in _tensors_in([*arguments, *options.values()]):
        if tensor.is_dist():
            return "distributed tensor"
        if tensor.is_sparse() or tensor.is_selected_rows():
            return "sparse tensor"
        if not tensor._is_initialized() and 0 not in tensor.shape:
            return "uninitialised tensor"
    if isinstance(error, DeviceMismatchError):
        return "tensors on different devices"
    return str(error) if isinstance(error, StockOnly) else None
