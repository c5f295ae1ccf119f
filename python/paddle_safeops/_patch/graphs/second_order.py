"""Refuses to differentiate a gradient that a graph has given, which stock takes for a constant."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import paddle

from ..._aliasing import source_lines
from ..._native.library import native
from . import replacing, stock

#: Parts of the name of a graph's grad node. On 2.6 it has only that of its base class.
_NAMES = ("GradNodeBase",) if stock.IS_2_6 else ("RunProgram", "Dy2St")


def install(undo: ExitStack) -> None:
    replacing.wrap(paddle.base.core.eager, "run_partial_grad", _grad, undo)


class _Refusing(paddle.autograd.PyLayer):  # type: ignore[misc]
    """It takes the outputs too, and so lies on the way to all that the gradient depends on."""

    @staticmethod
    def forward(context: Any, place: str, gradient: Any, *outputs: Any) -> Any:
        context.place = place
        return gradient.clone()

    @staticmethod
    def backward(context: Any, _: Any) -> Any:
        raise NotImplementedError(
            f"grad: the gradient taken at {context.place} passed through a to_static graph, which "
            f"has no second order. Run that part eagerly, or take the gradient inside the graph"
        )


def _grad(run: Callable[..., Any], outputs: Any, inputs: Any, *options: Any) -> Any:
    creates_graph = options[2]
    # The search in Python would add a fifth to the step of a small physics-informed network.
    if not (creates_graph and native.has_step_named(outputs, _NAMES)):
        return run(outputs, inputs, *options)
    behind = _behind_graphs(x.grad_fn for x in outputs)
    gradients = run(outputs, inputs, *options)
    place = str(source_lines.current())
    return [
        _Refusing.apply(place, gradient, *outputs)
        if gradient is not None and x.grad_fn and x.grad_fn.node_ptr() in behind
        else gradient
        for x, gradient in zip(inputs, gradients)
    ]


def _behind_graphs(starts: Iterable[Any]) -> set[int]:
    """The grad nodes that a backward pass reaches through a graph's node."""
    pending = [(node, False) for node in starts]
    seen: set[tuple[int, bool]] = set()
    while pending:
        node, is_behind = pending.pop()
        if node is None or (key := (node.node_ptr(), is_behind)) in seen:
            continue
        seen.add(key)
        is_graph = any(part in node.name() for part in _NAMES)
        pending += [(each, is_behind or is_graph) for each in node.next_functions]
    return {address for address, is_behind in seen if is_behind}
