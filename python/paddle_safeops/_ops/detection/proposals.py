"""Region proposals for two-stage detectors."""

from __future__ import annotations

from collections.abc import Sequence

from paddle import Tensor

from ..._calls.graph import Integer, public_op
from ..._calls.registered import ops


@public_op
def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: Integer = 6000,
    post_nms_top_n: Integer = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
    *,
    pad_empty: bool = True,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Decode each image's best anchors, clamp and filter the boxes, and apply NMS.

    The results' size depends on the data, so the host waits for a GPU;
    ``generate_proposals_static`` avoids that.

    Args:
        scores: [N, A, H, W] floats, for fewer than 2^31 anchors per image. Ties go lower anchor
            first, and NaN is never taken. The float tensors are either all float64, or any mix of
            float32, float16 and bfloat16.
        bbox_deltas: [N, 4A, H, W] floats. Channels 4a to 4a + 3 hold anchor a's (dx, dy, dw, dh).
        img_size: [N, 2] heights and widths, in any real dtype, to which boxes are clamped.
        anchors: Floats that flatten to [HWA, 4], with a last axis that is a multiple of 4. Row
            (h * W + w) * A + a is the (x1, y1, x2, y2) of anchor a at cell (h, w).
        variances: Like ``anchors``. They multiply the deltas.
        pre_nms_top_n: How many of an image's best anchors are decoded; all if 0 or less.
        post_nms_top_n: The most boxes that NMS keeps for an image; no limit if 0 or less.
        nms_thresh: A box goes when its IoU with a kept one is above this. 0 or less skips NMS, and
            ``post_nms_top_n`` with it.
        min_size: A box with a side below this, or below 1, is dropped.
        eta: If below 1, it multiplies a threshold above 0.5 after each kept box.
        pixel_offset: Whether a box's width is x2 - x1 + 1, and likewise its height. Its centre must
            then also lie in the image.
        return_rois_num: Whether to return the counts.
        name: Ignored; stock Paddle's function has it.
        pad_empty: Whether an image without boxes gets one all-zero box with score 0, as in stock
            Paddle.

    Returns:
        Rois [R, 4], grouped by image with scores falling within each; their scores [R, 1]; and the
        int32 counts [N], or ``None`` without ``return_rois_num``. Rois and scores are float64 if
        the inputs are, and otherwise float32. If any input has no elements, R and all counts are 0.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: Shapes or devices do not match, a float option is NaN, or ``eta`` is negative.
        RuntimeError: A CUDA graph is being captured.

    Example:
        Of three anchors in one cell, the second overlaps the first and the third leaves the image.

        >>> import paddle
        >>> import paddle_safeops as so
        >>> anchors = paddle.to_tensor([[0.0, 0, 8, 8], [0, 0, 8, 9], [48, 48, 80, 80]])
        >>> scores = paddle.to_tensor([0.5, 0.25, 0.75]).reshape([1, 3, 1, 1])
        >>> deltas, size = paddle.zeros([1, 12, 1, 1]), paddle.to_tensor([[64, 64]])
        >>> rois, roi_scores, counts = so.generate_proposals(
        ...     scores, deltas, size, anchors, paddle.ones([3, 4]), return_rois_num=True
        ... )
        >>> rois.tolist()
        [[48.0, 48.0, 64.0, 64.0], [0.0, 0.0, 8.0, 8.0]]
        >>> roi_scores.tolist(), counts.tolist()
        ([[0.75], [0.5]], [2])
    """
    inputs = scores, bbox_deltas, img_size, anchors, variances
    options = pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, pad_empty
    rois, roi_scores, counts = ops().generate_proposals(*inputs, *options)
    return rois, roi_scores, counts if return_rois_num else None


@public_op
def generate_proposals_static(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: Integer = 6000,
    post_nms_top_n: Integer = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    *,
    pad_empty: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each image's ``generate_proposals``, cut or padded to ``post_nms_top_n`` rows.

    The results' shapes are known in advance, so a GPU is not synchronised, unless an option has to
    be read from a GPU tensor or ``img_size`` is on the host and holds more than 3840 bytes (240
    images in int64).

    Args:
        scores: [N, A, H, W] floats. The float tensors are either all float64, or any mix of
            float32, float16 and bfloat16.
        bbox_deltas: [N, 4A, H, W] floats.
        img_size: [N, 2] heights and widths, in any real dtype.
        anchors: Floats that flatten to [HWA, 4].
        variances: Floats that flatten to [HWA, 4], by which the deltas are multiplied.
        pre_nms_top_n: How many of an image's best anchors are decoded; all if 0 or less.
        post_nms_top_n: The rows of each image, from 1 to 2^31 - 1. It applies even without NMS.
        nms_thresh: A box goes when its IoU with a kept one is above this; 0 or less skips NMS.
        min_size: A box with a side below this, or below 1, is dropped.
        eta: If below 1, it multiplies a threshold above 0.5 after each kept box.
        pixel_offset: Whether a box's width is x2 - x1 + 1, and likewise its height.
        pad_empty: Whether an image without boxes counts one all-zero box, as in stock Paddle.

    Returns:
        Rois [N, post_nms_top_n, 4] and their scores [N, post_nms_top_n, 1], both zero from each
        image's count on, and the int32 counts [N]. Rois and scores are float64 if the inputs are,
        and otherwise float32. Inputs without elements give only padding.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: Shapes or devices do not match, ``post_nms_top_n`` is out of range, a float
            option is NaN, or ``eta`` is negative.
        MemoryError: The results do not fit in memory.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> scores, deltas = paddle.ones([1, 1, 1, 1]), paddle.zeros([1, 4, 1, 1])
        >>> size, anchors = paddle.to_tensor([[64, 64]]), paddle.to_tensor([[0.0, 0, 8, 8]])
        >>> rois, _, counts = so.generate_proposals_static(
        ...     scores, deltas, size, anchors, paddle.ones([1, 4]), post_nms_top_n=2
        ... )
        >>> rois.tolist(), counts.tolist()
        ([[[0.0, 0.0, 8.0, 8.0], [0.0, 0.0, 0.0, 0.0]]], [1])
    """
    inputs = scores, bbox_deltas, img_size, anchors, variances
    options = pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, pad_empty
    rois, roi_scores, counts = ops().generate_proposals_static(*inputs, *options)
    return rois, roi_scores, counts


