import functools

import numpy as np
import pytest

from support import reference, rpn
from support.arrays import VIEWS, assert_same


def check(ops, *arguments, **options):
    kept = ops.nms(*arguments, **options)
    assert_same(kept, reference.nms(*arguments, **options))
    return kept.tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("threshold", [0.0, 1e-7, 0.1, 0.5, 0.9, 1.0, np.inf])
def test_thresholds(ops, dtype, threshold):
    boxes, scores = rpn.detections(400, dtype, per_object=3)
    check(ops, boxes, threshold, scores)


@pytest.mark.parametrize("count", [0, 1, 2, 64, 65, 1024, 1025])
def test_input_order_without_scores(ops, count):
    check(ops, rpn.detections(count, per_object=5)[0], 0.4)


@pytest.mark.parametrize("top_k", [0, 1, 2, 70, 300, 2**62])
@pytest.mark.parametrize("given", [0, 1, 2])
def test_top_k_always_applies(ops, top_k, given):
    boxes, scores = rpn.detections(300, per_object=2)
    assert len(check(ops, boxes, 0.5, *[scores, np.arange(300) % 3][:given], top_k=top_k)) <= top_k


@pytest.mark.parametrize("categories", [None, [], [7], [2**40, -3, 0, -3, 5], list(range(-9, 999))])
def test_categories(ops, categories):
    boxes, scores = rpn.detections(1100, per_object=100)
    labels = np.random.default_rng(0).choice([-3, 0, 1, 900, 2**40], 1100)
    check(ops, boxes, 0.5, scores, labels, categories)


def test_categories_without_scores_or_without_labels(ops):
    boxes = np.array([[0, 0, 4, 4]] * 4, "float32")
    assert check(ops, boxes, 0.5, None, np.array([2, 1, 2, 0], "int32"), [1, 2]) == [0, 1]
    assert check(ops, boxes, 0.5, None, np.array([3, 2, 1, 0], "uint8")) == [0, 1, 2, 3]
    assert check(ops, boxes, 0.5, None, None, [1]) == [0]


def test_a_box_goes_only_above_the_threshold(ops):
    half_covered = np.array([[0, 0, 8, 8], [0, 0, 8, 4]], "float32")
    assert check(ops, half_covered, 0.5) == [0, 1]
    assert check(ops, half_covered, 0.4999) == [0]
    assert check(ops, np.array([[0, 0, 2, 2], [2, 0, 4, 2]], "float32"), 0.0) == [0, 1]


@pytest.mark.parametrize("threshold", [-1.0, 0.0, 0.5])
def test_zero_over_zero_and_nan_never_suppress(ops, threshold):
    boxes = np.array([[1, 1, 1, 1], [1, 1, 1, 1], [5, 5, 5, 9], [0, 0, np.nan, 9]], "float32")
    assert check(ops, boxes, threshold) == [0, 1, 2, 3]


def test_negative_threshold_suppresses_boxes_that_are_apart(ops):
    boxes = rpn.detections(1100)[0]
    boxes[1::9, 0] = np.nan
    assert check(ops, boxes, -0.5) == [0, *range(1, 1100, 9)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "choices", [[0.5], [np.nan], [0.0, -0.0], [-np.inf, -1, 1e-40, 2, np.inf, np.nan]]
)
def test_equal_scores_go_by_index_and_nan_last(ops, dtype, choices):
    boxes = rpn.detections(300, per_object=3)[0]
    check(ops, boxes, 0.5, np.random.default_rng(0).choice(choices, 300).astype(dtype))


@pytest.mark.parametrize(
    "dtypes", [("float16", "bfloat16"), ("bfloat16", "float64"), ("float64", "float16")]
)
def test_mixed_dtypes(ops, dtypes):
    boxes, scores = rpn.detections(200, "float64", per_object=3)
    check(ops, boxes.astype(dtypes[0]), 0.5, scores.astype(dtypes[1])[:, None])


@pytest.mark.parametrize("view", VIEWS)
def test_views(ops, view):
    boxes, scores = rpn.detections(90, per_object=9)
    boxes, scores, labels = map(VIEWS[view], (boxes, scores, np.arange(90) % 2))
    check(ops, boxes, 0.5, scores, labels)


def _with_outliers(boxes, rng):
    wild = rng.random(boxes.shape) < 0.03
    return np.where(wild, rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e38, 0], boxes.shape), boxes)


