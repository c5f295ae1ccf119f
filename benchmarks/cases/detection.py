"""The cases of the proposal ops."""

from __future__ import annotations

import functools
import itertools
import timeit
from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle

import paddle_safeops as so
from harness import ORDINARY, OURS, Case
from shapes import Shapes
from support import rpn

_stock = paddle.vision.ops
_THRESHOLD = 0.7


def _name(images: int, height: int, width: int, pre: int, post: int, clustered: bool) -> str:
    scores = "clustered" if clustered else "random"
    return f"{images} of {height} x {width}, {pre}/{post}, {scores} scores"


def _proposal_case(shapes: Shapes, images: int, pre: int, post: int, clustered: bool) -> Case:
    height, width = shapes.vary([200, 336])
    arrays = rpn.level(images, 3, height, width, stride=4, clustered=clustered)
    tensors = map(paddle.to_tensor, arrays)
    arguments: list[Any] = [*tensors, pre, post, _THRESHOLD, 0.1, 1.0, False, True]
    return Case(
        _name(images, height, width, pre, post, clustered),
        {
            OURS: lambda: so.generate_proposals(*arguments),
            "Paddle": lambda: _stock.generate_proposals(*arguments),
        },
        tolerance=1e-4,
    )


def generate_proposals(shapes: Shapes) -> Iterator[Case]:
    """The largest level of an 800 x 1344 image."""
    for images, pre, post in [
        (1, 1000, 1000),
        (8, 1000, 1000),
        (1, 2000, 1000),
        (4, 2000, 1000),
        (2, 6000, 1000),
        (1, 12000, 2000),
    ]:
        for clustered in (False, True):
            yield _proposal_case(shapes, images, pre, post, clustered)


class _StockStage:
    """The two ways to run the stage on stock ops. Neither pays for joining the images' results."""

    def __init__(self, inputs: list[Any], pre: int, post: int, topk_after_collect: bool) -> None:
        scores, deltas, self._sizes, anchors = inputs
        self._levels = list(zip(scores, deltas, anchors, map(paddle.ones_like, anchors)))
        self._post = post
        self._options = pre, pre if topk_after_collect else post, _THRESHOLD, 0.0, 1.0, False, True

    def looped(self) -> list[Any]:
        """As PaddleDetection does: a call for each image and level."""
        images = []
        for i in range(self._sizes.shape[0]):
            size = self._sizes[i : i + 1]
            found = [
                _stock.generate_proposals(s[i : i + 1], d[i : i + 1], size, a, v, *self._options)
                for s, d, a, v in self._levels
            ]
            images.append(self._best([level[0] for level in found], [level[1] for level in found]))
        return images

    def batched(self) -> list[Any]:
        """A call for each level, and then topk for each image."""
        rois, scores = [], []
        for s, d, a, v in self._levels:
            boxes, kept, counts = _stock.generate_proposals(s, d, self._sizes, a, v, *self._options)
            rois.append(boxes.split(counts.tolist()))
            scores.append(kept.split(counts.tolist()))
        return list(map(self._best, zip(*rois), zip(*scores)))

    def _best(self, rois: Any, scores: Any) -> Any:
        joined, merits = paddle.concat(rois), paddle.concat(scores).flatten()
        return joined.gather(merits.topk(self._post)[1]) if len(merits) > self._post else joined


def _stage_case(shapes: Shapes, images: int, pre: int, post: int, clustered: bool) -> Case:
    height, width = shapes.vary([800, 1344])
    *lists, _ = rpn.fpn_levels(images, height, width, clustered=clustered)
    inputs: list[Any] = [
        list(map(paddle.to_tensor, x)) if isinstance(x, list) else paddle.to_tensor(x)
        for x in lists
    ]
    training = pre > post  # PaddleDetection's two settings
    stock = _StockStage(inputs, pre, post, training)

    def ours() -> Any:
        rois, _, counts = so.generate_fpn_proposals(
            *inputs,
            pre_nms_top_n=pre,
            post_nms_top_n=post,
            nms_thresh=_THRESHOLD,
            min_size=0.0,
            topk_after_collect=training,
        )
        return rois.split(counts.tolist())

    faster = min(
        stock.looped, stock.batched, key=lambda run: min(timeit.repeat(run, number=1, repeat=2))
    )
    name = _name(images, height, width, pre, post, clustered)
    return Case(name, {OURS: ours, "Paddle": faster}, tolerance=1e-4)


