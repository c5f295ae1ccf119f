"""Writes to views that stock would misplace: it computes on dense copies, and we write back.

That serves ``out=``, initializers, running statistics, and the in-place ops that stock gets wrong.
A call on whole tensors passes a native gate, and stays with stock.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import paddle
from paddle import Tensor
from paddle.nn import initializer

from ..._aliasing import trace
from ..._native.library import native
from ..._versions import paddle_is_before
from ..graphs import replacing
from ..graphs.functional.methods import with_out

_Function = Callable[..., Any]
_PIR_VALUE = () if paddle_is_before(3, 0) else paddle.pir.Value

#: By stock's op, the positions of the arguments that it writes to. Its other in-place ops make a
#: dense copy and write it back themselves.
_WRITTEN = {
    **dict.fromkeys(("cast_", "equal_", "not_equal_", "less_than_", "less_equal_"), (0,)),
    **dict.fromkeys(("greater_than_", "greater_equal_", "logical_and_", "logical_or_"), (0,)),
    **dict.fromkeys(("logical_xor_", "logical_not_", "abs_", "cumsum_"), (0,)),
    "where_": (1,),
    **dict.fromkeys(("batch_norm", "batch_norm_", "sync_batch_norm_"), (1, 2)),
}


def install(undo: ExitStack) -> None:
    ops = paddle._C_ops
    have_out = () if paddle_is_before(3, 2) else dir(paddle.base.core.eager.ops)
    if paddle.is_compiled_with_cuda():
        replacing.wrap(ops, "cast_", _casting, undo)
    names = {*_WRITTEN, *(name for name in have_out if "_" not in (name[0], name[-1]))}
    stocks = {name: op for name, op in vars(ops).items() if name in names and callable(op)}
    undo.callback(vars(ops).update, stocks)  # at once, since there are a thousand
    for name, stock in stocks.items():
        setattr(ops, name, _behind_gate(name, stock, _WRITTEN.get(name, ())))
    for module in paddle, paddle.linalg:
        for name, function in vars(module).copy().items():
            if inspect.isbuiltin(function):  # an alias that would pass by the gate
                namesake = vars(paddle).get(name if module is paddle.linalg else function.__name__)
                if namesake not in (None, function):
                    replacing.put(module, name, namesake, undo)
    if hasattr(Tensor, "apply_"):
        replacing.wrap(Tensor, "apply_", _applying, undo)
    kinds = [initializer.Initializer]
    for kind in kinds:
        kinds += kind.__subclasses__()
        if "__call__" in vars(kind):
            replacing.put(kind, "__call__", _initializing(kind.__call__, 1), undo)
    if eye_ := getattr(getattr(paddle.nn, "init", None), "eye_", None):
        replacing.put(paddle.nn.init, "eye_", _initializing(eye_, 0), undo)


def _behind_gate(name: str, stock: _Function, positions: Sequence[int]) -> Any:
    return native.if_part(name, (functools.partial(_densely, stock, positions), stock, *positions))


def _casting(stock: _Function, x: Any, dtype: Any) -> Any:
    """A GPU's allocation may have room for the new dtype, so stock overwrites what it reads."""
    if not isinstance(x, Tensor) or x.place.is_cpu_place() or native.obstacle_to(x):
        return stock(x, dtype)
    right = paddle._C_ops.cast(x.detach(), dtype)
    result = stock(x, dtype)
    native.setitem(result.detach(), ..., right)
    return result


def _applying(stock: _Function, *arguments: Any, **options: Any) -> Any:
    return _densely(stock, [0], *arguments, **options)


def _initializing(stock: _Function, position: int) -> _Function:
    """An initializer gives its tensor new storage, and autograd does not hear of it."""

    @functools.wraps(stock)
    def initialize(*arguments: Any, **options: Any) -> Any:
        keyword = next((key for key in ("param", "var", "tensor") if key in options), None)
        if keyword and len(arguments) == position:
            arguments += (options.pop(keyword),)
        targets = arguments[position : position + 1]
        if (tracing := trace.current()) and targets and isinstance(targets[0], _PIR_VALUE):
            if (new := stock(*arguments, **options)) is not None:  # it leaves its target alone
                tracing.write(targets[0], new)
            return None
        if not native.may_be_a_part(targets):
            return stock(*arguments, **options)
        with paddle.no_grad():
            return _densely(stock, [position], *arguments, **options)

    return initialize


def _densely(stock: _Function, positions: Sequence[int], /, *arguments: Any, **options: Any) -> Any:
    if not paddle.in_dynamic_mode():
        return with_out(stock, *arguments, **options)
    views: list[tuple[Tensor, Tensor]] = []  # each with its copy

    def copied(x: Any) -> Any:
        if isinstance(x, (list, tuple)):
            return type(x)(map(copied, x))
        if not native.may_be_a_part(x) or native.obstacle_to(x):
            return x
        views.append((x, x.clone()))
        return views[-1][1]

    def restored(x: Any) -> Any:
        if isinstance(x, (list, tuple)):
            return type(x)(map(restored, x))
        found = (view for view, copy in views if copy._is_shared_buffer_with(x))
        return next(found, x) if isinstance(x, Tensor) else x

    if "out" in options:
        options["out"] = copied(options["out"])
    result = stock(
        *(copied(x) if i in positions else x for i, x in enumerate(arguments)), **options
    )
    for view, copy in views:
        if (copy.shape, copy.dtype) == (view.shape, view.dtype):
            native.setitem(view, ..., copy)
        else:  # the storage has no room for it, so the tensor stops being a view
            native.rebind(view, copy)
    return restored(result)
