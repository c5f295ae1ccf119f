"""Checks the labels that stock's Python hands to a gather, since ours count -1 from the end."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import paddle
from paddle.nn import functional

from ..graphs import replacing


def install(undo: ExitStack) -> None:
    replacing.wrap(functional, "multi_margin_loss", _multi_margin_loss, undo)


def _multi_margin_loss(
    stock: Callable[..., Any], input: Any, label: Any, *arguments: Any, **options: Any
) -> Any:
    if not paddle.in_dynamic_mode():  # the gather's own check then refuses it
        label = paddle.where(label < 0, paddle.full_like(label, 2**31 - 1), label)
    elif 0 not in label.shape and (lowest := label.min().item()) < 0:
        raise ValueError(
            f"multi_margin_loss: label must lie in [0, {input.shape[-1]}), got {lowest}"
        )
    return stock(input, label, *arguments, **options)
