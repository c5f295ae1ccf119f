import numpy as np
import pytest

from support import reference, rpn
from support.arrays import VIEWS, assert_same


def check(ops, inputs, **options):
    rois, scores, counts = ops.generate_proposals(*inputs, **options)
    expected = reference.generate_proposals(*inputs, **options)
    assert_same(counts, expected[2])
    assert_same(scores, expected[1])
    if rois.dtype == np.float32:
        assert_same(rois, expected[0])
    else:  # exp may be one unit off in the last place
        np.testing.assert_allclose(rois, expected[0], rtol=0, atol=1e-12, strict=True)
    return counts.tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pixel_offset": True},
        {"pre_nms_top_n": 100, "post_nms_top_n": 20, "nms_thresh": 0.7},
        {"pre_nms_top_n": 0, "post_nms_top_n": -1, "nms_thresh": 0.8},
        {"pre_nms_top_n": 1},
        {"pre_nms_top_n": 2**40, "post_nms_top_n": 2**40},
        {"nms_thresh": 0.9, "eta": 0.995},
        {"nms_thresh": 0.9, "eta": 0.5, "pixel_offset": True},
        {"nms_thresh": 0.0, "pre_nms_top_n": 300, "post_nms_top_n": 5},
        {"nms_thresh": 1.0, "post_nms_top_n": 130},
        {"min_size": 50.0},
    ],
    ids=str,
)
def test_options(ops, dtype, options):
    check(ops, rpn.level(2, 3, 13, 17, dtype), **options)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize(("pre", "post"), [(1000, 1000), (6000, 300)])
def test_full_size_feature_map(ops, clustered, pre, post):
    inputs = rpn.level(3, 3, 100, 84, clustered=clustered)
    check(ops, inputs, pre_nms_top_n=pre, post_nms_top_n=post, nms_thresh=0.7)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_more_candidates_than_any_one_block_ranks(ops, dtype):
    check(ops, rpn.level(2, 3, 80, 75, dtype), pre_nms_top_n=17000, nms_thresh=0.0)


@pytest.mark.parametrize("eta", [1.0, 0.9995, 0.99])
def test_boxes_kept_early_suppress_late_candidates(ops, eta):
    inputs = rpn.level(1, 3, 30, 28, stride=4)
    check(ops, inputs, post_nms_top_n=0, nms_thresh=0.6, eta=eta)


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (5, 15, 1, 7), (2, 1, 9, 1)])
def test_thin_feature_maps(ops, shape):
    check(ops, rpn.level(*shape, stride=32))


@pytest.mark.parametrize("view", VIEWS)
def test_views(ops, view):
    inputs = rpn.level(2, 3, 9, 11)
    check(ops, [VIEWS[view](array) for array in inputs])
    inputs[3:] = [VIEWS[view](table.reshape(-1, 4)) for table in inputs[3:]]
    inputs[1] = inputs[1].transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
    check(ops, inputs)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
@pytest.mark.parametrize("which", [(0,), (1,), (0, 1, 2, 3, 4)])
def test_half_inputs_are_computed_in_float32(ops, half, which):
    inputs = rpn.level(2, 3, 13, 17)
    check(ops, [x.astype(half) if i in which else x for i, x in enumerate(inputs)])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "float64"])
def test_image_sizes_of_any_real_dtype(ops, dtype):
    inputs = rpn.level(2, 3, 13, 17)
    inputs[2] = inputs[2].astype(dtype)
    check(ops, inputs)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("choices", [[0.5], [0.0, -0.0], [-np.inf, -1, 0, 1e-40, 2, np.inf]])
def test_equal_scores_go_by_index(ops, dtype, choices):
    inputs = rpn.level(2, 3, 40, 50, dtype)
    inputs[0] = np.random.default_rng(0).choice(choices, inputs[0].shape).astype(dtype)
    check(ops, inputs, pre_nms_top_n=200, nms_thresh=0.0)
    check(ops, inputs, pre_nms_top_n=5500, nms_thresh=0.0)


def test_best_scores_exactly_where_a_sample_looks(ops):
    inputs = rpn.level(1, 3, 60, 60)
    sampled = (np.arange(1024) * 0x9E3779B9 % 2**32) * inputs[0].size >> 32
    inputs[0].reshape(-1)[sampled] += 1
    check(ops, inputs, pre_nms_top_n=2000, nms_thresh=0.0)


