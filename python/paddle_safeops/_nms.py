"""Non-maximum suppression."""

from __future__ import annotations

from typing import Any

from paddle import Tensor

from . import _doors
from ._doors import Integer, Integers, public_op
from ._library import native

_NO_LIMIT = 2**63 - 1


@public_op
def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Integers | None = None,
    top_k: Integer | None = None,
) -> Tensor:
    """Return the int64 indices of the [n, 4] boxes that greedy NMS keeps, best first.

    A box goes when its IoU with a kept one is above the threshold. Priority is falling score with
    NaN last, or input order without scores. Boxes with different ``category_idxs`` do not compete,
    and if ``categories`` is given, those of other categories are dropped. At most ``top_k`` stay.
    """
    op = "nms"
    listed = None if categories is None else _as_list(categories)
    if _doors.is_eager():
        return native.nms(boxes, scores, category_idxs, iou_threshold, listed, top_k)
    limit = _NO_LIMIT if top_k is None else _doors.known_now(op, "top_k", top_k)
    return _doors.call(
        op,
        _doors.constant(op, "boxes", boxes),
        # The boxes stand in for what is not given.
        _doors.constant(op, "scores", boxes if scores is None else scores),
        _doors.constant(op, "category_idxs", boxes if category_idxs is None else category_idxs),
        native.real(op, "iou_threshold", iou_threshold),
        [native.integer(op, "categories", label) for label in listed or []],
        native.integer(op, "top_k", limit),
        *(given is not None for given in (scores, category_idxs, listed)),
    )


def _as_list(categories: Any) -> list[Any]:
    _doors.known_now("nms", "categories", categories)
    try:
        labels = list(categories.tolist() if hasattr(categories, "tolist") else categories)
    except TypeError:
        raise TypeError(
            f"nms: categories must be a sequence of integers, got {type(categories).__name__}"
        ) from None
    # Saturating a larger integer would make it match the largest label.
    return [label for label in labels if type(label) is not int or -(2**63) <= label < 2**63]
