"""Stock's graph builders as they are without the patch, and what they can be trusted with."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import paddle
from paddle.base import variable_index
from paddle.base.layer_helper import LayerHelper

from ..._aliasing import rebinding, trace
from ..._tensors import dtype_name
from ..._versions import paddle_is_before
from ..conventions import StockOnly

#: The highest rank that the slice and set_value kernels take.
MAX_RANK = 6
#: Stock keeps slice bounds in int32.
MAX_BOUND = 2**31 - 1
#: The dtypes that set_value refuses.
UNWRITABLE = ("int8", "uint8", "int16")
IS_2_6 = paddle_is_before(3, 0)
#: Whether strided_slice follows Python for all bounds, and gather_nd takes negative positions.
TAKES_ANY_BOUNDS = not paddle_is_before(3, 3)


def is_right() -> StockOnly:
    return StockOnly("static graph")


def is_translated(x: Any) -> bool:
    """Paddle 3 translates the older kind of graph to PIR before it runs it."""
    return not IS_2_6 and isinstance(x, paddle.static.Variable)


def unpatched(function: Callable[..., Any]) -> Callable[..., Any]:
    stock: Callable[..., Any] = inspect.unwrap(function)
    return stock


def read(x: Any, index: Any) -> Any:
    return unpatched(variable_index._getitem_static)(x, index)


def write(x: Any, index: Any, value: Any) -> Any:
    """A changed copy of ``x``."""
    result = unpatched(variable_index._setitem_static)(x, index, value)
    rebinding.forget(x)
    if isinstance(result, paddle.static.Variable):
        return _in_its_block(result)
    op = result.get_defining_op()
    copy = set_value_like(op, in_place=False)
    op.get_parent_block().remove_op(op)
    return copy


def _in_its_block(result: Any) -> Any:
    """Stock declares it in the outermost block, which a loop then takes for one of its inputs."""
    op = result.op
    if op.block is result.block or not paddle.base.dygraph.base.in_to_static_mode():
        return result
    local = op.block.create_var(dtype=result.dtype, shape=result.shape)
    op._rename_output(result.name, local.name)
    local.op, local.stop_gradient = op, result.stop_gradient
    return local


def set_value_like(op: Any, in_place: bool) -> Any:
    """Builds any of PIR's four set_value ops again, in place or not."""
    name, attributes = op.name().partition(".")[2].rstrip("_"), op.attrs()
    names = ["axes", "decrease_axes", "none_axes"] + ["shape", "values"] * (name == "set_value")
    build = getattr(paddle._C_ops, name + "_" * in_place)
    result = build(*op.operands_source(), *(attributes[each] for each in names))
    result.set_type(op.result(0).type())
    with trace.using(None):
        result.stop_gradient = op.result(0).stop_gradient
    return result


def set_shape(x: Any, shape: Sequence[int]) -> None:
    """Tells shape inference what it could not work out."""
    if isinstance(x, paddle.static.Variable):
        x.desc.set_shape(list(shape))
    else:
        x.set_type(paddle.pir.create_shaped_type(x.type(), list(shape)))


def are_alike(x: Any, other: Any) -> bool:
    """Whether they have one dtype, and may have one shape."""
    if not (is_dense(x) and is_dense(other) and x.dtype == other.dtype and x.ndim == other.ndim):
        return False
    return all(a == b or min(a, b) < 0 for a, b in zip(x.shape, other.shape))


def key_of(x: Any) -> Hashable:
    """What tells a graph's tensor from the others. Its Python objects come and go."""
    key: Hashable = x.hash() if isinstance(x, paddle.pir.Value) else x.name
    return key


def nonzero(x: Any) -> Any:
    return unpatched(paddle.nonzero)(x)


def take_along_axis(x: Any, indices: Any, axis: int) -> Any:
    """The op alone. Stock's function compares sizes even where they are unknown."""
    if not isinstance(x, paddle.static.Variable):
        return paddle._C_ops.take_along_axis(x, indices, axis)
    helper = LayerHelper("take_along_axis")
    result = helper.create_variable_for_type_inference(x.dtype)
    helper.append_op(
        type="take_along_axis",
        inputs={"Input": x, "Index": indices},
        outputs={"Result": result},
        attrs={"Axis": axis},
    )
    return result


def is_dense(x: Any) -> bool:
    """Whether it is a graph's ordinary tensor, and so no TensorArray, sparse or sharded tensor."""
    if isinstance(x, paddle.pir.Value):  # PIR was a preview in 2.6
        return not IS_2_6 and x.is_dense_tensor_type() and not x.is_dist_dense_tensor_type()
    is_variable = not isinstance(x, paddle.Tensor) and isinstance(x, paddle.static.Variable)
    return is_variable and x.type.name in ("LOD_TENSOR", "DENSE_TENSOR")


def is_differentiable(x: Any) -> bool:
    return is_dense(x) and dtype_name(x).startswith(("float", "bfloat", "complex"))


def is_tracked(x: Any) -> bool:
    return is_differentiable(x) and not x.stop_gradient
