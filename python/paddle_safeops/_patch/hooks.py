"""Puts a route in the place of one of Paddle's functions or methods, and takes it out again."""

from __future__ import annotations

import functools
import inspect
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from types import FunctionType
from typing import Any

import paddle

from .._native.library import native
from .._versions import is_newer
from . import lookup
from .conventions import StockOnly
from .families import Op
from .routing import route


def install(op: Op, undo: ExitStack) -> None:
    if op.gate:
        return _replace_behind_gate(op, op.gate, undo)
    if op.owner is paddle.Tensor:
        return _replace_method(op, undo)
    function = lookup.function_of(op, op.owner)
    if is_newer() and not op.builder:
        _replace_moved(op, undo)
        if lookup.is_moved(function):
            return None
    if lookup.has_own_body(function) and _takes_our_arguments(op, function):
        _replace_body(op, function, undo)
    else:
        name = f"{op.owner.__name__}.{op.builder or op.name}"
        warnings.warn(f"patch: {name} is not Paddle's own, so it stays as it is", stacklevel=4)


def _takes_our_arguments(op: Op, function: FunctionType) -> bool:
    """A builder is private to Paddle, which may change it in any release."""
    if not (op.builder and op.in_graph):
        return True
    return list(inspect.signature(function).parameters) == list(
        inspect.signature(op.in_graph).parameters
    )


def _replace_moved(op: Op, undo: ExitStack) -> None:
    """Serves each name under which Paddle has the op's function in C++, or a forwarder to it."""
    for function, owners in lookup.moved_functions(op).items():
        careful = _passing_aliases_on(op)
        if isinstance(function, FunctionType):
            _replace_body(careful, function, undo)
        else:
            _rebind(careful, function, owners, undo)


def _passing_aliases_on(op: Op) -> Op:
    """Such a function translates keyword aliases in C++, so a graph may see any of them."""
    lower, keywords = op.in_graph, set(lookup.our_signature(op).parameters)

    def in_graph(*arguments: Any, **options: Any) -> Any:
        if not (lower and keywords.issuperset(options)):
            raise StockOnly
        return lower(*arguments, **options)

    return op._replace(in_graph=in_graph) if lower else op


def _rebind(op: Op, stock: Callable[..., Any], owners: list[Any], undo: ExitStack) -> None:
    """A built-in function has no body to swap. A script's earlier import of it stays stock's."""
    function = FunctionType(_forward.__code__, vars(sys.modules["paddle.tensor"]))
    functools.update_wrapper(function, stock)
    function.__kwdefaults__ = {"_route": route(op, stock)}
    # For a name that is imported while the patch lasts.
    undo.callback(setattr, function, "__kwdefaults__", {"_route": stock})
    for owner in owners:
        undo.callback(setattr, owner, op.name, getattr(owner, op.name))
        setattr(owner, op.name, function)


def _replace_method(op: Op, undo: ExitStack) -> None:
    name = lookup.method_name(op)
    stock = getattr(paddle.Tensor, name)
    setattr(paddle.Tensor, name, functools.wraps(stock)(route(op, stock)))
    undo.callback(setattr, paddle.Tensor, name, stock)


def _replace_behind_gate(op: Op, gate: str, undo: ExitStack) -> None:
    """The gate is native, so that a call on dense tensors costs no more than without the patch."""
    stock = getattr(op.owner, op.name)
    gated = getattr(native, gate)(op.name, (route(op, stock), stock))

    # A built-in function does not bind to an instance.
    @functools.wraps(stock)
    def method(*arguments: Any, **options: Any) -> Any:
        return gated(*arguments, **options)

    setattr(op.owner, op.name, method if op.owner is paddle.Tensor else gated)
    undo.callback(setattr, op.owner, op.name, stock)


def _replace_body(op: Op, function: FunctionType, undo: ExitStack) -> None:
    """Changes what the function does, and keeps the object.

    That reaches every name for it at once: the Tensor method, `from paddle import nonzero` before
    or after, and Paddle's own callers such as `where`. to_static, which knows Paddle's functions by
    identity, goes on recognising it.
    """
    signature = inspect.signature(function)
    stock = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    stock.__kwdefaults__ = function.__kwdefaults__
    stock.__annotations__ = function.__annotations__
    # In this order, another thread can call the function between any two steps.
    for attribute, value in (
        ("__kwdefaults__", {**(stock.__kwdefaults__ or {}), "_route": route(op, stock)}),
        ("__code__", _forward.__code__),
    ):
        undo.callback(setattr, function, attribute, getattr(function, attribute))
        setattr(function, attribute, value)
    undo.callback(setattr, function, "__dict__", vars(function))
    shown = {"__wrapped__": stock, "__signature__": signature}
    function.__dict__ = vars(function) | shown


def _forward(*arguments: Any, _route: Callable[..., Any], **options: Any) -> Any:
    # This code runs with the globals of a module of Paddle's, so it uses none.
    return _route(*arguments, **options)
