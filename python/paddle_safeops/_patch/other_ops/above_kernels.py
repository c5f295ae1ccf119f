"""The part of the guards for faults in stock's Python, which no kernel gets to see."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import paddle
from paddle import Tensor
from paddle.nn import functional

from ..._versions import paddle_is_before
from ..graphs import replacing

_Function = Callable[..., Any]


def install(undo: ExitStack) -> None:
    replacing.put(functional, "ctc_loss", _ctc_loss(functional.ctc_loss), undo)
    name, mend = ("diff", _diff) if paddle_is_before(3, 0) else ("unique", _unique)
    stock = getattr(paddle, name)
    ours = mend(stock)
    for owner in paddle, sys.modules["paddle.tensor"], Tensor:
        if getattr(owner, name, None) is stock:
            replacing.put(owner, name, ours, undo)


def _ctc_loss(stock: _Function) -> _Function:
    """Stock's mean divides each loss by its number of labels, though that be 0."""

    @functools.wraps(stock)
    def ctc_loss(
        log_probs: Any,
        labels: Any,
        input_lengths: Any,
        label_lengths: Any,
        blank: int = 0,
        reduction: str = "mean",
        *arguments: Any,
        **options: Any,
    ) -> Any:
        given = log_probs, labels, input_lengths, label_lengths, blank
        # Stock's kernel waits for the lengths too.
        if reduction != "mean" or (
            isinstance(label_lengths, Tensor) and 0 not in label_lengths.numpy().tolist()
        ):
            return stock(*given, reduction, *arguments, **options)
        losses = stock(*given, "none", *arguments, **options)
        return (losses / label_lengths.astype(losses.dtype).clip(min=1)).mean()

    return ctc_loss


def _unique(stock: _Function) -> _Function:
    """Stock gives an empty tensor back in the shape that it had."""
    signature = inspect.signature(stock)

    @functools.wraps(stock)
    def unique(*arguments: Any, **options: Any) -> Any:
        results = stock(*arguments, **options)
        values = results[0] if type(results) is tuple else results
        if not isinstance(values, Tensor) or 0 not in values.shape:
            return results
        named = dict(zip(signature.parameters, arguments)) | options
        if named.get("axis", named.get("dim")) is not None:
            return results
        flat = values.flatten()
        return (flat, *results[1:]) if type(results) is tuple else flat

    return unique


def _diff(stock: _Function) -> _Function:
    """Paddle 2.6 takes whatever it is to join to ``x`` for a tensor."""

    @functools.wraps(stock)
    def diff(
        x: Any,
        n: int = 1,
        axis: int = -1,
        prepend: Any = None,
        append: Any = None,
        name: Any = None,
    ) -> Any:
        if isinstance(x, Tensor):
            for argument, end in ("prepend", prepend), ("append", append):
                if end is not None and not isinstance(end, Tensor):
                    raise TypeError(f"diff: {argument} must be a tensor, got {end!r}")
        return stock(x, n, axis, prepend, append, name)

    return diff
