"""RoI align, RoI pool and multiclass NMS from their definitions, in NumPy.

Geometry is worked out in the op's own precision, since that decides the number of samples and
whether one on the edge counts. Values are summed in float64.
"""

import math
import operator

import numpy as np

from support import reference


def _real(x):
    return np.float64 if x.dtype == np.float64 else np.float32


def _images(counts):
    return np.repeat(np.arange(counts.size), counts)


def _sides(boxes, scale, real):
    """For each box, its (low, high) along the rows and along the columns, or None."""
    with np.errstate(all="ignore"):
        scaled = boxes.astype(real).reshape(-1, 4) * real(np.float32(scale))
        usable = np.isfinite(scaled[:, 2:] - scaled[:, :2]).all(1)
    return [box.reshape(2, 2).T[::-1] if ok else None for box, ok in zip(scaled, usable)]


def _bins(output_size):
    return np.broadcast_to(output_size, 2).tolist()


def _interpolation(side, pixels, bins, sampling_ratio, aligned):
    """The [bins, pixels] matrix that samples one axis: the mean of a hat function per sample."""
    real = side.dtype.type
    low, high = side - real(0.5 * bool(aligned))
    step = (high - low if aligned else max(high - low, real(1))) / real(bins)
    samples = operator.index(sampling_ratio) if sampling_ratio > 0 else math.ceil(step)
    if samples <= 0 or pixels == 0:
        return np.zeros((bins, pixels))
    if samples > 2**20:
        raise OverflowError("too many samples to list")
    within = (np.arange(samples, dtype=real) + real(0.5)) / real(samples)
    matrix = np.zeros((bins, pixels))
    for number, row in enumerate(matrix):
        at = (low + step * (real(number) + within)).astype(np.float64)
        at = at[(at >= -1) & (at <= pixels)].clip(0, pixels - 1)
        row += np.maximum(1 - abs(at[:, None] - np.arange(pixels)), 0).sum(0) / samples
    return matrix


def _matrices(x, boxes, counts, size, scale, ratio, aligned):
    for row, (image, sides) in enumerate(zip(_images(counts), _sides(boxes, scale, _real(x)))):
        if sides is not None:
            axes = zip(sides, x.shape[2:], _bins(size))
            yield row, image, *(_interpolation(*axis, ratio, aligned) for axis in axes)


def roi_align(x, boxes, boxes_num, output_size, spatial_scale=1.0, sampling_ratio=-1, aligned=True):
    bins = np.zeros((len(boxes), x.shape[1], *_bins(output_size)))
    options = output_size, spatial_scale, sampling_ratio, aligned
    for row, image, down, across in _matrices(x, boxes, boxes_num, *options):
        for i, j in np.ndindex(bins.shape[2:]):
            weights = np.outer(down[i], across[j])
            is_used = weights > 0  # other pixels may be infinite
            bins[row, :, i, j] = x[image][:, is_used].astype(np.float64) @ weights[is_used]
    return bins.astype(x.dtype)


def roi_align_grad(x, grad, boxes, counts, size, scale=1.0, ratio=-1, aligned=True):
    total = np.zeros(x.shape)
    for row, image, down, across in _matrices(x, boxes, counts, size, scale, ratio, aligned):
        total[image] += down.T @ grad[row].astype(np.float64) @ across
    return total.astype(x.dtype)


def _on_levels(features, boxes, counts, strides, min_level, *assignment):
    """For each level: its map, the rows of its boxes, and their counts and scale."""
    highest = min_level + len(features) - 1
    levels, positions, level_counts = reference.distribute_fpn_proposals(
        boxes.astype(_real(features[0])).reshape(-1, 4), min_level, highest, *assignment, counts
    )
    rows = np.split(np.argsort(positions[:, 0]), np.cumsum([len(level) for level in levels])[:-1])
    return zip(features, rows, level_counts, [1 / stride for stride in strides])


def fpn_roi_align(
    features,
    boxes,
    boxes_num,
    output_size,
    strides,
    min_level=2,
    refer_level=4,
    refer_scale=224.0,
    pixel_offset=False,
    sampling_ratio=-1,
    aligned=True,
    grad=None,
):
    """With `grad`, the gradient of each level instead."""
    assignment = min_level, refer_level, refer_scale, bool(pixel_offset)
    bins = np.zeros((len(boxes), features[0].shape[1], *_bins(output_size)), features[0].dtype)
    gradients = []
    for x, rows, counts, scale in _on_levels(features, boxes, boxes_num, strides, *assignment):
        arguments = boxes[rows], counts, output_size, scale, sampling_ratio, aligned
        bins[rows] = roi_align(x, *arguments)
        if grad is not None:
            gradients.append(roi_align_grad(x, grad[rows], *arguments))
    return bins if grad is None else gradients


def _pooled_ranges(side, pixels, bins):
    low, high = (math.copysign(math.floor(abs(float(end)) + 0.5), end) for end in side)
    edges = np.arange(bins + 1, dtype="float32") * (np.float32(max(high - low + 1, 1)) / bins)
    starts, ends = (
        (whole(edges).astype(np.float64) + low).clip(0, pixels).astype(int)
        for whole in (np.floor, np.ceil)
    )
    return list(map(np.arange, starts[:-1], ends[1:]))