def generate_fpn_proposals(shapes: Shapes) -> Iterator[Case]:
    """Five levels of 800 x 1344 images, beside the faster of two ways to use stock."""
    for images, pre, clustered in itertools.product((1, 4), (2000, 1000), (False, True)):
        yield _stage_case(shapes, images, pre, 1000, clustered)


def _nms_case(count: int, per_object: int, categories: int = 0) -> Case:
    import torch  # only this suite needs them
    import torchvision

    arrays = [*rpn.detections(count, per_object=per_object)]
    name = f"{count:,} boxes, {per_object} per object"
    if categories:
        arrays.append(np.random.default_rng(0).integers(0, categories, count))
        name += f", {categories} categories"
    boxes, *rest = map(paddle.to_tensor, arrays)
    arguments: list[Any] = [boxes, 0.5, *rest, *([list(range(categories))] if categories else [])]
    tensors = list(map(torch.from_numpy, arrays))
    theirs = torchvision.ops.batched_nms if categories else torchvision.ops.nms
    return Case(
        name,
        {
            OURS: lambda: so.nms(*arguments),
            "Paddle": lambda: _stock.nms(*arguments),
            "PyTorch": lambda: theirs(*tensors, 0.5),
        },
    )


def nms(shapes: Shapes) -> Iterator[Case]:
    for count, per_object in itertools.product((1000, 5000), (1, 10, 100)):
        yield _nms_case(shapes.size(count), per_object)
    yield _nms_case(shapes.size(5000), 10, categories=80)
    yield _nms_case(shapes.size(20_000), 10)


def nms_layouts() -> Iterator[Case]:
    """100,000 boxes that would crowd a grid, beside as many ordinary ones."""
    boxes, scores = rpn.detections(100_000)
    rng = np.random.default_rng(0)
    is_chosen = rng.random((len(boxes), 1)) < 0.5
    anywhere = np.tile(rng.random((len(boxes), 2)) * 1e6, 2)
    layouts = {
        "half shifted by 10^6": boxes + 1e6 * is_chosen,
        "shifted apart as 80 classes": boxes + 1e4 * rng.integers(0, 80, is_chosen.shape),
        "the best third scattered over 10^6": boxes + anywhere * (scores[:, None] > 2 / 3),
        "half of them zero": boxes * is_chosen,
        "all NaN": boxes * np.nan,
    }

    def call(array: Any) -> Any:
        tensors = paddle.to_tensor(array.astype("float32")), 0.5, paddle.to_tensor(scores)
        return functools.partial(so.nms, *tensors)

    for name, layout in layouts.items():
        yield Case(name, {OURS: call(layout), ORDINARY: call(boxes)})


def tiny_proposals() -> Iterator[Case]:
    boxes, scores = map(paddle.to_tensor, rpn.detections(4))
    level = list(map(paddle.to_tensor, rpn.level(1, 3, 2, 2)))
    counts = paddle.to_tensor([1, 3], "int32")
    calls: list[tuple[str, str, list[Any]]] = [
        ("nms", "4 boxes", [boxes, 0.5]),
        ("nms", "4 boxes with scores", [boxes, 0.5, scores]),
        ("distribute_fpn_proposals", "4 rois", [boxes, 2, 5, 4, 224, False, counts]),
        ("generate_proposals", "12 anchors", [*level, 100, 100, 0.7, 0.1, 1.0, False, True]),
    ]
    for op, size, arguments in calls:
        ours, theirs = (functools.partial(getattr(ops, op), *arguments) for ops in (so, _stock))
        yield Case(f"{op}, {size}", {OURS: ours, "Paddle": theirs}, tolerance=1e-4)
