"""Mends what stock does with views outside indexing itself. The indexing family installs these."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._runtime.library import native

#: Stock's ops that may return a view of their first argument, on some version or device.
_VIEW_OPS = (
    "as_strided",
    "diagonal",
    "expand",
    "flatten",
    "reshape",
    "slice",
    "split",
    "split_with_num",
    "squeeze",
    "strided_slice",
    "tensor_unfold",
    "transpose",
    "unbind",
    "unsqueeze",
    "view_shape",
)


def install(undo: ExitStack) -> None:
    def wrap(owner: Any, name: str, wrapper: Callable[[Any], Any]) -> None:
        if stock := getattr(owner, name, None):
            setattr(owner, name, wrapper(stock))
            undo.callback(setattr, owner, name, stock)

    # So that a write through `y.reshape(...)` or `y.T` reaches the gradient of y.
    for name in _VIEW_OPS:
        wrap(paddle._C_ops, name, lambda stock: native.linking_views(stock.__name__, stock))
    wrap(Tensor, "_getitem_from_offset", _following_strides)
    wrap(paddle.base.core.eager, "register_saved_tensors_hooks", _restoring_layouts)


def _following_strides(stock: Callable[..., Any]) -> Callable[..., Any]:
    """Stock's ``x.item(n)`` takes the n-th element of the storage rather than that of the view."""

    def element(x: Tensor, *position: Any) -> Any:
        if not position or not x.is_dense() or x.is_contiguous():
            return stock(x, *position)
        # These raise ValueError for a position out of range, as stock does.
        flat = position[0] if len(position) == 1 else np.ravel_multi_index(position, x.shape)
        return stock(native.getitem(x.detach(), np.unravel_index(flat, x.shape)))

    return element


def _restoring_layouts(register: Callable[..., None]) -> Callable[..., None]:
    """Stock reads what ``saved_tensors_hooks`` unpack with the strides and offset of the original.

    A hook that packs to NumPy or to another device gives back a dense tensor, so for a view that
    reads garbage. These hooks put the values back where stock will look for them.
    """

    def register_wrapped(pack: Callable[[Any], Any], unpack: Callable[[Any], Any]) -> None:
        def pack_view(x: Any) -> tuple[Any, Any]:
            if not (isinstance(x, Tensor) and x.is_dense() and x._is_initialized()) or 0 in x.shape:
                return pack(x), None
            # Some hooks keep only the storage. From a dense copy, every kind gives the same back.
            dense = x if native.is_contiguous(x) else native.contiguous(x.detach())
            return pack(dense), native.placement(x)

        def unpack_view(packed: tuple[Any, Any]) -> Any:
            x, placement = unpack(packed[0]), packed[1]
            is_in_place = not (placement and isinstance(x, Tensor)) or (
                native.placement(x)[:2] == placement[:2]
            )
            return x if is_in_place else _laid_out(x, *placement)

        register(pack_view, unpack_view)

    return register_wrapped


def _laid_out(x: Tensor, strides: list[int], offset: int, width: int) -> Tensor:
    """A copy of ``x`` at these strides and this byte offset, in new storage."""
    reach = sum((size - 1) * max(stride, 0) for size, stride in zip(x.shape, strides))
    storage = native.empty_like(x, offset // width + reach + 2)
    return native.setitem(native.as_strided(storage, x.shape, strides, offset), x.detach(), ...)
