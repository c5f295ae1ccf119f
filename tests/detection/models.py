"""PaddleDetection's detectors with random weights: no configuration files, no downloads."""

from unittest import mock

import numpy as np
import paddle
from ppdet import modeling
from ppdet.modeling.layers import MultiClassNMS, RCNNBox
from ppdet.modeling.proposal_generator.target_layer import BBoxAssigner, MaskAssigner

CLASSES = 80


def concatenating_scalars():
    """paddledet 2.6.0 is older than 0-D tensors, and concatenates them. Inside this, it may."""
    stock = paddle.concat

    def concat(x, *arguments, **options):
        parts = [part.reshape([1]) if part.ndim == 0 else part for part in x]
        return stock(parts, *arguments, **options)

    return mock.patch.object(paddle, "concat", concat)


def rpn_head(rois=1000):
    proposals = {"min_size": 0.0, "nms_thresh": 0.7, "post_nms_top_n": rois}
    return modeling.RPNHead(
        anchor_generator={
            "aspect_ratios": [0.5, 1.0, 2.0],
            "anchor_sizes": [[32], [64], [128], [256], [512]],
            "strides": [4, 8, 16, 32, 64],
        },
        rpn_target_assign={"batch_size_per_im": 256, "use_random": True},
        train_proposal={**proposals, "pre_nms_top_n": 2000, "topk_after_collect": True},
        test_proposal={**proposals, "pre_nms_top_n": 1000},
        in_channel=256,
    )


def faster_rcnn(rois=1000):
    return modeling.FasterRCNN(**_two_stages(rois))


def mask_rcnn(rois=1000):
    parts = _two_stages(rois)
    mask_head = modeling.MaskHead(
        modeling.MaskFeat(256, 256, 4),
        _pooling(parts["neck"], 14),
        MaskAssigner(CLASSES, 28),
        CLASSES,
    )
    return modeling.MaskRCNN(
        **parts, mask_head=mask_head, mask_post_process=modeling.MaskPostProcess()
    )


def ppyoloe():
    """PP-YOLOE-s, with the NMS settings of its COCO configuration."""
    paddle.seed(0)
    size = {"depth_mult": 0.33, "width_mult": 0.5}
    backbone = modeling.CSPResNet(return_idx=[1, 2, 3], use_large_stem=True, **size)
    channels = [shape.channels for shape in backbone.out_shape]
    neck = modeling.CustomCSPPAN(channels, [768, 384, 192], act="swish", spp=True, **size)
    nms = MultiClassNMS(score_threshold=0.01, nms_top_k=1000, keep_top_k=300, nms_threshold=0.7)
    head = modeling.PPYOLOEHead([shape.channels for shape in neck.out_shape], CLASSES, nms=nms)
    model = modeling.YOLOv3(backbone, neck, head, post_process=None)

    # As initialised, the head gives every box a score of exactly 0.01. So the norms take the
    # statistics of an image, and the last layers get weights under which a few scores in a hundred
    # pass the threshold.
    for layer in model.sublayers():
        if isinstance(layer, paddle.nn.BatchNorm2D):
            layer._momentum = 0.0
    for layer in (*head.pred_cls, *head.pred_reg):
        layer.weight.set_value(
            paddle.randn(layer.weight.shape) / layer.weight[0].numel().item() ** 0.5
        )
    for layer in head.pred_cls:
        layer.bias.set_value(paddle.full_like(layer.bias, -6.5))
    with paddle.no_grad():
        head.forward_eval(neck(backbone(batch(1, 256, 256))))
    return model


def _pooling(neck, resolution):
    scales = [1 / shape.stride for shape in neck.out_shape]
    return {"resolution": resolution, "sampling_ratio": 0, "aligned": True, "spatial_scale": scales}


def _two_stages(rois):
    paddle.seed(0)
    np.random.seed(0)
    backbone = modeling.ResNet(50, norm_type="bn", freeze_at=0, return_idx=[0, 1, 2, 3])
    for name, weight in backbone.named_parameters():
        if "branch2c.norm.weight" in name:  # random weights under frozen norms would explode
            weight.set_value(weight * 0.1)
    neck = modeling.FPN(
        [shape.channels for shape in backbone.out_shape],
        256,
        spatial_scales=[1 / shape.stride for shape in backbone.out_shape],
    )
    head = modeling.BBoxHead(
        modeling.TwoFCHead(256, 1024, 7),
        1024,
        roi_extractor=_pooling(neck, 7),
        bbox_assigner=BBoxAssigner(num_classes=CLASSES),
        num_classes=CLASSES,
    )
    # A low score threshold, so that random weights detect something.
    nms = MultiClassNMS(score_threshold=0.015, keep_top_k=rois // 10, nms_threshold=0.5)
    return {
        "backbone": backbone,
        "neck": neck,
        "rpn_head": rpn_head(rois),
        "bbox_head": head,
        "bbox_post_process": modeling.BBoxPostProcess(CLASSES, RCNNBox(num_classes=CLASSES), nms),
    }


def batch(images=2, height=192, width=256):
    pixels = np.random.default_rng(0).normal(size=(images, 3, height, width))
    return {
        "image": paddle.to_tensor(pixels, "float32"),
        "im_shape": paddle.to_tensor([[height, width]] * images, "float32"),
        "scale_factor": paddle.ones([images, 2]),
    }


def labels(images=2, height=192, width=256, objects=4):
    """Boxes, classes and triangular masks to train that batch on."""
    rng = np.random.default_rng(1)
    corners = rng.random((images, objects, 2)) * [width, height] / 2
    sides = 16 + rng.random((images, objects, 2)) * [width, height] / 3
    boxes = np.concatenate([corners, corners + sides], 2)
    classes = rng.integers(0, CLASSES, (images, objects, 1))
    return {
        "gt_bbox": [paddle.to_tensor(image, "float32") for image in boxes],
        "gt_class": [paddle.to_tensor(image, "int32") for image in classes],
        "is_crowd": [paddle.zeros([objects, 1], "int32") for _ in range(images)],
        "gt_poly": [[[[a, b, c, b, c, d]] for a, b, c, d in image] for image in boxes.tolist()],
    }
