"""The gathers, scatters and in-place writes under the conventions of the installed Paddle."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from paddle import Tensor

from .._errors import DeviceMismatchError, EarlierIndexError
from .._native.library import native
from .._ops import in_place, scatter
from .._versions import paddle_is_before
from .conventions import StockOnly


def leniently(
    ours: Callable[..., Any], refusals: tuple[type[Exception], ...] = (TypeError, ValueError)
) -> Callable[..., Any]:
    """Leaves to stock what ours refuses.

    Each version takes arguments of its own, such as PyTorch's keywords, a 0-D x, or any position in
    an empty one. Its Python and its shape inference then decide, and on the CPU the kernel behind
    them is still ours.
    """

    @functools.wraps(ours)
    def serve(*arguments: Any, **options: Any) -> Any:
        try:
            return ours(*arguments, **options)
        except (DeviceMismatchError, EarlierIndexError):
            raise
        except refusals:
            pass
        except IndexError:
            if not (arguments and 0 in arguments[0].shape):
                raise
        raise StockOnly("arguments that only stock takes")

    return serve


def without_alpha(ours: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For index_add in a Paddle that has ``name`` where later ones have ``alpha``."""

    def serve(x: Tensor, index: Any, axis: Any, value: Any, name: str | None = None) -> Tensor:
        return ours(x, index, axis, value)

    return serve


def of_one_dtype(ours: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """For arithmetic, where stock may change the dtype of x."""

    def serve(x: Tensor, y: Tensor) -> Tensor:
        if not (isinstance(y, Tensor) and y.dtype == x.dtype):
            raise StockOnly("another dtype")
        return ours(x, y)

    return leniently(serve)


@leniently
def fill_(x: Tensor, value: Any) -> Tensor:
    """Straight to the binding: on one column, the calls in between would be a tenth of the time."""
    return native.setitem(x, value, ...)


@leniently
def copy_(x: Tensor, src: Tensor, blocking: bool = True) -> Tensor:
    # Stock gives x the shape of src.
    if not (isinstance(src, Tensor) and (src.shape, src.dtype) == (x.shape, x.dtype)):
        raise StockOnly("another shape or dtype")
    return _load(in_place.copy_, x, src)


@leniently
def set_value(x: Tensor, value: Any) -> Tensor:
    return _load(in_place.set_value, x, value)


def _load(write: Callable[[Tensor, Any], Tensor], x: Tensor, value: Any) -> Tensor:
    """Stock lets gradients pass straight through a whole tensor, which quantisers rely on."""
    write(native.unwatched(x) if native.is_whole(x) else x, value)
    return x


def _in_own_dtype(ours: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(ours)
    def serve(x: Tensor, mask: Any, value: Any, name: str | None = None) -> Any:
        if isinstance(value, Tensor) and isinstance(x, Tensor) and value.dtype != x.dtype:
            raise StockOnly("another dtype")
        return ours(x, mask, value)

    return serve


#: Before 3.1 it is a `where`, which promotes x to the dtype of the value.
masked_fill = leniently(
    _in_own_dtype(scatter.masked_fill) if paddle_is_before(3, 1) else scatter.masked_fill
)