def roi_pool_with_argmax(x, boxes, counts, size, scale=1.0):
    real, (height, width) = _real(x), x.shape[2:]
    bins = np.zeros((len(boxes), x.shape[1], *_bins(size)), real)
    argmax = np.full(bins.shape, -1)
    lowest = np.finfo(real).min
    planes = np.fmax(x.astype(real), lowest).reshape(*x.shape[:2], height * width)
    for row, (image, sides) in enumerate(zip(_images(counts), _sides(boxes, scale, real))):
        if sides is None:
            continue
        down, across = map(_pooled_ranges, sides, (height, width), _bins(size))
        for i, j in np.ndindex(bins.shape[2:]):
            places = (down[i][:, None] * width + across[j]).ravel()
            if places.size:
                pixels = planes[image][:, places]
                bins[row, :, i, j] = pixels.max(1)
                argmax[row, :, i, j] = np.where(
                    pixels.max(1) > lowest, places[pixels.argmax(1)], -1
                )
    return bins.astype(x.dtype), argmax


def roi_pool(x, boxes, boxes_num, output_size, spatial_scale=1.0):
    return roi_pool_with_argmax(x, boxes, boxes_num, output_size, spatial_scale)[0]


def _maxima(x, boxes, counts, *options):
    """Which bins have a maximum, and its index in x."""
    argmax = roi_pool_with_argmax(x, boxes, counts, *options)[1]
    rows, channels, _, _ = found = np.nonzero(argmax >= 0)
    return found, (_images(counts)[rows], channels, *np.divmod(argmax[found], max(x.shape[3], 1)))


def roi_pool_grad(x, grad, *arguments):
    found, places = _maxima(x, *arguments)
    total = np.zeros(x.shape)
    np.add.at(total, places, grad[found].astype(np.float64))
    return total.astype(x.dtype)


def roi_pool_tangent(x, change, *arguments):
    found, places = _maxima(x, *arguments)
    taken = np.zeros_like(roi_pool(x, *arguments))
    taken[found] = change[places]
    return taken


def _class_nms(boxes, scores, least, top_k, threshold, pixel, eta):
    order = np.argsort(-scores, kind="stable")
    kept = []
    for index in order[scores[order] > least][: top_k if top_k >= 0 else None]:
        if not (reference.overlaps(boxes[index], boxes[kept], pixel) > threshold).any():
            kept.append(index)
            threshold = threshold * eta if eta < 1 and threshold > 0.5 else threshold
    return kept


def multiclass_nms(
    bboxes,
    scores,
    score_threshold,
    nms_top_k,
    keep_top_k,
    nms_threshold=0.3,
    normalized=True,
    nms_eta=1.0,
    background_label=-1,
    return_index=True,
    rois_num=None,
):
    real = _real(bboxes)
    bboxes, scores = bboxes.astype(real), scores.astype(real)
    least, threshold, eta = (real(np.float32(v)) for v in (score_threshold, nms_threshold, nms_eta))
    rule = least, operator.index(nms_top_k), threshold, real(not normalized), eta
    # Each image as [C, M] scores, and the numbers of their boxes.
    numbers = np.arange(bboxes.size // 4).reshape(bboxes.shape[:2])
    if scores.ndim == 3:
        images = [(s, np.broadcast_to(n, s.shape)) for s, n in zip(scores, numbers)]
    else:
        counts = [len(scores)] if rois_num is None else rois_num.ravel()
        images = [
            (scores[e - n : e].T, numbers[e - n : e].T) for n, e in zip(counts, np.cumsum(counts))
        ]
    boxes = bboxes.reshape(-1, 4)

    rows, counts = [], []
    for table, index in images:
        with np.errstate(all="ignore"):
            found = [
                (label, table[label, i], index[label, i])
                for label in range(len(table))
                if label != background_label
                for i in _class_nms(boxes[index[label]], table[label], *rule)
            ]
        found = sorted(found, key=lambda d: -d[1])[: keep_top_k if keep_top_k >= 0 else None]
        rows += sorted(found, key=lambda d: (d[0], 0 if scores.ndim == 3 else d[2]))
        counts.append(len(found))
    detections = np.array([[label, score, *boxes[i]] for label, score, i in rows], real)
    indices = np.array([i for *_, i in rows], "int32").reshape(-1, 1)
    return detections.reshape(-1, 6), np.array(counts, "int32"), indices if return_index else None


def multiclass_nms_static(bboxes, scores, score_threshold, nms_top_k, keep_top_k, *more, **options):
    limits = score_threshold, nms_top_k, keep_top_k
    detections, counts, indices = multiclass_nms(bboxes, scores, *limits, *more, **options)
    is_real = np.arange(keep_top_k) < counts[:, None]
    padded = np.zeros((*is_real.shape, 6), detections.dtype)
    padded[..., 0] = -1
    padded_indices = np.full((*is_real.shape, 1), -1, "int32")
    padded[is_real], padded_indices[is_real] = detections, indices
    return padded, counts, padded_indices
