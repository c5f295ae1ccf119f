"""Views of a tensor's storage with any shape and strides."""

from __future__ import annotations

from paddle import Tensor

from .._runtime import graph
from .._runtime.graph import Integer, Integers, public_op
from .._runtime.hook_autograd import needs_gradient, record_linear
from .._runtime.library import native
from . import index_forms
from .reads import strided_read


@public_op
def as_strided(
    x: Tensor, shape: Integers, stride: Integers, offset: Integer = 0, name: str | None = None
) -> Tensor:
    """Return a view of the storage of ``x``, which it must not leave.

    Strides count elements, and ``offset`` counts bytes from the start of the storage. Gradients of
    overlapping elements add up. In a static graph the storage is ``x`` itself, and this copies.
    """
    op = "as_strided"
    if not graph.is_eager():
        width = native.width_of(index_forms.dtype_name(graph.tensor(op, "x", x)))
        start = graph.integer_option(op, "offset", offset)
        if start % width:
            raise ValueError(f"{op}: offset must be a multiple of {width} in a graph, got {start}")
        return strided_read(x, shape, stride, start // width)

    result = native.as_strided(x, shape, stride, offset)
    if not needs_gradient(x):
        return result
    x_strides, x_start, width = native.placement(x)
    start = native.integer(op, "offset", offset)
    if (start - x_start) % width:
        raise ValueError(
            f"{op}: offset must fall on an element of an x that needs a gradient, got {start}"
        )
    strides = native.integers(op, "stride", stride)
    layouts = (
        (x.shape, x_strides, x_start // width),
        (result.shape, [s if n > 1 else 1 for s, n in zip(strides, result.shape)], start // width),
    )
    return record_linear(
        x,
        result,
        lambda change: native.as_strided_tangent(change, *layouts),
        lambda grad: native.as_strided_grad(grad, *layouts),
    )
