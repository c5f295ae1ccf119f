"""Paddle's in-place writes, in a form that is right and quick on views."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._aliasing import graph_writes
from .._calls import graph, registered
from .._calls.graph import in_place_op
from .._errors import NeedsCopyError
from .._native.library import native
from .._native.records import attribute_to
from .._tensors import dtype_name, is_tensor
from .._versions import paddle_is_before
from . import loading
from .scatter_calls import require_shape_of_x
from .stock_operands import for_stock, scaled_for_division, widened


@in_place_op
def fill_(x: Tensor, value: Any) -> Tensor:
    """Write one value to every element of ``x``.

    Args:
        x: A tensor or a view of any shape and dtype.
        value: A number or a 0-D tensor.

    Returns:
        ``x``. Gradients, views and graphs are as for ``setitem``.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> _ = so.fill_(x[:, 1], 9)
        >>> x.tolist()
        [[0, 9, 2], [3, 9, 5]]
    """
    return _assign("fill_", x, value)


@in_place_op
def zero_(x: Tensor) -> Tensor:
    """Write zero to every element of ``x``.

    Args:
        x: A tensor or a view of any shape and dtype.

    Returns:
        ``x``. Gradients, views and graphs are as for ``setitem``.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> _ = so.zero_(x[:, 1])
        >>> x.tolist()
        [[0, 0, 2], [3, 0, 5]]
    """
    return _assign("zero_", x, 0)


@in_place_op
def copy_(x: Tensor, src: Any, blocking: bool = True) -> Tensor:
    """Write ``src`` to ``x``.

    If ``x`` needs a gradient, ``src`` gets its share. Otherwise the copy is not recorded, as in
    stock Paddle, and neither is a copy to a parameter or to a view of one.

    Args:
        x: A tensor or a view of any shape and dtype.
        src: A tensor, array, list or number that broadcasts to ``x``.
        blocking: Ignored; the copy is ordered like any other op.

    Returns:
        ``x``. Gradients, views and graphs are as for ``setitem``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> _ = so.copy_(x[:, 1], paddle.to_tensor([8, 9]))
        >>> x.tolist()
        [[0, 8, 2], [3, 9, 5]]
    """
    return _load("copy_", x, src)


@in_place_op
def set_value(x: Tensor, value: Any) -> Tensor:
    """Write ``value`` to ``x``, as ``copy_`` does, but never pass a gradient on to ``value``.

    Args:
        x: A tensor or a view of any shape and dtype.
        value: A tensor or an array with the shape and dtype of ``x``.

    Returns:
        ``x``. Gradients, views and graphs are as for ``setitem``.

    Raises:
        TypeError: ``value`` has another type or dtype.
        ValueError: It has another shape.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(6).reshape([2, 3])
        >>> _ = so.set_value(x[:, 1], paddle.to_tensor([8, 9]))
        >>> x.tolist()
        [[0, 8, 2], [3, 9, 5]]
    """
    op = "set_value"
    if isinstance(value, np.ndarray):
        value = paddle.to_tensor(np.array(value, order="C"), place=paddle.CPUPlace())
    dtypes = [dtype_name(graph.tensor(op, *pair)) for pair in (("x", x), ("value", value))]
    if dtypes[0] != dtypes[1]:
        raise TypeError(f"{op}: value must have the dtype {dtypes[0]} of x, got {dtypes[1]}")
    if list(value.shape) != list(x.shape):
        raise ValueError(f"{op}: value must have the shape {x.shape} of x, got {value.shape}")
    return _load(op, x, graph.constant(op, "value", value))


@in_place_op
def add_(x: Tensor, y: Any, name: str | None = None, *, alpha: float = 1) -> Tensor:
    """Do ``x += y`` in place.

    Args:
        x: A tensor or a view of numbers.
        y: A tensor, array, list or number that broadcasts to ``x``. It is cast to the dtype of
            ``x``, which must be of the same kind or a wider one.
        name: Ignored; stock Paddle's function has it.
        alpha: A factor for ``y``.

    Returns:
        ``x``. Gradients, views and graphs are as for ``setitem``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.full([2, 2], 6.0)
        >>> _ = so.add_(x[:, 1], 2)
        >>> x.tolist()
        [[6.0, 8.0], [6.0, 8.0]]
    """
    return _update("add", x, y if alpha == 1 else y * alpha)


@in_place_op
def subtract_(x: Tensor, y: Any, name: str | None = None, *, alpha: float = 1) -> Tensor:
    """Do ``x -= y`` in place.

    Args:
        x: A tensor or a view of numbers.
        y: A tensor, array, list or number that broadcasts to ``x``. It is cast to the dtype of
            ``x``, which must be of the same kind or a wider one.
        name: Ignored; stock Paddle's function has it.
        alpha: A factor for ``y``.

    Returns:
        ``x``. Gradients, views and graphs are as for ``setitem``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.full([2, 2], 6.0)
        >>> _ = so.subtract_(x[:, 1], 2)
        >>> x.tolist()
        [[6.0, 4.0], [6.0, 4.0]]
    """
    return _update("subtract", x, y if alpha == 1 else y * alpha)


@in_place_op
def multiply_(x: Tensor, y: Any, name: str | None = None) -> Tensor:
    """Do ``x *= y`` in place.

    Args:
        x: A tensor or a view of numbers.
        y: A tensor, array, list or number that broadcasts to ``x``. It is cast to the dtype of
            ``x``, which must be of the same kind or a wider one.
        name: Ignored; stock Paddle's function has it.

    Returns:
        ``x``. Gradients, views and graphs are as for ``setitem``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.full([2, 2], 6.0)
        >>> _ = so.multiply_(x[:, 1], 2)
        >>> x.tolist()
        [[6.0, 12.0], [6.0, 12.0]]
    """
    return _update("multiply", x, y)


@in_place_op
def divide_(x: Tensor, y: Any, name: str | None = None) -> Tensor:
    """Do ``x /= y`` in place.

    Args:
        x: A tensor or a view of floats or complex numbers.
        y: A tensor, array, list or number that broadcasts to ``x``. It is cast to the dtype of
            ``x``, which must be of the same kind or a wider one.
        name: Ignored; stock Paddle's function has it.

    Returns:
        ``x``. Gradients, views and graphs are as for ``setitem``.

    Raises:
        TypeError: An argument has the wrong type or dtype.
        ValueError: The shapes or the axis do not fit.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.full([2, 2], 6.0)
        >>> _ = so.divide_(x[:, 1], 2)
        >>> x.tolist()
        [[6.0, 3.0], [6.0, 3.0]]
    """
    return _update("divide", x, y)


@in_place_op
def scale_(
    x: Tensor,
    scale: Any = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: None = None,
    name: str | None = None,
) -> Tensor:
    """Do ``x = x * scale + bias`` in place.

    Args:
        x: A tensor or a view of numbers. For integers, ``scale`` and ``bias`` are truncated first.
        scale: A number, or a tensor with one element.
        bias: A number.
        bias_after_scale: If false, the result is ``(x + bias) * scale``.
        act: Ignored, as in stock Paddle's function.
        name: Ignored; stock Paddle's function has it.

    Returns:
        ``x``. Gradients, views and graphs are as for ``setitem``.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.ones([2, 2])
        >>> _ = so.scale_(x[:, 1], 3.0, 1.0)
        >>> x.tolist()
        [[1.0, 4.0], [1.0, 4.0]]
    """
    op = "scale_"
    scale, bias = _factor(op, "scale", scale), _factor(op, "bias", bias)
    is_wide = dtype_name(graph.tensor(op, "x", x)) in ("float32", "float64")
    if graph.is_eager() and is_wide and all(isinstance(n, (int, float)) for n in (scale, bias)):
        steps = [(scale, "multiply"), (bias, "add")] if bias else [(scale, "multiply")]
        # Only the first step can fail.
        if all(_updated(op, x, *step) for step in (steps if bias_after_scale else steps[::-1])):
            return x
    scaled = paddle.scale(_operand(x), scale, bias, bias_after_scale)
    return _assign(op, x, scaled)


def _assign(op: str, x: Tensor, value: Any, depth: int = 2) -> Tensor:
    """``depth`` counts the calls from the user's code to this one."""
    try:
        if graph.is_eager():
            return native.setitem(x, ..., value)
        result = registered.write("setitem", x, ..., value)
    except (TypeError, ValueError) as error:
        attribute_to(op, error)
        raise
    if not paddle.in_dynamic_mode():
        graph_writes.settle(x, result, sys._getframe(depth), op)
    return result


