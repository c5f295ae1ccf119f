"""One valid call of every public op, with NumPy arrays for its tensors, and its reference."""

import numpy as np

from support import gather_reference, head_reference, heads, index_reference, reference, rpn
from support.arrays import values

_X = values((3, 4), "float32", density=0.7)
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


def _in_order(function):
    return lambda **arguments: function(*arguments.values())


def _with_maps(function):
    return lambda **given: function(*map(given.get, _MAPS), **{k: given[k] for k in _OPTIONS})


def _as_strided(x, shape, stride, offset):
    return np.ndarray(shape, x.dtype, x.copy(), offset, [step * x.itemsize for step in stride])


def _setitem(x, index, value):
    return index_reference.setitem(x, index, np.asarray(value))


def _reduce_read(x, axis, op, keepdim):
    return reference.reduce_read(x, [axis] if isinstance(axis, int) else axis, op, bool(keepdim))


CALLS = {
    "nonzero": ({"x": _X}, _in_order(reference.nonzero)),
    "argwhere": ({"input": _X}, _in_order(reference.nonzero)),
    "nonzero_static": ({"x": _X, "size": 5, "fill_value": -2}, _in_order(reference.nonzero_static)),
    "contiguous": ({"x": _X}, _in_order(np.copy)),
    "slice": (
        {"input": _X, "axes": [1, 0], "starts": [1, 0], "ends": [3, -1]},
        _in_order(lambda *slices: reference.strided_slice(*slices, [1] * len(slices[1]))),
    ),
    "strided_slice": (
        {"x": _X, "axes": [1, 0], "starts": [3, 0], "ends": [0, 9], "strides": [-2, 2]},
        _in_order(reference.strided_slice),
    ),
    "strided_read": (
        {"x": _X, "shape": [2, 3], "strides": [5, -1], "offset": 2},
        _in_order(reference.strided_read),
    ),
    "broadcast_read": ({"x": _X, "shape": [2, 3, 4]}, _in_order(np.broadcast_to)),
    "reduce_read": ({"x": _X, "axis": [1], "op": "max", "keepdim": False}, _reduce_read),
    "as_strided": ({"x": _X, "shape": [2, 3], "stride": [5, -1], "offset": 8}, _as_strided),
    "getitem": (
        {"x": _X, "index": (np.array([2, 0]), 1)},
        _in_order(index_reference.getitem),
    ),
    "setitem": ({"x": _X, "index": (_X[:, 0] < 99, 1), "value": _X[:, 2]}, _setitem),
    "masked_select": (
        {"x": _X, "mask": _X > 0},
        lambda x, mask: np.extract(*np.broadcast_arrays(mask, x)),
    ),
    "generate_proposals": (
        dict(zip(_MAPS, rpn.level(2, 3, 4, 5))) | _OPTIONS | {"return_rois_num": True},
        _with_maps(reference.generate_proposals),
    ),
    "generate_fpn_proposals": (
        dict(zip(_MAPS, rpn.fpn_levels(2, 16, 24, levels=2))) | _OPTIONS,
        _with_maps(reference.generate_fpn_proposals),
    ),
    "generate_proposals_static": (
        dict(zip(_MAPS, rpn.level(2, 3, 4, 5))) | _OPTIONS | {"post_nms_top_n": 24},
        _with_maps(reference.generate_proposals_static),
    ),
    "generate_fpn_proposals_static": (
        dict(zip(_MAPS, rpn.fpn_levels(2, 16, 24, levels=2))) | _OPTIONS | {"post_nms_top_n": 24},
        _with_maps(reference.generate_fpn_proposals_static),
    ),
    "distribute_fpn_proposals": (
        {
            "fpn_rois": _BOXES,
            "min_level": 2,
            "max_level": 4,
            "refer_level": 3,
            "refer_scale": 40,
            "pixel_offset": False,
            "rois_num": _COUNTS,
        },
        _in_order(lambda *a: reference.distribute_fpn_proposals(*a[:5], bool(a[5]), a[6])),
    ),
    "collect_fpn_proposals": (
        {
            "multi_rois": [_BOXES, _BOXES + 1],
            "multi_scores": [_SCORES, _SCORES / 2],
            "rois_num_per_level": [_COUNTS, _COUNTS[::-1].copy()],
            "post_nms_top_n": 7,
        },
        _in_order(reference.collect_fpn_proposals),
    ),
    "nms": ({"boxes": _PAIRS, **_NMS, "top_k": 3}, _in_order(reference.nms)),
    "nms_static": ({"boxes": _PAIRS, "size": 5, **_NMS}, _in_order(reference.nms_static)),
    "multiclass_nms": (
        dict(zip(["bboxes", "scores"], heads.two_stage(6, 3, per_object=3)))
        | _MULTICLASS
        | {"return_index": True, "rois_num": _COUNTS},
        head_reference.multiclass_nms,
    ),
    "multiclass_nms_static": (
        dict(zip(["bboxes", "scores"], heads.one_stage(2, 3, 6, per_object=3))) | _MULTICLASS,
        head_reference.multiclass_nms_static,
    ),
    "roi_align": (
        {"x": _FEATURES[0], **_ROIS, "spatial_scale": 1 / 32, **_SAMPLING},
        head_reference.roi_align,
    ),
    "roi_pool": ({"x": _FEATURES[0], **_ROIS, "spatial_scale": 1 / 32}, head_reference.roi_pool),
    "fpn_roi_align": (
        {
            "features": _FEATURES,
            **_ROIS,
            "strides": [32, 64],
            "min_level": 2,
            "refer_level": 3,
            "refer_scale": 40,
            **_SAMPLING,
        },
        head_reference.fpn_roi_align,
    ),
}

