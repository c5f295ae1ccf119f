"""Slices, which are views in eager mode, and the way back to a dense tensor."""

from __future__ import annotations

from paddle import Tensor

from .._runtime import graph
from .._runtime.graph import Integers, public_op
from .._runtime.hook_autograd import needs_gradient, record_linear
from .._runtime.library import native


@public_op
def contiguous(x: Tensor) -> Tensor:
    """Return ``x`` if it is dense, else a dense copy. Unlike stock's, this never changes ``x``."""
    if not graph.is_eager():
        return graph.call("contiguous", graph.tensor("contiguous", "x", x))
    result = native.contiguous(x)
    if result is x or not needs_gradient(x):
        return result
    return record_linear(x, result, _same_values, _same_values)


@public_op
def slice(input: Tensor, axes: Integers, starts: Integers, ends: Integers) -> Tensor:
    """Apply ``start:end`` to each of ``axes``, by Python's rules.

    Bounds may be integers of any size, tensors, or lists that mix both.
    """
    if not graph.is_eager():
        x = graph.tensor("slice", "input", input)
        return _registered("slice", x, axes, starts, ends, _unit_strides(axes))
    result = native.slice(input, axes, starts, ends)
    if not needs_gradient(input):
        return result
    return _record("slice", input, result, axes, starts, ends, _unit_strides(axes))


@public_op
def strided_slice(
    x: Tensor,
    axes: Integers,
    starts: Integers,
    ends: Integers,
    strides: Integers,
    name: str | None = None,
) -> Tensor:
    """Apply ``start:end:stride`` to each of ``axes``, by Python's rules.

    Bounds and strides may be integers of any size, tensors, or lists that mix both.
    """
    op = "strided_slice"
    if not graph.is_eager():
        return _registered(op, graph.tensor(op, "x", x), axes, starts, ends, strides)
    result = native.strided_slice(x, axes, starts, ends, strides)
    return _record(op, x, result, axes, starts, ends, strides) if needs_gradient(x) else result


def _count_axes(op: str, axes: Integers) -> int:
    return len(native.integers(op, "axes", graph.known_now(op, "axes", axes)))


def _unit_strides(axes: Integers) -> list[int]:
    return [1] * _count_axes("slice", axes)


def _same_values(x: Tensor) -> Tensor:
    """A new tensor object, so that recording it does not look like an in-place write to ``x``."""
    return native.slice(x, (), (), ())


def _record(op: str, x: Tensor, result: Tensor, *slices: Integers) -> Tensor:
    # The caller may change its lists and tensors before the backward pass.
    frozen = [native.integers(op, "bounds", values) for values in slices]
    shape = x.shape
    return record_linear(
        x,
        result,
        lambda change: native.strided_slice(change, *frozen),
        lambda grad: native.slice_grad(grad, shape, *frozen),
    )


def _registered(
    op: str, x: Tensor, axes: Integers, starts: Integers, ends: Integers, strides: Integers
) -> Tensor:
    lists = graph.IntegerLists(op)
    count = _count_axes(op, axes)
    attributes = [
        lists.constants("axes", axes),
        lists.encode("starts", starts, count),
        lists.encode("ends", ends, count),
        lists.encode("strides", strides, count),
    ]
    return graph.call(op, x, lists.tensors, *attributes)
