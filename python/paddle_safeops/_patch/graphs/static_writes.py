"""Writes in static mode, where no trace is around the graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle
from paddle.static import Variable
from paddle.utils import flatten

from ..._aliasing import source_lines
from ..._aliasing.graph_writes import comes_from_outside, is_of_current_block
from . import pir_ops, stock

#: The attribute of a write that other tensors must see. It holds the file and the line.
TAG = "safeops_write"
#: The ops whose results are views in eager mode, under their names in both kinds of graph.
VIEWS = {
    *("slice", "strided_slice", "diagonal", "unbind", "real", "imag", "as_real", "as_complex"),
    *("reshape", "squeeze", "unsqueeze", "transpose", "flatten", pir_ops.DETACH),
    *("reshape2", "squeeze2", "unsqueeze2", "transpose2", "flatten_contiguous_range", "share_data"),
}


def is_on() -> bool:
    """Both modes of to_static also build graphs of their own, to infer shapes."""
    return not (paddle.base.dygraph.base.in_to_static_mode() or source_lines.current().is_traced)


def write(x: Any, new: Any) -> Any:
    """Gives ``x`` the elements of ``new``, and returns what stands for it from here on."""
    place = source_lines.current()
    if isinstance(x, Variable):
        _sharers(x)[:] = [f"the write at {place}"]
        return new
    is_shared = _is_shared(x)
    if _is_local(x):
        op = pir_ops.hold([x, new]) if is_shared else None
        x.value_assign(new)
    else:  # which the caller, or the code after this block, still knows by its old value
        op = _overwritten(x, new).get_defining_op()
    if op and is_shared:
        op.set_str_attr(TAG, f"{place.file}:{place.line}")
    return x


def retarget(x: Any, new: Any) -> Any:
    """From here on ``x`` is ``new``, which has another shape or dtype."""
    if isinstance(x, Variable):
        vars(x)[TAG] = [f"the change of shape or dtype at {source_lines.current()}"]
    elif _is_local(x):
        x.value_assign(new)
    else:
        raise NotImplementedError(
            f"static mode: at {source_lines.current()}, an input, a parameter or a tensor from "
            f"outside a branch or loop changes its shape or dtype. Use the form without _"
        )
    return new


def _is_local(x: Any) -> bool:
    return is_of_current_block(x) and not comes_from_outside(x)


def _is_shared(x: Any) -> bool:
    maker = x.get_defining_op()
    if maker is None or maker.num_regions():  # a branch or loop may pass on what it was given
        return True
    if maker.name() == "builtin.split":
        maker = maker.operand_source(0).get_defining_op()
    return any(
        pir_ops.name_of(op) in (*VIEWS, "yield", pir_ops.WHILE) or op.has_attr(TAG)
        for op in (maker, *x.all_used_ops())
    )


def _overwritten(x: Any, new: Any) -> Any:
    op = new.get_defining_op()
    if pir_ops.name_of(op) in pir_ops.SET_VALUES and op.operand_source(0).is_same(x):
        result = stock.set_value_like(op, in_place=True)
        pir_ops.erase(op)
        return result
    return paddle._C_ops.assign_out_(new, x)


def append_op(append: Callable[..., Any], block: Any, **options: Any) -> Any:
    """The older kind of graph cannot follow a write, so it refuses to read what has missed one."""
    inputs = flatten(options.get("inputs"))
    if options["type"] not in ("while", "conditional_block"):  # whose blocks have been looked at
        require_fresh(inputs)
    op = append(block, **options)
    if options["type"] in VIEWS:
        (x,) = flatten(options["inputs"].get("X", options["inputs"].get("Input")))
        for result in flatten(options["outputs"]["Out"]) if isinstance(x, Variable) else ():
            vars(result)[TAG] = _sharers(x)
    elif options["type"] in ("assign", "increment") and is_users_write(op.attr("op_callstack")):
        for x in flatten(options["outputs"]["Out"]):
            vars(x).pop(TAG, [])[:] = [f"the write at {source_lines.current()}"]
    return op


def is_users_write(call_stack: list[str]) -> bool:
    """Paddle's loops and optimizers also assign, and mean to leave views as they are."""
    return source_lines.function_called(call_stack) in ("assign", "increment")


def checked_fetches(check: Callable[..., Any], executor: Any, fetch_list: Any) -> Any:
    require_fresh(flatten(fetch_list))
    return check(executor, fetch_list)


def require_fresh(tensors: list[Any]) -> None:
    for x in tensors:
        if isinstance(x, Variable) and (missed := vars(x).get(TAG)):
            raise NotImplementedError(
                f"static mode: {missed[0]} changes {x.name}, which is used afterwards, and without "
                f"PIR a graph cannot follow that. Use the result of the write, or use to_static"
            )


def _sharers(x: Any) -> list[str]:
    """One list for all the views of a storage, which holds the write that they have missed."""
    shared: list[str] = vars(x).setdefault(TAG, [])
    return shared
