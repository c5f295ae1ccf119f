"""Inputs like those that a detector's head gives to RoI align and multiclass NMS."""

import numpy as np

from support import rpn


def feature_map(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "float32").astype(dtype)


def boxes_around(count, height, width, dtype="float32", seed=0):
    """From under a pixel to more than the map, and some partly or wholly outside it."""
    rng = np.random.default_rng(seed)
    sides = np.exp(rng.uniform(-3.5, 0.5, (count, 2))) * [width, height]
    centres = rng.uniform(-0.2, 1.2, (count, 2)) * [width, height]
    return np.hstack([centres - sides / 2, centres + sides / 2]).astype(dtype)


def one_stage(images, classes, count, dtype="float32", per_object=20, seed=0):
    """bboxes [N, M, 4] and scores [N, C, M]. Most scores are near 0, as after training."""
    rng = np.random.default_rng(seed)
    bboxes = [rpn.detections(count, dtype, per_object, seed + i)[0] for i in range(images)]
    logits = rng.normal(-7, 1.5, (images, classes, count))
    logits += 6 * (rng.random(logits.shape) < max(0.002, 0.2 / max(classes, 1)))
    return np.reshape(bboxes, (images, count, 4)).astype(dtype), (1 / (1 + np.exp(-logits))).astype(
        dtype
    )


def two_stage(rows, classes, dtype="float32", per_object=20, seed=0):
    """bboxes [R, C, 4] and scores [R, C]."""
    bboxes, scores = one_stage(1, classes, rows, "float64", per_object, seed)
    moves = np.random.default_rng(seed).normal(0, 2, (rows, classes, 4))
    return (bboxes[0, :, None] + moves).astype(dtype), scores[0].T.astype(dtype, order="C")
