"""Region proposals for two-stage detectors."""

from __future__ import annotations

from collections.abc import Sequence

from paddle import Tensor

from ..._runtime import graph
from ..._runtime.graph import Integer, integer_option, public_op
from ..._runtime.library import native
from .fpn import level_lists

_Options = tuple[int, int, float, float, float, bool, bool]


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

    Takes scores [N, A, H, W], deltas [N, 4A, H, W], image sizes [N, 2] as (height, width), and
    anchors and variances that flatten to [HWA, 4]. Returns rois [R, 4], their scores [R, 1] and,
    with ``return_rois_num``, int32 counts [N]. An image without boxes gets one all-zero box, as in
    stock Paddle, unless ``pad_empty`` is false.
    """
    op = "generate_proposals"
    options = _options(
        op, pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, pad_empty
    )
    rois, roi_scores, counts = _from_level(
        op, (scores, bbox_deltas, img_size, anchors, variances), options
    )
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
    be read from a GPU tensor or ``img_size`` is on the host and holds more than 240 images.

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
        and otherwise float32.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: Shapes or devices do not match, or an option is out of range.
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
    op = "generate_proposals_static"
    options = _options(
        op, pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, pad_empty
    )
    return _from_level(op, (scores, bbox_deltas, img_size, anchors, variances), options)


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
    """Run ``generate_proposals`` on every level, and keep each image's best boxes.

    Takes that function's tensors as one list entry per level; variances default to 1. An image gets
    its levels' boxes in order or, if those are more than ``post_nms_top_n``, the best that many by
    falling score. With ``topk_after_collect`` that limit does not also apply to each level. Returns
    rois [R, 4], their scores [R, 1] and int32 counts [N].
    """
    op = "generate_fpn_proposals"
    options = _options(
        op, pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, pad_empty
    )
    return _from_levels(
        op, scores, bbox_deltas, img_size, anchors, variances, options, topk_after_collect
    )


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
    be read from a GPU tensor or ``img_size`` is on the host and holds more than 240 images.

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
        and otherwise float32.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: Levels, shapes or devices do not match, or an option is out of range.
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
    op = "generate_fpn_proposals_static"
    options = _options(
        op, pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset, pad_empty
    )
    return _from_levels(
        op, scores, bbox_deltas, img_size, anchors, variances, options, topk_after_collect
    )


def _from_level(
    op: str, tensors: Sequence[Tensor], options: _Options
) -> tuple[Tensor, Tensor, Tensor]:
    if graph.is_eager():
        rois, roi_scores, counts = getattr(native, op)(*tensors, *options)
    else:
        names = "scores", "bbox_deltas", "img_size", "anchors", "variances"
        inputs = [graph.constant(op, *named) for named in zip(names, tensors)]
        rois, roi_scores, counts = graph.call(op, *inputs, *options)
    return rois, roi_scores, counts


def _from_levels(
    op: str,
    scores: Sequence[Tensor],
    bbox_deltas: Sequence[Tensor],
    img_size: Tensor,
    anchors: Sequence[Tensor],
    variances: Sequence[Tensor] | None,
    options: _Options,
    topk_after_collect: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    if graph.is_eager():
        rois, roi_scores, counts = getattr(native, op)(
            scores, bbox_deltas, img_size, anchors, variances, *options, bool(topk_after_collect)
        )
    else:
        lists = level_lists(
            op,
            scores=scores,
            bbox_deltas=bbox_deltas,
            anchors=anchors,
            variances=anchors if variances is None else variances,
        )
        inputs = *lists[:2], graph.constant(op, "img_size", img_size), *lists[2:]
        flags = bool(topk_after_collect), variances is not None
        rois, roi_scores, counts = graph.call(op, *inputs, *options, *flags)
    return rois, roi_scores, counts


def _options(
    op: str,
    pre_nms_top_n: Integer,
    post_nms_top_n: Integer,
    nms_thresh: float,
    min_size: float,
    eta: float,
    pixel_offset: bool,
    pad_empty: bool,
) -> _Options:
    return (
        integer_option(op, "pre_nms_top_n", pre_nms_top_n),
        integer_option(op, "post_nms_top_n", post_nms_top_n),
        native.real(op, "nms_thresh", nms_thresh),
        native.real(op, "min_size", min_size),
        native.real(op, "eta", eta),
        bool(pixel_offset),
        bool(pad_empty),
    )
