import numpy as np
import pytest

from support import head_reference as reference
from support.arrays import VIEWS, assert_same
from support.heads import one_stage, two_stage


def check(ops, *arguments, static=False, **options):
    """Compares the variable form or the fixed one, and returns its counts and indices."""
    op = "multiclass_nms_static" if static else "multiclass_nms"
    results = getattr(ops, op)(*arguments, **options, **({} if static else {"return_index": True}))
    for result, expected in zip(results, getattr(reference, op)(*arguments, **options)):
        assert_same(result, expected)
    return results[1].tolist(), results[2].ravel().tolist()


def inputs(form, dtype="float32", classes=3, boxes=50):
    """Two images with boxes. In the second form there is also one without."""
    if form == "shared":
        return one_stage(2, classes, boxes, dtype, per_object=5), {}
    counts = np.array([boxes // 3, 0, 2 * boxes - boxes // 3])
    return two_stage(2 * boxes, classes, dtype, per_object=5), {"rois_num": counts}


both_forms = pytest.mark.parametrize("form", ["shared", "own"])


@both_forms
@pytest.mark.parametrize(
    "options",
    [
        (0.001, -1, -1),
        (0.001, 7, -1),
        (0.001, -1, 9),
        (-np.inf, 20, 25, 0.5, False),
        (0.0005, -5, 2**40, 0.9, True, 0.8),
        (0.001, -1, 30, 0.6, True, 0.0),
        (0.0001, 30, 40, 0.1, True, 1.1, 1),
        (0.001, 1, 1, 0.3, True, 1.0, 3),
        (0.001, -1, -1, 1.0),
        (0.001, -1, -1, -0.5),
    ],
    ids=str,
)
def test_options(ops, form, options):
    tensors, counts = inputs(form)
    assert sum(check(ops, *tensors, *options, **counts)[0]) >= 2


@both_forms
@pytest.mark.parametrize("keep_top_k", [0, 4, 400])
def test_fixed_shape(ops, form, keep_top_k):
    tensors, counts = inputs(form)
    check(ops, *tensors, 0.001, 20, keep_top_k, static=True, **counts)


@both_forms
@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_dtypes(ops, form, dtype):
    tensors, counts = inputs(form, dtype)
    check(ops, *tensors, 0.001, 20, 15, **counts)


@both_forms
@pytest.mark.parametrize("view", VIEWS)
def test_views(ops, form, view):
    tensors, counts = inputs(form, classes=2, boxes=12)
    check(ops, *map(VIEWS[view], tensors), 0.0005, -1, 9, **counts)


@both_forms
@pytest.mark.parametrize("choices", [[0.5], [0.0, -0.0, 0.25, 1e-40, np.inf, -np.inf, np.nan]])
def test_equal_scores_go_by_label_and_index(ops, form, choices):
    (bboxes, scores), counts = inputs(form)
    scores = np.random.default_rng(0).choice(np.float32(choices), scores.shape)
    check(ops, bboxes, scores, 0.0, 30, 20, **counts)


@both_forms
@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    ("shape", "limits"),
    [
        ({}, (1.0, -1, 3)),
        ({}, (np.inf, -1, 3)),
        ({}, (0.0, 0, 3)),
        ({"boxes": 0}, (0.0, -1, 3)),
        ({"classes": 0}, (0.0, -1, 3)),
        ({"classes": 1}, (0.0, -1, 3, 0.3, True, 1.0, 0)),
    ],
    ids=str,
)
def test_no_detections(ops, form, static, shape, limits):
    (bboxes, scores), counts = inputs(form, **shape)
    scores = np.full_like(scores, max(limits[0], 0.5))
    assert not any(check(ops, bboxes, scores, *limits, static=static, **counts)[0])


def test_no_images_and_no_counts(ops):
    assert check(ops, *one_stage(0, 3, 5), 0.0, -1, 3) == ([], [])
    assert check(ops, *two_stage(9, 2, per_object=1), 0.0, -1, 3)[0] == [3]


def test_boxes_without_area_or_with_nan_stay(ops):
    bboxes = np.float32([[[3, 3, 3, 3]] * 2 + [[0, 0, np.nan, 9], [0, 0, 9, 9], [0, 0, 9, 9]]])
    scores = np.float32([[[0.9, 0.8, 0.7, 0.6, 0.5]]])
    assert check(ops, bboxes, scores, 0.1, -1, -1) == ([4], [0, 1, 2, 3])
    assert check(ops, bboxes, scores, 0.1, -1, -1, 0.3, False) == ([3], [0, 2, 3])


@both_forms
def test_last_detections_come_after_thousands_that_go(ops, form):
    """The best scores are copies of one box, so several rounds of candidates are needed."""
    (bboxes, scores), counts = inputs(form, classes=2, boxes=1100 if ops.emulated else 2500)
    is_copy = np.random.default_rng(0).random(bboxes.shape[:2]) < 0.97
    bboxes[is_copy] = [0, 0, 9, 9]
    scores += is_copy[:, None] if form == "shared" else is_copy
    assert max(check(ops, bboxes, scores, 0.0, -1, 5, **counts)[0]) == 5


def test_many_classes_with_few_boxes(ops):
    check(ops, *one_stage(1, 40 if ops.emulated else 3000, 2), 0.001, -1, 100)


BBOXES, SCORES = one_stage(2, 3, 5)
OWN = two_stage(4, 3)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((BBOXES[:1], SCORES), {}, ValueError, r"bboxes must have shape \[2, 5, 4\] beside"),
        ((np.tile(BBOXES, 2), SCORES), {}, ValueError, r"bboxes must have .* got \[2, 5, 8\]"),
        ((OWN[0][:3], OWN[1]), {}, ValueError, r"bboxes must have shape \[4, 3, 4\] beside"),
        ((BBOXES, SCORES[0, 0]), {}, ValueError, r"scores must have shape \[N, C, M\] or \[R, C\]"),
        ((BBOXES, SCORES.astype("float64")), {}, TypeError, "scores must be float64 if and only"),
        ((BBOXES.astype("int32"), SCORES), {}, TypeError, "bboxes must be float16, .* got int32"),
        (OWN, {"rois_num": np.array([5_000_000])}, ValueError, "rois_num must add up to the 4"),
        (OWN, {"rois_num": np.array([1, 2])}, ValueError, "rois_num must add up .* a sum of 3"),
        (OWN, {"rois_num": np.array([-1, 5])}, ValueError, "rois_num must not be negative"),
        (OWN, {"nms_threshold": np.nan}, ValueError, "nms_threshold must be a number"),
        (OWN, {"nms_eta": -1.0}, ValueError, "nms_eta must be a number that is not negative"),
    ],
)
def test_bad_arguments(ops, arguments, options, error, message):
    with pytest.raises(error, match=f"multiclass_nms: {message}"):
        ops.multiclass_nms(*arguments, 0.1, -1, 10, **options)


def test_fixed_shape_needs_a_limit(ops):
    with pytest.raises(ValueError, match=r"keep_top_k must lie in \[0, 2\^31\) .* got -1"):
        ops.multiclass_nms_static(*OWN, 0.1, -1, -1)
