"""What is patched, and with what."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import paddle
from paddle import Tensor
from paddle.base import variable_index
from paddle.vision import ops as vision

from .._ops import gather, in_place, indexing, rearrange, scatter, strided
from .._versions import paddle_is_before
from . import conventions
from .gather_scatter import (
    copy_,
    fill_,
    leniently,
    masked_fill,
    of_one_dtype,
    set_value,
    without_alpha,
)
from .graphs import exports, functions, legacy_exports, nms, scatters, subscripts


class Op(NamedTuple):
    #: The module or class that holds stock's.
    owner: Any
    name: str
    #: None for the eager binding of that name, which saves a Python call.
    ours: Callable[..., Any] | None
    #: Whether it changes its first argument, which must then stay on its device.
    in_place: bool = False
    #: What builds its part of a static graph, if not always stock.
    in_graph: Callable[..., Any] | None = None
    #: For a function that only builds graphs, its name in ``owner``.
    builder: str | None = None
    #: The op of stock's for which AMP would cast the inputs, by its name in AMP's lists.
    amp_name: str | None = None
    #: The private function that does the work, on versions where the public one only dispatches.
    worker: str | None = None
    #: For an op that is left to stock unless a view is involved: the binding that decides.
    gate: str | None = None


#: The op that does the work in each of stock's functions that has none of its own name.
_BUILT_ON = {
    "take": "index_select",
    "index_fill": "index_put",
    "masked_scatter": "where",
    "slice_scatter": "set_value",
    "select_scatter": "set_value_with_tensor",
    "unfold": "tensor_unfold",
}


def _gathers_and_scatters() -> list[Op]:
    reads = "gather gather_nd index_select index_sample take take_along_axis"
    writes = "scatter index_put index_add index_fill put_along_axis masked_fill masked_scatter"
    functions = [
        *(getattr(gather, name) for name in reads.split()),
        *(getattr(scatter, name + suffix) for name in writes.split() for suffix in ("", "_")),
        *(scatter.scatter_nd_add, scatter.slice_scatter, scatter.select_scatter),
        # split has no Python to replace. The kernel table reaches it.
        *(rearrange.unfold, rearrange.diagonal, rearrange.flip, rearrange.roll),
    ]
    changes: dict[str, dict[str, Any]] = {
        "gather": {"worker": "_gather_wrapper"},
        "scatter": {"worker": "_scatter_wrapper"},
        "scatter_": {"worker": "_scatter_inplace_wrapper"},
        "masked_fill": {"ours": masked_fill},
        "take_along_axis": {"in_graph": scatters.take_along_axis},
        "put_along_axis": {"in_graph": scatters.put_along_axis},
        # Stock crashes on a bad axis in these two, before it reaches a kernel of ours.
        "unfold": {"ours": leniently(rearrange.unfold, (TypeError,))},
        "slice_scatter": {"in_graph": scatters.slice_scatter, "ours": scatter.slice_scatter},
    }
    for adder in scatter.index_add, scatter.index_add_:
        if not _takes(getattr(paddle.tensor, adder.__name__, adder), "alpha"):
            changes[adder.__name__] = {"ours": leniently(without_alpha(adder))}
    ops = []
    for function in functions:
        name, in_place = function.__name__, function.__name__.endswith("_")
        amp_name = None if in_place else _BUILT_ON.get(name, name)
        ops.append(Op(paddle.tensor, name, leniently(function), in_place, amp_name=amp_name))
    return [op._replace(**changes.get(op.name, {})) for op in ops if hasattr(op.owner, op.name)]


def _takes(function: Callable[..., Any], parameter: str) -> bool:
    """A built-in function has no signature, and is of a Paddle that has every parameter."""
    return inspect.isbuiltin(function) or parameter in inspect.signature(function).parameters


def _writes_to_views() -> list[Op]:
    """The function and the method of each name end in the one that is replaced here."""
    arithmetic = in_place.add_, in_place.subtract_, in_place.multiply_, in_place.divide_
    ours = {
        **{function.__name__: of_one_dtype(function) for function in arithmetic},
        **{"scale_": leniently(in_place.scale_), "fill_": fill_},
    }
    return [
        *(Op(paddle._C_ops, name, ours[name], in_place=True, gate="if_strided") for name in ours),
        Op(Tensor, "copy_", copy_, in_place=True, gate="if_view"),
        Op(Tensor, "set_value", set_value, in_place=True, gate="if_view"),
    ]


def _export() -> Op:
    """jit.save and save_inference_model both end in this function."""
    if paddle_is_before(3, 0):
        owner, name, ours = paddle.static.io, "normalize_program", legacy_exports.normalize
    else:
        owner = getattr(paddle.static, "pir_io", paddle.static)
        name, ours = "normalize_pir_program", exports.normalize
    return Op(owner, "export", None, in_graph=ours, builder=name)


FAMILIES = {
    # Paddle's where(condition) and argwhere call its nonzero.
    "nonzero": [
        Op(paddle.tensor.search, "nonzero", conventions.nonzero, in_graph=functions.nonzero)
    ],
    "slices": [
        Op(
            paddle.tensor.manipulation,
            "slice",
            conventions.slice_,
            in_graph=functions.slice_,
            amp_name="slice",
        ),
        Op(
            paddle.tensor.manipulation,
            "strided_slice",
            conventions.strided_slice,
            in_graph=functions.strided_slice,
            amp_name="strided_slice",
        ),
        Op(paddle.tensor.manipulation, "as_strided", strided.as_strided, amp_name="as_strided"),
        Op(Tensor, "contiguous", conventions.contiguous, in_place=True),
    ],
    "indexing": [
        Op(Tensor, "getitem", conventions.getitem),
        Op(Tensor, "setitem", conventions.setitem, in_place=True),
        Op(
            paddle.tensor.search,
            "masked_select",
            indexing.masked_select,
            in_graph=functions.masked_select,
            amp_name="masked_select",
        ),
        # Variable, pir.Value and paddle.static.setitem all end in these two.
        Op(variable_index, "getitem", None, in_graph=subscripts.getitem, builder="_getitem_static"),
        Op(variable_index, "setitem", None, in_graph=subscripts.setitem, builder="_setitem_static"),
        _export(),
        *_writes_to_views(),
    ],
    "gather_scatter": _gathers_and_scatters(),
    "proposals": [
        Op(
            vision,
            "generate_proposals",
            conventions.generate_proposals,
            in_graph=functions.generate_proposals,
            amp_name="generate_proposals_v2",
        ),
        Op(
            vision,
            "distribute_fpn_proposals",
            conventions.distribute_fpn_proposals,
            in_graph=functions.distribute_fpn_proposals,
            amp_name="distribute_fpn_proposals",
        ),
        Op(vision, "nms", conventions.nms, in_graph=nms.nms),
    ],
    # multiclass_nms3 has no function in Paddle. The kernel table reaches it, and these in graphs.
    "heads": [
        Op(vision, "roi_align", conventions.roi_align, amp_name="roi_align"),
        Op(vision, "roi_pool", conventions.roi_pool, amp_name="roi_pool"),
    ],
}
