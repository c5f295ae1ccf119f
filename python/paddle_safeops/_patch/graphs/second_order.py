"""Refuses to differentiate a gradient that a graph has given, which stock takes for a constant."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import paddle

from ..._aliasing import source_lines
from ..._native.library import native
from ..._versions import paddle_is_before
from . import replacing

#: Parts of the name of a graph's grad node. Before 3.3 it has only that of its base class.
_NAMES = ("GradNodeBase",) if paddle_is_before(3, 3) else ("RunProgram", "Dy2St")
#: Searching every history would slow a small physics-informed network, which has no graph.
_has_run_a_graph = False


def install(undo: ExitStack) -> None:
    global _has_run_a_graph
    modules = paddle._C_ops, paddle._legacy_C_ops
    runners = [(each, name) for each in modules for name in vars(each) if "run_program" in name]
    _has_run_a_graph |= not runners
    for module, name in runners:
        replacing.wrap(module, name, _run_graph, undo)
    replacing.wrap(paddle.base.core.eager, "run_partial_grad", _grad, undo)


def _run_graph(run: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    global _has_run_a_graph
    _has_run_a_graph = True
    return run(*arguments, **options)


class Refusing(paddle.autograd.PyLayer):  # type: ignore[misc]
    """A copy of ``x`` that lies on the way to its ``sources``, and lets no gradient pass."""

    @staticmethod
    def forward(context: Any, message: str, x: Any, *sources: Any) -> Any:
        context.message = message
        return x.clone()

    @staticmethod
    def backward(context: Any, _: Any) -> Any:
        raise NotImplementedError(context.message)


def _grad(run: Callable[..., Any], outputs: Any, inputs: Any, *options: Any) -> Any:
    creates_graph = options[2]
    if not (creates_graph and _has_run_a_graph and native.has_step_named(outputs, _NAMES)):
        return run(outputs, inputs, *options)
    behind = _behind_graphs(x.grad_fn for x in outputs)
    gradients = run(outputs, inputs, *options)
    refusal = (
        f"grad: the gradient taken at {source_lines.current()} passed through a to_static graph, "
        f"which has no second order. Run that part eagerly, or take the gradient inside the graph"
    )
    return [
        Refusing.apply(refusal, gradient, *outputs)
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