@pytest.mark.parametrize("share", [0.3, 0.99, 1.0])
def test_nan_scores_are_never_taken(ops, share):
    inputs = rpn.level(2, 3, 40, 50)
    inputs[0][np.random.default_rng(0).random(inputs[0].shape) < share] = np.nan
    check(ops, inputs, pre_nms_top_n=200)


@pytest.mark.parametrize("which", [1, 2, 3, 4])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, -200, 0])
def test_wild_geometry(ops, which, value):
    inputs = rpn.level(2, 3, 7, 9)
    inputs[which].reshape(-1)[::7] = value
    check(ops, inputs, pixel_offset=which % 2 == 0)


def test_image_without_boxes(ops):
    inputs = rpn.level(3, 3, 7, 9)
    inputs[2][1] = 0
    assert check(ops, inputs)[1] == 1
    assert check(ops, inputs, pad_empty=False)[1] == 0
    assert check(ops, inputs, min_size=1e9, pad_empty=False) == [0, 0, 0]


def test_threshold_is_inclusive_and_apart_boxes_have_no_overlap(ops):
    def kept(boxes, **options):
        anchors = np.array(boxes, "float32")
        scores = np.array([0.9, 0.8], "float32").reshape(1, 2, 1, 1)
        deltas, size = np.zeros((1, 8, 1, 1), "float32"), np.array([[99, 99]])
        return check(ops, [scores, deltas, size, anchors, np.ones_like(anchors)], **options)[0]

    half_covered = [[0, 0, 8, 8], [0, 0, 8, 4]]
    assert kept(half_covered, nms_thresh=0.5) == 2
    assert kept(half_covered, nms_thresh=0.4999) == 1
    assert kept([[0, 0, 2, 2], [2, 0, 4, 2]], nms_thresh=0.01, pixel_offset=True) == 1
    assert kept([[0, 0, 2, 2], [2.5, 0, 4, 2]], nms_thresh=0.01, pixel_offset=True) == 2


@pytest.mark.parametrize(
    ("which", "axis"), [(i, axis) for i, rank in enumerate([4, 4, 2, 4, 4]) for axis in range(rank)]
)
def test_any_empty_input_gives_no_rois(ops, which, axis):
    inputs = rpn.level(2, 3, 4, 5)
    inputs[which] = inputs[which].take([], axis)
    rois, scores, counts = ops.generate_proposals(*inputs)
    assert_same(rois, np.zeros((0, 4), "float32"))
    assert_same(scores, np.zeros((0, 1), "float32"))
    assert_same(counts, np.zeros(len(inputs[0]), "int32"))


@pytest.mark.parametrize(
    ("which", "change", "error", "message"),
    [
        (0, lambda x: x[0], ValueError, r"scores must have shape \[N, A, H, W\]"),
        (1, lambda x: x[:1], ValueError, r"bbox_deltas must have shape \[2, 12, 4, 5\]"),
        (1, lambda x: x.swapaxes(2, 3), ValueError, "bbox_deltas must have shape"),
        (2, lambda x: x[:1], ValueError, r"img_size must have shape \[2, 2\], got \[1, 2\]"),
        (3, lambda x: x[1:], ValueError, r"anchors must flatten to \[60, 4\]"),
        (4, lambda x: x.reshape(-1, 2), ValueError, "variances must flatten"),
        (0, lambda x: x.astype("int32"), TypeError, "scores must be float16, .* got int32"),
        (3, lambda x: x.astype("float64"), TypeError, "anchors must be float64 if and only if"),
        (2, lambda x: x.astype("complex64"), TypeError, "img_size must have an integer or float"),
    ],
)
def test_mismatched_inputs(ops, which, change, error, message):
    inputs = rpn.level(2, 3, 4, 5)
    inputs[which] = change(inputs[which])
    with pytest.raises(error, match=f"generate_proposals: {message}"):
        ops.generate_proposals(*inputs)


@pytest.mark.parametrize("option", ["nms_thresh", "min_size", "eta"])
def test_nan_options(ops, option):
    with pytest.raises(ValueError, match=f"generate_proposals: {option} must be a number"):
        ops.generate_proposals(*rpn.level(1, 3, 4, 5), **{option: float("nan")})
