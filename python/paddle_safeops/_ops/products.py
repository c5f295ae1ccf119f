"""Gradients of any order for ``put_along_axis`` with a product.

Every other op is linear, or linear in pieces, and gets its higher orders from the adjoints of its
kernels. A product gets them from a chain of simpler ops. That chain is slow, so where it can, it
runs only in a backward pass that creates a graph.
"""

from __future__ import annotations

import math
from typing import Any

import paddle
from paddle import Tensor

from .._native.library import native
from .._tensors import dtype_name
from .stock_operands import widened


def tracked(
    x: Tensor, index: Any, value: Tensor, axis: int, include_self: bool, broadcast: bool
) -> Tensor:
    options = axis, "mul", include_self, broadcast
    if dtype_name(x).startswith("complex"):
        with paddle.no_grad():  # checks the arguments
            native.put_along_axis(x, index, value, *options)
        return _as_chain(x, value, index, axis, broadcast, include_self)
    x, value = _alias(x), _alias(value)
    result = native.put_along_axis(x, index, value, *options)
    native.add_product_rule(result, x, value)
    return result


def gradients(
    grad: Tensor,
    x: Tensor,
    value: Tensor,
    index: Tensor,
    axis: int,
    broadcast: bool,
    include_self: bool,
) -> tuple[Tensor, Tensor]:
    """Those of x and of the value. glue/eager/product_rule.h calls this."""
    factors = _Factors(x, value, index, axis, broadcast)
    places, flat = factors.places, _flat_and_wide(grad)
    if not places.shape[0]:
        return native.contiguous(grad), paddle.zeros_like(value)
    reached = native.getitem(flat, places)
    before = _products_before(factors.values, places)
    after = _flipped(_products_before(_flipped(factors.values), _flipped(places)))
    by_value, by_place = reached * before * after, reached * before * factors.values
    if include_self:
        by_value = by_value * native.getitem(_flat_and_wide(x), places)
    of_x = native.index_put(flat, places, by_place if include_self else 0, "assign")
    zeros = _filled(flat, 0, [math.prod(value.shape)])
    return _like(of_x, x), _like(native.index_put(zeros, factors.sources, by_value, "add"), value)


class _Factors:
    """The values that are multiplied into x, sorted by their place. Positions are flat."""

    def __init__(self, x: Tensor, value: Tensor, index: Tensor, axis: int, broadcast: bool):
        places = native.take_along_axis(_numbers(x), index, axis, broadcast)
        sources = _numbers(value)
        if not broadcast and value.ndim == places.ndim:
            sources = native.getitem(sources, tuple(map(slice, places.shape)))
        sources = native.setitem(native.contiguous(places), ..., sources)
        order = _flat_numbers(places) if 0 in places.shape else places.flatten().argsort()
        self.places, self.sources = (native.take(t, order, "raise") for t in (places, sources))
        used = native.take(value, self.sources, "raise")
        self.values = native.setitem(_filled(widened(x.detach()), 0, used.shape), ..., used)


def _as_chain(
    x: Tensor, value: Tensor, index: Tensor, axis: int, broadcast: bool, include_self: bool
) -> Tensor:
    factors = _Factors(x, value, index, axis, broadcast)
    places = factors.places
    if not places.shape[0]:
        return native.put_along_axis(x, index, value, axis, "add", include_self, broadcast)
    flat, products = _flat_and_wide(x), _running_products(factors.values, places)
    if include_self:
        products = products * native.getitem(flat, places)
    return _like(native.index_put(flat, places, products, "assign"), x)


def _running_products(factors: Tensor, places: Tensor) -> Tensor:
    """A scan within each place. Each round doubles how many predecessors a factor has taken in."""
    reach = 1
    while (earlier := _followed_at(reach, places)).shape[0]:
        later = (earlier + reach,)
        products = native.getitem(factors, later) * native.getitem(factors, earlier)
        factors, reach = native.index_put(factors, later, products, "assign"), 2 * reach
    return factors


def _products_before(factors: Tensor, places: Tensor) -> Tensor:
    earlier = _followed_at(1, places)
    ones = _filled(factors, 1, factors.shape)
    shifted = native.index_put(ones, earlier + 1, native.getitem(factors, earlier), "assign")
    return _running_products(shifted, places)


def _followed_at(distance: int, places: Tensor) -> Tensor:
    later, earlier = (native.getitem(places, s) for s in (slice(distance, None), slice(-distance)))
    return native.nonzero(later == earlier).flatten()


def _flipped(x: Tensor) -> Tensor:
    return native.flip(x, [0])


def _alias(x: Tensor) -> Tensor:
    """Keeps the history that x has now, whatever is written to x later."""
    alias = native.getitem(x, ...)
    native.unlink_view(alias)
    return alias


def _flat_numbers(x: Tensor) -> Tensor:
    return paddle.arange(math.prod(x.shape))


def _numbers(x: Tensor) -> Tensor:
    if 0 in x.shape:  # which reshape would read as "keep this axis"
        return paddle.zeros(x.shape, "int64")
    return native.contiguous(_flat_numbers(x).reshape(x.shape))


def _filled(like: Tensor, number: int, shape: list[int]) -> Tensor:
    return native.broadcast_read(paddle.to_tensor(number, like.dtype, like.place), shape)


def _flat_and_wide(x: Tensor) -> Tensor:
    return widened(native.take(x, _flat_numbers(x), "raise"))


def _like(flat: Tensor, x: Tensor) -> Tensor:
    result = native.take(flat, _numbers(x), "raise")
    return result if result.dtype == x.dtype else result.astype(x.dtype)