def _load(op: str, x: Tensor, value: Any) -> Tensor:
    if not graph.is_eager():
        return _assign(op, x, value, depth=3)
    if not graph.tensor(op, "x", x).stop_gradient:
        with contextlib.suppress(ValueError):  # such as for a leaf; any other is raised again below
            return native.setitem(x, ..., value)
    with paddle.no_grad():
        loading.load(x, lambda: _assign(op, native.unwatched(x), value))
    return x


def _update(step: str, x: Tensor, y: Any) -> Tensor:
    op = f"{step}_"
    dtype = dtype_name(graph.tensor(op, "x", x))
    if not (is_tensor(y) and y.dtype == x.dtype):
        given = dtype_name(y) if is_tensor(y) else np.asarray(y).dtype.name
        if _kind(given) > _kind(dtype):
            raise TypeError(f"{op}: y must fit the dtype {dtype} of x, got {given}")
    if dtype == "bool" or (step == "divide" and "int" in dtype):
        raise TypeError(f"{op}: is not defined for {dtype}")
    divides_complex = step == "divide" and "complex" in dtype
    if graph.is_eager() and not divides_complex and _updated(op, x, y, step):
        return x
    old = _operand(x)
    other = _operand(y if is_tensor(y) else paddle.to_tensor(np.asarray(y)))
    other = other if other.dtype == old.dtype else other.astype(old.dtype)
    if divides_complex and paddle_is_before(3, 1):
        old, other = scaled_for_division(old, other)
    result = getattr(paddle, step)(old, other)
    require_shape_of_x(op, x, result)
    return _assign(op, x, result, depth=3)


def _updated(op: str, x: Tensor, y: Any, step: str) -> bool:
    """False, with nothing written, if the write needs a gradient."""
    try:
        native.update(x, y, step)
    except NeedsCopyError:
        return False
    except (TypeError, ValueError) as error:
        attribute_to(op, error)
        raise
    return True


def _operand(x: Tensor) -> Tensor:
    return widened(for_stock(x))


def _factor(op: str, argument: str, number: Any) -> Any:
    """Stock's scale crashes on what is not a number."""
    if is_tensor(number):
        if any(size != 1 for size in number.shape):
            raise ValueError(f"{op}: {argument} must have one element, got shape {number.shape}")
        return for_stock(number)
    if isinstance(number, (float, np.floating)):
        return float(number)
    if not isinstance(number, (int, np.integer)):
        raise TypeError(f"{op}: {argument} must be a number, got {type(number).__name__}")
    if isinstance(number, int) and abs(number) >= 2**63:
        raise ValueError(f"{op}: {argument} must fit in 64 bits")
    return int(number)


def _kind(dtype: str) -> int:
    """A number fits a dtype of its own kind or of a later one."""
    kinds = ("bool", "int", "float", "complex")
    return next((rank for rank, kind in enumerate(kinds) if kind in dtype), len(kinds))
