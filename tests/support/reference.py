"""What the ops should compute, in NumPy, written from the manual and not from the kernels."""

import functools
import math

import numpy as np


def nonzero(x):
    wide = x if x.dtype.isbuiltin == 1 else x.astype(np.float32)
    return np.argwhere(wide != 0).astype(np.int64)


def nonzero_static(x, size, fill):
    rows = np.full((size, x.ndim), fill, np.int64)
    found = nonzero(x)[:size]
    rows[: len(found)] = found
    return rows


def strided_slice(x, axes, starts, ends, strides):
    index = [slice(None)] * x.ndim
    for axis, start, end, stride in zip(axes, starts, ends, strides):
        index[axis] = slice(start, end, stride)
    return x[(*index, ...)]


def strided_read(x, shape, strides, offset=0):
    positions = np.full(shape, offset)
    for coordinates, stride in zip(np.indices(shape), strides):
        positions += coordinates * stride
    return np.asarray(x.reshape(-1)[positions])


def _widened(x):
    if x.dtype.kind in "biu":
        return x
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def reduce_read(x, axis=None, op="sum", keepdim=False):
    axis = axis if axis is None else tuple(axis)
    if op == "sum" and x.dtype.kind in "biu":
        dtype = np.uint64 if x.dtype == np.uint64 else np.int64
        return np.asarray(x.sum(axis, dtype, keepdims=keepdim))
    with np.errstate(all="ignore"):
        return np.asarray(getattr(_widened(x), op)(axis, keepdims=keepdim)).astype(x.dtype)


def gather_gradient(gather, x, grad):
    """The gradient of any op that only moves elements, found by moving their positions."""
    positions = gather(np.arange(x.size).reshape(x.shape))
    total = _widened(np.zeros(x.size, grad.dtype))
    np.add.at(total, positions.reshape(-1), _widened(grad).reshape(-1))
    return total.reshape(x.shape).astype(grad.dtype)


def reduce_weights(x, axis, op):
    """The derivative of a reduction's result by each element of x."""
    if op == "sum":
        return np.ones(x.shape)
    wide = _widened(x)
    ties = (wide == reduce_read(wide, axis, op, True)) | np.isnan(wide)
    return ties / ties.sum(tuple(axis), keepdims=True)


def _real(x):
    return np.float64 if x.dtype == np.float64 else np.float32


def _by_falling_score(scores):
    """Equal scores by rising index, and NaN last."""
    return np.argsort(-scores.astype(np.float64).reshape(-1), kind="stable")


def overlaps(box, others, offset):
    """Intersection over union of one box with each of others."""
    low, high = np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])
    shared = np.where((high >= low).all(1), (high - low + offset).prod(1), 0)
    areas = (others[:, 2:] - others[:, :2] + offset).prod(1)
    return shared / ((box[2:] - box[:2] + offset).prod() + areas - shared)


def _decode(anchors, deltas, variances, size, offset):
    real = anchors.dtype.type
    sides = anchors[:, 2:] - anchors[:, :2] + offset
    moves = variances * deltas
    centres = moves[:, :2] * sides + (anchors[:, :2] + sides / 2)
    growth = np.minimum(moves[:, 2:], real(math.log(1000 / 16)))
    sides = np.exp(growth.astype(np.longdouble)).astype(real) * sides
    boxes = np.hstack([centres - sides / 2, centres + sides / 2 - offset])
    return np.maximum(np.minimum(boxes, np.tile(size - offset, 2)), 0)


def _propose(scores, deltas, size, anchors, variances, options):
    real = scores.dtype.type
    offset = real(options["pixel_offset"])
    threshold, min_size, eta = (
        real(np.float32(options[name])) for name in ("nms_thresh", "min_size", "eta")
    )
    order = np.argsort(-scores, kind="stable")
    order = order[~np.isnan(scores[order])]
    if options["pre_nms_top_n"] > 0:
        order = order[: options["pre_nms_top_n"]]

    boxes = _decode(anchors[order], deltas[order], variances[order], size, offset)
    sides = boxes[:, 2:] - boxes[:, :2] + offset
    fits = (sides >= max(min_size, 1)).all(1)
    if offset:
        fits &= (boxes[:, :2] + sides / 2 <= size).all(1)
    boxes, scores = boxes[fits], scores[order][fits]
    if len(boxes) == 0 and options["pad_empty"]:
        return np.zeros((1, 4), real), np.zeros(1, real)
    if threshold <= 0:
        return boxes, scores

    kept = []
    for i, box in enumerate(boxes):
        if 0 < options["post_nms_top_n"] == len(kept):
            break
        if not (overlaps(box, boxes[kept], offset) > threshold).any():
            kept.append(i)
            if eta < 1 and threshold > 0.5:
                threshold = threshold * eta
    return boxes[kept], scores[kept]


PROPOSAL_DEFAULTS = {
    "pre_nms_top_n": 6000,
    "post_nms_top_n": 1000,
    "nms_thresh": 0.5,
    "min_size": 0.1,
    "eta": 1.0,
    "pixel_offset": False,
    "pad_empty": True,
}


