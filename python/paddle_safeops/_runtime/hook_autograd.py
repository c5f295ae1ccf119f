"""Gradients for the eager bindings, which Paddle's autograd does not see.

A PyLayer will not do: it crashes in a second backward pass, and ignores what hooks on its result
return. Instead, stock ops on one-element stand-ins make the graph's nodes. Those pass on a gradient
of any size, and a hook between them applies the adjoint.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import paddle
from paddle import Tensor, _C_ops

from .library import native

Map = Callable[[Tensor], Tensor]

_stand_ins: dict[tuple[int, int, str], Tensor] = {}  # by rank, dtype and place


class LinearInput(NamedTuple):
    """A tensor, its linear share of some result, and the adjoint of that."""

    tensor: Tensor
    forward: Map
    adjoint: Map


def needs_gradient(x: Tensor) -> bool:
    return not x.stop_gradient and paddle.is_grad_enabled()


def zeros(shape: Sequence[int], dtype: Any, place: Any) -> Tensor:
    return native.broadcast_read(paddle.to_tensor(0, dtype, place), shape)


def record_linear(x: Tensor, result: Tensor, forward: Map, adjoint: Map) -> Tensor:
    """Record ``result`` as the linear map ``forward`` of ``x``, for gradients of any order."""
    return record_write(result, [LinearInput(x, forward, adjoint)])


def record_write(x: Tensor, inputs: Sequence[LinearInput]) -> Tensor:
    """Record that ``x`` now holds the sum of the inputs' shares. It may be one of them."""
    shares = [_share(source, x) for source in inputs]
    total = _C_ops.add_n([_stand_in(1, x, s) for s in shares]) if len(shares) > 1 else shares[0]
    recorded = _outer_node(x, total)
    if 0 in x.shape:  # Paddle 2.6 would lose an empty gradient on the way
        recorded._register_grad_hook(_replace_empty)
    recorded.persistable = x.persistable
    native.take_history(x, recorded)
    return x


def _outer_node(x: Tensor, total: Tensor) -> Tensor:
    """Takes the user's hooks, which must come before the adjoints.

    Unlike most ops, these three put a zero for a missing gradient, and do not crash.
    """
    if x.dtype not in (paddle.float32, paddle.float64) and x.ndim < 8:
        # It has every dtype. But its gradient has one more axis, and on Paddle 2.6 only two orders.
        return _C_ops.unbind(_stand_in(1, x, total), 0)[0]
    if x.ndim:
        return _C_ops.split_with_num(_stand_in(1, x, total), 1, 0)[0]
    return _C_ops.add(_stand_in(0, x, total), _stand_in(0, x, total).detach())


def _share(source: LinearInput, result: Tensor) -> Tensor:
    x, forward, adjoint = source  # the hook must keep no tensor alive
    shape, dtype = result.shape, result.dtype

    def pull_back(grad: Tensor) -> Tensor:
        if grad.is_leaf:  # so this pass creates no graph, whatever stop_gradient says
            grad = grad.detach()
        if math.prod(grad.shape) != math.prod(shape):  # it was missing or empty
            grad = zeros(shape, dtype, grad.place)
        elif grad.ndim != len(shape):
            grad = _C_ops.reshape(grad, shape)
        pulled = adjoint(grad)
        # A hook may change neither the place nor the dtype.
        if not pulled.place._equals(grad.place):
            pulled = pulled._copy_to(grad.place, True)
        if needs_gradient(grad):
            record_linear(grad, pulled, adjoint, forward)
        return pulled if pulled.dtype == dtype else _C_ops.cast(pulled, dtype)

    rank = x.ndim
    stand_in = _stand_in(rank, x, x)
    if x.dtype == dtype:  # an identity that copies nothing in either direction
        share = _C_ops.transpose(stand_in, list(range(rank)))
    else:
        share = _C_ops.cast(stand_in, dtype)
    share._register_grad_hook(pull_back)
    return share


def _replace_empty(grad: Tensor | None) -> Tensor | None:
    if grad is None or not grad._is_initialized():
        return None
    return zeros([1], grad.dtype, grad.place)


def _stand_in(rank: int, like: Tensor, history: Tensor) -> Tensor:
    key = rank, like.dtype.value, like._place_str
    if key not in _stand_ins:
        _stand_ins[key] = zeros([1] * rank, like.dtype, like.place)
    tensor = _stand_ins[key].detach()
    native.take_history(tensor, history)
    return tensor
