"""The sizes and labels that the networks in Paddle and their twins in PyTorch share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

#: Deformable DETR's levels for an image of 320 x 320.
SIDES = 40, 20, 10, 5
QUERIES, WIDTH = 300, 256
#: Of the six in its encoder, and of the six in its decoder. They are all alike.
LAYERS = 2
CLASSES = 19

SHAPES = {
    "Swin-T": [1, 3, 224, 224],
    "Transformer encoder": [4, 128, 256],
    "ShuffleNet V2": [2, 3, 224, 224],
    "Deformable DETR's transformer": [1, sum(side**2 for side in SIDES), WIDTH],
    "PP-LiteSeg, Lovász loss": [2, 3, 256, 256],
    "ResNet-18": [1, 3, 224, 224],
    "LSTM": [8, 64, 256],
}


def regions(logits_shape: Sequence[int]) -> Any:
    """A label for each pixel, in squares of 16 x 16."""
    images, classes, height, width = logits_shape
    squares = np.random.default_rng(0).integers(0, classes, (images, height // 16, width // 16))
    return squares.repeat(16, 1).repeat(16, 2)


def _boxes(centres: Any) -> Any:
    """For each point and level, a box of 8 x 8 pixels, within which offsets count in pixels."""
    sizes = np.array([[8 / side] * 2 for side in SIDES])
    return np.concatenate(np.broadcast_arrays(centres[None, :, None], sizes), -1, dtype="float32")


def cell_boxes() -> Any:
    grids = [(np.indices((side, side))[::-1].reshape(2, -1).T + 0.5) / side for side in SIDES]
    return _boxes(np.concatenate(grids))


def query_boxes() -> Any:
    return _boxes(np.random.default_rng(0).random((QUERIES, 2)))
