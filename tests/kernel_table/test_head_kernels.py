"""RoI align, RoI pool and multiclass NMS under stock's own ops."""

import numpy as np
import paddle
import pytest
from paddle.base.layer_helper import LayerHelper
from paddle.vision import ops as vision

import paddle_safeops as so
from paddle_safeops._patch import kernel_table
from support import head_reference as reference
from support import heads
from support.arrays import assert_same
from support.executors import EXECUTORS, eagerly, static_mode
from support.paddle_backend import to_array, to_tensor

each_executor = pytest.mark.parametrize("run", EXECUTORS.values(), ids=EXECUTORS)
X = heads.feature_map(2, 9, 8, 8)
BOXES, COUNTS = heads.boxes_around(7, 8, 8), np.int32([3, 4])


def with_gradient(run, op, x, boxes, counts, *options):
    """The boxes are constants, so that only x gets a gradient."""

    def function(x, counts):
        return getattr(vision, op)(x, paddle.to_tensor(boxes), counts, *options)

    (bins,) = run(function, [x, counts])
    grad = heads.feature_map(*bins.shape, dtype=x.dtype)
    return bins, grad, run(function, [x, counts], grad)[0]


def detect(bboxes, scores, counts, *options):
    if paddle.in_dynamic_mode() or paddle.framework.in_pir_mode():
        return paddle._C_ops.multiclass_nms3(bboxes, scores, counts, *options)
    helper = LayerHelper("multiclass_nms3")
    dtypes = {"Out": bboxes.dtype, "Index": "int32", "NmsRoisNum": "int32"}
    outputs = {name: helper.create_variable_for_type_inference(d) for name, d in dtypes.items()}
    names = "score_threshold nms_top_k keep_top_k nms_threshold normalized nms_eta background_label"
    helper.append_op(
        type="multiclass_nms3",
        inputs={"BBoxes": bboxes, "Scores": scores} | ({"RoisNum": counts} if counts else {}),
        outputs=outputs,
        attrs=dict(zip(names.split(), options)),
    )
    return list(outputs.values())


def stock_and_ours(action, *kernels):
    stock = action()
    kernel_table.switch_on(["heads"])
    ours = action()
    assert so.patch_report().kernels.keys() == set(kernels)
    return zip(stock, ours)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("roi_align", ((3, 2), 0.5, -1, True)),
        ("roi_align", (7, 0.5, 2, False)),
        ("roi_pool", ((3, 7), 0.5)),
    ],
)
@pytest.mark.parametrize("is_whole", [False, True])
def test_bins_and_gradients_as_stock(op, options, dtype, is_whole):
    x, boxes = heads.feature_map(2, 9, 30, 40, dtype=dtype), heads.boxes_around(300, 60, 80, dtype)
    boxes[:, 2:] += 2  # under a pixel, stock's gradient is wrong
    if is_whole:
        boxes = boxes.round()  # so that samples and bins fall on the edges of pixels and of the map
    arguments = eagerly, op, x, boxes, np.int32([100, 200]), *options
    bins, grads, gradients = stock_and_ours(lambda: with_gradient(*arguments), op, f"{op}_grad")
    tolerance = 1e-4 if dtype == "float32" else 1e-11
    np.testing.assert_allclose(*bins, 0, tolerance)
    if is_whole and op == "roi_align":
        # Stock's gradient rounds otherwise than its result, and so disagrees with it about samples
        # on the edge. Ours is the adjoint of stock's result.
        sums = [(a * b).sum((0, 2, 3)) for a, b in [(bins[0], grads[0]), (x, gradients[1])]]
        np.testing.assert_allclose(*sums, 0, 10 * tolerance)
    else:
        np.testing.assert_allclose(*gradients, 0, tolerance)


@pytest.mark.parametrize("shares_boxes", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        (0.001, -1, -1, 0.5, True, 1.0, -1),
        (0.001, 40, 25, 0.9, False, 0.9, 2),
        (0.0, 100, 150, 0.3, True, 1.0, 0),
        (1.0, -1, 10, 0.3, True, 1.0, -1),
    ],
)
def test_detections_as_stock(shares_boxes, options):
    bboxes, scores = heads.one_stage(3, 5, 200) if shares_boxes else heads.two_stage(400, 5)
    tensors = [paddle.to_tensor(x) for x in (bboxes, scores.round(3), np.int32([150, 0, 250]))]
    if shares_boxes:
        tensors[2] = None
    for stock, ours in stock_and_ours(lambda: detect(*tensors, *options), "multiclass_nms3"):
        assert_same(ours.numpy(), stock.numpy())


