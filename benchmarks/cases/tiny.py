"""Every op on 16 to 2,000 elements, where the cost of a call is all, beside stock Paddle."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import paddle

import paddle_safeops as so
from cases.detection import tiny_proposals
from cases.operands import sparse
from harness import OURS, Case
from support import rpn

_Calls = dict[str, tuple[Callable[[], Any], Callable[[], Any]]]


def _reads(x: paddle.Tensor) -> _Calls:
    row, shape = x[0].clone(), x.shape
    window: Any = [shape[0] - 1, 2], [shape[1], 2]
    return {
        "nonzero": (lambda: so.nonzero(x), lambda: paddle.nonzero(x)),
        "nonzero as a tuple": (lambda: so.nonzero(x, True), lambda: paddle.nonzero(x, True)),
        "nonzero_static": (lambda: so.nonzero_static(x, 1), lambda: paddle.nonzero(x)[:1]),
        "slice": (lambda: so.slice(x, [0], [1], [3]), lambda: paddle.slice(x, [0], [1], [3])),
        "strided_slice": (
            lambda: so.strided_slice(x, [1], [0], [9], [2]),
            lambda: paddle.strided_slice(x, [1], [0], [9], [2]),
        ),
        "transpose and contiguous": (
            lambda: so.contiguous(x.transpose([1, 0])),
            lambda: x.transpose([1, 0]).contiguous(),
        ),
        "contiguous of a dense tensor": (lambda: so.contiguous(x), lambda: x.contiguous()),
        "as_strided": (lambda: so.as_strided(x, *window), lambda: paddle.as_strided(x, *window)),
        "strided_read": (
            lambda: so.strided_read(x, *window),
            lambda: paddle.as_strided(x, *window).contiguous(),
        ),
        "broadcast_read": (
            lambda: so.broadcast_read(row, shape),
            lambda: paddle.expand(row, shape).contiguous(),
        ),
        "reduce_read, sum of all": (lambda: so.reduce_read(x), lambda: paddle.sum(x)),
        "reduce_read, max of rows": (lambda: so.reduce_read(x, 1, "max"), lambda: paddle.max(x, 1)),
    }


def _indexing(x: paddle.Tensor) -> _Calls:
    mask, rows, part = x > 0, paddle.to_tensor([3, 0, 2]), slice(1, 3)

    def read(index: Any) -> Any:
        return lambda: so.getitem(x, index), lambda: x[index]

    def write(index: Any, value: Any) -> Any:
        ours, theirs = x.clone(), x.clone()

        def stock() -> paddle.Tensor:
            theirs[index] = value
            return theirs

        return lambda: so.setitem(ours, index, value), stock

    return {
        "x[1]": read(1),
        "x[1:3]": read(part),
        "x[1:3, None, 2]": read((part, None, 2)),
        "x[rows]": read(rows),
        "x[mask]": read(mask),
        "masked_select": (lambda: so.masked_select(x, mask), lambda: paddle.masked_select(x, mask)),
        "x[1:3] = 2": write(part, 2.0),
        "x[rows] = values": write(rows, x[:3] + 1),
        "x[mask] = 2": write(mask, 2.0),
    }


def tiny() -> Iterator[Case]:
    for shape in ([4, 4], [40, 50]):
        x = paddle.to_tensor(sparse(shape, "float32", 0.3))
        for name, (ours, stock) in (_reads(x) | _indexing(x)).items():
            yield Case(f"{name}, {shape}", {OURS: ours, "Paddle": stock})
    yield from tiny_proposals()
    yield from _fused_proposals()


def _fused_proposals() -> Iterator[Case]:
    """Stock has neither op, so it gets the least that it would need for one image and level."""
    scores, deltas, sizes, anchors, variances = map(paddle.to_tensor, rpn.level(1, 3, 2, 2))
    stock = paddle.vision.ops.generate_proposals
    yield Case(
        "generate_fpn_proposals, 12 anchors",
        {
            OURS: lambda: so.generate_fpn_proposals(
                [scores], [deltas], sizes, [anchors], [variances]
            ),
            "Paddle": lambda: stock(
                scores, deltas, sizes, anchors, variances, return_rois_num=True
            ),
        },
        tolerance=1e-4,
    )
    boxes, merits = map(paddle.to_tensor, rpn.detections(4))
    counts = paddle.to_tensor([4], "int32")
    yield Case(
        "collect_fpn_proposals, 4 rois",
        {
            OURS: lambda: so.collect_fpn_proposals([boxes], [merits], [counts], 3),
            "Paddle": lambda: boxes.gather(merits.topk(3)[1]),
        },
    )
