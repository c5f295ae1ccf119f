"""distribute_fpn_proposals and collect_fpn_proposals."""

import numpy as np
import pytest

from support import reference, rpn
from support.arrays import VIEWS, assert_same


def distribute(ops, rois, levels=(2, 5, 4, 224), **options):
    parts, positions, counts = ops.distribute_fpn_proposals(rois, *levels, **options)
    expected = reference.distribute_fpn_proposals(rois, *levels, **options)
    assert_same(positions, expected[1])
    for actual, wanted in ((parts, expected[0]), (counts or [], expected[2] or [])):
        assert len(actual) == len(wanted)
        for pair in zip(actual, wanted):
            assert_same(*pair)
    assert (counts is None) == (expected[2] is None)
    return [len(part) for part in parts], counts


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("pixel_offset", [False, True])
@pytest.mark.parametrize("counts", [[], [0], [0, 0], [1], [256], [0, 300, 0, 0, 477, 0], [1] * 500])
def test_distribute(ops, dtype, pixel_offset, counts):
    rois = rpn.detections(sum(counts), dtype)[0]
    distribute(ops, rois, pixel_offset=pixel_offset, rois_num=np.array(counts, "int32"))


@pytest.mark.parametrize("levels", [(3, 3, 4, 224), (-4, 9, 0, 56.5), (-200, 55, 50, 1)])
@pytest.mark.parametrize("count", [0, 300])
def test_any_range_of_levels_and_no_counts(ops, levels, count):
    distribute(ops, rpn.detections(count)[0], levels)


