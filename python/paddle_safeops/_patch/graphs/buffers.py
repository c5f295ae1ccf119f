"""A layer's buffers, and its other tensor attributes, from one call of a graph to the next.

Stock's graph keeps the tensors that it was traced with, whatever the layer has been given since.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import paddle
from paddle import Tensor


class Buffer(NamedTuple):
    buffers: dict[str, Any]
    name: str
    #: The tensor that the graph was traced with, and whether it took that for a constant.
    traced: Tensor
    is_constant: bool

    def current(self, is_recorded: bool) -> Tensor | None:
        """What the layer holds now, or None if the graph would go wrong for that."""
        x, traced = self.buffers.get(self.name), self.traced
        if x is traced:
            return x if x.is_leaf or not is_recorded else None
        if not (isinstance(x, Tensor) and self.is_constant and x.is_contiguous()):
            return None
        is_alike = (x.shape, x.dtype) == (traced.shape, traced.dtype)
        is_cut_off = is_recorded and not x.stop_gradient
        return x if is_alike and x.place._equals(traced.place) and not is_cut_off else None

    def assign(self, value: Tensor) -> None:
        """The old tensor keeps its values, as in eager mode."""
        new = paddle.empty_like(value)
        adopt(new, value)
        new.name = self.traced.name  # by which jit.save finds it
        self.buffers[self.name] = new


def adopt(buffer: Tensor, value: Tensor) -> None:
    """Through a view, so that it is a constant again after a backward pass, as on stock."""
    buffer[None][0] = value


def stand_in(x: Tensor, name: str) -> Tensor:
    """A constant on the same storage. Paddle's older kind of graph takes its tensors by name."""
    alias = x.detach()
    alias.name = name
    return alias
