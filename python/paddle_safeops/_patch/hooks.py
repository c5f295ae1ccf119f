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

from .._runtime.library import native
from .families import Op
from .routing import route


def install(op: Op, undo: ExitStack) -> None:
    if op.gate:
        return _replace_behind_gate(op, op.gate, undo)
    if op.owner is paddle.Tensor:
        return _replace_method(op, undo)
    # Paddle's decorators stay in front, and go on translating keyword aliases.
    name = op.builder or op.name
    function: Any = inspect.unwrap(getattr(op.owner, name, _forward))
    function = getattr(function, "__globals__", {}).get(op.worker, function)
    if _is_paddles(function) and not function.__closure__ and _takes_our_arguments(op, function):
        _replace_body(op, function, undo)
    else:
        message = f"patch: {op.owner.__name__}.{name} is not Paddle's own, so it stays as it is"
        warnings.warn(message, stacklevel=3)


def _is_paddles(function: object) -> bool:
    return isinstance(function, FunctionType) and (
        function.__globals__.get("__name__", "").startswith("paddle.")
    )


def _takes_our_arguments(op: Op, function: FunctionType) -> bool:
    """A builder is private to Paddle, which may change it in any release."""
    if not (op.builder and op.in_graph):
        return True
    return list(inspect.signature(function).parameters) == list(
        inspect.signature(op.in_graph).parameters
    )


def _replace_method(op: Op, undo: ExitStack) -> None:
    name = op.name
    if name in ("getitem", "setitem"):
        # Where another library has wrapped the operator, go in below its wrapper.
        untouched = _is_paddles(getattr(paddle.Tensor, f"__{name}__"))
        # So too on Python 3.13, which goes on calling the old __getitem__ of a much changed class.
        may_go_stale = name == "getitem" and sys.version_info >= (3, 13)
        name = f"__{name}__" if untouched and not may_go_stale else f"_{name}_dygraph"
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
    shown = {"__wrapped__": stock, "__signature__": inspect.signature(stock)}
    function.__dict__ = vars(function) | shown


def _forward(*arguments: Any, _route: Callable[..., Any], **options: Any) -> Any:
    # This code runs with the globals of a module of Paddle's, so it uses none.
    return _route(*arguments, **options)