@public_op
def generate_fpn_proposals(
    scores: Sequence[Tensor],
    bbox_deltas: Sequence[Tensor],
    img_size: Tensor,
    anchors: Sequence[Tensor],
    variances: Sequence[Tensor] | None = None,
    *,
    pre_nms_top_n: Integer = 6000,
    post_nms_top_n: Integer = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    pad_empty: bool = True,
    topk_after_collect: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Run ``generate_proposals`` on every level of a pyramid, and keep each image's best boxes.

    An image gets its levels' boxes in order or, if those are more than ``post_nms_top_n``, the best
    that many by falling score. A level with an input that has no elements gives nothing, not even
    the box of ``pad_empty``.

    Work stops once an image's best boxes are known, so a high ``pre_nms_top_n`` costs little. On a
    GPU the number of launches does not depend on the batch, and the host waits once;
    ``generate_fpn_proposals_static`` avoids that wait.

    Args:
        scores: [N, A, H, W] floats for each level; A, H and W may differ between levels. The float
            tensors are either all float64, or any mix of float32, float16 and bfloat16.
        bbox_deltas: [N, 4A, H, W] floats for each level.
        img_size: [N, 2] heights and widths, in any real dtype.
        anchors: Floats that flatten to [HWA, 4] for each level.
        variances: Like ``anchors``. They multiply the deltas, and default to 1.
        pre_nms_top_n: How many of a level's best anchors are decoded; all if 0 or less.
        post_nms_top_n: The most boxes of an image, and of each of its levels after NMS; no limit if
            0 or less.
        nms_thresh: A box goes when its IoU with a kept one of its level is above this; 0 or less
            skips NMS.
        min_size: A box with a side below this, or below 1, is dropped.
        eta: If below 1, it multiplies a threshold above 0.5 after each kept box.
        pixel_offset: Whether a box's width is x2 - x1 + 1, and likewise its height.
        pad_empty: Whether a level that leaves an image no boxes gives it one all-zero box.
        topk_after_collect: Whether ``post_nms_top_n`` applies only to the joined levels.

    Returns:
        Rois [R, 4], grouped by image; their scores [R, 1]; and the int32 counts [N]. Rois and
        scores are float64 if the inputs are, and otherwise float32.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: There are no levels; levels, shapes or devices do not match; a float option is
            NaN; or ``eta`` is negative.
        RuntimeError: A CUDA graph is being captured.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> scores = [paddle.full([1, 1, 1, 1], score) for score in (0.25, 0.5)]
        >>> deltas, size = [paddle.zeros([1, 4, 1, 1])] * 2, paddle.to_tensor([[64, 64]])
        >>> anchors = [paddle.to_tensor([[0.0, 0, side, side]]) for side in (8, 32)]
        >>> rois, _, counts = so.generate_fpn_proposals(scores, deltas, size, anchors)
        >>> rois.tolist(), counts.tolist()
        ([[0.0, 0.0, 8.0, 8.0], [0.0, 0.0, 32.0, 32.0]], [2])
        >>> so.generate_fpn_proposals(scores, deltas, size, anchors, post_nms_top_n=1)[0].tolist()
        [[0.0, 0.0, 32.0, 32.0]]
    """
    inputs = scores, bbox_deltas, img_size, anchors, variances
    options = pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, pad_empty
    rois, roi_scores, counts = ops().generate_fpn_proposals(*inputs, *options, topk_after_collect)
    return rois, roi_scores, counts


@public_op
def generate_fpn_proposals_static(
    scores: Sequence[Tensor],
    bbox_deltas: Sequence[Tensor],
    img_size: Tensor,
    anchors: Sequence[Tensor],
    variances: Sequence[Tensor] | None = None,
    *,
    pre_nms_top_n: Integer = 6000,
    post_nms_top_n: Integer = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    pad_empty: bool = True,
    topk_after_collect: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each image's ``generate_fpn_proposals``, padded to ``post_nms_top_n`` rows.

    The results' shapes are known in advance, so a GPU is not synchronised, unless an option has to
    be read from a GPU tensor or ``img_size`` is on the host and holds more than 3840 bytes (240
    images in int64).

    Args:
        scores: [N, A, H, W] floats for each level. The float tensors are either all float64, or
            any mix of float32, float16 and bfloat16.
        bbox_deltas: [N, 4A, H, W] floats for each level.
        img_size: [N, 2] heights and widths, in any real dtype.
        anchors: Floats that flatten to [HWA, 4] for each level.
        variances: Like ``anchors``. They multiply the deltas, and default to 1.
        pre_nms_top_n: How many of a level's best anchors are decoded; all if 0 or less.
        post_nms_top_n: The rows of each image, from 1 to 2^31 - 1.
        nms_thresh: A box goes when its IoU with a kept one of its level is above this; 0 or less
            skips NMS.
        min_size: A box with a side below this, or below 1, is dropped.
        eta: If below 1, it multiplies a threshold above 0.5 after each kept box.
        pixel_offset: Whether a box's width is x2 - x1 + 1, and likewise its height.
        pad_empty: Whether a level that leaves an image no boxes gives it one all-zero box.
        topk_after_collect: Whether ``post_nms_top_n`` applies only to the joined levels.

    Returns:
        Rois [N, post_nms_top_n, 4] and their scores [N, post_nms_top_n, 1], both zero from each
        image's count on, and the int32 counts [N]. Rois and scores are float64 if the inputs are,
        and otherwise float32. A level with an input that has no elements gives no boxes.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: There are no levels; levels, shapes or devices do not match; ``post_nms_top_n``
            is out of range; a float option is NaN; or ``eta`` is negative.
        MemoryError: The results do not fit in memory.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> scores, deltas = [paddle.ones([1, 1, 1, 1])] * 2, [paddle.zeros([1, 4, 1, 1])] * 2
        >>> anchors = [paddle.to_tensor([[0.0, 0, side, side]]) for side in (8, 32)]
        >>> rois, _, counts = so.generate_fpn_proposals_static(
        ...     scores, deltas, paddle.to_tensor([[64, 64]]), anchors, post_nms_top_n=3
        ... )
        >>> rois[0, :, 2].tolist(), counts.tolist()
        ([8.0, 32.0, 0.0], [2])
    """
    inputs = scores, bbox_deltas, img_size, anchors, variances
    options = pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, pad_empty
    rois, roi_scores, counts = ops().generate_fpn_proposals_static(
        *inputs, *options, topk_after_collect
    )
    return rois, roi_scores, counts