def test_one_roi_behind_an_empty_image(ops):
    rois = np.array([[0, 0, 224, 224]], "float32")
    counts = distribute(ops, rois, rois_num=np.array([0, 1]))[1]
    assert np.array(counts).tolist() == [[0, 0], [0, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sizes_on_both_sides_of_each_boundary(ops, dtype):
    boundaries = (224 * (2.0 ** np.arange(-3, 4) - 1e-6)).astype(dtype)[:, None]
    sides = (boundaries + np.spacing(boundaries) * np.arange(-20, 21).astype(dtype)).reshape(-1, 1)
    sizes = distribute(ops, sides * np.array([0, 0, 1, 1], dtype), (0, 7, 4, 224))[0]
    assert min(sizes) > 0


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_wild_rois(ops, dtype):
    lowest = [[0, 0, np.nan, 500], [500, 500, 0, 0], [0, 500, 500, 0], [0, 0, np.inf, 0]]
    highest = [[0, 0, np.inf, 1], [-3e38, 0, 3e38, 3e38]]
    assert distribute(ops, np.array(lowest + highest, dtype))[0] == [4, 0, 0, 2]


@pytest.mark.parametrize("view", VIEWS)
def test_views(ops, view):
    rois, scores, counts = map(VIEWS[view], (*rpn.detections(60), np.array([20, 20, 20])))
    distribute(ops, rois, rois_num=counts)
    collect(ops, [rois, rois], [scores, scores[:, None]], [counts, counts], 50)


ROIS, SCORES = rpn.detections(3)
BAD_COUNTS = [
    (np.array([4, -1]), ValueError, "must add up to the 3 rois, got a count of 4"),
    (np.array([-1, 4]), ValueError, "must not be negative, got -1"),
    (np.array([1, 1]), ValueError, "must add up to the 3 rois, got a sum of 2"),
    (np.arange(0), ValueError, "must add up to the 3 rois, got a sum of 0"),
    (np.array([2, 2]), ValueError, "must add up to the 3 rois, got a sum of 4"),
    (np.array([2**32, 3]), ValueError, "must add up to the 3 rois"),
    (np.array([[1, 2]]), ValueError, r"must have shape \[N\]"),
    (np.array([1.0, 2.0]), TypeError, "must have an integer dtype, got float64"),
]


@pytest.mark.parametrize(("counts", "error", "message"), BAD_COUNTS)
def test_bad_counts(ops, counts, error, message):
    with pytest.raises(error, match=f"distribute_fpn_proposals: rois_num {message}"):
        ops.distribute_fpn_proposals(ROIS, 2, 5, 4, 224, rois_num=counts)
    with pytest.raises(error, match=f"collect_fpn_proposals: rois_num_per_level {message}"):
        ops.collect_fpn_proposals([ROIS], [SCORES], [counts], 2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((ROIS[:, :3], 2, 5, 4, 224), ValueError, r"fpn_rois must have shape \[n, 4\]"),
        ((ROIS.astype("int64"), 2, 5, 4, 224), TypeError, "fpn_rois must be float16"),
        ((ROIS, 5, 4, 4, 224), ValueError, "min_level to max_level must span .* got 5 to 4"),
        ((ROIS, 0, 256, 4, 224), ValueError, "min_level to max_level must span from 1 to 256"),
        ((ROIS, 2, 2**32 + 3, 4, 224), ValueError, "max_level must lie in"),
        ((ROIS, 2, 5, -(2**63), 224), ValueError, "refer_level must lie in"),
        ((ROIS, 2, 5, 4, 0), ValueError, "refer_scale must be positive"),
        ((ROIS, 2, 5, 4, np.nan), ValueError, "refer_scale must be positive"),
    ],
)
def test_distribute_refuses(ops, arguments, error, message):
    with pytest.raises(error, match=f"distribute_fpn_proposals: {message}"):
        ops.distribute_fpn_proposals(*arguments)


def collect(ops, *arguments):
    rois, counts = ops.collect_fpn_proposals(*arguments)
    expected = reference.collect_fpn_proposals(*arguments)
    assert_same(counts, expected[1])
    assert_same(rois, expected[0])
    return counts.tolist()


def levels_of(counts, dtype="float32"):
    found = [rpn.detections(sum(level), dtype, seed=i) for i, level in enumerate(counts)]
    # Both dtypes that counts come in, in one list.
    counts = [np.array(level, ("int32", "int64")[i % 2]) for i, level in enumerate(counts)]
    return [rois for rois, _ in found], [scores[:, None] for _, scores in found], counts


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("top_n", [0, 1, 100, 2**40])
@pytest.mark.parametrize(
    "counts",
    [[[]], [[0, 0]], [[5]], [[0, 0, 0], [90, 0, 70], [0, 0, 0], [0, 0, 33], [0, 0, 0]]],
    ids=str,
)
def test_collect(ops, dtype, top_n, counts):
    collect(ops, *levels_of(counts, dtype), top_n)


def test_collect_with_an_empty_image(ops):
    assert collect(ops, *levels_of([[1, 0, 2]]), 3) == [1, 0, 2]


@pytest.mark.parametrize("choices", [[0.5], [np.nan], [-np.inf, -0.0, 0, 1, np.inf, np.nan]])
@pytest.mark.parametrize("top_n", [300, 8000])
def test_collect_takes_equal_scores_by_index_and_nan_last(ops, choices, top_n):
    rois, scores, counts = levels_of([[2000, 1000]] * 3)
    scores = np.random.default_rng(0).choice(choices, (3, 3000)).astype("float32")
    collect(ops, rois, list(scores), counts, top_n)


@pytest.mark.parametrize(
    ("which", "change", "error", "message"),
    [
        (0, lambda x: [], ValueError, "multi_rois must have at least one level"),
        (1, lambda x: x[:1], ValueError, "multi_scores must have 2 levels like multi_rois, got 1"),
        (2, lambda x: x * 2, ValueError, "rois_num_per_level must have 2 levels"),
        (0, lambda x: [x[0], x[1][:, :3]], ValueError, "multi_rois must have shape .*index 1"),
        (1, lambda x: x[::-1], ValueError, "multi_scores must have one entry for each of 3 boxes"),
        (2, lambda x: [x[0], np.array([7])], ValueError, "rois_num_per_level must count 2 images"),
        (1, lambda x: [s.astype("float64") for s in x], TypeError, "multi_scores must be float64"),
        (3, lambda x: -1, ValueError, "post_nms_top_n must not be negative"),
    ],
)
def test_collect_refuses(ops, which, change, error, message):
    arguments = [*levels_of([[1, 2], [3, 4]]), 5]
    arguments[which] = change(arguments[which])
    with pytest.raises(error, match=f"collect_fpn_proposals: {message}"):
        ops.collect_fpn_proposals(*arguments)
