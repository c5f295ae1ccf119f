"""Has autograd record the calls of a graph that it would record in eager mode.

Stock takes every call in ``eval()`` for inference, and so cuts the caller's graph without a word.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import paddle
from paddle import Tensor
from paddle.base.framework import EagerParamBase
from paddle.jit.dy2static import partial_program, pir_partial_program
from paddle.utils import flatten, map_structure

from . import pir_ops, replacing
from .pir_ops import WHILE, name_of
from .second_order import Refusing
from .stock import is_tracked


def install(undo: ExitStack) -> None:
    for module in partial_program, pir_partial_program:
        replacing.wrap(module.PartialProgramLayer, "__call__", _call, undo)


def need_gradients(given: Any) -> bool:
    for x in given:
        if isinstance(x, Tensor):
            if not x.stop_gradient:
                return True
        elif isinstance(x, (list, tuple, dict)) and need_gradients(flatten(x)):
            return True
    return False


def is_recorded(layer: Any, inputs: Any) -> bool:
    """Parameters alone do not count in ``eval()``, or all inference would keep its activations."""
    if not paddle.is_grad_enabled():
        return False
    if not layer.training:  # which stock sets anew for each call
        facts = _facts(layer)
        layer.training = need_gradients(inputs) or need_gradients(facts.captured)
        if layer.training and facts.obstacle is None:
            facts.obstacle = _obstacle_to_training(layer)
    return bool(layer.training)


def _obstacle_to_training(layer: Any) -> str:
    """Inference must go on working where stock cannot build the backward pass."""
    try:
        if not differentiates_a_loop(layer):
            layer.train_program  # noqa: B018 (which builds it)
    except (ValueError, RuntimeError, AssertionError) as error:
        return f"this graph ({error})"
    return ""


def has_thawed(layer: Any) -> bool:
    """Whether a parameter needs a gradient that it did not need when the graph was traced."""
    return need_gradients(_facts(layer).frozen)


def differentiates_a_loop(layer: Any) -> bool:
    """Stock's backward pass fails for one, or silently skips what it has appended to a list."""
    return _facts(layer).differentiates_a_loop


class _Facts:
    def __init__(self, layer: Any) -> None:
        self._program, held = layer._origin_main_program, layer._params
        self.frozen = [x for x in held if isinstance(x, EagerParamBase) and x.stop_gradient]
        self.obstacle: str | None = None
        #: Such as a tensor of a closure or a dataclass.
        self.captured = [x for x in held if not (isinstance(x, EagerParamBase) or x.stop_gradient)]

    @functools.cached_property
    def differentiates_a_loop(self) -> bool:
        is_legacy = isinstance(self._program, paddle.base.framework.Program)
        ops = () if is_legacy else self._program.global_block().ops
        return any(_differentiates_loop(op) for op in ops if op.num_regions())


def _facts(layer: Any) -> _Facts:
    facts: _Facts | None = vars(layer).get("safeops_facts")
    if facts is None:
        facts = layer.safeops_facts = _Facts(layer)
    return facts


def _differentiates_loop(outer: Any) -> bool:
    ops = [outer, *(op for inner in outer.blocks() for op in pir_ops.all_in(inner))]
    if not any(name_of(op) == WHILE for op in ops):
        return False
    kept = (op for op in ops if name_of(op) == "yield" or name_of(op).startswith("array_write"))
    leaving = (*outer.results(), *(x for op in kept for x in op.operands_source()))
    return any(map(is_tracked, leaving))


def _call(run: Callable[..., Any], layer: Any, inputs: Any) -> Any:
    if not is_recorded(layer, inputs):
        return run(layer, inputs)
    # Only a loaded model comes here with a loop, since it has no eager form to fall back on.
    obstacle = (
        "the loop in a loaded model" if differentiates_a_loop(layer) else _facts(layer).obstacle
    )
    if not obstacle:
        return run(layer, inputs)
    layer.training = False
    sources = [x for x in (*flatten(inputs), *layer._params) if need_gradients([x])]
    refusal = f"backward: Paddle cannot differentiate {obstacle}. Run the model in eager mode"

    def tied(x: Any) -> Any:
        is_real = isinstance(x, Tensor) and (x.is_floating_point() or x.is_complex())
        return Refusing.apply(refusal, x, *sources) if is_real and sources else x

    return map_structure(tied, run(layer, inputs))
