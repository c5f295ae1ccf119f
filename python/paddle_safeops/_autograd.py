"""Gradients for the eager bindings, which Paddle's autograd does not see."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle
from paddle import Tensor

from ._library import native

Map = Callable[[Tensor], Tensor]


def needs_gradient(x: Tensor) -> bool:
    return not x.stop_gradient and paddle.is_grad_enabled()


def record_linear(x: Tensor, result: Tensor, forward: Map, adjoint: Map) -> Tensor:
    """Record ``result`` as the linear map ``forward`` of ``x``, for gradients of any order."""
    return _Linear.apply(x, lambda: result, forward, adjoint)


class _Linear(paddle.autograd.PyLayer):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, result: Callable[[], Tensor], forward: Map, adjoint: Map
    ) -> Tensor:
        # The result comes wrapped so that Paddle does not take it for a second input.
        ctx.maps = forward, adjoint
        output = result()
        ctx.output_kind = output.shape, output.dtype, output.place
        # Paddle 2.6 takes an empty gradient for a missing one, and can crash in replacing it.
        ctx.set_materialize_grads(False)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Tensor:
        if grad is None:
            shape, dtype, place = ctx.output_kind
            grad = native.broadcast_read(paddle.to_tensor(0, dtype, place), shape)
        forward, adjoint = ctx.maps
        result = adjoint(grad)
        return record_linear(grad, result, adjoint, forward) if needs_gradient(grad) else result