def _at_the_limit_of_reach(boxes, rng):
    """Pairs with a common corner and an IoU just above a threshold: as unlike as such boxes get."""
    pairs = np.array([boxes, boxes])[:, : len(boxes) * 2 // 3]
    count = pairs.shape[1]
    inner, rows = rng.integers(0, 2, count), np.arange(count)
    widths = (pairs[0, :, 2] - pairs[0, :, 0]) * rng.choice([0.3001, 0.7001], count)
    pairs[inner, rows, 2] = pairs[0, :, 0] + widths
    return pairs.reshape(-1, 4)


def _in_clusters(boxes, rng, count):
    return boxes + 1e5 * rng.integers(0, count, (len(boxes), 1))


def _scattered_and_then_dense(boxes, rng):
    first = np.arange(len(boxes))[:, None] < 1100
    return boxes + first * np.tile(rng.random((len(boxes), 2)) * 1e6, 2)


#: Where a search among nearby boxes could miss one.
LAYOUTS = {
    "outliers": _with_outliers,
    "limit_of_reach": _at_the_limit_of_reach,
    "one_row": lambda boxes, rng: boxes * [9, 0, 9, 0] + [0, 0, 0, 1],
    "far_from_the_origin": lambda boxes, rng: boxes + 1e8,
    "areas_underflow": lambda boxes, rng: boxes * 1e-24,
    "areas_overflow": lambda boxes, rng: boxes * 1e17,
    "inverted": lambda boxes, rng: np.where(rng.random((len(boxes), 1)) < 0.3, -boxes, boxes),
    "two_clusters": functools.partial(_in_clusters, count=2),
    "twelve_clusters": functools.partial(_in_clusters, count=12),
    "scattered_and_then_dense": _scattered_and_then_dense,
    "padded": lambda boxes, rng: boxes * (rng.random((len(boxes), 1)) < 0.5),
    "every_scale": lambda boxes, rng: boxes * 10.0 ** rng.integers(-2, 3, (len(boxes), 1)),
}


@functools.cache
def laid_out(layout, threshold, count):
    boxes = rpn.detections(count, "float64")[0]
    boxes = LAYOUTS[layout](boxes, np.random.default_rng(0)).astype("float32")
    return boxes, reference.nms(boxes, threshold)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_awkward_layouts(ops, layout, threshold):
    boxes, expected = laid_out(layout, threshold, 200 if ops.emulated else 3000)
    assert_same(ops.nms(boxes, threshold), expected)


def test_many_boxes_in_separate_stacks(ops):
    """200,000 boxes. A stack holds copies of one box, so its best one stays."""
    count, stacks = (18_000, 100) if ops.emulated else (200_000, 70_000)
    rng = np.random.default_rng(0)
    stack, scores = rng.integers(0, stacks, count), rng.permutation(count).astype("float32")
    corners = np.stack(np.divmod(stack, 300), 1) * 10
    order = np.argsort(-scores)
    expected = order[np.sort(np.unique(stack[order], return_index=True)[1])]
    assert_same(
        ops.nms(np.hstack([corners, corners + 12]).astype("float32"), 0.5, scores), expected
    )


BOXES, SCORES = rpn.detections(3)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((BOXES[:, :3], 0.5), ValueError, r"boxes must have shape \[n, 4\], got \[3, 3\]"),
        ((BOXES[:0, :3], 0.5), ValueError, r"boxes must have shape \[n, 4\], got \[0, 3\]"),
        ((BOXES[0], 0.5), ValueError, "boxes must have shape"),
        ((BOXES.astype("int32"), 0.5), TypeError, "boxes must be float16, .* got int32"),
        ((BOXES, np.nan), ValueError, "iou_threshold must be a number"),
        ((BOXES, 0.5, SCORES[:2]), ValueError, "scores must have one entry for each of 3 boxes"),
        ((BOXES, 0.5, SCORES[:0]), ValueError, "scores must have one entry"),
        ((BOXES, 0.5, None, np.arange(0)), ValueError, "category_idxs must have one entry"),
        ((BOXES, 0.5, SCORES[None]), ValueError, "scores must have one entry"),
        ((BOXES, 0.5, np.arange(3)), TypeError, "scores must be float16, .* got int64"),
        ((BOXES, 0.5, SCORES, np.arange(4)), ValueError, "category_idxs must have one entry"),
        ((BOXES, 0.5, SCORES, SCORES), TypeError, "category_idxs must have an integer dtype"),
        ((BOXES, 0.5, None, None, None, -1), ValueError, "top_k must not be negative, got -1"),
    ],
)
def test_bad_arguments(ops, arguments, error, message):
    with pytest.raises(error, match=f"nms: {message}"):
        ops.nms(*arguments)
