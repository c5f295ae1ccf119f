"""Where two right implementations may differ. An op that is not named here must agree exactly.

An in-place form goes by its name without the underscore.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..calls import Array, Call, Storage, View

#: Ops that compute floats, and so may round differently.
ROUNDING = {
    *("add", "subtract", "multiply", "divide", "scale"),
    *("index_add", "index_put", "put_along_axis", "scatter", "scatter_nd", "scatter_nd_add"),
    *("generate_proposals", "roi_align"),
}
#: Writes in which a position may repeat. On a GPU, stock does not fix which value lasts.
RACING = {"setitem", "index_put", "put_along_axis", "scatter"}


class Choice(NamedTuple):
    """The arguments on which an op's decisions rest, each as its position and its name."""

    #: Equal ones may come in any order.
    scores: tuple[int, str] | None
    #: Rounding may put a box that is at a threshold on either side.
    boxes: tuple[int, str]


CHOOSING = {
    "nms": Choice((2, "scores"), (0, "boxes")),
    "generate_proposals": Choice((0, "scores"), (3, "anchors")),
    "distribute_fpn_proposals": Choice(None, (0, "fpn_rois")),
}


def name_of(call: Call) -> str:
    return call.op.removesuffix("_")


def without_close_calls(call: Call) -> Iterator[Call]:
    """The call with its ties broken and its boxes moved a little. A real fault survives that."""
    choice = CHOOSING.get(name_of(call))
    if choice is None:
        return
    for seed in range(2):
        varied = copy.deepcopy(call)
        random = np.random.default_rng(seed)
        _change(varied, choice.scores, _ranks)
        _change(varied, choice.boxes, lambda x, r=random: x * r.uniform(0.999, 1.001, x.shape))
        yield varied


def _change(call: Call, argument: tuple[int, str] | None, change: Callable[..., Array]) -> None:
    if argument is None:
        return
    position, name = argument
    view = call.arguments[position] if position < len(call.arguments) else call.options.get(name)
    if not isinstance(view, View) or view.storage.dtype not in ("float32", "float64"):
        return
    old = view.storage
    assert old.elements is not None
    # In a storage of its own, since boxes and scores are often columns of one tensor.
    view.storage = Storage(old.dtype, old.device, old.start, old.stop, old.elements.copy())
    assert view.storage.elements is not None
    elements = view.over(view.storage.elements)
    elements[...] = change(elements)


def _ranks(scores: Array) -> Array:
    """Distinct scores in the order in which our ops take them. NaN stays."""
    order = np.argsort(-scores, axis=None, kind="stable")
    ranks = np.empty(scores.size)
    ranks[order] = np.arange(scores.size, 0, -1)
    return np.where(np.isnan(scores), scores, ranks.reshape(scores.shape))
