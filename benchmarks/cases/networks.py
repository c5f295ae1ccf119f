"""Networks that move much data, and two that do not. All have random weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import nn


class WindowBlock(nn.Layer):  # type: ignore[misc]
    """Attention within shifted windows of 7 x 7, as in a Swin transformer."""

    def __init__(self, width: int, shift: int) -> None:
        super().__init__()
        self.shift, self.heads = shift, width // 32
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Any) -> Any:
        _, side, _, width = x.shape
        across, swapped = side // 7, [0, 1, 3, 2, 4, 5]
        y = paddle.roll(self.norm(x), [-self.shift] * 2, [1, 2]) if self.shift else self.norm(x)
        y = y.reshape([-1, across, 7, across, 7, width]).transpose(swapped).reshape([-1, 49, width])
        qkv = self.qkv(y).reshape([-1, 49, 3, self.heads, 32]).transpose([2, 0, 3, 1, 4])
        weights = F.softmax(qkv[0] * 32**-0.5 @ qkv[1].transpose([0, 1, 3, 2]))
        y = self.project((weights @ qkv[2]).transpose([0, 2, 1, 3]).reshape([-1, 49, width]))
        y = y.reshape([-1, across, across, 7, 7, width]).transpose(swapped)
        y = y.reshape([-1, side, side, width])
        x = x + (paddle.roll(y, [self.shift] * 2, [1, 2]) if self.shift else y)
        return x + self.mlp(x)


class DeformableAttention(nn.Layer):  # type: ignore[misc]
    """300 queries sample four points for each of eight heads, in each level of a pyramid."""

    SIDES = 40, 20, 10

    def __init__(self) -> None:
        super().__init__()
        self.values, self.project = nn.Linear(256, 256), nn.Linear(256, 256)
        self.offsets, self.weights = nn.Linear(256, 8 * 12 * 2), nn.Linear(256, 8 * 12)

    def forward(self, memory: Any) -> Any:
        queries, values = memory[:, :300], self.values(memory)
        points = paddle.tanh(self.offsets(queries)).reshape([-1, 300, 8, 3, 4, 2])
        weights = F.softmax(self.weights(queries).reshape([-1, 300, 8, 12]))
        samples = []
        for level, flat in enumerate(values.split([side**2 for side in self.SIDES], 1)):
            side = self.SIDES[level]
            maps = flat.transpose([0, 2, 1]).reshape([-1, 32, side, side])
            grid = points[:, :, :, level].transpose([0, 2, 1, 3, 4]).flatten(0, 1)
            samples.append(F.grid_sample(maps, grid, align_corners=False))
        weights = weights.transpose([0, 2, 1, 3]).reshape([-1, 1, 300, 12])
        mixed = (paddle.stack(samples, -2).flatten(-2) * weights).sum(-1)
        return self.project(mixed.reshape([-1, 256, 300]).transpose([0, 2, 1]))


class Segmenter(nn.Layer):  # type: ignore[misc]
    """Two scales, fused by attention from the mean and maximum over channels."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2D(3, 32, 3, 4, 1), nn.BatchNorm2D(32), nn.ReLU())
        self.coarse = nn.Sequential(nn.Conv2D(32, 32, 3, 2, 1), nn.BatchNorm2D(32), nn.ReLU())
        self.gate, self.head = nn.Conv2D(4, 1, 3, padding=1), nn.Conv2D(32, 8, 1)

    def forward(self, image: Any) -> Any:
        fine = self.fine(image)
        coarse = F.interpolate(self.coarse(fine), fine.shape[2:], mode="bilinear")
        folds = paddle.mean, paddle.max
        cues = [fold(x, 1, keepdim=True) for x in (fine, coarse) for fold in folds]
        share = F.sigmoid(self.gate(paddle.concat(cues, 1)))
        logits = self.head(fine * share + coarse * (1 - share))
        return F.interpolate(logits, image.shape[2:], mode="bilinear")


def ranking_loss(logits: Any) -> Any:
    """Lovász's loss, which weighs each class's errors by their rank, for stripes as labels."""
    scores = F.softmax(logits, 1).transpose([0, 2, 3, 1]).reshape([-1, logits.shape[1]])
    labels, total = paddle.arange(len(scores)) // 64 % logits.shape[1], 0
    for label in range(logits.shape[1]):
        is_label = (labels == label).astype("float32")
        errors = (is_label - scores[:, label]).abs()
        order = errors.argsort(descending=True)
        hits = paddle.gather(is_label, order)
        missed = 1 - (hits.sum() - hits.cumsum()) / (hits.sum() + (1 - hits).cumsum())
        steps = paddle.concat([missed[:1], missed[1:] - missed[:-1]])
        total += (paddle.gather(errors, order) * steps).sum()
    return total


class Recurrent(nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(256, 256, 2)

    def forward(self, x: Any) -> Any:
        return self.lstm(x)[0]


class Network(NamedTuple):
    build: Callable[[], Any]
    shape: list[int]
    loss: Callable[[Any], Any] = lambda output: (output * output).mean()
    moves_much_data: bool = True


def _transformer() -> Any:
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 8, 1024, dropout=0), 3)


NETWORKS = {
    "Window attention": Network(
        lambda: nn.Sequential(WindowBlock(96, 0), WindowBlock(96, 3)), [1, 56, 56, 96]
    ),
    "Transformer": Network(_transformer, [4, 128, 256]),
    "ShuffleNet V2": Network(paddle.vision.models.shufflenet_v2_x1_0, [2, 3, 224, 224]),
    "Deformable attention": Network(DeformableAttention, [2, 2100, 256]),
    "Segmentation, ranking loss": Network(Segmenter, [2, 3, 256, 256], ranking_loss),
    "ResNet-18": Network(paddle.vision.models.resnet18, [1, 3, 160, 160], moves_much_data=False),
    "LSTM": Network(Recurrent, [8, 64, 256], moves_much_data=False),
}
