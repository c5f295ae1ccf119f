"""The suites of cases, in the order of the tables."""

from __future__ import annotations

from typing import NamedTuple


class Suite(NamedTuple):
    #: In cases/. It is imported only if the suite is asked for.
    module: str
    title: str
    peers: str
    #: If so, its generator takes a Shapes.
    has_random_shapes: bool = True


_ALL, _FRAMEWORKS = "Paddle, NumPy, PyTorch", "Paddle, PyTorch"

SUITES = {
    "nonzero": Suite("nonzero", "`nonzero`", _ALL),
    "copies": Suite("strided", "Copies of views", _ALL),
    "reduce_read": Suite("strided", "Reductions of views", _ALL),
    "indexing": Suite("indexing", "Indexing", _ALL),
    "gather_scatter": Suite("gather_scatter", "Gathers, scatters, in-place writes", _FRAMEWORKS),
    "generate_proposals": Suite("detection", "`generate_proposals`", "Paddle"),
    "generate_fpn_proposals": Suite("detection", "The FPN proposal stage", "Paddle"),
    "nms": Suite("detection", "`nms`", _FRAMEWORKS),
    "nms_layouts": Suite("detection", "`nms` of awkward layouts", "Ours on ordinary boxes", False),
    "heads": Suite("heads", "RoI align and multiclass NMS", _FRAMEWORKS, False),
    "roi_pool": Suite("heads", "RoI pool", _FRAMEWORKS, False),
    "tiny": Suite("tiny", "Tiny inputs", "Paddle", False),
    "training": Suite("training", "Training steps around indexing", "Paddle", False),
    "graphs": Suite("graphs", "Exported models of one op", "Paddle", False),
}
