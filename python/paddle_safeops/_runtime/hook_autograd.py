"""Gradients through Paddle's Python API alone, for a Paddle that cannot take the native grad node.

A PyLayer will not do: it crashes in a second backward pass, and ignores what hooks on its result
return. Instead, stock ops on one-element stand-ins make the graph's nodes. Those pass on a gradient
of any size, and a hook between them applies the op's derivative.

glue/eager/hook_autograd.h calls the public functions of this module.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor, _C_ops

from .library import native

#: An input, and the native LinearMap from the result's gradient to the input's.
Edge = tuple[Tensor, Any]

is_recording = paddle.is_grad_enabled

_stand_ins: dict[tuple[int, int, str], Tensor] = {}  # by rank, dtype and place


def history_of(x: Tensor) -> int:
    return 1 if x.is_leaf else int(x.grad_fn.node_ptr())


def record(x: Tensor, edges: Sequence[Edge]) -> Tensor:
    """Give ``x`` a new history. It may be one of the inputs."""
    shares = [_share(*edge, x) for edge in edges]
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


def _share(x: Tensor, gradient_map: Any, result: Tensor) -> Tensor:
    count, dtype = math.prod(result.shape), result.dtype  # the hook must keep no tensor alive

    def pull_back(grad: Tensor) -> Tensor:
        # A stand-in's own gradient arrives in place of one that is missing or empty.
        is_missing = math.prod(grad.shape) == 1 != count
        pulled = gradient_map(None if is_missing else grad)
        # A hook may change neither the place nor the dtype.
        if not pulled.place._equals(grad.place):
            pulled = pulled._copy_to(grad.place, True)
        # A leaf means that this pass creates no graph, whatever stop_gradient says.
        if not (is_missing or grad.is_leaf or grad.stop_gradient) and is_recording():
            record(pulled, [(grad, gradient_map.adjoint())])
        return pulled if pulled.dtype == dtype else _C_ops.cast(pulled, dtype)

    rank = x.ndim
    stand_in = _stand_in(rank, x, x)
    if x.dtype == dtype:  # an identity that copies nothing in either direction
        share = _C_ops.transpose(stand_in, list(range(rank)))
    else:
        share = _C_ops.cast(stand_in, dtype)
    share._register_grad_hook(pull_back)
    return share


def _zeros(shape: Sequence[int], like: Tensor) -> Tensor:
    return native.broadcast_read(paddle.to_tensor(0, like.dtype, like.place), shape)


def _replace_empty(grad: Tensor | None) -> Tensor | None:
    if grad is None or not grad._is_initialized():
        return None
    return _zeros([1], grad)


def _stand_in(rank: int, like: Tensor, history: Tensor) -> Tensor:
    key = rank, like.dtype.value, like._place_str
    if key not in _stand_ins:
        _stand_ins[key] = _zeros([1] * rank, like)
    tensor = _stand_ins[key].detach()
    native.take_history(tensor, history)
    return tensor
