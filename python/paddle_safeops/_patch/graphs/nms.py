"""Non-maximum suppression around stock's op, which knows nothing but boxes in order of priority."""

from __future__ import annotations

import inspect
from typing import Any

import paddle
from paddle.vision import ops as vision

from ..._native.library import native
from ..._ops.detection.nms import category_list
from ..._tensors import dtype_name, is_tensor
from . import stock, tensors

_SORT_CAN_BE_STABLE = "stable" in inspect.signature(paddle.argsort).parameters


def nms(
    boxes: Any,
    iou_threshold: float = 0.3,
    scores: Any = None,
    category_idxs: Any = None,
    categories: Any = None,
    top_k: Any = None,
) -> Any:
    if top_k is not None and not is_tensor(top_k):
        top_k = native.integer("nms", "top_k", top_k)
        top_k = None if top_k < 0 else min(top_k, stock.MAX_BOUND)
    if not stock.is_dense(boxes) or all(each is None for each in (scores, category_idxs, top_k)):
        raise stock.is_right()
    if boxes.ndim != 2 or boxes.shape[1] not in (4, -1):
        raise ValueError(f"nms: boxes must have shape [n, 4], got {list(boxes.shape)}")
    threshold = native.real("nms", "iou_threshold", iou_threshold)

    # Several stock ops fail on empty tensors, so unless there are known to be boxes, one more goes
    # through them all. It comes last, where it suppresses nothing. Each category gets it too.
    is_padded = boxes.shape[0] <= 0 or category_idxs is not None
    order, ranked = None, _padded(boxes, [1, 4]) if is_padded else tensors.widened(boxes)
    if scores is not None:
        order = _best_first(_column("scores", scores, boxes, is_padded))
        ranked = paddle.gather(ranked, order)

    def in_given_order(places: Any) -> Any:
        return places if order is None else paddle.gather(order, places)

    if category_idxs is None:
        places = _suppress(ranked, threshold)
    else:
        labels = _column("category_idxs", category_idxs, boxes, is_padded)
        labels = labels if order is None else paddle.gather(labels, order)
        is_extra = tensors.numbered(tensors.sizes(ranked, [0])) == _count(boxes)
        places = _set_positions(_keep_by_category(ranked, threshold, labels, categories, is_extra))
    kept = in_given_order(places)
    if is_padded:
        kept = paddle.gather(kept, _set_positions(kept != _count(boxes)))
    if top_k is not None:
        kept = stock.read(kept, slice(0, top_k))
    kept.stop_gradient = True
    return kept


def _count(boxes: Any) -> Any:
    return tensors.insert_axes(tensors.scalar(*tensors.sizes(boxes, [0])), [0])


def _column(argument: str, x: Any, boxes: Any, is_padded: bool) -> Any:
    if not is_tensor(x):
        raise TypeError(f"nms: {argument} must be a Tensor, got {type(x).__name__}")
    counts = {boxes.shape[0], *x.shape[:1]} - {-1}
    if x.ndim == 0 or list(x.shape[1:]) not in ([], [1], [-1]) or len(counts) > 1:
        raise ValueError(f"nms: {argument} must have one entry for each box, got {list(x.shape)}")
    if argument == "scores" and "float" not in dtype_name(x):
        x = tensors.cast(x, "float64")
    if is_padded:
        x = _padded(x, [1] * x.ndim, with_nan=argument == "scores")
    x = tensors.merge_leading(tensors.widened(x), x.ndim)
    if -1 in (boxes.shape[0], *x.shape):  # then a wrong length shows only as the graph runs
        count = _count(boxes) + tensors.scalar(int(is_padded))
        x = paddle.reshape(x, tensors.cast(count, "int32") if stock.IS_2_6 else count)
    return x


def _padded(x: Any, shape: list[int], with_nan: bool = False) -> Any:
    x = tensors.widened(x).detach()
    zero = paddle.zeros(shape, x.dtype)
    # Computed, since Paddle 3 cannot load a model that has NaN as a constant.
    return paddle.concat([x, zero / zero if with_nan else zero])


def _best_first(scores: Any) -> Any:
    """NaN comes last, which a rising sort gives, and equal scores lower index first."""
    if _SORT_CAN_BE_STABLE:
        # In float32 the Predictor hands the negation to oneDNN, which costs more than a small nms.
        return paddle.argsort(-tensors.cast(scores, "float64"), stable=True)
    order = paddle.argsort(-scores)
    ranked = paddle.gather(scores, order)
    # `!=` would allow a tolerance.
    falls = tensors.cast(paddle.roll(ranked, 1) > ranked, "int64")
    (count,) = map(tensors.scalar, tensors.sizes(scores))
    ranks = paddle.cumsum(falls) + tensors.cast(paddle.isnan(ranked), "int64")
    return paddle.gather(order, paddle.argsort(ranks * count + order))


def _suppress(boxes: Any, threshold: float) -> Any:
    return stock.unpatched(vision.nms)(boxes, threshold)


def _set_positions(flags: Any) -> Any:
    return paddle.flatten(stock.nonzero(flags))


def _keep_by_category(boxes: Any, threshold: float, labels: Any, listed: Any, is_extra: Any) -> Any:
    """Non-zero for each kept box.

    One run for each category, since moving the categories apart would round the boxes.
    """

    def add(members: Any, flags: Any) -> Any:
        places = _set_positions(paddle.logical_or(members, is_extra))
        kept = paddle.gather(places, _suppress(paddle.gather(boxes, places), threshold))
        return paddle.scatter(flags, kept, paddle.ones_like(kept))

    flags = paddle.zeros_like(labels, "int64")
    if "int" in dtype_name(labels):
        labels = tensors.cast(labels, "int64")
    if listed is not None and not is_tensor(listed):
        for label in dict.fromkeys(category_list("nms", listed)):
            flags = add(labels == paddle.full([], label, labels.dtype), flags)
        return flags

    def add_next(number: Any, flags: Any) -> list[Any]:
        return [number + 1, add(labels == paddle.gather(present, number), flags)]

    present = paddle.unique(labels) if listed is None else paddle.flatten(listed)
    present = tensors.cast(present, dtype_name(labels))
    (count,) = map(tensors.scalar, tensors.sizes(present))
    start = [paddle.zeros([1], "int64"), flags]
    return paddle.static.nn.while_loop(lambda number, _: number < count, add_next, start)[1]
