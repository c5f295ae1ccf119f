"""The families of cases, in the order of the tables."""

from __future__ import annotations

from typing import NamedTuple


class Family(NamedTuple):
    #: In cases/. It is imported only if the family is asked for.
    module: str
    title: str
    peers: str
    #: If so, its generator takes a Shapes.
    has_random_shapes: bool = True


_ALL, _FRAMEWORKS = "Paddle, NumPy, PyTorch", "Paddle, PyTorch"

FAMILIES = {
    "nonzero": Family("nonzero", "`nonzero`", _ALL),
    "copies": Family("strided", "Copies of views", _ALL),
    "reduce_read": Family("strided", "Reductions of views", _ALL),
    "indexing": Family("indexing", "Indexing", _ALL),
    "gather_scatter": Family("gather_scatter", "Gathers, scatters, in-place writes", _FRAMEWORKS),
    "generate_proposals": Family("detection", "`generate_proposals`", "Paddle"),
    "generate_fpn_proposals": Family("detection", "The FPN proposal stage", "Paddle"),
    "nms": Family("detection", "`nms`", _FRAMEWORKS),
    "nms_layouts": Family("detection", "`nms` of awkward layouts", "Ours on ordinary boxes", False),
    "heads": Family("heads", "RoI align and multiclass NMS", _FRAMEWORKS, False),
    "roi_pool": Family("heads", "RoI pool", _FRAMEWORKS, False),
    "tiny": Family("tiny", "Tiny inputs", "Paddle", False),
    "training": Family("training", "Training steps around indexing", "Paddle", False),
    "graphs": Family("graphs", "Exported models of one op", "Paddle", False),
}
