import numpy as np
import pytest

from support import head_reference as reference
from support.arrays import VIEWS, assert_same
from support.heads import boxes_around, feature_map

TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 2e-3, "bfloat16": 2e-2}
RAMP = np.arange(64, dtype="float32").reshape(1, 1, 8, 8)
ONE = np.array([1], "int32")


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = TOLERANCES[expected.dtype.name]
    actual, expected = actual.astype("float64"), expected.astype("float64")
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, equal_nan=False)


def check(ops, op, x, *arguments):
    """Compares the result and the gradient, and returns both."""
    bins = getattr(ops, op)(x, *arguments)
    (assert_same if op == "roi_pool" else assert_close)(bins, getattr(reference, op)(x, *arguments))
    grad = feature_map(*bins.shape, dtype=x.dtype, seed=1)
    gradient = ops.gradient(op, x, grad, *arguments)
    assert_close(gradient, getattr(reference, f"{op}_grad")(x, grad, *arguments))
    return bins, gradient


def batch(channels=9, height=13, width=37, counts=(4, 0, 5), dtype="float32"):
    x = feature_map(len(counts), channels, height, width, dtype=dtype)
    return x, boxes_around(sum(counts), height, width), np.array(counts, "int32")


both_ops = pytest.mark.parametrize("op", ["roi_align", "roi_pool"])


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("sampling_ratio", [-1, 0, 1, 2, 5])
def test_sampling(ops, sampling_ratio, aligned):
    x, boxes, counts = batch()
    boxes[::4] = boxes[::4, [2, 1, 0, 3]]  # inverted along one axis, and along both
    boxes[1::4] = boxes[1::4, [2, 3, 0, 1]]
    check(ops, "roi_align", x, boxes * 4, counts, (3, 2), 0.25, sampling_ratio, aligned)


@both_ops
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("channels", [3, 19])
def test_dtypes(ops, op, dtype, channels):
    x, boxes, counts = batch(channels, dtype=dtype)
    check(ops, op, x, boxes.astype("float16" if channels == 3 else "float64"), counts, 3, 0.9)


@both_ops
@pytest.mark.parametrize(
    ("channels", "height", "width", "size"),
    [(1, 1, 1, 2), (7, 1, 40, (1, 9)), (8, 40, 1, (9, 1)), (16, 30, 70, 1), (33, 5, 16, 7)],
)
def test_shapes(ops, op, channels, height, width, size):
    check(ops, op, *batch(channels, height, width, (2, 3)), size)


@both_ops
@pytest.mark.parametrize("view", VIEWS)
def test_views(ops, op, view):
    for channels in (2, 9):
        x, boxes, counts = batch(channels, 6, 18, (2, 2))
        check(ops, op, *map(VIEWS[view], (x, boxes, counts.astype("int64"))), 2)


@both_ops
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("count", [1, 60])
def test_a_channel_has_the_same_bits_alone_and_among_many(ops, op, dtype, count):
    """The CPU reads one channel, or a few pixels, in place. It transposes the rest."""
    x, boxes, counts = batch(19, 20, 37, (count, 0), dtype)
    boxes = boxes / 2 + [0, 5, 0, 5]  # which leaves rows uncovered at both ends
    bins, gradient = check(ops, op, x, boxes, counts, 3)
    assert_same(getattr(ops, op)(x[:, 17:18], boxes, counts, 3), bins[:, 17:18])
    grad = feature_map(*bins.shape, dtype=dtype, seed=1)[:, 17:18]
    assert_close(ops.gradient(op, x[:, 17:18], grad, boxes, counts, 3), gradient[:, 17:18])


def test_few_samples_of_large_boxes(ops):
    x, boxes, counts = batch(16, 40, 200, (30,), "float16")
    check(ops, "roi_align", x, boxes, counts, 2, 1.0, 1)


@both_ops
def test_enough_work_for_threads(ops, op):
    counts = (3, 3) if ops.emulated else (40, 25)
    check(ops, op, *batch(40, 40, 50, counts), 3)


@both_ops
@pytest.mark.parametrize(
    "shape",
    [{"counts": (0, 0)}, {"counts": ()}, {"channels": 0}, {"height": 0}, {"width": 0}],
    ids=str,
)
def test_empty(ops, op, shape):
    bins, gradient = check(ops, op, *batch(**shape), 2)
    assert not bins.any()
    assert not gradient.any()


#: From torchvision 0.29, on RAMP: a box, the sampling ratio, `aligned`, and the bins.
AS_TORCHVISION = [
    ([6, 6, 1, 1], -1, True, [0, 0, 0, 0]),
    ([6, 6, 1, 1], -1, False, [56.25, 56.75, 60.25, 60.75]),
    ([6, 6, 1, 1], 2, True, [38.25, 35.75, 18.25, 15.75]),
    ([3, 3, 3, 3], -1, True, [0, 0, 0, 0]),
    ([3, 3, 3, 3], -1, False, [29.25, 29.75, 33.25, 33.75]),
    ([3, 3, 3, 3], 2, True, [22.5] * 4),
]