@pytest.mark.usefixtures("table")
@each_executor
@pytest.mark.parametrize("op", ["roi_align", "roi_pool"])
@pytest.mark.parametrize("counts", [COUNTS, np.int64([0, 7])], ids=str)
def test_boxes_of_a_diverged_run(run, op, counts):
    boxes = BOXES.copy()
    boxes[:5] = [[6, 6, 1, 1], [0, 0, np.inf, 4], [np.nan] * 4, [3, 3, 3, 3], [3, 3, 3.5, 3.5]]
    bins, grad, gradient = with_gradient(run, op, X, boxes, counts, 2)
    np.testing.assert_allclose(bins, getattr(reference, op)(X, boxes, counts, 2), 0, 1e-5)
    expected = getattr(reference, f"{op}_grad")(X, grad, boxes, counts, 2)
    np.testing.assert_allclose(gradient, expected, 0, 1e-5)


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("op", ["roi_align", "roi_pool"])
@pytest.mark.parametrize("counts", [[0, 0], [1]])  # stock does not look at them
def test_no_boxes(op, counts):
    x = paddle.to_tensor(X, stop_gradient=False)
    bins = getattr(vision, op)(x, paddle.zeros([0, 4]), paddle.to_tensor(counts, "int32"), 2)
    assert bins.shape == [0, 9, 2, 2]
    bins.backward()
    assert_same(x.grad.numpy(), np.zeros_like(X))


@pytest.mark.usefixtures("table")
@each_executor
@pytest.mark.parametrize("counts", [[5_000_000, 0], [3, 3], [8, -1]], ids=str)
def test_wrong_counts(run, counts):
    for op in (vision.roi_align, vision.roi_pool):
        with pytest.raises(ValueError, match="boxes_num must"):
            run(lambda x, n, op=op: op(x, paddle.assign(BOXES), n, 2), [X, np.int32(counts)])
    bboxes, scores = heads.two_stage(7, 2)

    def function(counts):
        inputs = paddle.assign(bboxes), paddle.assign(scores), counts
        return detect(*inputs, 0.1, -1, -1, 0.3, True, 1.0, -1)

    with pytest.raises(ValueError, match="rois_num must"):
        run(function, [np.int32(counts)])


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision(dtype):
    x = to_tensor(X.astype(dtype))
    x.stop_gradient = False
    bins = vision.roi_pool(x, *map(paddle.to_tensor, (BOXES, COUNTS)), 2)
    assert_same(to_array(bins), reference.roi_pool(X.astype(dtype), BOXES, COUNTS, 2))
    bins = vision.roi_align(x, *map(paddle.to_tensor, (BOXES, COUNTS)), 2)
    grad = np.ones(bins.shape, dtype)
    gradient = to_array(paddle.grad(bins, x, to_tensor(grad))[0]).astype("float32")
    expected = reference.roi_align_grad(X, grad, BOXES, COUNTS, 2)
    np.testing.assert_allclose(gradient, expected, 1e-2, 1e-6)

    arrays, options = heads.one_stage(1, 3, 20, dtype), (0.001, -1, 9, 0.3, True, 1.0, -1)
    detections = detect(*map(to_tensor, arrays), None, *options)[0]
    assert_same(to_array(detections), reference.multiclass_nms(*arrays, *options)[0].astype(dtype))
    with pytest.raises(ValueError, match=f"{dtype} holds the labels of at most"):
        detect(*map(to_tensor, heads.one_stage(1, 2050, 1, dtype)), None, *options)


def test_polygons_are_left_to_stock():
    corners = paddle.to_tensor([[[0.0, 0, 4, 0, 4, 4, 0, 4]] * 2])
    arguments = corners, paddle.ones([1, 1, 2]), None, 0.1, -1, -1, 0.3, True, 1.0, -1
    for stock, ours in stock_and_ours(lambda: detect(*arguments)):
        assert_same(ours.numpy(), stock.numpy())
    assert so.patch_report().kernels_passed == {"multiclass_nms3": 1}


@pytest.mark.usefixtures("table")
@pytest.mark.skipif(not paddle.__version__.startswith("2."), reason="needs the older kind of graph")
def test_counts_inside_the_boxes():
    with static_mode():
        boxes = paddle.static.data("boxes", [-1, 4], lod_level=1)
        bins = vision.roi_align(paddle.assign(X), boxes, None, 2)
        feed = {"boxes": paddle.base.create_lod_tensor(BOXES, [[3, 4]], paddle.CPUPlace())}
        (result,) = paddle.static.Executor().run(feed=feed, fetch_list=[bins], return_numpy=False)
    np.testing.assert_allclose(np.array(result), reference.roi_align(X, BOXES, COUNTS, 2), 0, 1e-5)
