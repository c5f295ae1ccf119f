import functools

import numpy as np
import pytest

from support import reference, rpn
from support.arrays import VIEWS, assert_same


def check(ops, inputs, expected=None, **options):
    rois, scores, counts = ops.generate_fpn_proposals(*inputs, **options)
    expected = expected or reference.generate_fpn_proposals(*inputs, **options)
    assert_same(counts, expected[2])
    assert_same(scores, expected[1])
    # A float64 exp may be one unit off in the last place.
    tolerance = 0 if rois.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(rois, expected[0], rtol=0, atol=tolerance, strict=True)
    return counts.tolist()


def small(images=2, dtype="float32", levels=3):
    return rpn.fpn_levels(images, 24, 32, dtype, levels)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"post_nms_top_n": 1},
        {"post_nms_top_n": 0, "pre_nms_top_n": 0, "pixel_offset": True},
        {"post_nms_top_n": 2**63 - 1, "pre_nms_top_n": 20},
        {"post_nms_top_n": 30, "nms_thresh": 0.9, "eta": 0.98},
        {"post_nms_top_n": 30, "nms_thresh": 0.0},
        {"post_nms_top_n": 30, "nms_thresh": 0.8, "pre_nms_top_n": 50, "topk_after_collect": True},
    ],
    ids=str,
)
def test_options(ops, dtype, options):
    check(ops, small(dtype=dtype), **options)


@pytest.mark.parametrize("topk_after_collect", [False, True])
@pytest.mark.parametrize("levels", [1, 3])
def test_boxes_are_sorted_only_when_there_are_too_many(ops, levels, topk_after_collect):
    inputs = small(1, levels=levels)[:4]
    options = {"nms_thresh": 0.7, "topk_after_collect": topk_after_collect}
    (total,) = check(ops, inputs, **options)
    for wanted in (total - 1, total, total + 1):
        assert check(ops, inputs, post_nms_top_n=wanted, **options) == [min(wanted, total)]


@functools.cache
def large(clustered, wanted):
    inputs = rpn.fpn_levels(2, 128, 160, levels=3, clustered=clustered)[:4]
    options = {"pre_nms_top_n": 2200, "post_nms_top_n": wanted, "nms_thresh": 0.7}
    return inputs, reference.generate_fpn_proposals(*inputs, **options), options


@pytest.mark.parametrize(("clustered", "wanted"), [(False, 300), (False, 1300), (True, 1000)])
def test_levels_that_stop_early_or_late(ops, clustered, wanted):
    inputs, expected, options = large(clustered, wanted)
    check(ops, inputs, expected, **options)


@functools.cache
def twin_levels():
    scores, deltas, sizes, anchors, _ = rpn.level(2, 3, 220, 220)
    inputs = [scores, scores[::-1]], [deltas] * 2, sizes, [anchors] * 2
    options = {"pre_nms_top_n": 40, "post_nms_top_n": 50}
    return inputs, reference.generate_fpn_proposals(*inputs, **options), options


def test_levels_large_enough_for_a_thread_each(ops):
    inputs, expected, options = twin_levels()
    check(ops, inputs, expected, **options)


@pytest.mark.parametrize("choices", [[0.5], [0.0, -0.0], [-np.inf, 0, 1, np.inf, np.nan]])
def test_equal_scores_go_by_level_and_then_by_index(ops, choices):
    inputs = small()
    rng = np.random.default_rng(0)
    inputs[0] = [rng.choice(choices, level.shape).astype("float32") for level in inputs[0]]
    check(ops, inputs, pre_nms_top_n=25, post_nms_top_n=40, nms_thresh=0.0)


@pytest.mark.parametrize("pad_empty", [False, True])
@pytest.mark.parametrize("wanted", [2, 15, 1000])
def test_levels_without_boxes_give_one_that_competes_with_score_zero(ops, pad_empty, wanted):
    inputs = small(3)
    inputs[0] = [level - 0.95 for level in inputs[0]]
    inputs[0][1][0] = np.nan
    inputs[2][1] = 0
    counts = check(ops, inputs, post_nms_top_n=wanted, nms_thresh=0.9, pad_empty=pad_empty)
    assert counts[1] == min(3 * pad_empty, wanted)


def test_a_level_whose_only_box_comes_late_is_not_padded(ops):
    inputs = rpn.fpn_levels(1, 80, 80, levels=2)
    inputs[0] = [inputs[0][0] - 9, inputs[0][1] - 2]
    last = inputs[0][0][0].transpose(1, 2, 0).argmin()
    inputs[3][0][np.arange(1200) != last] = -99
    check(ops, inputs, post_nms_top_n=5)


@pytest.mark.parametrize("empty", [0, 1, 2])
def test_empty_levels_give_nothing(ops, empty):
    inputs = small()
    for which, axis in ((0, 2), (1, 2), (3, 0), (4, 0)):
        inputs[which][empty] = inputs[which][empty].take([], axis)
    check(ops, inputs, post_nms_top_n=9)


@pytest.mark.parametrize("images", [0, 2])
def test_no_candidates_at_all(ops, images):
    inputs = small()
    inputs[0] = [level[:images, : 3 - images // 2 * 3] for level in inputs[0]]
    rois, scores, counts = ops.generate_fpn_proposals(*inputs)
    assert (rois.shape, scores.shape) == ((0, 4), (0, 1))
    assert_same(counts, np.zeros(images, "int32"))


def test_many_levels(ops):
    inputs = rpn.fpn_levels(1, 8, 8, levels=3)
    check(ops, [x * 9 if isinstance(x, list) else x for x in inputs], post_nms_top_n=20)


@pytest.mark.parametrize("view", ["odd_byte", "cropped", "reversed", "last_outermost"])
def test_views_and_half_types(ops, view):
    inputs = small()
    inputs[0][1], inputs[1][2] = inputs[0][1].astype("float16"), inputs[1][2].astype("bfloat16")
    inputs = [list(map(VIEWS[view], x)) if isinstance(x, list) else x for x in inputs]
    check(ops, inputs, post_nms_top_n=9)


@pytest.mark.parametrize(
    ("which", "change", "error", "message"),
    [
        (0, lambda x: [], ValueError, "scores must have at least one level"),
        (1, lambda x: x[:2], ValueError, "bbox_deltas must have 3 levels like scores, got 2"),
        (3, lambda x: x * 2, ValueError, "anchors must have 3 levels"),
        (4, lambda x: x[:1], ValueError, "variances must have 3 levels"),
        (3, lambda x: [x[0], x[2], x[1]], ValueError, "anchors must flatten to .*index 1"),
        (0, lambda x: [*x[:2], x[2][:1]], ValueError, "bbox_deltas must have shape .*index 2"),
        (2, lambda x: x[:1], ValueError, r"img_size must have shape \[2, 2\]"),
        (1, lambda x: [d.astype("float64") for d in x], TypeError, "bbox_deltas must be float64"),
    ],
)
def test_mismatched_inputs(ops, which, change, error, message):
    inputs = small()
    inputs[which] = change(inputs[which])
    with pytest.raises(error, match=f"generate_fpn_proposals: {message}"):
        ops.generate_fpn_proposals(*inputs)


def test_levels_of_different_precision(ops):
    inputs = [
        [narrow[0], *wide[1:]] if isinstance(wide, list) else wide
        for narrow, wide in zip(small(), small(dtype="float64"))
    ]
    with pytest.raises(TypeError, match="scores must be float64 if and only if the first level"):
        ops.generate_fpn_proposals(*inputs)
