"""The fixed-shape forms of the detection ops."""

import numpy as np
import pytest

from support import reference, rpn
from support.arrays import VIEWS, assert_same

PROPOSAL_OPS = ["generate_proposals_static", "generate_fpn_proposals_static"]


def maps_for(op, images=3, dtype="float32"):
    if "fpn" in op:
        return rpn.fpn_levels(images, 24, 32, dtype, levels=3)
    return rpn.level(images, 3, 7, 9, dtype)


def changed(tensors, change):
    """The tensor, or each level of a list, after the change."""
    return list(map(change, tensors)) if isinstance(tensors, list) else change(tensors)


def check_proposals(ops, op, inputs, **options):
    rois, scores, counts = getattr(ops, op)(*inputs, **options)
    expected = getattr(reference, op)(*inputs, **options)
    assert_same(counts, expected[2])
    assert_same(scores, expected[1])
    # A float64 exp may be one unit off in the last place.
    tolerance = 0 if rois.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(rois, expected[0], rtol=0, atol=tolerance, strict=True)
    return counts.tolist()


def check_nms(ops, *arguments):
    indices, count = ops.nms_static(*arguments)
    expected = reference.nms_static(*arguments)
    assert_same(indices, expected[0])
    assert_same(count, expected[1])
    return count.item()


@pytest.mark.parametrize("op", PROPOSAL_OPS)
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float32", {}),
        ("float32", {"post_nms_top_n": 1}),
        ("float32", {"post_nms_top_n": 300, "pre_nms_top_n": 4, "pixel_offset": True}),
        ("float64", {"post_nms_top_n": 30, "nms_thresh": 0.9, "eta": 0.98}),
        ("float16", {"post_nms_top_n": 40, "nms_thresh": 0.7, "pre_nms_top_n": 0}),
    ],
    ids=str,
)
def test_options(ops, op, dtype, options):
    check_proposals(ops, op, maps_for(op, dtype=dtype), **options)


@pytest.mark.parametrize("op", PROPOSAL_OPS)
def test_rows_before_the_count_have_the_bits_of_the_variable_form(ops, op):
    inputs = maps_for(op, dtype="float64")
    rois, scores, counts = getattr(ops, op.removesuffix("_static"))(*inputs, nms_thresh=0.8)
    assert len(set(counts)) > 1
    padded = getattr(ops, op)(*inputs, nms_thresh=0.8)
    is_real = np.arange(1000) < counts[:, None]
    assert_same(padded[0][is_real], rois)
    assert_same(padded[1][is_real], scores)
    assert_same(padded[2], counts)


@pytest.mark.parametrize("op", PROPOSAL_OPS)
def test_the_limit_applies_without_nms(ops, op):
    assert check_proposals(ops, op, maps_for(op), post_nms_top_n=5, nms_thresh=0.0) == [5] * 3


@pytest.mark.parametrize("topk_after_collect", [False, True])
def test_levels_that_nearly_fill_or_overflow_the_rows(ops, topk_after_collect):
    op = "generate_fpn_proposals_static"
    inputs, options = maps_for(op, 1)[:4], {"topk_after_collect": topk_after_collect}
    (total,) = check_proposals(ops, op, inputs, **options)
    for rows in (total - 1, total, total + 1):
        counts = check_proposals(ops, op, inputs, post_nms_top_n=rows, **options)
        assert counts == [min(rows, total)]


@pytest.mark.parametrize("op", PROPOSAL_OPS)
@pytest.mark.parametrize("pad_empty", [False, True])
def test_an_image_without_boxes_keeps_its_rows(ops, op, pad_empty):
    inputs = maps_for(op)
    inputs[2][1] = 0
    counts = check_proposals(ops, op, inputs, post_nms_top_n=8, pad_empty=pad_empty)
    assert counts[1] == pad_empty * (3 if "fpn" in op else 1)


@pytest.mark.parametrize("op", PROPOSAL_OPS)
@pytest.mark.parametrize(("which", "axis", "images"), [(0, 0, 0), (0, 2, 3), (2, 0, 3), (3, 0, 3)])
def test_empty_inputs_give_all_padding(ops, op, which, axis, images):
    inputs = maps_for(op)
    inputs[which] = changed(inputs[which], lambda x: x.take([], axis))
    rois, scores, counts = getattr(ops, op)(*inputs, post_nms_top_n=6)
    assert_same(rois, np.zeros((images, 6, 4), "float32"))
    assert_same(scores, np.zeros((images, 6, 1), "float32"))
    assert_same(counts, np.zeros(images, "int32"))


@pytest.mark.parametrize("op", PROPOSAL_OPS)
def test_views(ops, op):
    inputs = [changed(x, VIEWS["reversed"]) for x in maps_for(op)]
    check_proposals(ops, op, inputs, post_nms_top_n=20)


@pytest.mark.parametrize("op", PROPOSAL_OPS)
@pytest.mark.parametrize("rows", [0, -1, 2**31, 2**63 - 1])
@pytest.mark.parametrize("images", [0, 1])
def test_rows_out_of_range(ops, op, rows, images):
    inputs = maps_for(op)
    inputs[0] = changed(inputs[0], lambda x: x[: 3 * images])
    rule = r"under 2\^31" if rows > 0 else "positive"
    with pytest.raises(ValueError, match=f"{op}: post_nms_top_n must be {rule}.* got {rows}"):
        getattr(ops, op)(*inputs, post_nms_top_n=rows)


@pytest.mark.parametrize("op", PROPOSAL_OPS)
def test_padding_that_no_memory_holds(ops, op):
    inputs = maps_for(op)
    inputs[0] = changed(inputs[0], lambda x: np.zeros((2**30, 0, 1, 1), "float32"))
    with pytest.raises(MemoryError, match=f"{op}: cannot allocate"):
        getattr(ops, op)(*inputs, post_nms_top_n=2**30)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nms_sizes_around_the_count(ops, dtype):
    boxes, scores = rpn.detections(300, dtype, per_object=3)
    kept = len(reference.nms(boxes, 0.5, scores))
    for size in (0, 1, kept - 1, kept, kept + 1, 1000):
        assert check_nms(ops, boxes, size, 0.5, scores) == min(size, kept)


def test_nms_over_several_rounds_in_input_order(ops):
    check_nms(ops, rpn.detections(1100, per_object=5)[0], 1100)


@pytest.mark.parametrize("categories", [None, [], [7], [2, 0]])
def test_nms_categories(ops, categories):
    boxes, scores = rpn.detections(90, per_object=9)
    count = check_nms(ops, boxes, 100, 0.5, scores, np.arange(90) % 3, categories)
    assert (count == 0) == (categories in ([], [7]))


@pytest.mark.parametrize("size", [0, 1, 1001])
def test_nms_without_boxes(ops, size):
    assert check_nms(ops, np.zeros((0, 4), "float32"), size) == 0


@pytest.mark.parametrize("size", [-1, 2**31, 2**63 - 1])
def test_nms_size_out_of_range(ops, size):
    rule = r"be under 2\^31" if size > 0 else "not be negative"
    with pytest.raises(ValueError, match=f"nms_static: size must {rule}.* got {size}"):
        ops.nms_static(rpn.detections(3)[0], size)
