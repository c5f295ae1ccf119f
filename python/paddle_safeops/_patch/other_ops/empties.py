"""Empty tensors before Paddle 3.1, where they fail before any guard is reached.

The indexing family installs these, since it wraps the same functions.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import paddle

from ..._native.library import native
from ..._versions import paddle_is_before
from ..graphs import replacing


def install(undo: ExitStack) -> None:
    if not paddle_is_before(3, 1):
        return
    for name in "run_backward", "run_partial_grad":  # see glue/stock_hooks.h
        engine = getattr(paddle.base.core.eager, name)
        replacing.put(
            paddle.base.core.eager, name, native.keeping_empty_gradients(name, engine), undo
        )
    replacing.wrap(paddle._C_ops, "assign_value_", _assigning_nothing, undo)
    replacing.wrap(paddle.Tensor, "__deepcopy__", _copying_nothing, undo)


def _copying_nothing(stock: Callable[..., Any], x: paddle.Tensor, memo: Any) -> Any:
    """Stock's copy of an empty tensor has neither its shape nor its dtype."""
    copy = stock(x, memo)
    if x.is_dense() and 0 in x.shape:
        copy.get_tensor()._share_data_with(x.get_tensor())
    return copy


def _assigning_nothing(stock: Callable[..., Any], x: Any, shape: Any, *arguments: Any) -> Any:
    """Stock looks at the first of the values, though there be none."""
    if 0 in shape and isinstance(x, paddle.Tensor):
        dtype, _, *place = arguments
        return paddle._C_ops.full_(x, shape, 0.0, dtype, *place)
    return stock(x, shape, *arguments)
