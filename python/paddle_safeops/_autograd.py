"""Gradients for the eager bindings, which Paddle's autograd does not see."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import paddle
from paddle import Tensor

from ._library import native

Map = Callable[[Tensor], Tensor]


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
    return _Linear.apply(lambda: (result, [(forward, adjoint)]), x)


def record_write(x: Tensor, inputs: Sequence[LinearInput]) -> Tensor:
    """Record that ``x`` now holds the sum of the inputs' shares. It may be one of them."""
    # A layer that returned x itself would be refused where only the value needs a gradient.
    alias = native.getitem(x, ())
    maps = [(each.forward, each.adjoint) for each in inputs]
    recorded = _Linear.apply(lambda: (alias, maps), *(each.tensor for each in inputs))
    recorded.persistable = x.persistable
    native.take_history(x, recorded)
    return x


class _Linear(paddle.autograd.PyLayer):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any, unwrap: Callable[[], tuple[Tensor, list[tuple[Map, Map]]]], *inputs: Tensor
    ) -> Tensor:
        # The result comes wrapped so that Paddle does not take it for an input.
        output, ctx.maps = unwrap()
        ctx.output_kind = output.shape, output.dtype, output.place
        # Paddle 2.6 takes an empty gradient for a missing one, and can crash in replacing it.
        ctx.set_materialize_grads(False)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor, ...]:
        if grad is None:
            grad = zeros(*ctx.output_kind)
        if not needs_gradient(grad):
            return tuple(adjoint(grad) for _, adjoint in ctx.maps)
        return tuple(
            record_linear(grad, adjoint(grad), adjoint, forward) for forward, adjoint in ctx.maps
        )
