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

from ..._native.library import native
from ..._versions import paddle_is_before
from ..graphs import replacing

_Function = Callable[..., Any]


def install(undo: ExitStack) -> None:
    replacing.put(functional, "ctc_loss", _ctc_loss(functional.ctc_loss), undo)
    for rank in 1, 2, 3:
        name = f"max_pool{rank}d"
        replacing.put(functional, name, _max_pool(getattr(functional, name), rank), undo)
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
        if reduction != "mean":
            return stock(*given, reduction, *arguments, **options)
        losses, ops = stock(*given, "none", *arguments, **options), paddle._C_ops
        if native.may_hold_zero(label_lengths):
            return (losses / label_lengths.astype(losses.dtype).clip(min=1)).mean()
        # Stock's own steps, without the Python around them, which pays for the check.
        return ops.mean(ops.divide(losses, ops.cast(label_lengths, losses.dtype)), [], False)

    return ctc_loss


def _max_pool(stock: _Function, rank: int) -> _Function:
    """With ``return_mask``, stock takes the padding "SAME" for none."""

    @functools.wraps(stock)
    def max_pool(
        x: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: Any = False,
        *arguments: Any,
        **options: Any,
    ) -> Any:
        if return_mask and isinstance(padding, str) and padding.upper() == "SAME":
            rest = inspect.signature(stock).bind(x, 0, 0, 0, 0, *arguments, **options).arguments
            if x.ndim == rank + 2 and rest.get("data_format", "NC").upper().startswith("NC"):
                return _max_pool_same(
                    stock, x, kernel_size, kernel_size if stride is None else stride
                )
        return stock(x, kernel_size, stride, padding, return_mask, *arguments, **options)

    return max_pool


def _max_pool_same(stock: _Function, x: Any, kernel_size: Any, stride: Any) -> Any:
    """Repeating the edges changes no window's maximum, and ``origins`` leads its index back."""
    window = paddle.utils.convert_to_list(kernel_size, x.ndim - 2, "kernel_size")
    steps = paddle.utils.convert_to_list(stride, x.ndim - 2, "stride")
    if min(*window, *steps) < 1:
        raise ValueError(
            f"max_pool: kernel_size and stride must be at least 1, got {window} and {steps}"
        )
    if 0 in x.shape[2:]:
        return stock(x, window, steps, 0, True)
    origins = paddle.zeros([1], "int32")
    for axis, (width, step) in enumerate(zip(window, steps), 2):
        size = x.shape[axis] if x.shape[axis] > 0 else paddle.shape(x)[axis].astype("int32")
        missing = width - 1 - (size - 1) % step
        total = (missing + abs(missing)) // 2  # or 0, for a tensor too
        kept = paddle.arange(size + total, dtype="int32") - total // 2
        kept = kept.clip(0, size - 1)
        x = paddle.index_select(x, kept, axis)
        origins = (origins.unsqueeze(1) * size + kept).flatten()
    pooled, mask = stock(x, window, steps, 0, True)
    return pooled, paddle.gather_nd(origins, mask.unsqueeze(-1))


def _unique(stock: _Function) -> _Function:
    """Stock gives an empty tensor back in the shape that it had."""
    signature = inspect.signature(stock)

    @functools.wraps(stock)
    def unique(*arguments: Any, **options: Any) -> Any:
        results = stock(*arguments, **options)
        values = results[0] if type(results) is tuple else results
        if not isinstance(values, Tensor) or not native.has_empty(values):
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
