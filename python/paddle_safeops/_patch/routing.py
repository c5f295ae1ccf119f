"""Decides, before each call, between these kernels and stock's.

Once a call is ours, its errors are the caller's to see. On a bad call, stock might crash.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Protocol

import paddle

from .._calls import results
from .._errors import KernelUnavailableError
from .._native.library import native
from .._versions import is_newer
from . import amp, error_classes, keywords, lookup, report
from .conventions import ONLY_STOCK_TAKES, StockOnly
from .families import Op

_Function = Callable[..., Any]


class Observer(Protocol):
    def serve(
        self, op: Op, ours: _Function, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        """Makes a call that is ours, and returns its result."""

    def pass_on(self, reason: str) -> None:
        """Hears of a call that no op of ours answers at once."""


#: Sees every call that reaches the patch.
observer: Observer | None = None


def route(op: Op, stock: _Function) -> _Function:
    """A function that counts each call, and serves it or passes it on."""
    build = _graph_route(op, stock)
    if op.builder:
        return build
    ours, declines = op.ours or getattr(native, op.binding or op.name), op.declines
    parameters = frozenset(lookup.our_signature(op).parameters if op.ours else ())
    counts, is_eager, obstacle_to = (
        report.counts[op.name],
        paddle.in_dynamic_mode,
        native.obstacle_to,
    )
    # Without any, AMP cannot be turned on either.
    has_accelerators = _has_accelerators()

    def with_aliases(*arguments: Any, **options: Any) -> Any:
        given = keywords.translated(op.name, options, parameters)
        if "out" in parameters or op.in_place:
            return ours(*arguments, **given)
        out = given.pop("out", None)  # which Paddle adds to each function that it moves to C++
        return results.into(op.name, out, ours(*arguments, **given))

    def obstacle_with_keywords(arguments: tuple[Any, ...], given: dict[str, Any]) -> str | None:
        # `out` may be a tensor without data.
        operands = given | {"out": None} if "out" in given else given
        reason: str | None = obstacle_to(*arguments, *operands.values())
        return reason or (declines and declines(*arguments, **given))

    def obstacle_with_aliases(arguments: tuple[Any, ...], options: dict[str, Any]) -> str | None:
        given = keywords.translated(op.name, options, parameters)
        if parameters.issuperset(given.keys() - {"out"}):
            return obstacle_with_keywords(arguments, given)
        return ONLY_STOCK_TAKES if is_newer() else None  # which may know more aliases than we do

    def routed(*arguments: Any, **options: Any) -> Any:
        if not is_eager():
            return build(*arguments, **options)
        if not options:
            serve, reason = ours, obstacle_to(*arguments) or (declines and declines(*arguments))
        elif parameters.issuperset(options):
            serve, reason = ours, obstacle_with_keywords(arguments, options)
        else:
            serve, reason = with_aliases, obstacle_with_aliases(arguments, options)
        if not reason:
            if observer:
                serve = functools.partial(_observed, observer, op, serve)
            try:
                if has_accelerators and amp.is_on():
                    result = _under_amp(op, serve, arguments, options)
                else:
                    result = serve(*arguments, **options)
            except KernelUnavailableError as refusal:
                # Only the op knows which kernels a call needs, as for a bound on a GPU. It asks
                # before it writes anything.
                reason = refusal.reason
            except (TypeError, ValueError, IndexError) as error:
                raise error_classes.widened(op.name, error) from error.__cause__
            else:
                counts.served += 1
                return result
        counts.passed[reason] += 1
        if observer:
            observer.pass_on(f"left to stock: {reason}")
        return stock(*arguments, **options)

    return routed


def _observed(by: Observer, op: Op, ours: _Function, /, *arguments: Any, **options: Any) -> Any:
    return by.serve(op, ours, arguments, options)


def _under_amp(
    op: Op, serve: _Function, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    def without_amp(*arguments: Any, **options: Any) -> Any:
        with amp.suspended():
            return serve(*arguments, **options)

    if op.name == "setitem":
        return amp.write(without_amp, *arguments)
    if name := amp.op_of_subscript(*arguments) if op.name == "getitem" else op.amp_name:
        arguments, options = amp.cast_inputs(name, arguments, options)
    return without_amp(*arguments, **options)


def _graph_route(op: Op, stock: Callable[..., Any]) -> Callable[..., Any]:
    counts = report.counts[op.name]

    def build(*arguments: Any, **options: Any) -> Any:
        if observer:
            observer.pass_on("they build a graph")
        if op.in_graph:
            try:
                result = op.in_graph(*arguments, **options)
            except StockOnly:
                pass
            except (TypeError, ValueError, IndexError) as error:
                if op.builder:
                    raise
                raise error_classes.widened(op.name, error) from error.__cause__
            else:
                counts.served += 1
                return result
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
