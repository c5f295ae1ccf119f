"""Non-maximum suppression within each class, with which most detectors end."""

from __future__ import annotations

from paddle import Tensor

from ..._calls.graph import Integer, public_op
from ..._calls.registered import ops


@public_op
def multiclass_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    nms_top_k: Integer,
    keep_top_k: Integer,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: Integer = -1,
    return_index: bool = False,
    return_rois_num: bool = True,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Run NMS within each class of each image, and return each image's best detections.

    This is Paddle's ``multiclass_nms3`` op, with the arguments of PaddleDetection's function. Equal
    scores go lower label first, and then lower index. The results' size depends on the data, so the
    host waits for a GPU; ``multiclass_nms_static`` avoids that.

    Args:
        bboxes: [N, M, 4] if the classes share their boxes, or [R, C, 4] if each has its own, as
            (x1, y1, x2, y2). Both float tensors are float64, or each is float32, float16 or
            bfloat16.
        scores: [N, C, M] or [R, C] to match, with under 2^31 elements.
        score_threshold: Only scores strictly above this count, which NaN never is.
        nms_top_k: How many of a class's best scores go to NMS. Negative is no limit.
        keep_top_k: How many detections an image keeps. Negative is no limit.
        nms_threshold: A box goes when its IoU with a kept one of its class is strictly above this,
            which 0/0 and NaN never are.
        normalized: If false, a box's width is x2 - x1 + 1, and likewise its height.
        nms_eta: If it is under 1, each box that a class keeps multiplies that class's threshold by
            it, while the threshold is above 0.5.
        background_label: A class to leave out.
        return_index: Whether to return the indices.
        return_rois_num: Whether to return the counts.
        rois_num: For [R, C] scores, [N] integers on any device that count each image's rows.
            ``None`` is one image.
        name: Ignored; PaddleDetection's function has it.

    Returns:
        A tuple of three:

        - The detections [K, 6], as (label, score, x1, y1, x2, y2), in float64 if the inputs are and
          otherwise in float32. They go by image and then by label. Within a label, scores fall if
          the classes share their boxes, and otherwise indices rise.
        - Their int32 counts [N], or ``None``.
        - Their int32 indices [K, 1] into ``bboxes.reshape([-1, 4])``, or ``None``.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: Shapes do not match, a threshold is NaN, ``nms_eta`` is negative, or the counts
            are negative or do not add up to R.
        RuntimeError: A CUDA graph is being captured.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> bboxes = paddle.to_tensor([[[0.0, 0, 8, 8], [1, 0, 9, 8]]])
        >>> scores = paddle.to_tensor([[[0.5, 0.75], [0.25, 0.0]]])
        >>> detections, counts, _ = so.multiclass_nms(bboxes, scores, 0.1, -1, 100)
        >>> detections.tolist(), counts.tolist()
        ([[0.0, 0.75, 1.0, 0.0, 9.0, 8.0], [1.0, 0.25, 0.0, 0.0, 8.0, 8.0]], [2])
    """
    limits = score_threshold, nms_top_k, keep_top_k
    options = *limits, nms_threshold, normalized, nms_eta, background_label
    detections, indices, counts = ops().multiclass_nms(bboxes, scores, *options, rois_num)
    return detections, counts if return_rois_num else None, indices if return_index else None


@public_op
def multiclass_nms_static(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    nms_top_k: Integer,
    keep_top_k: Integer,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: Integer = -1,
    *,
    rois_num: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the results of ``multiclass_nms``, padded to ``keep_top_k`` rows for each image.

    The results' shapes are known in advance, so a GPU is not synchronised, unless ``rois_num`` or
    an option has to be read from a GPU tensor.

    Args:
        bboxes: [N, M, 4] if the classes share their boxes, or [R, C, 4] if each has its own.
        scores: [N, C, M] or [R, C] to match, with under 2^31 elements.
        score_threshold: Only scores strictly above this count.
        nms_top_k: How many of a class's best scores go to NMS. Negative is no limit.
        keep_top_k: The rows of each image, from 0 to 2^31 - 1.
        nms_threshold: A box goes when its IoU with a kept one of its class is above this.
        normalized: If false, a box's width is x2 - x1 + 1, and likewise its height.
        nms_eta: As in ``multiclass_nms``.
        background_label: A class to leave out.
        rois_num: For [R, C] scores, [N] integers that count each image's rows. ``None`` is one
            image.

    Returns:
        The detections [N, keep_top_k, 6], their int32 counts [N], and their int32 indices
        [N, keep_top_k, 1]. After an image's count, labels and indices are -1 and all else is 0.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: As in ``multiclass_nms``, or ``keep_top_k`` is out of range.
        MemoryError: The results do not fit in memory.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> bboxes = paddle.to_tensor([[[0.0, 0, 8, 8], [1, 0, 9, 8]]])
        >>> scores = paddle.to_tensor([[[0.5, 0.75]]])
        >>> detections, counts, indices = so.multiclass_nms_static(bboxes, scores, 0.1, -1, 2)
        >>> detections[0, :, :2].tolist(), counts.tolist(), indices.tolist()
        ([[0.0, 0.75], [-1.0, 0.0]], [1], [[[1], [-1]]])
    """
    limits = score_threshold, nms_top_k, keep_top_k
    options = *limits, nms_threshold, normalized, nms_eta, background_label
    detections, indices, counts = ops().multiclass_nms_static(bboxes, scores, *options, rois_num)
    return detections, counts, indices