@pytest.mark.parametrize(("box", "ratio", "aligned", "expected"), AS_TORCHVISION)
def test_inverted_and_point_boxes(ops, box, ratio, aligned, expected):
    bins, _ = check(ops, "roi_align", RAMP, np.float32([box]), ONE, 2, 1.0, ratio, aligned)
    assert bins.ravel().tolist() == expected


def test_gradient_of_a_box_under_a_pixel(ops):
    grad, box = np.ones((1, 1, 1, 1), "float32"), np.float32([[3, 3, 3.5, 3.5]])
    gradient = ops.gradient("roi_align", RAMP, grad, box, ONE, 1)
    assert (gradient[0, 0, 2:4, 2:4] * 16).tolist() == [[1, 3], [3, 9]]


def test_samples_count_up_to_a_pixel_outside(ops):
    places = np.float32([-1.001, -1, 8, 8.001])
    boxes = np.stack([places, places * 0 + 1] * 2, 1) + 0.5
    bins = ops.roi_align(RAMP, boxes, ONE * 4, 1, 1.0, 1)
    assert bins.ravel().tolist() == [0, 8, 15, 0]


@pytest.mark.parametrize(
    ("op", "options"),
    [("roi_pool", ()), ("roi_align", ()), ("roi_align", (1.0, 2)), ("roi_align", (1.0, -1, False))],
)
def test_boxes_that_are_not_finite_give_zeros(ops, op, options):
    boxes = np.tile(np.float32([1, 1, 6, 6]), (13, 1))
    boxes[range(12), [0, 1, 2, 3] * 3] = np.repeat([np.nan, np.inf, -np.inf], 4)
    bins, _ = check(ops, op, RAMP + 1, boxes, ONE * 13, 2, *options)
    assert not bins[:12].any()
    assert bins[12].all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("reach", [1e5, 1e8, 5e8, 1e10, 1e30, 3e38])
def test_huge_boxes(ops, dtype, reach):
    """Listing every sample of these would not end. The map is a tiny part of one bin."""
    x, counts = np.ones((1, 1, 8, 8), dtype), ONE * 100
    boxes = np.array([[-reach, -reach, reach, reach], [0, 0, reach, 8]] * 50, dtype)
    bins = ops.roi_align(x, boxes, counts, 3)
    gradient = ops.gradient("roi_align", x, np.ones_like(bins), boxes, counts, 3)
    assert 0 <= bins.min() <= bins.max() <= 100 / reach
    assert gradient.sum() == pytest.approx(bins.sum(), rel=1e-4, abs=0)
    if reach <= 2**30:
        assert bins[1, 0, :, 0] == pytest.approx(27 / reach, rel=0.1)
    if reach <= 1e5:
        assert_close(bins[:2] * 1e4, reference.roi_align(x, boxes[:2], ONE * 2, 3) * 1e4)
    if reach <= 1e30:
        maxima = ops.roi_pool(RAMP.astype(dtype), boxes[:2], ONE * 2, 3)
        assert maxima.reshape(2, 9).tolist() == [
            [0, 0, 0, 0, 63, 0, 0, 0, 0],
            [23, 0, 0, 47, 0, 0, 63, 0, 0],
        ]


def test_pixels_outside_a_box_do_not_matter(ops):
    x = np.full((1, 9, 8, 20), np.nan, "float32")
    x[:, :, 2:6, 2:6] = 1
    assert (ops.roi_align(x, np.float32([[2, 2, 6, 6]]), ONE, 2) == 1).all()


@pytest.mark.parametrize("channels", [1, 9])
def test_pool_takes_the_first_maximum_and_passes_over_nan(ops, channels):
    x, boxes, counts = batch(channels)
    x = np.random.default_rng(0).choice(np.float32([np.nan, -np.inf, -1, 2, np.inf]), x.shape)
    check(ops, "roi_pool", x, boxes, counts, 4)


def test_pool_rounds_halves_away_from_zero(ops):
    bins, _ = check(ops, "roi_pool", RAMP, np.float32([[-0.5, 0.5, 2.5, 0.5]]), ONE, (1, 5))
    assert bins.ravel().tolist() == [0, 8, 9, 10, 11]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_second_order(ops, dtype):
    if not ops.has_every_order:
        pytest.skip("graphs have the first order only")
    x, *arguments = *batch(dtype=dtype), (2, 3)
    change = feature_map(*x.shape, dtype=dtype, seed=2)
    expected = reference.roi_pool_tangent(x, change, *arguments)
    assert_same(ops.tangent("roi_pool", x, change, *arguments), expected)
    expected = reference.roi_align(change, *arguments)
    assert_close(ops.tangent("roi_align", x, change, *arguments), expected)


