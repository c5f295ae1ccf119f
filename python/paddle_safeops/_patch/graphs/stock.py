"""Stock's graph builders as they are without the patch, and what they can be trusted with."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import paddle
from paddle.base import variable_index
from paddle.base.layer_helper import LayerHelper

from ..._aliasing import source_lines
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


@functools.cache
def warn_of_legacy_graphs() -> None:
    """Once for the process, since the flag is the process's."""
    place = source_lines.current()
    warnings.warn_explicit(
        "patch: with FLAGS_enable_pir_api=0 stock Paddle builds this graph, so an unusual index or "
        "an nms call may give another answer than in eager mode. Leave the flag on to avoid that",
        UserWarning,
        place.file,
        place.line,
    )


def unpatched(function: Callable[..., Any]) -> Callable[..., Any]:
    stock: Callable[..., Any] = inspect.unwrap(function)
    return stock


def read(x: Any, index: Any) -> Any:
    return unpatched(variable_index._getitem_static)(x, index)


def write(x: Any, index: Any, value: Any) -> Any:
    """Returns the new ``x``, which also stands for the old one in the rest of a to_static graph."""
    return unpatched(variable_index._setitem_static)(x, index, value)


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
    if isinstance(x, paddle.Tensor):
        return False
    if isinstance(x, paddle.static.Variable):
        return x.type.name in ("LOD_TENSOR", "DENSE_TENSOR")
    if IS_2_6 or not isinstance(x, paddle.pir.Value):  # PIR was a preview in 2.6
        return False
    return bool(x.is_dense_tensor_type() and not x.is_dist_dense_tensor_type())
