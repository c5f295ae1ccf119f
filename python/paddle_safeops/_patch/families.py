"""What is patched, and with what."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import paddle
from paddle import Tensor
from paddle.base import variable_index
from paddle.vision import ops as vision

from .._ops import indexing, strided
from . import conventions
from .graphs import functions, nms, subscripts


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
    #: Whether ``ours`` casts its inputs as AMP would, so that such calls need not go to stock.
    follows_amp: bool = False


FAMILIES = {
    # Paddle's where(condition) and argwhere call its nonzero.
    "nonzero": [
        Op(paddle.tensor.search, "nonzero", conventions.nonzero, in_graph=functions.nonzero)
    ],
    "slices": [
        Op(paddle.tensor.manipulation, "slice", conventions.slice_, in_graph=functions.slice_),
        Op(
            paddle.tensor.manipulation,
            "strided_slice",
            conventions.strided_slice,
            in_graph=functions.strided_slice,
        ),
        Op(paddle.tensor.manipulation, "as_strided", strided.as_strided),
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
        ),
        # Variable, pir.Value and paddle.static.setitem all end in these two.
        Op(variable_index, "getitem", None, in_graph=subscripts.getitem, builder="_getitem_static"),
        Op(variable_index, "setitem", None, in_graph=subscripts.setitem, builder="_setitem_static"),
    ],
    "proposals": [
        Op(
            vision,
            "generate_proposals",
            conventions.generate_proposals,
            in_graph=functions.generate_proposals,
        ),
        Op(
            vision,
            "distribute_fpn_proposals",
            conventions.distribute_fpn_proposals,
            in_graph=functions.distribute_fpn_proposals,
        ),
        Op(vision, "nms", conventions.nms, in_graph=nms.nms),
    ],
    # multiclass_nms3 has no function in Paddle. The kernel table reaches it, and these in graphs.
    "heads": [
        Op(vision, "roi_align", conventions.roi_align, follows_amp=True),
        Op(vision, "roi_pool", conventions.roi_pool, follows_amp=True),
    ],
}
