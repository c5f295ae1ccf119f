"""Paddle's in-place functions, views and ``out=`` while to_static builds a graph."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
import types
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import paddle
from paddle.utils import inplace_utils

from ...._aliasing import source_lines, trace
from ...._aliasing.graph_writes import comes_from_outside, is_of_current_block
from ...._calls.graph import public_op
from ...._tensors import dtype_name
from ...._versions import refusal
from .. import replacing, static_writes, stock, subscripts, tensors
from . import views
from .recording import in_graph
from .versions import detached, misplaced, with_gradient_of

#: These give their tensor another shape or dtype, and change no element of its storage.
RETARGETING = (
    *("reshape_", "flatten_", "squeeze_", "unsqueeze_", "transpose_", "t_", "cast_"),
    *("equal_", "not_equal_", "less_", "less_than_", "less_equal_", "greater_than_"),
    *("greater_equal_", "logical_and_", "logical_or_", "logical_xor_", "logical_not_"),
)
#: The modules in whose functions ``out`` receives the result.
_HAVE_OUT = tuple(
    f"paddle.{name}"
    for name in ("tensor", "nn.functional", "compat", "fft", "base.dygraph.gen", "base.libpaddle")
)


def install(undo: ExitStack) -> None:
    # In a graph, each in-place function warns, refuses a view, and evaluates the name of its
    # out-of-place twin. They share one module, and eager calls never get that far.
    _require_usual_wrapper()
    replacing.put(inplace_utils, "eval", _twin, undo)
    replacing.put(inplace_utils, "warnings", types.SimpleNamespace(warn=id), undo)
    if hasattr(inplace_utils, "check_view_value"):
        replacing.wrap(inplace_utils, "check_view_value", _unless_traced, undo)
    replacing.wrap(paddle.tensor.creation, "_to_tensor_static", _to_tensor, undo)
    replacing.wrap(paddle.jit.dy2static, "Call", _converted, undo)
    folder = "paddle.jit.dy2static" + ".transformers" * (not stock.IS_2_6)
    calls = importlib.import_module(f"{folder}.call_transformer").CallTransformer
    replacing.wrap(calls, "_no_need_convert_call", _unless_it_is_ours, undo)


def install_on(graph_tensor: type, undo: ExitStack) -> None:
    if graph_tensor is paddle.static.Variable:
        replacing.put(graph_tensor, "is_view_var", property(_is_view, _set_is_view), undo)
    for name, method in _METHODS.items():
        if hasattr(paddle.Tensor, name):
            replacing.put(graph_tensor, name, public_op(method), undo)
    replacing.wrap(graph_tensor, "__getitem__", _subscript, undo)


def _require_usual_wrapper() -> None:
    """Otherwise the in-place functions would go on losing their writes, without a word."""
    wrapper = inplace_utils._inplace_apis_in_dygraph_only_(len)
    if "eval" not in wrapper.__code__.co_names or wrapper.__globals__ is not vars(inplace_utils):
        raise refusal("patch", ["its in-place functions build their graphs in another way"])


def _twin(name: str) -> Callable[..., Any]:
    module, _, name = name.rpartition(".")
    function = getattr(sys.modules[module], name, None) or getattr(paddle, name)
    return functools.partial(_in_place, f"{name}_", function)


def _in_place(name: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    new, place = function(*arguments, **options), int(name == "where_")
    keyword = next((key for key in ("input", "arr") if key in options and not place), "x")
    x: Any = arguments[place] if len(arguments) > place else options.get(keyword)
    tracing = trace.current()
    if not (tracing or static_writes.is_on()) or not stock.is_dense(x := in_graph(x)) or new is x:
        return new
    if name in RETARGETING and (name in RETARGETING[:6] or new.dtype != x.dtype):
        return _retarget(name, x, new)
    new = tensors.cast(new, dtype_name(x))
    if not stock.are_alike(x, new):
        raise ValueError(f"{name}: the result must have the shape {x.shape} of x, got {new.shape}")
    return tracing.write(x, new) if tracing else static_writes.write(x, new)


def _retarget(name: str, x: Any, new: Any) -> Any:
    if not trace.current():
        return static_writes.retarget(x, new)
    if not is_of_current_block(x):
        raise misplaced(
            f"{name} changes the shape or dtype of a tensor inside a branch or loop on a tensor",
            source_lines.current(),
            "Use the form that returns a new tensor",
        )
    trace.current().retargets_outside |= comes_from_outside(x)
    trace.current().retarget(x, new)
    return new


def _to_tensor(convert: Callable[..., Any], data: Any, *arguments: Any, **options: Any) -> Any:
    """Eager mode gives a copy, where stock gives the tensor itself and stops its gradient."""
    is_copied = trace.current() and stock.is_dense(data)
    return convert(paddle.assign(data) if is_copied else data, *arguments, **options)


def _unless_traced(check: Callable[[Any], bool], x: Any) -> bool:
    return not trace.current() and check(x)


def _is_view(x: Any) -> bool:
    return False


def _set_is_view(x: Any, flag: bool) -> None:
    vars(x)["is_view_var"] = flag


def _subscript(read: Callable[..., Any], x: Any, index: Any) -> Any:
    result = read(x, index)
    if (tracing := trace.current()) and stock.is_dense(x):
        tracing.note_subscript(result, x, index)
    return result


def _unless_it_is_ours(is_left_alone: Callable[..., bool], transformer: Any, call: Any) -> bool:
    has_out = any(each.arg == "out" for each in call.keywords)
    is_eager_only = getattr(call.func, "attr", None) in _EAGER_ONLY_NAMES
    return not (has_out or is_eager_only) and is_left_alone(transformer, call)


def _converted(convert: Callable[[Any], Any], function: Any) -> Any:
    """to_static passes the functions that the code calls through ``convert``."""
    if inspect.isfunction(function) and function in _EAGER_ONLY:
        return _EAGER_ONLY[function]
    function = convert(function)
    is_paddles = inspect.isroutine(function) and str(function.__module__).startswith(_HAVE_OUT)
    return functools.partial(with_out, function) if is_paddles else function


def with_out(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """In a graph, most of Paddle's functions ignore ``out``."""
    out = options.get("out")
    targets = out if isinstance(out, (list, tuple)) else [out]
    building = trace.current() or (static_writes.is_on() and static_writes)
    if not (building and all(map(stock.is_dense, targets))):
        return function(*arguments, **options)
    del options["out"]
    results = function(*arguments, **options)
    written = [
        building.write(x, paddle.assign(new))
        if stock.are_alike(x, new)
        else _retarget("out=", x, new)
        for x, new in zip(targets, results if targets is out else [results])
    ]
    return tuple(written) if targets is out else written[0]


