"""Mends what stock does with views outside indexing itself. The indexing family installs these."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._native.library import native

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
#: Stock's in-place ops that change how a tensor shows its elements, but none of their values.
_RESHAPING_OPS = ("flatten_", "reshape_", "squeeze_", "transpose_", "unsqueeze_")


def install(undo: ExitStack) -> None:
    def wrap(owner: Any, name: str, wrapper: Callable[[Any], Any]) -> None:
        if stock := getattr(owner, name, None):
            setattr(owner, name, wrapper(stock))
            undo.callback(setattr, owner, name, stock)

    # So that a write through `y.reshape(...)` or `y.T` reaches the gradient of y.
    for name in _VIEW_OPS:
        wrap(paddle._C_ops, name, functools.partial(native.linking_views, name))
    # So that `y[0].scale_(3)` does, too.
    for name in dir(paddle._C_ops):
        if name.endswith("_") and not name.startswith("_"):
            follow = (
                native.following_reshapes if name in _RESHAPING_OPS else native.following_writes
            )
            wrap(paddle._C_ops, name, functools.partial(follow, name))
    for name in "_register_grad_hook", "retain_grads":
        wrap(Tensor, name, _marking_observed)
    # See glue/autograd/backward_pass.h, and `adopt` in glue/eager/view_group.h.
    for name in "run_backward", "run_partial_grad":
        wrap(paddle.base.core.eager, name, functools.partial(native.running_backward, name))
    wrap(Tensor, "_getitem_from_offset", _following_strides)
    wrap(paddle.base.core.eager, "register_saved_tensors_hooks", _restoring_layouts)


def _marking_observed(stock: Callable[..., Any]) -> Callable[..., Any]:
    """A view with a hook must keep its history when another view of its storage is written."""

    @functools.wraps(stock)
    def observe(x: Tensor, *arguments: Any) -> Any:
        native.mark_observed(x)
        return stock(x, *arguments)

    return observe


def _following_strides(stock: Callable[..., Any]) -> Callable[..., Any]:
    """Stock's ``x.item(n)`` takes the n-th element of the storage rather than that of the view."""

    def element(x: Tensor, *position: Any) -> Any:
        if not position or not x.is_dense() or x.is_contiguous() or native.obstacle_to(x):
            return stock(x, *position)
        # These raise ValueError for a position out of range, as stock does.
        flat = position[0] if len(position) == 1 else np.ravel_multi_index(position, x.shape)
        return stock(native.getitem(x.detach(), np.unravel_index(flat, x.shape)))

    return element


@dataclass
class _Packed:
    """Not a tuple, since a PyLayer would unpack each of its entries."""

    payload: Any
    placement: Any = None


def _restoring_layouts(register: Callable[..., None]) -> Callable[..., None]:
    """Stock reads what ``saved_tensors_hooks`` unpack with the strides and offset of the original.

    A hook that packs to NumPy or to another device gives back a dense tensor, so for a view that
    reads garbage. These hooks put the values back where stock will look for them.
    """

    def register_wrapped(pack: Callable[[Any], Any], unpack: Callable[[Any], Any]) -> None:
        def pack_view(x: Any) -> _Packed:
            if not (isinstance(x, Tensor) and x.is_dense() and x._is_initialized()) or 0 in x.shape:
                return _Packed(pack(x))
            if native.obstacle_to(x):
                return _Packed(pack(x))
            # Some hooks keep only the storage. From a dense copy, every kind gives the same back.
            dense = x if native.is_contiguous(x) else native.contiguous(x.detach())
            return _Packed(pack(dense), native.placement(x))

        def unpack_view(packed: _Packed) -> Any:
            x, placement = unpack(packed.payload), packed.placement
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
    return native.setitem(native.as_strided(storage, x.shape, strides, offset), ..., x.detach())