def pyramid(channels=9, counts=(7, 0, 9), dtype="float32", strides=(2, 4, 7)):
    features = [
        feature_map(len(counts), channels, 40 // stride, 72 // stride, dtype=dtype, seed=stride)
        for stride in strides
    ]
    return features, boxes_around(sum(counts), 40, 72), np.array(counts), (2, 3), list(strides)


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ({}, {}),
        ({"channels": 2}, {"pixel_offset": True, "aligned": False}),
        ({"dtype": "float64"}, {"sampling_ratio": 2}),
        ({"dtype": "bfloat16"}, {"min_level": 3}),
        ({}, {"min_level": 20}),  # only the first level has boxes
        ({"strides": (4,)}, {}),
        ({"strides": (2, 50, 4)}, {}),  # a level without pixels
        ({"strides": range(1, 10), "channels": 1}, {"min_level": -1}),
        ({"counts": (0, 0)}, {}),
    ],
    ids=str,
)
def test_pyramid(ops, inputs, options):
    arguments, options = pyramid(**inputs), {"refer_scale": 24.0} | options
    arguments[1][:3, 2] = [np.nan, np.inf, -50][: len(arguments[1])]
    bins = ops.fpn_roi_align(*arguments, **options)
    assert_close(bins, reference.fpn_roi_align(*arguments, **options))
    grad = feature_map(*bins.shape, dtype=bins.dtype)
    gradients = ops.level_gradients(grad, *arguments, **options)
    expected = reference.fpn_roi_align(*arguments, **options, grad=grad)
    assert len(gradients) == len(expected)
    for gradient, wanted in zip(gradients, expected):
        assert_close(gradient, wanted)
    if inputs == {} and len(options) == 1:
        assert all(gradient.any() for gradient in gradients)


BOX = np.float32([[1, 1, 5, 5]])


@both_ops
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((RAMP, BOX, ONE * 5_000_000, 2), ValueError, "boxes_num must add up to the 1 rois"),
        ((RAMP, BOX, ONE * 0, 2), ValueError, "boxes_num must add up .* got a sum of 0"),
        ((RAMP, BOX, -ONE, 2), ValueError, "boxes_num must not be negative, got -1"),
        ((RAMP, BOX, np.array([2**32 + 1]), 2), ValueError, "boxes_num must add up"),
        ((RAMP, BOX, np.array([1, 0]), 2), ValueError, "boxes_num must have a count for each of 1"),
        ((RAMP, BOX, np.float32([1]), 2), TypeError, "boxes_num must have an integer dtype"),
        ((RAMP[0], BOX, ONE, 2), ValueError, r"x must have shape \[N, C, H, W\], got \[1, 8, 8\]"),
        ((RAMP.astype("int32"), BOX, ONE, 2), TypeError, "x must be float16, .* got int32"),
        ((RAMP, BOX[:, :3], ONE, 2), ValueError, r"boxes must have shape \[n, 4\]"),
        ((RAMP, BOX.astype("int64"), ONE, 2), TypeError, "boxes must be float16, .* got int64"),
        ((RAMP, BOX, ONE, (2, 0)), ValueError, r"output_size must lie in \[1, 32768\]"),
        ((RAMP, BOX, ONE, 2**15 + 1), ValueError, "output_size must lie in"),
        ((RAMP, BOX, ONE, (2, 2, 2)), ValueError, "output_size must be one integer or two"),
        ((RAMP, BOX, ONE, 2, np.nan), ValueError, "spatial_scale must be finite"),
    ],
)
def test_bad_arguments(ops, op, arguments, error, message):
    with pytest.raises(error, match=f"{op}: {message}"):
        getattr(ops, op)(*arguments)


def test_sampling_ratio_has_a_limit(ops):
    assert ops.roi_align(RAMP * 0 + 1, BOX, ONE, 1, 1.0, 2**15).item() == pytest.approx(1, 1e-3)
    with pytest.raises(ValueError, match="sampling_ratio must be at most 32768, got 32769"):
        ops.roi_align(RAMP, BOX, ONE, 1, 1.0, 2**15 + 1)


@pytest.mark.parametrize(
    ("features", "strides", "error", "message"),
    [
        ([], [], ValueError, "features must have at least one level"),
        ([RAMP, RAMP], [4], ValueError, "strides must have 2 levels like features, got 1"),
        ([RAMP, RAMP], [4, 0], ValueError, r"strides must be positive, got \[4, 0\]"),
        ([RAMP, RAMP[:, :0]], [4, 8], ValueError, "features must have the same N and C .* index 1"),
        ([RAMP, RAMP[0]], [4, 8], ValueError, "features must have shape .* index 1"),
        ([RAMP, RAMP.astype("float16")], [4, 8], TypeError, "features must have one dtype"),
    ],
)
def test_bad_pyramids(ops, features, strides, error, message):
    with pytest.raises(error, match=f"fpn_roi_align: {message}"):
        ops.fpn_roi_align(features, BOX, ONE, 2, strides)