_ROWS = np.array([2, 0, 2])
_COLUMNS = np.array([[3, 0], [1, 1], [-1, 2]])
_GATHERS = {
    "gather": {"x": _X, "index": _ROWS, "axis": 1},
    "gather_nd": {"x": _X, "index": _COLUMNS[1:]},
    "index_select": {"x": _X, "index": _ROWS, "axis": 1},
    "index_sample": {"x": _X, "index": _COLUMNS},
    "take": {"x": _X, "index": 7 * _COLUMNS, "mode": "wrap"},
    "take_along_axis": {"arr": _X, "indices": _COLUMNS, "axis": 1, "broadcast": True},
    "scatter": {"x": _X, "index": _ROWS, "updates": _X + 1, "overwrite": False},
    "scatter_nd_add": {"x": _X, "index": _COLUMNS[1:], "updates": _X[0, :2]},
    "index_put": {"x": _X, "indices": (_ROWS, _ROWS), "value": _X[:, 2], "accumulate": True},
    "index_add": {"x": _X, "index": _ROWS, "axis": 0, "value": _X + 1},
    "index_fill": {"x": _X, "index": _ROWS, "axis": 1, "value": 0.5},
    "put_along_axis": {
        "arr": _X,
        "indices": _COLUMNS,
        "values": _X[:, 2:],
        "axis": 1,
        "reduce": "amax",
    },
    "masked_fill": {"x": _X, "mask": _X[:1] > 0, "value": 0.5},
    "masked_scatter": {"x": _X, "mask": _X > 0, "value": _X + 1},
    "slice_scatter": {
        "x": _X,
        "value": _X[:, 2:],
        "axes": [-1],
        "starts": [3],
        "ends": [0],
        "strides": [-2],
    },
    "select_scatter": {"x": _X, "values": _X[:, 2], "axis": 1, "index": -1},
    "unfold": {"x": _X, "axis": 1, "size": 3, "step": 1},
    "diagonal": {"x": _X, "offset": 1, "axis1": 0, "axis2": 1},
    "flip": {"x": _X, "axis": [1]},
    "roll": {"x": _X, "shifts": [1, -1], "axis": [0, 1]},
    "split": {"x": _X, "num_or_sections": [1, -1], "axis": 1},
}
CALLS |= {op: (given, _in_order(getattr(gather_reference, op))) for op, given in _GATHERS.items()}


def _updated(function):
    return _in_order(
        lambda x, *others: np.broadcast_to(function(x, *others), x.shape).astype(x.dtype)
    )


#: The further ops that change their first argument, which suit only a test that makes it anew.
WRITES = {
    **{
        f"{op}_": CALLS[op]
        for op in _GATHERS
        if op.startswith(("index_put", "index_add", "index_fill", "put", "masked"))
        or op == "scatter"
    },
    "fill_": ({"x": _X, "value": 0.5}, _updated(lambda x, value: value)),
    "zero_": ({"x": _X}, _updated(lambda x: 0)),
    "copy_": ({"x": _X, "src": _X[:1]}, _updated(lambda x, src: src)),
    "set_value": ({"x": _X, "value": _X + 1}, _updated(lambda x, value: value)),
    "add_": ({"x": _X, "y": _X[:1]}, _updated(np.add)),
    "subtract_": ({"x": _X, "y": _X[:1]}, _updated(np.subtract)),
    "multiply_": ({"x": _X, "y": _X[:1]}, _updated(np.multiply)),
    "divide_": ({"x": _X, "y": _X[:1] + 0.5}, _updated(np.divide)),
    "scale_": (
        {"x": _X, "scale": 2.0, "bias": 0.5},
        _updated(lambda x, scale, bias: x * x.dtype.type(scale) + x.dtype.type(bias)),
    ),
}


def flattened(results):
    """The tensors or arrays of nested results, in order."""
    if isinstance(results, (list, tuple)):
        return [leaf for part in results for leaf in flattened(part)]
    return [] if results is None else [results]


def leaves(arguments):
    """The path of each argument, and of each entry of one that is a list or tuple."""
    for name, value in arguments.items():
        yield (name,), value
        if isinstance(value, (list, tuple)):
            yield from (((name, number), entry) for number, entry in enumerate(value))


def replaced(arguments, path, value):
    name, *number = path
    if number:
        entries = list(arguments[name])
        entries[number[0]] = value
        value = type(arguments[name])(entries)
    return arguments | {name: value}
