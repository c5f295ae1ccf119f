"""Inputs shaped like a region proposal network's, for tests and benchmarks."""

import numpy as np


def anchor_grid(height, width, per_cell=3, stride=8):
    """[height, width, per_cell, 4] anchors of several aspect ratios, eight strides across."""
    ratios = np.geomspace(0.5, 2, per_cell) ** 0.5
    halves = 4 * stride * np.stack([ratios, 1 / ratios], 1)
    centres = stride * np.stack(np.meshgrid(np.arange(width), np.arange(height)), 2)[:, :, None]
    return np.concatenate([centres - halves, centres + halves], 3)


def level(images, per_cell, height, width, dtype="float32", stride=8, seed=0, clustered=False):
    """Scores, deltas, image sizes, anchors and variances. No two scores of an image are equal."""
    rng = np.random.default_rng(seed)
    shape = (images, per_cell, height, width)
    merit = rng.random(shape)
    if clustered:  # as a trained model's: high around a few objects
        y, x = np.ogrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
        for image in merit:
            for row, column, radius in rng.random((12, 3)):
                image += 4 * np.exp(-((y - row) ** 2 + (x - column) ** 2) / (0.001 + radius / 200))
    count = per_cell * height * width
    scores = (merit.reshape(images, count).argsort(1).argsort(1) + 1).reshape(shape) / (count + 1)
    deltas = rng.normal(0, 0.2, (images, 4 * per_cell, height, width))
    sizes = np.array([height, width]) * stride - rng.integers(0, stride, (images, 2))
    anchors = anchor_grid(height, width, per_cell, stride)
    variances = rng.uniform(0.5, 1, anchors.shape)
    return [array.astype(dtype) for array in (scores, deltas, sizes, anchors, variances)]
