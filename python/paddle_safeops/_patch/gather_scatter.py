"""The gathers, scatters and in-place writes under the conventions of the installed Paddle.

A function that ends in ``_declined`` takes a call's arguments, and gives the reason for leaving it
to stock, or None. It must take bad arguments too, which are for our op to refuse.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._native.library import native
from .._native.records import records
from .._ops import in_place, scatter
from .._versions import paddle_is_before
from .conventions import ANOTHER_DTYPE, ONLY_STOCK_TAKES, listed

_Function = Callable[..., Any]
#: Before 3.1, masked_fill is a `where`, which promotes x to the dtype of the value.
_MASKED_FILL_PROMOTES = paddle_is_before(3, 1)


def _tensors_in(index: Any) -> list[Tensor]:
    entries = index if isinstance(index, (list, tuple)) else [index]
    return [entry for entry in entries if isinstance(entry, Tensor)]


def _by_role(op: _Function, arguments: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    """Nothing if the arguments do not fit the function."""
    try:
        call = inspect.signature(op).bind(*arguments, **options)
    except TypeError:
        return {}
    call.apply_defaults()
    return {each.role: call.arguments.get(each.name) for each in records()[op.__name__].arguments}


def empty_source_declined(op: _Function, /, *arguments: Any, **options: Any) -> str | None:
    """Stock gathers any position of an empty axis, as detectors do for an image without boxes."""
    if not native.has_empty(*arguments, *options.values()):
        return None
    given = _by_role(op, arguments, options)
    x, index = given.get("x"), given.get("index")
    if not (isinstance(x, Tensor) and isinstance(index, Tensor) and index.size and 0 in x.shape):
        return None
    sizes: list[int] = []
    if op.__name__ == "gather_nd":
        sizes = x.shape[: index.shape[-1]] if index.ndim else []
    else:
        with contextlib.suppress(IndexError, TypeError, ValueError):
            sizes = [x.shape[int(given.get("axis") or 0)]]
    return ONLY_STOCK_TAKES if 0 in sizes else None


def with_any_value_for_no_positions(op: _Function) -> _Function:
    """Stock does not look at the shape of the value if there is nowhere to write it."""
    parameters = list(inspect.signature(op).parameters)
    name = next(each.name for each in records()[op.__name__].arguments if each.role == "value")
    position = parameters.index(name)

    def without_value(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """None unless the call writes nothing."""
        given = _by_role(op, arguments, options)
        if not (
            _writes_nothing(op.__name__, given) and isinstance(value := given["value"], Tensor)
        ):
            return None
        # One number fits any shape, and the sum still gives the value its zero gradient.
        one = 0 if value.stop_gradient else native.reduce_read(value, None, "sum", False)
        if name in options:
            return op(*arguments, **{**options, name: one})
        return op(*arguments[:position], one, *arguments[position + 1 :], **options)

    @functools.wraps(op)
    def serve(*arguments: Any, **options: Any) -> Any:
        # Only a value that does not fit is worth a look at the masks, which waits for a GPU.
        try:
            return op(*arguments, **options)
        except ValueError:
            if (result := without_value(arguments, options)) is None:
                raise
            return result

    return serve


def _writes_nothing(op: str, given: dict[str, Any]) -> bool:
    x, arrays = given.get("x"), _tensors_in(given.get("index"))
    # A row without coordinates names all of x.
    shapes = (each.shape[:-1] if op == "scatter_nd_add" else each.shape for each in arrays)
    return isinstance(x, Tensor) and (
        0 in x.shape
        or any(0 in shape for shape in shapes)
        or any(each.dtype == paddle.bool and not each.any() for each in arrays)
    )


def index_fill_declined(x: Any = None, index: Any = None, *_: Any, **__: Any) -> str | None:
    """Stock's is an index_put, and so takes a mask for the positions."""
    return ONLY_STOCK_TAKES if isinstance(index, Tensor) and index.dtype == paddle.bool else None


def masked_fill_declined(
    x: Any = None, mask: Any = None, value: Any = None, *_: Any, **__: Any
) -> str | None:
    is_mixed = isinstance(value, Tensor) and isinstance(x, Tensor) and value.dtype != x.dtype
    return ANOTHER_DTYPE if _MASKED_FILL_PROMOTES and is_mixed else None


def larger_mask_declined(x: Any = None, mask: Any = None, *_: Any, **__: Any) -> str | None:
    """Stock broadcasts x to the mask, also in masked_scatter."""
    if isinstance(x, Tensor) and isinstance(mask, Tensor) and mask.shape != x.shape:
        with contextlib.suppress(ValueError):
            if list(np.broadcast_shapes(x.shape, mask.shape)) != list(x.shape):
                return ONLY_STOCK_TAKES
    return None


def without_alpha(ours: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For index_add in a Paddle that has ``name`` where later ones have ``alpha``."""

    def serve(x: Tensor, index: Any, axis: Any, value: Any, name: str | None = None) -> Tensor:
        return ours(x, index, axis, value)

    return serve


def slice_scatter(
    x: Tensor, value: Any, axes: Any, starts: Any, ends: Any, strides: Any, name: str | None = None
) -> Tensor:
    return scatter.slice_scatter(x, value, *map(listed, (axes, starts, ends, strides)))


def scatter_along_dim_(
    input: Tensor, dim: Any, index: Any, src: Any = None, reduce: Any = None, value: Any = None
) -> Tensor:
    """``scatter_`` with PyTorch's arguments, which is a ``put_along_axis_``."""
    if (src is None) == (value is None):
        raise TypeError("scatter_: give either src or its alias value")
    given = value if src is None else src
    return scatter.put_along_axis_(input, index, given, dim, reduce or "assign", True, False)


def arithmetic_declined(x: Tensor, y: Any = None, *_: Any, **__: Any) -> str | None:
    """Stock may change the dtype of x, and computes with bools."""
    is_alike = isinstance(y, Tensor) and y.dtype == x.dtype != paddle.bool
    return None if is_alike else ANOTHER_DTYPE


def fill_(x: Tensor, value: Any) -> Tensor:
    """Straight to the binding: on one column, the calls in between would be a tenth of the time."""
    return native.setitem(x, ..., value)


def copy_(x: Tensor, src: Tensor, blocking: bool = True) -> Tensor:
    return _load(in_place.copy_, x, src)


def copy_declined(x: Tensor, src: Any = None, *_: Any, **__: Any) -> str | None:
    """Stock gives x the shape of src, which for a view means writing outside it."""
    differs = isinstance(src, Tensor) and (src.shape, src.dtype) != (x.shape, x.dtype)
    is_stocks = differs and native.is_whole(x) and not native.would_overrun(x, src)
    return "another shape or dtype" if is_stocks else None


def set_value(x: Tensor, value: Any) -> Tensor:
    return _load(in_place.set_value, x, value)


def _load(write: Callable[[Tensor, Any], Tensor], x: Tensor, value: Any) -> Tensor:
    """Stock lets gradients pass straight through a whole tensor, which quantisers rely on."""
    write(native.unwatched(x) if native.is_whole(x) else x, value)
    return x
