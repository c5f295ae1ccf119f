"""What is patched, and with what."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import paddle
from paddle import Tensor
from paddle.vision import ops as vision

from .._ops import indexing, strided
from . import conventions


class Op(NamedTuple):
    #: The module or class that holds stock's.
    owner: Any
    name: str
    #: None for the eager binding of that name, which saves a Python call.
    ours: Callable[..., Any] | None
    #: Whether it changes its first argument, which must then stay on its device.
    in_place: bool = False


FAMILIES = {
    # Paddle's where(condition) and argwhere call its nonzero.
    "nonzero": [Op(paddle.tensor.search, "nonzero", conventions.nonzero)],
    "slices": [
        Op(paddle.tensor.manipulation, "slice", conventions.slice_),
        Op(paddle.tensor.manipulation, "strided_slice", conventions.strided_slice),
        Op(paddle.tensor.manipulation, "as_strided", strided.as_strided),
        Op(Tensor, "contiguous", conventions.contiguous, in_place=True),
    ],
    "indexing": [
        Op(Tensor, "getitem", conventions.getitem),
        Op(Tensor, "setitem", conventions.setitem, in_place=True),
        Op(paddle.tensor.search, "masked_select", indexing.masked_select),
    ],
    "proposals": [
        Op(vision, "generate_proposals", conventions.generate_proposals),
        Op(vision, "distribute_fpn_proposals", conventions.distribute_fpn_proposals),
        Op(vision, "nms", conventions.nms),
    ],
}