def _viewed(x: Any, view: views.View, result: Any = None) -> Any:
    result = view.read(x) if result is None else result
    if tracing := trace.current():
        tracing.note_view(result, x, view)
    elif static_writes.is_on():
        raise NotImplementedError(
            "static mode has no views by unfold or as_strided. For a copy, call paddle_safeops's"
        )
    return result


def _contiguous(x: Any) -> Any:
    return _viewed(x, views.Contiguous(), paddle.assign(x)) if trace.current() else x


def _view(x: Any, *shape: Any, shape_or_dtype: Any = None, name: str | None = None) -> Any:
    given = shape_or_dtype if not shape else shape[0] if len(shape) == 1 else shape
    if not isinstance(given, (list, tuple, int)):
        raise NotImplementedError("view: a graph cannot show a tensor as another dtype")
    return paddle.reshape(x, [given] if isinstance(given, int) else given)


def _unfold(x: Any, axis: int, size: int, step: int, name: str | None = None) -> Any:
    if not (-x.ndim <= axis < x.ndim and size > 0 < step and not 0 <= x.shape[axis] < size):
        raise ValueError(f"unfold: no windows of size {size} and step {step} on axis {axis}")
    return _viewed(x, views.Unfold(axis % x.ndim, size, step))


def _as_strided(x: Any, shape: Any, stride: Any, offset: int = 0, name: str | None = None) -> Any:
    width = 2 if dtype_name(x) == "bfloat16" else np.dtype(dtype_name(x)).itemsize
    view = views.Strided(list(shape), list(stride), offset, width, source_lines.current())
    if len(shape) != len(stride) or offset % width or view.positions().min(initial=0) < 0:
        raise ValueError(f"as_strided: {shape}, {stride} and {offset} do not lie in the storage")
    return _viewed(x, view)


def _fill_diagonal(
    x: Any, value: float, offset: int = 0, wrap: bool = False, name: str | None = None
) -> Any:
    if x.ndim != 2 or wrap:
        raise NotImplementedError("fill_diagonal_: in a graph, x must be a matrix, without wrap")
    rows, columns = (tensors.numbered([size]) for size in tensors.sizes(x))
    mask = tensors.insert_axes(rows + tensors.scalar(offset), [1]) == columns
    return subscripts.setitem(x, mask, value)


def _copy(x: Any, src: Any, blocking: bool = True) -> Any:
    if not (tracing := trace.current()):
        return subscripts.setitem(x, ..., with_gradient_of(x, src))
    new = subscripts.written(x, ..., src.detach() if x.stop_gradient else src)
    return x if new is x else tracing.write(x, new, is_load=True)


def _set_value(x: Any, value: Any) -> Any:
    value = value if stock.is_dense(value) else tensors.constant(np.asarray(value))
    if not stock.are_alike(x, value):
        raise ValueError(f"set_value: value must have the shape {x.shape} and the dtype of x")
    return _copy(x, value if value.stop_gradient else detached(value))


def _of_twin(name: str) -> Callable[..., Any]:
    def method(x: Any, *arguments: Any, **options: Any) -> Any:
        return _in_place(name, getattr(paddle, name[:-1]), x, *arguments, **options)

    return method


#: Those that a graph's tensors lack, or that work only in eager mode.
_METHODS: dict[str, Callable[..., Any]] = {
    "fill_": lambda x, value: subscripts.setitem(x, ..., value),
    "zero_": lambda x: subscripts.setitem(x, ..., 0),
    "copy_": _copy,
    "set_value": _set_value,
    "fill_diagonal_": _fill_diagonal,
    **{name: _of_twin(name) for name in ("index_put_", "gcd_", "lcm_", "ldexp_")},
    "contiguous": _contiguous,
    "view": _view,
    "view_as": lambda x, other, name=None: tensors.reshape(x, tensors.sizes(other)),
    "unfold": _unfold,
    "as_strided": _as_strided,
}
#: The functions that stock refuses in a graph, or leaves undone.
_EAGER_ONLY_NAMES = "view", "view_as", "unfold", "as_strided", "gcd_"
_EAGER_ONLY: dict[Callable[..., Any], Callable[..., Any]] = {
    getattr(paddle, name): public_op(_METHODS[name]) for name in _EAGER_ONLY_NAMES
}
