"""Inputs shaped like a region proposal network's, for tests and benchmarks."""

import numpy as np

from support.reference import overlaps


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


def fpn_levels(images, height, width, dtype="float32", levels=5, seed=0, clustered=False):
    """Lists of scores and deltas, the image sizes, and lists of anchors and variances.

    Strides start at 4 pixels. No two scores of an image are equal. With `clustered`, scores and
    deltas are a trained model's: anchors that fit an object score high and move onto it.
    """
    rng = np.random.default_rng(seed)
    strides = [4 << i for i in range(levels)]
    grids = [
        anchor_grid(-(-height // stride), -(-width // stride), 3, stride) for stride in strides
    ]
    anchors = np.concatenate([grid.reshape(-1, 4) for grid in grids])
    merit, moves = rng.random((images, len(anchors))), rng.normal(0, 0.2, (images, len(anchors), 4))
    for image in range(images if clustered else 0):
        fit, aim = _match(anchors, objects(12, height, width, rng))
        merit[image] = fit + merit[image] / 5
        moves[image] = moves[image] / 2 + aim * np.minimum(2 * fit, 1)[:, None]
    ranks = (merit.argsort(1).argsort(1) + 1) / (len(anchors) + 1)

    def by_level(values):
        parts = np.split(values, np.cumsum([grid.size // 4 for grid in grids[:-1]]), 1)
        maps = [part.reshape(images, *grid.shape[:2], -1) for part, grid in zip(parts, grids)]
        return [np.ascontiguousarray(x.transpose(0, 3, 1, 2), dtype) for x in maps]

    sizes = np.array([height, width]) - rng.integers(0, 4, (images, 2))
    tables = [grid.reshape(-1, 4).astype(dtype) for grid in grids]
    variances = [rng.uniform(0.5, 1, table.shape).astype(dtype) for table in tables]
    return [by_level(ranks), by_level(moves), sizes.astype(dtype), tables, variances]


def objects(count, height, width, rng):
    """Boxes from a fiftieth to half of the image's height across, most of them small."""
    sides = height * np.exp(rng.uniform(-4, -0.7, (count, 1)) + rng.normal(0, 0.3, (count, 2)))
    centres = rng.random((count, 2)) * [width, height]
    return np.hstack([centres - sides / 2, centres + sides / 2])


def _match(anchors, targets):
    """Each anchor's highest IoU with a target, and the deltas that would move it there."""
    fits = np.array([overlaps(target, anchors, 0) for target in targets])
    aims = targets[fits.argmax(0)]
    sides = anchors[:, 2:] - anchors[:, :2]
    shifts = (aims[:, :2] + aims[:, 2:] - anchors[:, :2] - anchors[:, 2:]) / 2 / sides
    return fits.max(0), np.hstack([shifts, np.log((aims[:, 2:] - aims[:, :2]) / sides)])


def detections(count, dtype="float32", per_object=1, seed=0):
    """Boxes in an 800 x 1344 image, `per_object` around each object, and distinct scores."""
    rng = np.random.default_rng(seed)
    found = objects(count // per_object + 1, 800, 1344, rng)
    boxes = found[rng.permutation(count) // per_object]
    boxes += rng.normal(0, 0.08, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return boxes.astype(dtype), ((rng.permutation(count) + 1) / (count + 1)).astype(dtype)
