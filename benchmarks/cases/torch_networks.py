"""The architectures of networks.py in PyTorch, for scale. Two have no model in torchvision."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import nn

from .network_inputs import CLASSES, LAYERS, QUERIES, SIDES, WIDTH, cell_boxes, query_boxes, regions

HEADS, POINTS = 8, 4


class DeformableLayer(nn.Module):  # type: ignore[misc]
    def __init__(self, decodes: bool) -> None:
        super().__init__()
        samples = HEADS * len(SIDES) * POINTS
        self.among_queries = (
            nn.MultiheadAttention(WIDTH, HEADS, batch_first=True) if decodes else None
        )
        self.offsets, self.shares = nn.Linear(WIDTH, 2 * samples), nn.Linear(WIDTH, samples)
        self.values, self.merge = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 1024), nn.ReLU(), nn.Linear(1024, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2 + decodes))

    def sampled(self, x: Any, boxes: Any, memory: Any) -> Any:
        """For a batch of one, in which the heads serve as grid_sample's batch."""
        offsets = self.offsets(x).view(-1, HEADS, len(SIDES), POINTS, 2).transpose(0, 1)
        centres, sizes = boxes.unsqueeze(-2).chunk(2, -1)
        grids = (2 * centres - 1 + offsets * sizes / POINTS).unbind(2)
        levels = self.values(memory)[0].T.split([side**2 for side in SIDES], 1)
        samples = [
            F.grid_sample(level.reshape(HEADS, -1, side, side), grid, align_corners=False)
            for level, side, grid in zip(levels, SIDES, grids)
        ]
        shares = self.shares(x).view(-1, HEADS, 1, len(SIDES) * POINTS).softmax(-1)
        mixed = (torch.cat(samples, -1) * shares.permute(1, 2, 0, 3)).sum(-1)
        return self.merge(mixed.view(WIDTH, -1).T)

    def forward(self, x: Any, boxes: Any, memory: Any) -> Any:
        if self.among_queries:
            x = self.norms[2](x + self.among_queries(x, x, x, need_weights=False)[0])
        x = self.norms[0](x + self.sampled(x, boxes, memory))
        return self.norms[1](x + self.mlp(x))


class DeformableTransformer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(DeformableLayer(False) for _ in range(LAYERS))
        self.decoder = nn.ModuleList(DeformableLayer(True) for _ in range(LAYERS))
        self.queries = torch.randn(1, QUERIES, WIDTH)
        self.cells, self.anchors = torch.tensor(cell_boxes()), torch.tensor(query_boxes())

    def forward(self, memory: Any) -> Any:
        for layer in self.encoder:
            memory = layer(memory, self.cells, memory)
        x = self.queries
        for layer in self.decoder:
            x = layer(x, self.anchors, memory)
        return x


def _unit(wide: int, new: int, side: int = 3, stride: int = 1, **options: Any) -> Any:
    """A convolution, a batch norm and a ReLU."""
    return torchvision.ops.Conv2dNormActivation(wide, new, side, stride, **options)


def _resized(x: Any, like: Any) -> Any:
    return F.interpolate(x, like.shape[2:], mode="bilinear")


class DenseBlock(nn.Module):  # type: ignore[misc]
    """STDC's block, which joins the results of ever narrower convolutions."""

    def __init__(self, wide: int, new: int, halves: bool) -> None:
        super().__init__()
        half = new // 2
        self.first = _unit(wide, half, 1)
        self.rest = nn.ModuleList(_unit(new // a, new // b) for a, b in [(2, 4), (4, 8), (8, 8)])
        self.down = _unit(half, half, 3, 2, groups=half, activation_layer=None) if halves else None

    def forward(self, x: Any) -> Any:
        x = self.first(x)
        parts = [F.avg_pool2d(x, 3, 2, 1) if self.down else x]
        x = self.down(x) if self.down else x
        for unit in self.rest:
            parts.append(x := unit(x))
        return torch.cat(parts, 1)


class Fusion(nn.Module):  # type: ignore[misc]
    """Blends two scales, by attention from the mean and maximum over channels."""

    def __init__(self, fine: int, coarse: int, new: int) -> None:
        super().__init__()
        self.narrow, self.last = _unit(fine, coarse), _unit(coarse, new)
        self.gate = nn.Sequential(_unit(4, 2), _unit(2, 1, activation_layer=None), nn.Sigmoid())

    def forward(self, fine: Any, coarse: Any) -> Any:
        both = self.narrow(fine), _resized(coarse, fine)
        cues = [fold(x, 1, keepdim=True) for x in both for fold in (torch.mean, torch.amax)]
        share = self.gate(torch.cat(cues, 1))
        return self.last(both[0] * share + both[1] * (1 - share))


class LiteSeg(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_unit(3, 32, 3, 2), _unit(32, 64, 3, 2))
        self.stages = nn.ModuleList(
            nn.Sequential(DenseBlock(wide, new, True), DenseBlock(new, new, False))
            for wide, new in [(64, 256), (256, 512), (512, 1024)]
        )
        self.pools = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(side), _unit(1024, 128, 1)) for side in (1, 2, 4)
        )
        self.context = _unit(128, 128)
        self.fusions = nn.ModuleList(
            [Fusion(1024, 128, 128), Fusion(512, 128, 64), Fusion(256, 64, 32)]
        )
        self.heads = nn.ModuleList(
            nn.Sequential(_unit(wide, new), nn.Conv2d(new, CLASSES, 1))
            for wide, new in [(128, 64), (64, 64), (32, 32)]
        )

    def forward(self, image: Any) -> Any:
        x, maps = self.stem(image), []
        for stage in self.stages:
            maps.append(x := stage(x))
        x = self.context(sum(_resized(pool(x), x) for pool in self.pools))
        for fusion, head, fine in zip(self.fusions, self.heads, maps[::-1]):
            x = fusion(fine, x)
            if self.training or head is self.heads[-1]:  # as PaddleSeg's model does
                logits = _resized(head(x), image)
        return logits


def _lovasz(logits: Any) -> Any:
    scores = logits.softmax(1).movedim(1, -1).reshape(-1, CLASSES)
    labels, losses = torch.tensor(regions(logits.shape)).flatten(), []
    for label, column in enumerate(scores.unbind(1)):
        truth = (labels == label).float()
        errors, order = (truth - column).abs().sort(descending=True)
        hits, count = truth[order], truth.sum()
        missed = 1 - (count - hits.cumsum(0)) / (count + (1 - hits).cumsum(0))
        losses.append(errors @ missed.diff(prepend=torch.zeros(1)))
    return torch.stack(losses).mean()


class Recurrent(nn.LSTM):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return super().forward(x)[0]


def _swin() -> Any:
    whole = torchvision.models.SwinTransformer(
        [4, 4], 96, [2, 2, 6, 2], [3, 6, 12, 24], [7, 7], stochastic_depth_prob=0
    )
    return nn.Sequential(whole.features, whole.norm)


def _transformer() -> Any:
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 8, 1024, 0, batch_first=True), 3)


TWINS: dict[str, Callable[[], Any]] = {
    "Swin-T": _swin,
    "Transformer encoder": _transformer,
    "ShuffleNet V2": torchvision.models.shufflenet_v2_x1_0,
    "Deformable DETR's transformer": DeformableTransformer,
    "PP-LiteSeg, Lovász loss": LiteSeg,
    "ResNet-18": torchvision.models.resnet18,
    "LSTM": lambda: Recurrent(256, 256, 2, batch_first=True),
}


def loss_of(model: Any, output: Any) -> Any:
    return _lovasz(output) if isinstance(model, LiteSeg) else output.abs().mean()
