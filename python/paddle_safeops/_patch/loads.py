"""Lets autograd know of ``copy_``, ``set_value`` and ``assign``, which replace all of a tensor."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import paddle
from paddle import Tensor

from .._native.library import native
from .._ops import loading

_Function = Callable[..., Any]


def telling_autograd(stock: _Function) -> _Function:
    """A backward pass that has saved the tensor must fail rather than use the new values."""

    @functools.wraps(stock)
    def load(x: Tensor, *arguments: Any, **options: Any) -> Any:
        return loading.load(x, lambda: stock(x, *arguments, **options))

    return load


def assigning_tensors(stock: _Function) -> _Function:
    def assign_out_(value: Any, x: Any) -> Any:
        if isinstance(value, Tensor) and _is_ours(x, value.shape, value.dtype):
            return native.setitem(x, ..., value)
        return stock(value, x)

    return assign_out_


def assigning_arrays(stock: _Function) -> _Function:
    def assign_value_(x: Any, shape: Any, dtype: Any, values: Any, *place: Any) -> Any:
        if _is_ours(x, shape, getattr(x, "dtype", None)):
            value = stock(paddle.empty([0]), shape, dtype, values, *place)
            if value.dtype == x.dtype:
                return native.setitem(x, ..., value)
        return stock(x, shape, dtype, values, *place)

    return assign_value_


def _is_ours(x: Any, shape: Any, dtype: Any) -> bool:
    """Stock would miss the strides of a view, or leave x the gradient of its old elements."""
    if not isinstance(x, Tensor) or native.obstacle_to(x):
        return False
    return (x.shape, x.dtype) == (list(shape), dtype) and not (x.is_leaf and native.is_whole(x))
