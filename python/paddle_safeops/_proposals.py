"""Region proposals for two-stage detectors."""

from __future__ import annotations

from collections.abc import Sequence

from paddle import Tensor

from . import _doors
from ._doors import Integer, integer_option, public_op
from ._library import native
from ._pyramid import level_lists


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
    tensors = scores, bbox_deltas, img_size, anchors, variances
    if _doors.is_eager():
        rois, roi_scores, counts = native.generate_proposals(*tensors, *options)
    else:
        names = "scores", "bbox_deltas", "img_size", "anchors", "variances"
        inputs = [_doors.constant(op, *named) for named in zip(names, tensors)]
        rois, roi_scores, counts = _doors.call(op, *inputs, *options)
    return rois, roi_scores, counts if return_rois_num else None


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
    if _doors.is_eager():
        rois, roi_scores, counts = native.generate_fpn_proposals(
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
        inputs = *lists[:2], _doors.constant(op, "img_size", img_size), *lists[2:]
        flags = bool(topk_after_collect), variances is not None
        rois, roi_scores, counts = _doors.call(op, *inputs, *options, *flags)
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
) -> tuple[int, int, float, float, float, bool, bool]:
    return (
        integer_option(op, "pre_nms_top_n", pre_nms_top_n),
        integer_option(op, "post_nms_top_n", post_nms_top_n),
        native.real(op, "nms_thresh", nms_thresh),
        native.real(op, "min_size", min_size),
        native.real(op, "eta", eta),
        bool(pixel_offset),
        bool(pad_empty),
    )
