"""The cases of RoI align, RoI pool and multiclass NMS, at the sizes of real detectors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle
import torch
import torchvision

import paddle_safeops as so
from harness import OURS, Case
from support import heads as inputs
from support import rpn

_stock = paddle.vision.ops
_HEIGHT, _WIDTH = 800, 1344


def _boxes(images: int, per_image: int, longest: float = np.inf) -> Any:
    """Proposals inside the image, none of them longer than a level would be given."""
    boxes = rpn.objects(images * per_image, _HEIGHT, _WIDTH, np.random.default_rng(0))
    boxes[:, 2:] = np.minimum(boxes[:, 2:], boxes[:, :2] + longest)
    corners = boxes[:, :2].clip(0, [_WIDTH - 20, _HEIGHT - 20])
    # Stock's gradient is wrong for a side of under a pixel.
    ends = boxes[:, 2:].clip(corners + 17, [_WIDTH, _HEIGHT])
    return np.hstack([corners, ends]).astype("float32")


def _timed(
    framework: Any, forward: Callable[[Any], Any], arrays: list[Any], backward: bool
) -> Callable[[], Any]:
    """A call of `forward` on the maps, which with `backward` returns their gradients."""
    if framework is torch:
        maps = [torch.tensor(x, requires_grad=backward) for x in arrays]
    else:
        maps = [paddle.to_tensor(x, stop_gradient=not backward) for x in arrays]
    if not backward:
        return lambda: forward(maps)
    grad = framework.ones_like(forward(maps))
    differentiate = torch.autograd.grad if framework is torch else paddle.grad
    return lambda: differentiate(forward(maps), maps, grad)


def _one_map_case(
    op: str,
    images: int,
    channels: int,
    stride: int,
    per_image: int,
    size: int,
    backward: bool,
    ratio: int = -1,
) -> Case:
    x = inputs.feature_map(images, channels, _HEIGHT // stride, _WIDTH // stride)
    boxes = _boxes(images, per_image, longest=28 * stride)
    rois = paddle.to_tensor(boxes), paddle.to_tensor([per_image] * images, "int32")
    options = (size, 1 / stride, ratio, True) if op == "roi_align" else (size, 1 / stride)
    by_image = list(torch.from_numpy(boxes).split(per_image))
    name = (
        f"{op}{' with backward' * backward}, {list(x.shape)}, {len(boxes)} boxes to {size} x {size}"
    )
    calls = {
        OURS: (paddle, lambda maps: getattr(so, op)(maps[0], *rois, *options)),
        "Paddle": (paddle, lambda maps: getattr(_stock, op)(maps[0], *rois, *options)),
        "PyTorch": (torch, lambda maps: getattr(torchvision.ops, op)(maps[0], by_image, *options)),
    }
    return Case(
        name + (f", {ratio} x {ratio} samples" if ratio > 0 else ""),
        {who: _timed(*call, [x], backward) for who, call in calls.items()},
        tolerance=1e-3,
    )


def _pyramid_case(images: int, per_image: int, size: int, backward: bool) -> Case:
    strides = [4, 8, 16, 32]
    arrays = [inputs.feature_map(images, 256, _HEIGHT // s, _WIDTH // s) for s in strides]
    corners = _boxes(images, per_image)
    corners[:: per_image // 4] = [0, 0, 700, 700]  # stock needs boxes of each image on each level
    boxes, counts = paddle.to_tensor(corners), paddle.to_tensor([per_image] * images, "int32")
    by_image = list(torch.from_numpy(corners).split(per_image))
    pooler = torchvision.ops.MultiScaleRoIAlign(list("0123"), size, sampling_ratio=-1)

    def ours(maps: list[Any]) -> Any:
        return so.fpn_roi_align(maps, boxes, counts, size, strides, aligned=False)

    def stock(maps: list[Any]) -> Any:
        """As PaddleDetection does."""
        rois, order, nums = _stock.distribute_fpn_proposals(boxes, 2, 5, 4, 224, rois_num=counts)
        levels = zip(maps, rois, nums, strides)
        bins = [_stock.roi_align(x, r, n, size, 1 / s, aligned=False) for x, r, n, s in levels]
        return paddle.gather(paddle.concat(bins), order)

    def theirs(maps: list[Any]) -> Any:
        return pooler(dict(zip("0123", maps)), by_image, [(_HEIGHT, _WIDTH)] * images)

    calls = {OURS: (paddle, ours), "Paddle": (paddle, stock), "PyTorch": (torch, theirs)}
    return Case(
        f"fpn_roi_align{' with backward' * backward}, {len(corners)} boxes to {size} x {size}",
        {who: _timed(*call, arrays, backward) for who, call in calls.items()},
        tolerance=1e-3,
    )


def _multiclass_case(
    name: str, arrays: Any, counts: Any, options: tuple[float, int, int, float]
) -> Case:
    bboxes, scores = map(paddle.to_tensor, arrays)
    rois_num = counts and paddle.to_tensor(counts, "int32")
    return Case(
        f"multiclass_nms, {name}",
        {
            OURS: lambda: so.multiclass_nms(bboxes, scores, *options, rois_num=rois_num),
            "Paddle": lambda: paddle._C_ops.multiclass_nms3(
                bboxes, scores, rois_num, *options, True, 1.0, -1
            )[0],
        },
    )


def heads() -> Iterator[Case]:
    """Maps of an 800 x 1344 image."""
    align = functools.partial(_one_map_case, "roi_align")
    yield align(1, 256, 4, 300, 7, False)
    yield align(1, 256, 8, 300, 7, False, ratio=2)
    yield align(1, 512, 16, 50, 14, False)
    yield align(2, 256, 8, 64, 7, True)
    yield _pyramid_case(1, 500, 7, False)
    yield _pyramid_case(1, 100, 14, False)
    yield _pyramid_case(1, 256, 7, True)
    for images, least, keep in ((1, 0.01, 300), (8, 0.01, 300), (1, 0.25, 100)):
        name = f"batch {images}, 8,400 boxes, 80 classes, scores above {least}"
        yield _multiclass_case(
            name, inputs.one_stage(images, 80, 8400), None, (least, 1000, keep, 0.7)
        )
    name = "1,000 boxes for each of 80 classes"
    yield _multiclass_case(name, inputs.two_stage(1000, 80), [1000], (0.05, -1, 100, 0.5))


def roi_pool() -> Iterator[Case]:
    yield _one_map_case("roi_pool", 1, 256, 16, 300, 7, False)
    yield _one_map_case("roi_pool", 2, 256, 8, 64, 7, True)
