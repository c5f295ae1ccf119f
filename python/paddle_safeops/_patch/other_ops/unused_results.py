"""Gives zeros to the results that a loss does not use, where stock's backward pass reads null."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import paddle

from ..graphs import replacing

_OPS = ("broadcast_tensors", "eig", "lu_unpack", "meshgrid", "qr", "unstack")


def install(undo: ExitStack) -> None:
    for name in _OPS:
        replacing.wrap(paddle._C_ops, name, _tied, undo)


def _tied(stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The results pass through one split, whose gradient has zeros for those that get none."""
    results = stock(*arguments, **options)
    if not paddle.in_dynamic_mode():
        return results
    tracked = {n: y for n, y in enumerate(results) if not y.stop_gradient and y._is_initialized()}
    if len(tracked) < 2 or any(y.is_dist() or 0 in y.shape for y in tracked.values()):
        return results
    flat = [y.reshape([-1]) for y in tracked.values()]
    parts = dict(zip(tracked, paddle.split(paddle.concat(flat), [len(y) for y in flat])))
    return type(results)(
        parts[n].reshape(y.shape) if n in parts else y for n, y in enumerate(results)
    )
