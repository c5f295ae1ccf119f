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
from .._versions import paddle_is_before
from . import backward, in_place_gradients, loads

#: Stock's ops that may return a view of their first argument, on some version or device.
_VIEW_OPS = (
    "as_complex",
    "as_real",
    "as_strided",
    "diagonal",
    "expand",
    "flatten",
    "imag",
    "real",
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
    "view_dtype",
    "view_shape",
)
#: Stock's in-place ops that change how a tensor shows its elements, but none of their values.
_RESHAPING_OPS = ("flatten_", "reshape_", "squeeze_", "transpose_", "unsqueeze_")
#: Those that write to their second argument.
_WRITING_TO_SECOND = ("assign_out_", "where_")
#: Those whose result does not depend on any tensor.
_OVERWRITING_OPS = ("assign_value_", "fill_", "full_", "gaussian_inplace_", "uniform_inplace_")


def install(undo: ExitStack) -> None:
    def wrap(owner: Any, name: str, wrapper: Callable[[Any], Any]) -> None:
        if stock := getattr(owner, name, None):
            setattr(owner, name, wrapper(stock))
            undo.callback(setattr, owner, name, stock)

    # So that a write through `y.reshape(...)` or `y.T` reaches the gradient of y.
    for name in _VIEW_OPS:
        wrap(paddle._C_ops, name, functools.partial(native.linking_views, name))
    if paddle_is_before(3, 0):  # first, so that the next wrapper sees the right strides
        for name in "flatten_", "squeeze_":
            wrap(paddle._C_ops, name, functools.partial(_with_right_strides, name))
    # So that `y[0].scale_(3)` does, too.
    for name in dir(paddle._C_ops):
        if name.endswith("_") and not name.startswith("_"):
            wrap(paddle._C_ops, name, functools.partial(_following, name))
    for name in "fill_diagonal_tensor", "fill_diagonal_tensor_":
        writing = functools.partial(in_place_gradients.writing_diagonals, in_place=name[-1] == "_")
        wrap(paddle._C_ops, name, writing)
    wrap(paddle._C_ops, "assign_out_", loads.assigning_tensors)
    wrap(paddle._C_ops, "assign_value_", loads.assigning_arrays)
    for name in "copy_", "set_value":
        wrap(Tensor, name, loads.telling_autograd)
    wrap(paddle._C_ops, "batch_norm", functools.partial(native.sparing_statistics, "batch_norm"))
    wrap(Tensor, "stop_gradient", _making_leaves)
    wrap(Tensor, "__deepcopy__", _copying_constants)
    wrap(Tensor, "retain_grads", _retaining_apart)
    wrap(Tensor, "_register_grad_hook", _registering_removably)
    wrap(Tensor, "_remove_grad_hook", _removing)
    for name in "run_backward", "run_partial_grad":
        wrap(paddle.base.core.eager, name, functools.partial(backward.running, name))
    native.limit_histories(True)
    undo.callback(native.limit_histories, False)
    wrap(Tensor, "_getitem_from_offset", _following_strides)
    wrap(paddle.base.core.eager, "register_saved_tensors_hooks", _restoring_layouts)


def _following(name: str, stock: Callable[..., Any]) -> Any:
    if name in _RESHAPING_OPS:
        return native.following_reshapes(name, stock)
    tracked = in_place_gradients.through_a_copy(name, stock)
    position = int(name in _WRITING_TO_SECOND)
    return native.following_writes(name, (stock, name, position, name in _OVERWRITING_OPS, tracked))


def _with_right_strides(name: str, stock: Callable[..., Any]) -> Callable[..., Any]:
    """In place, these ops of Paddle 2.6 may leave x strides that lead to other memory."""
    out_of_place = getattr(paddle._C_ops, name[:-1])

    def reshape(x: Any, *arguments: Any) -> Any:
        if not isinstance(x, Tensor) or native.obstacle_to(x) or 0 in x.shape:
            return stock(x, *arguments)
        right = out_of_place(x.detach(), *arguments)
        result = stock(x, *arguments)
        x.get_tensor()._share_data_with(right.get_tensor())
        return result

    return reshape


def _making_leaves(stock: Any) -> property:
    """A buffer that has a history only through a view is a leaf in stock, and can be trained."""

    def set_flag(x: Tensor, stops: bool) -> None:
        if not (stops or x.is_leaf or native.obstacle_to(x)):
            native.forget_adoption(x)
        stock.__set__(x, stops)

    return property(stock.__get__, set_flag, doc=stock.__doc__)


def _copying_constants(stock: Callable[..., Any]) -> Callable[..., Any]:
    """Stock would make a trainable leaf of such a buffer's copy."""

    @functools.wraps(stock)
    def deepcopy(x: Tensor, memo: Any) -> Any:
        copy = stock(x, memo)
        if not (x.is_leaf or native.obstacle_to(x)) and native.is_adopted(x):
            copy.stop_gradient = True
        return copy

    return deepcopy


def _retaining_apart(stock: Callable[..., Any]) -> Callable[..., Any]:
    """A reshape passes on the storage of its retained gradient, to which the engine then adds."""
    register = Tensor._register_grad_hook

    def copy(gradient: Tensor | None) -> Tensor | None:
        if gradient is None or not (gradient.is_dense() and gradient._is_initialized()):
            return None
        return gradient.clone()

    @functools.wraps(stock)
    def retain_grads(x: Tensor) -> Any:
        native.mark_observed(x)
        result = stock(x)
        if not x.is_leaf and paddle.is_grad_enabled():
            register(x, copy)
        return result

    return retain_grads


class _HookId(int):
    """Stock looks for a hook in the last step of a history, where after a write it is not."""

    #: Holds the hook until it is removed.
    hooks: list[Callable[[Tensor], Any]]


def _registering_removably(stock: Callable[..., Any]) -> Callable[..., Any]:
    def register_hook(x: Tensor, hook: Callable[[Tensor], Any]) -> Any:
        if x.is_leaf:  # whose history never changes
            return stock(x, hook)
        native.mark_observed(x)
        hooks = [hook]
        number = _HookId(stock(x, lambda gradient: hooks[0](gradient) if hooks else None))
        number.hooks = hooks
        return number

    return register_hook


def _removing(stock: Callable[..., Any]) -> Callable[..., Any]:
    def remove_hook(x: Tensor, number: int) -> Any:
        if not isinstance(number, _HookId):
            return stock(x, number)
        was_there = bool(number.hooks)
        number.hooks.clear()
        return was_there

    return remove_hook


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
