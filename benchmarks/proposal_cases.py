"""The cases of the proposal ops."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle

import paddle_safeops as so
from harness import OURS, Case
from support import rpn


def _proposal_case(images: int, pre: int, post: int, clustered: bool) -> Case:
    arrays = rpn.level(images, 3, 200, 336, stride=4, clustered=clustered)
    arguments: list[Any] = [*map(paddle.to_tensor, arrays), pre, post, 0.7, 0.1, 1.0, False, True]
    return Case(
        f"batch {images}, {pre}/{post}, {'clustered' if clustered else 'random'} scores",
        {
            OURS: lambda: so.generate_proposals(*arguments),
            "Paddle": lambda: paddle.vision.ops.generate_proposals(*arguments),
        },
        tolerance=1e-4,
    )


def generate_proposals() -> Iterator[Case]:
    yield _proposal_case(1, 1000, 1000, False)
    yield _proposal_case(2, 6000, 1000, False)
    yield _proposal_case(2, 6000, 1000, True)
    yield _proposal_case(8, 2000, 1000, True)


FAMILIES = {"generate_proposals": generate_proposals}
