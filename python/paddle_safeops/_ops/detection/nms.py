"""Non-maximum suppression."""

from __future__ import annotations

from typing import Any

from paddle import Tensor

from ..._calls import graph
from ..._calls.graph import Integer, Integers, public_op
from ..._calls.registered import ops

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
    """Return the indices of the boxes that greedy non-maximum suppression keeps.

    Memory grows linearly with the boxes. The result's size depends on the data, so the host waits
    for a GPU; ``nms_static`` avoids that.

    Args:
        boxes: [n, 4] float16, bfloat16, float32 or float64, as (x1, y1, x2, y2). Sides are x2 - x1
            and y2 - y1, without a + 1.
        iou_threshold: A box goes when its IoU with a kept one is strictly above this, which 0/0 and
            NaN never are.
        scores: [n] or [n, 1], in any of those dtypes. Priority is falling score, with ties lower
            index first and NaN last, or input order without scores.
        category_idxs: [n] or [n, 1] integers. Only boxes of one category compete.
        categories: Integers. With ``category_idxs``, boxes of other categories are dropped.
            ``None`` keeps all.
        top_k: The most boxes to return. ``None`` is no limit.

    Returns:
        The int64 indices [kept] into ``boxes``, in order of priority.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: Shapes or devices do not match, ``top_k`` is negative, or the threshold is NaN.
        RuntimeError: A CUDA graph is being captured.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> boxes = paddle.to_tensor([[0.0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]])
        >>> scores = paddle.to_tensor([0.8, 0.9, 0.1])
        >>> so.nms(boxes, 0.5, scores).tolist()
        [1, 2]
        >>> so.nms(boxes, 0.5, scores, paddle.to_tensor([0, 1, 1]), top_k=2).tolist()
        [1, 0]
    """
    listed = None if categories is None else category_list("nms", categories)
    limit = _NO_LIMIT if top_k is None else top_k
    return ops().nms(boxes, iou_threshold, scores, category_idxs, listed, limit)


@public_op
def nms_static(
    boxes: Tensor,
    size: Integer,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Integers | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the first ``size`` indices of ``nms``, padded with -1, and their count.

    The results' shapes are known in advance, so a GPU is not synchronised, unless ``size``,
    ``iou_threshold`` or ``categories`` has to be read from a GPU tensor.

    Args:
        boxes: [n, 4] float16, bfloat16, float32 or float64, as (x1, y1, x2, y2).
        size: The length of the result, from 0 to 2^31 - 1. It may exceed n.
        iou_threshold: A box goes when its IoU with a kept one is above this.
        scores: [n] or [n, 1], in any of those dtypes. Priority is falling score with NaN last, or
            input order without scores.
        category_idxs: [n] or [n, 1] integers. Only boxes of one category compete.
        categories: Integers. With ``category_idxs``, boxes of other categories are dropped.

    Returns:
        The int64 indices [size], best first, and the int32 count [1] of those that are not padding.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: Shapes or devices do not match, ``size`` is out of range, or the threshold is
            NaN.
        MemoryError: The results do not fit in memory.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> boxes = paddle.to_tensor([[0.0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]])
        >>> indices, count = so.nms_static(boxes, 4, 0.5, paddle.to_tensor([0.8, 0.9, 0.1]))
        >>> indices.tolist(), count.tolist()
        ([1, 2, -1, -1], [2])
    """
    listed = None if categories is None else category_list("nms_static", categories)
    indices, count = ops().nms_static(boxes, size, iou_threshold, scores, category_idxs, listed)
    return indices, count


def category_list(op: str, categories: Any) -> list[Any]:
    graph.known_now(op, "categories", categories)
    try:
        labels = list(categories.tolist() if hasattr(categories, "tolist") else categories)
    except TypeError:
        raise TypeError(
            f"{op}: categories must be a sequence of integers, got {type(categories).__name__}"
        ) from None
    # Saturating a larger integer would make it match the largest label.
    return [label for label in labels if type(label) is not int or -(2**63) <= label < 2**63]
