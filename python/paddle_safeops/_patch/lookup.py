"""Finds what this Paddle has under the name of a patched op."""

from __future__ import annotations

import inspect
import sys
from collections import defaultdict
from types import FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

import paddle

from .. import _api
from .families import Op

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
#: Paddle's Python calls the functions in these with the arguments of the kernel.
_BINDINGS = ("paddle._C_ops", "paddle._legacy_C_ops", "paddle._pir_ops", "paddle.base.libpaddle")


def function_of(op: Op, owner: Any) -> Any:
    """What does the work, or None. Paddle's decorators stay in front, and translate aliases."""
    outermost: Any = getattr(owner, op.builder or op.name, None)
    function = inspect.unwrap(outermost)
    if is_built_in(function):  # which can be reached only by its name, and not behind a wrapper
        return outermost
    return getattr(function, "__globals__", {}).get(op.worker, function)


def method_name(op: Op) -> str:
    if op.name not in ("getitem", "setitem"):
        return op.name
    operator = getattr(paddle.Tensor, f"__{op.name}__", None)
    # Where another library has wrapped the operator, go in below its wrapper. So too on Python
    # 3.13, which goes on calling the old __getitem__ of a much changed class.
    may_go_stale = op.name == "getitem" and sys.version_info >= (3, 13)
    if is_built_in(operator) or (is_python(operator) and not may_go_stale):
        return f"__{op.name}__"
    return f"_{op.name}_dygraph"


def is_python(function: object) -> bool:
    """Whether it is Paddle's, and written in Python."""
    return isinstance(function, FunctionType) and (
        function.__globals__.get("__name__", "").startswith("paddle.")
    )


def has_own_body(function: Any) -> bool:
    return is_python(function) and not function.__closure__


def is_built_in(function: Any) -> bool:
    """Whether it is Paddle's, and written in C++."""
    if isinstance(function, (MethodDescriptorType, WrapperDescriptorType)):
        return issubclass(paddle.Tensor, function.__objclass__)
    return inspect.isbuiltin(function) and str(function.__module__).startswith("paddle.")


def is_moved(function: Any) -> bool:
    """Whether it is built in, or the ``f(*args, **kwargs)`` that Paddle puts in front of one."""
    if not has_own_body(function):
        return is_built_in(function)
    code = function.__code__
    return (
        bool(code.co_flags & inspect.CO_VARARGS) and not code.co_argcount + code.co_kwonlyargcount
    )


def moved_functions(op: Op) -> dict[Any, list[Any]]:
    """Each with the modules and classes that hold it under the op's name."""
    owners = defaultdict(list)
    # From 3.3, `paddle.tensor` is an object that stands in front of the module.
    modules = (sys.modules[name] for name in (op.owner.__name__, "paddle", "paddle.tensor"))
    for owner in dict.fromkeys([*modules, paddle.Tensor]):
        if is_moved(function := function_of(op, owner)):
            owners[function].append(owner)
    for function in filter(is_built_in, owners):
        owners[function] += [
            module
            for name, module in sys.modules.copy().items()
            if name.startswith("paddle.")
            and not name.startswith(_BINDINGS)
            and getattr(module, "__dict__", {}).get(op.name) is function
            and module not in owners[function]
        ]
    return owners


def our_signature(op: Op) -> inspect.Signature:
    """That of the newest Paddle that we know, and perhaps some keywords of our own."""
    ours = op.ours or op.in_graph
    assert ours
    signature = inspect.signature(ours)
    if is_variadic(signature) and not op.builder:  # it hands its arguments to the public op
        return inspect.signature(getattr(_api, op.name))
    return signature


def is_variadic(signature: inspect.Signature) -> bool:
    return any(parameter.kind in _VARIADIC for parameter in signature.parameters.values())
