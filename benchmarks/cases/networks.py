"""Real architectures that move much data, and two that do not. All have random weights.

Nothing drops out, so that two runs of a training step can be compared.
"""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import paddle
from paddle import nn

from .network_inputs import (
    CLASSES,
    LAYERS,
    QUERIES,
    SHAPES,
    SIDES,
    WIDTH,
    cell_boxes,
    query_boxes,
    regions,
)

with contextlib.redirect_stdout(io.StringIO()):  # they list the optional packages that they miss
    from paddleseg import models as seg
    from ppdet.modeling import SwinTransformer
    from ppdet.modeling.transformers import deformable_transformer as detr


class Picking(nn.Layer):  # type: ignore[misc]
    """One of a model's results."""

    def __init__(self, model: Any, number: int, key: str | None = None) -> None:
        super().__init__()
        self.model, self.number, self.key = model, number, key

    def forward(self, x: Any) -> Any:
        return self.model({self.key: x} if self.key else x)[self.number]


class DeformableTransformer(nn.Layer):  # type: ignore[misc]
    """Deformable DETR's encoder and decoder, on a pyramid that is flattened already."""

    def __init__(self) -> None:
        super().__init__()
        encoding = detr.DeformableTransformerEncoderLayer(dropout=0)
        decoding = detr.DeformableTransformerDecoderLayer(dropout=0)
        self.encoder = detr.DeformableTransformerEncoder(encoding, LAYERS)
        self.decoder = detr.DeformableTransformerDecoder(decoding, LAYERS)
        self.register_buffer("queries", paddle.randn([1, QUERIES, WIDTH]))
        self.register_buffer("sides", paddle.to_tensor([[side, side] for side in SIDES]))
        # Boxes, since with points as references paddledet 2.6 divides floats by integers.
        self.register_buffer("cells", paddle.to_tensor(cell_boxes()))
        self.register_buffer("anchors", paddle.to_tensor(query_boxes()))
        # As initialised, every point lies right on a pixel, where the gradient jumps.
        for name, weight in self.named_parameters():
            if name.endswith("sampling_offsets.weight"):
                weight.set_value(paddle.randn(weight.shape) / 50)

    def forward(self, x: Any) -> Any:
        for layer in self.encoder.layers:
            x = layer(x, self.cells, self.sides, None)
        return self.decoder(self.queries, self.anchors, x, self.sides, None)


def _swin() -> Any:
    return Picking(SwinTransformer(drop_path_rate=0, out_indices=[3]), 0, "image")


def _transformer() -> Any:
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 8, 1024, dropout=0), 3)


def _segmenter() -> Any:
    widths = {"arm_out_chs": [32, 64, 128], "seg_head_inter_chs": [32, 64, 64]}
    return Picking(seg.PPLiteSeg(CLASSES, seg.backbones.STDC1(), **widths), 0)


def _lovasz(logits: Any) -> Any:
    return seg.losses.LovaszSoftmaxLoss()(logits, paddle.to_tensor(regions(logits.shape)))


class Network(NamedTuple):
    build: Callable[[], Any]
    loss: Callable[[Any], Any] = lambda output: output.abs().mean()
    moves_much_data: bool = True
    #: The Predictor's passes that fail on this model, with the patch and without.
    failing_passes: tuple[str, ...] = ()


NETWORKS = {
    "Swin-T": Network(_swin),
    "Transformer encoder": Network(_transformer),
    "ShuffleNet V2": Network(paddle.vision.models.shufflenet_v2_x1_0),
    "Deformable DETR's transformer": Network(
        DeformableTransformer, failing_passes=("constant_folding_pass", "matmul_add_act_fuse_pass")
    ),
    "PP-LiteSeg, Lovász loss": Network(_segmenter, _lovasz),
    "ResNet-18": Network(paddle.vision.models.resnet18, moves_much_data=False),
    "LSTM": Network(lambda: Picking(nn.LSTM(256, 256, 2), 0), moves_much_data=False),
}


def model_and_input(name: str) -> tuple[Any, Any]:
    paddle.seed(0)
    return NETWORKS[name].build(), paddle.randn(SHAPES[name])


def step_of(name: str, trains: bool) -> Callable[[], Any]:
    """A function that gives the output, or in training the gradient of the input."""
    model, x = model_and_input(name)
    model.train() if trains else model.eval()
    x.stop_gradient = not trains

    def step() -> Any:
        if not trains:
            with paddle.no_grad():
                return model(x).numpy()
        x.clear_gradient()
        model.clear_gradients()
        NETWORKS[name].loss(model(x)).backward()
        return x.grad.numpy()

    return step


def export(name: str, prefix: str) -> None:
    """Saves the model for the Predictor, with an input called x."""
    model, x = model_and_input(name)
    model.eval()
    spec = paddle.static.InputSpec(x.shape, name="x")
    paddle.jit.save(paddle.jit.to_static(model, [spec], full_graph=True), prefix)
