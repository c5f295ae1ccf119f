"""The records of the proposal, NMS and RoI ops. Their references are long, and so stand apart."""

import numpy as np

from records.record import Bad, record
from support import head_reference, heads, reference, rpn

_BOXES = rpn.objects(6, 400, 400, np.random.default_rng(0)).astype("float32")
_SCORES = np.linspace(0.1, 0.9, 6, dtype="float32")
_COUNTS = np.array([2, 4], "int32")
_MAPS = ["scores", "bbox_deltas", "img_size", "anchors", "variances"]
_OPTIONS = {
    "pre_nms_top_n": 20,
    "post_nms_top_n": 5,
    "nms_thresh": 0.7,
    "min_size": 2.0,
    "eta": 0.9,
    "pixel_offset": False,
}
_LEVEL = dict(zip(_MAPS, rpn.level(2, 3, 4, 5))) | _OPTIONS
_LEVELS = dict(zip(_MAPS, rpn.fpn_levels(2, 16, 24, levels=2))) | _OPTIONS
_PADDED = {"post_nms_top_n": 24}
_PAIRS = np.concatenate([_BOXES[:3], _BOXES[:3] + 1])
_NMS = {
    "iou_threshold": 0.3,
    "scores": _SCORES,
    "category_idxs": np.array([0, 1, 2, 0, 2, 2]),
    "categories": [0, 2],
}
_ROIS = {"boxes": _BOXES, "boxes_num": _COUNTS, "output_size": [2, 3]}
_FEATURES = [heads.feature_map(2, 3, 400 // stride, 400 // stride) for stride in (32, 64)]
_SAMPLING = {"sampling_ratio": -1, "aligned": True}
_MULTICLASS = {
    "score_threshold": 0.0005,
    "nms_top_k": 4,
    "keep_top_k": 5,
    "nms_threshold": 0.6,
    "normalized": False,
    "nms_eta": 0.9,
    "background_label": 1,
}


def _misfit(argument, value):
    return {"bad": [Bad(ValueError, argument, {argument: value})], "differentiable": []}


def _proposals(function, given):
    return function(*map(given.get, _MAPS), **{name: given[name] for name in _OPTIONS})


@record(_LEVEL | {"return_rois_num": True}, **_misfit("anchors", _BOXES))
def generate_proposals(**given):
    return _proposals(reference.generate_proposals, given)


@record(_LEVELS, **_misfit("img_size", _BOXES))
def generate_fpn_proposals(**given):
    return _proposals(reference.generate_fpn_proposals, given)


@record(_LEVEL | _PADDED, **_misfit("post_nms_top_n", -1))
def generate_proposals_static(**given):
    return _proposals(reference.generate_proposals_static, given)


@record(_LEVELS | _PADDED, **_misfit("anchors", _LEVELS["anchors"][:1]))
def generate_fpn_proposals_static(**given):
    return _proposals(reference.generate_fpn_proposals_static, given)


@record(
    {"fpn_rois": _BOXES, "min_level": 2, "max_level": 4, "refer_level": 3, "refer_scale": 40}
    | {"pixel_offset": False, "rois_num": _COUNTS},
    **_misfit("rois_num", _COUNTS + 1),
)
def distribute_fpn_proposals(fpn_rois, pixel_offset, rois_num, **levels):
    return reference.distribute_fpn_proposals(
        fpn_rois, *levels.values(), bool(pixel_offset), rois_num
    )


@record(
    {
        "multi_rois": [_BOXES, _BOXES + 1],
        "multi_scores": [_SCORES, _SCORES / 2],
        "rois_num_per_level": [_COUNTS, _COUNTS[::-1].copy()],
        "post_nms_top_n": 7,
    },
    **_misfit("multi_scores", [_SCORES]),
)
def collect_fpn_proposals(**given):
    return reference.collect_fpn_proposals(*given.values())


@record({"boxes": _PAIRS, **_NMS, "top_k": 3}, **_misfit("scores", _SCORES[:5]))
def nms(**given):
    return reference.nms(*given.values())


@record({"boxes": _PAIRS, "size": 5, **_NMS}, **_misfit("size", -1))
def nms_static(**given):
    return reference.nms_static(*given.values())


@record(
    dict(zip(["bboxes", "scores"], heads.two_stage(6, 3, per_object=3)))
    | _MULTICLASS
    | {"return_index": True, "rois_num": _COUNTS},
    **_misfit("rois_num", _COUNTS + 1),
)
def multiclass_nms(**given):
    return head_reference.multiclass_nms(**given)


@record(
    dict(zip(["bboxes", "scores"], heads.one_stage(2, 3, 6, per_object=3))) | _MULTICLASS,
    **_misfit("keep_top_k", -1),
)
def multiclass_nms_static(**given):
    return head_reference.multiclass_nms_static(**given)


@record(
    {"x": _FEATURES[0], **_ROIS, "spatial_scale": 1 / 32, **_SAMPLING},
    **_misfit("boxes_num", _COUNTS + 1) | {"differentiable": ["x"]},
)
def roi_align(**given):
    return head_reference.roi_align(**given)


@record(
    {"x": _FEATURES[0], **_ROIS, "spatial_scale": 1 / 32},
    **_misfit("output_size", [0, 3]) | {"differentiable": ["x"]},
)
def roi_pool(**given):
    return head_reference.roi_pool(**given)


@record(
    {"features": _FEATURES, **_ROIS, "strides": [32, 64]}
    | {"min_level": 2, "refer_level": 3, "refer_scale": 40, **_SAMPLING},
    **_misfit("strides", [32]) | {"differentiable": ["features"]},
)
def fpn_roi_align(**given):
    return head_reference.fpn_roi_align(**given)
