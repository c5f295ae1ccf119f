"""Region proposals for two-stage detectors."""

from __future__ import annotations

from paddle import Tensor

from . import _doors
from ._doors import Integer, public_op
from ._library import native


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
    options = (
        native.integer(op, "pre_nms_top_n", _doors.known_now(op, "pre_nms_top_n", pre_nms_top_n)),
        native.integer(
            op, "post_nms_top_n", _doors.known_now(op, "post_nms_top_n", post_nms_top_n)
        ),
        native.real(op, "nms_thresh", nms_thresh),
        native.real(op, "min_size", min_size),
        native.real(op, "eta", eta),
        bool(pixel_offset),
        bool(pad_empty),
    )
    tensors = scores, bbox_deltas, img_size, anchors, variances
    if _doors.is_eager():
        rois, roi_scores, counts = native.generate_proposals(*tensors, *options)
    else:
        names = "scores", "bbox_deltas", "img_size", "anchors", "variances"
        inputs = [_doors.constant(op, *named) for named in zip(names, tensors)]
        rois, roi_scores, counts = _doors.call(op, *inputs, *options)
    return rois, roi_scores, counts if return_rois_num else None
