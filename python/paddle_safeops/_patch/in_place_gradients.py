"""Stock's in-place ops whose gradients are wrong, although their values are right."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle
from paddle import Tensor

from .._aliasing import trace
from .._native.library import native
from .graphs import subscripts

_Function = Callable[..., Any]

#: These save x without its history, which spoils their second order, or save their result, so that
#: no write may follow where PyTorch allows one.
_MISSAVING = (
    *("acos_", "cos_", "divide_", "erfinv_", "lerp_", "log_", "multiply_", "pow_", "sin_"),
    *("softmax_", "square_"),
)
#: These record nothing, so that x would go on passing gradients to the values that it has lost.
_UNRECORDED = (
    *("floor_divide_", "equal_", "not_equal_", "less_than_", "less_equal_", "greater_than_"),
    *("greater_equal_", "logical_and_", "logical_or_", "logical_xor_", "logical_not_"),
)
#: These multiply a gradient by zero, which makes NaN of an infinite one.
_STEPS = ("ceil_", "floor_", "round_")


def through_a_copy(name: str, stock: _Function) -> _Function | None:
    """What replaces the op where autograd records it, or None if stock's is right."""
    if name not in _MISSAVING + _UNRECORDED + _STEPS:
        return None
    compute = getattr(paddle._C_ops, name[:-1])

    def write(x: Tensor, *arguments: Any) -> Any:
        operands = [each for each in arguments if isinstance(each, Tensor)]
        is_mixed = any(each.dtype != x.dtype for each in operands)
        if native.obstacle_to(x, *operands) or (is_mixed and name in _MISSAVING):
            return stock(x, *arguments)
        copies = (
            each.clone() if isinstance(each, Tensor) and each._is_shared_buffer_with(x) else each
            for each in (x, *arguments)
        )
        result = compute(*copies).detach() if name in _STEPS else compute(*copies)
        if result.shape != x.shape:
            return stock(x, *arguments)
        if result.dtype == x.dtype:
            return native.setitem(x, ..., result)
        native.rebind(x, result)  # a comparison makes x a tensor of bools
        return x

    return write


def writing_diagonals(stock: _Function, *, in_place: bool) -> _Function:
    """Stock's ``fill_diagonal_tensor``, and so its ``diagonal_scatter``, gives y no gradient."""

    def write(x: Any, y: Any, *axes: Any) -> Any:
        if trace.current() and len(axes) == 3 and not (in_place or y.stop_gradient):
            target = paddle.assign(x)
            subscripts.setitem(paddle.diagonal(target, *axes), ..., y)
            return target
        if not (_is_ours(x, y) and len(axes) == 3):
            return stock(x, y, *axes)
        target = x if in_place else x.clone()
        diagonal = native.diagonal(target, *axes)
        if not (diagonal.size and diagonal._is_shared_buffer_with(target)):
            return stock(x, y, *axes)
        native.setitem(diagonal, ..., y)
        return target

    return write


def _is_ours(x: Any, y: Any) -> bool:
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)) or y.stop_gradient:
        return False
    return paddle.is_grad_enabled() and x.dtype == y.dtype and not native.obstacle_to(x, y)