def generate_proposals(scores, deltas, img_size, anchors, variances, **options):
    real = _real(scores)
    if not all(x.size for x in (scores, deltas, img_size, anchors, variances)):
        return np.zeros((0, 4), real), np.zeros((0, 1), real), np.zeros(len(scores), np.int32)
    with np.errstate(all="ignore"):
        images = [
            _propose(
                scores[i].astype(real).transpose(1, 2, 0).reshape(-1),
                deltas[i].astype(real).transpose(1, 2, 0).reshape(-1, 4),
                img_size[i, ::-1].astype(real),
                anchors.astype(real).reshape(-1, 4),
                variances.astype(real).reshape(-1, 4),
                PROPOSAL_DEFAULTS | options,
            )
            for i in range(len(scores))
        ]
    return (
        np.concatenate([boxes for boxes, _ in images]),
        np.concatenate([kept for _, kept in images])[:, None],
        np.array([len(boxes) for boxes, _ in images], np.int32),
    )


def generate_fpn_proposals(
    scores, deltas, img_size, anchors, variances=None, *, topk_after_collect=False, **options
):
    options = PROPOSAL_DEFAULTS | options
    wanted = options["post_nms_top_n"]
    if topk_after_collect:
        options["post_nms_top_n"] = options["pre_nms_top_n"]
    levels = list(zip(scores, deltas, anchors, variances or map(np.ones_like, anchors)))
    if not img_size.size:
        return generate_proposals(scores[0], deltas[0], img_size, anchors[0], anchors[0])
    images = []
    for i in range(len(img_size)):
        found = [
            generate_proposals(s[i : i + 1], d[i : i + 1], img_size[i : i + 1], a, v, **options)
            for s, d, a, v in levels
        ]
        boxes, kept = (np.concatenate([level[k] for level in found]) for k in (0, 1))
        best = _by_falling_score(kept)[:wanted] if 0 < wanted < len(kept) else slice(None)
        images.append((boxes[best], kept[best]))
    return (
        np.concatenate([boxes for boxes, _ in images]),
        np.concatenate([kept for _, kept in images]),
        np.array([len(boxes) for boxes, _ in images], np.int32),
    )


def _padded(generate, *inputs, **options):
    rois, scores, counts = generate(*inputs, **options)
    rows = (PROPOSAL_DEFAULTS | options)["post_nms_top_n"]
    starts, counts = np.cumsum(counts) - counts, np.minimum(counts, rows).astype(np.int32)
    results = [np.zeros((len(counts), rows, x.shape[1]), x.dtype) for x in (rois, scores)]
    for image, (start, count) in enumerate(zip(starts, counts)):
        for result, packed in zip(results, (rois, scores)):
            result[image, :count] = packed[start : start + count]
    return *results, counts


generate_proposals_static = functools.partial(_padded, generate_proposals)
generate_fpn_proposals_static = functools.partial(_padded, generate_fpn_proposals)


def distribute_fpn_proposals(
    rois, lowest, highest, level, scale, pixel_offset=False, rois_num=None
):
    real = _real(rois)
    rois = rois.astype(real)
    with np.errstate(all="ignore"):
        sides = rois[:, 2:] - rois[:, :2]
        areas = np.where((sides < 0).any(1), 0, (sides + real(pixel_offset)).prod(1))
        ratios = np.sqrt(areas) / real(np.float32(scale)) + real(1e-6)
        levels = np.floor(np.log2(ratios.astype(np.longdouble)).astype(real) + real(level))
    levels = np.where(np.isnan(levels), lowest, levels.clip(lowest, highest))
    positions = np.argsort(np.argsort(levels, kind="stable")).astype(np.int32)[:, None]
    members = [levels == number for number in range(lowest, highest + 1)]
    counts = None
    if rois_num is not None:
        images = np.repeat(np.arange(len(rois_num)), rois_num)
        counts = [np.bincount(images[m], minlength=len(rois_num)).astype(np.int32) for m in members]
    return [rois[m] for m in members], positions, counts


def collect_fpn_proposals(rois, scores, counts, top_n):
    images = np.concatenate([np.repeat(np.arange(len(level)), level) for level in counts])
    scores = np.concatenate([level.astype(np.float64).reshape(-1) for level in scores])
    best = _by_falling_score(scores)[:top_n]
    best = best[np.argsort(images[best], kind="stable")]
    joined = np.concatenate([level.astype(_real(level)) for level in rois])
    return joined[best], np.bincount(images[best], minlength=len(counts[0])).astype(np.int32)


def nms(boxes, threshold, scores=None, category_idxs=None, categories=None, top_k=None):
    boxes = boxes.astype(_real(boxes))
    threshold = boxes.dtype.type(np.float32(threshold))
    labels = np.zeros(len(boxes)) if category_idxs is None else category_idxs
    left = np.arange(len(boxes)) if scores is None else _by_falling_score(scores)
    if categories is not None and category_idxs is not None:
        left = left[np.isin(labels[left], categories)]
    kept = []
    with np.errstate(all="ignore"):
        while len(left):
            best, left = left[0], left[1:]
            kept.append(best)
            covered = overlaps(boxes[best], boxes[left], boxes.dtype.type(0)) > threshold
            left = left[~(covered & (labels[left] == labels[best]))]
    return np.array(kept[:top_k], np.int64)


def nms_static(boxes, size, threshold=0.3, scores=None, category_idxs=None, categories=None):
    kept = nms(boxes, threshold, scores, category_idxs, categories, size)
    indices = np.full(size, -1, np.int64)
    indices[: len(kept)] = kept
    return indices, np.array([len(kept)], np.int32)
