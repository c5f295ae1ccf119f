"""What is patched, and with what."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import paddle
from paddle import Tensor
from paddle.base import variable_index
from paddle.vision import ops as vision

from .. import _api
from .._native.records import records
from .._ops import in_place, indexing, strided
from .._versions import paddle_is_before
from . import conventions, gather_scatter
from .graphs import functions, nms, scatters, subscripts
from .graphs.export import legacy, pir


class Op(NamedTuple):
    #: The module or class that holds stock's.
    owner: Any
    name: str
    #: None for an eager binding, which saves a Python call.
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
    #: The eager binding that serves it, if not its namesake.
    binding: str | None = None
    #: Takes the arguments of an eager call, and gives the reason for leaving it to stock, if any.
    declines: Callable[..., str | None] | None = None


#: The op that does the work in each of stock's functions that has none of its own name.
_BUILT_ON = {
    "take": "index_select",
    "index_fill": "index_put",
    "masked_scatter": "where",
    "slice_scatter": "set_value",
    "select_scatter": "set_value_with_tensor",
    "unfold": "tensor_unfold",
}
#: What the rows of some gathers and scatters have beyond what follows from their records.
_PARTICULARS: dict[str, dict[str, Any]] = {
    "gather": {"worker": "_gather_wrapper"},
    "scatter": {"worker": "_scatter_wrapper"},
    "scatter_": {"worker": "_scatter_inplace_wrapper"},
    "index_fill": {"declines": gather_scatter.index_fill_declined, "in_graph": scatters.index_fill},
    "index_fill_": {"declines": gather_scatter.index_fill_declined},
    "masked_fill": {"declines": gather_scatter.masked_fill_declined},
    "masked_scatter": {
        "declines": gather_scatter.larger_mask_declined,
        "in_graph": scatters.masked_scatter,
    },
    "scatter_nd_add": {"in_graph": scatters.scatter_nd_add},
    "select_scatter": {"in_graph": scatters.select_scatter},
    "take": {"in_graph": scatters.take},
    "take_along_axis": {"in_graph": scatters.take_along_axis},
    "put_along_axis": {"in_graph": scatters.put_along_axis},
    "slice_scatter": {"ours": gather_scatter.slice_scatter, "in_graph": scatters.slice_scatter},
}


def _gathers_and_scatters() -> list[Op]:
    rows = [
        _gather_or_scatter(record.name)
        for record in records().values()
        # split has no Python to replace. The kernel table reaches it.
        if record.family == "gather_scatter"
        and record.name != "split"
        and hasattr(paddle.tensor, record.name)
    ]
    if hasattr(paddle.tensor.manipulation, worker := "_put_along_axis_inplace_wrapper"):
        ours = gather_scatter.scatter_along_dim_
        rows.append(Op(paddle.tensor, "scatter_", ours, in_place=True, worker=worker))
    return rows


def _gather_or_scatter(name: str) -> Op:
    function, is_in_place = getattr(_api, name), name.endswith("_")
    kinds = {argument.kind for argument in records()[name].arguments}
    row = Op(paddle.tensor, name, function, is_in_place)
    if not is_in_place:
        row = row._replace(amp_name=_BUILT_ON.get(name, name))
    if name in ("gather", "gather_nd", "index_select"):
        row = row._replace(
            declines=functools.partial(gather_scatter.empty_source_declined, function)
        )
    if "value" in kinds and ("positions" in kinds or name.startswith("index_put")):
        function = gather_scatter.with_any_value_for_no_positions(function)
    if name.startswith("index_add") and not _takes(getattr(paddle.tensor, name), "alpha"):
        function = gather_scatter.without_alpha(function)
    return row._replace(ours=function)._replace(**_PARTICULARS.get(name, {}))


def _takes(function: Callable[..., Any], parameter: str) -> bool:
    """A built-in function has no signature, and is of a Paddle that has every parameter."""
    return inspect.isbuiltin(function) or parameter in inspect.signature(function).parameters


def _writes_to_views() -> list[Op]:
    """The function and the method of each name end in the one that is replaced here."""

    def strided_write(ours: Callable[..., Any], **columns: Any) -> Op:
        return Op(paddle._C_ops, ours.__name__, ours, in_place=True, gate="if_strided", **columns)

    arithmetic = in_place.add_, in_place.subtract_, in_place.multiply_, in_place.divide_
    load = functools.partial(Op, Tensor, in_place=True, gate="if_view")
    return [
        *(strided_write(ours, declines=gather_scatter.arithmetic_declined) for ours in arithmetic),
        strided_write(in_place.scale_),
        strided_write(gather_scatter.fill_),
        load("copy_", gather_scatter.copy_, declines=gather_scatter.copy_declined),
        load("set_value", gather_scatter.set_value),
    ]


def _exports() -> list[Op]:
    """jit.save and save_inference_model both end in one of these functions."""
    row = functools.partial(Op, name="export", ours=None)
    rows = [row(paddle.static.io, in_graph=legacy.normalize, builder="normalize_program")]
    if not paddle_is_before(3, 0):
        owner = getattr(paddle.static, "pir_io", paddle.static)
        rows.append(row(owner, in_graph=pir.normalize, builder="normalize_pir_program"))
    return rows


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
        *([Op(paddle.tensor, "narrow", conventions.narrow)] if hasattr(paddle, "narrow") else []),
        Op(Tensor, "contiguous", conventions.contiguous, in_place=True),
    ],
    "indexing": [
        Op(Tensor, "getitem", conventions.getitem, binding="subscript"),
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
        *_exports(),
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
        Op(vision, "nms", conventions.nms, in_graph=nms.nms, declines=conventions.nms_declined),
    ],
    # multiclass_nms3 has no function in Paddle. The kernel table reaches it, and these in graphs.
    "heads": [
        Op(
            vision,
            "roi_align",
            conventions.roi_align,
            amp_name="roi_align",
            declines=conventions.roi_declined,
        ),
        Op(
            vision,
            "roi_pool",
            conventions.roi_pool,
            amp_name="roi_pool",
            declines=conventions.roi_declined,
        ),
    ],
    # These replace no function. They stand before stock's kernels, in the kernel table.
    "guards": [],
}
