"""Where a tensor of a static graph comes from, in the legacy IR and in PIR."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle

SLICES = {"slice", "strided_slice"}
#: The ops that give views in eager mode. The legacy IR has its own names for some.
VIEWS = {
    *SLICES,
    *("flatten", "reshape", "squeeze", "transpose", "unsqueeze"),
    *("flatten_contiguous_range", "reshape2", "squeeze2", "transpose2", "unsqueeze2"),
}
_SOURCES = {"data", "feed", "parameter"}


def bases(x: Any) -> Iterator[Any]:
    """The tensors of which ``x`` would be a view in eager mode, nearest first."""
    while _op_name(x) in VIEWS:
        if _is_legacy(x):
            x = x.block._var_recursive(x.op.input("Input" if _op_name(x) in SLICES else "X")[0])
        else:
            x = x.get_defining_op().operand_source(0)
        yield x


def is_sliced(x: Any) -> bool:
    return any(_op_name(each) in SLICES for each in (x, *bases(x)))


def comes_from_outside(x: Any) -> bool:
    """Whether it is an input, a parameter or a buffer."""
    if _is_legacy(x):
        return bool(x.is_data or x.persistable)
    return _op_name(x) in _SOURCES


def is_of_current_block(x: Any) -> bool:
    """False inside a branch or loop on a tensor, for what was made before it."""
    if _is_legacy(x):
        return bool(x.block.idx == paddle.static.default_main_program().current_block().idx)
    op = x.get_defining_op()
    current = paddle.base.libpaddle.pir.get_current_insertion_point().block()
    return op is not None and bool(op.get_parent_block() == current)


def is_same(x: Any, other: Any) -> bool:
    if _is_legacy(x) or _is_legacy(other):
        return x is other
    return bool(x.is_same(other))


def _is_legacy(x: Any) -> bool:
    return isinstance(x, paddle.static.Variable)


def _op_name(x: Any) -> str:
    op = x.op if _is_legacy(x) else x.get_defining_op()
    if op is None:
        return ""
    return str(op.type if _is_legacy(x) else op.name().partition(".")[2])
