"""What RoI align, RoI pool and multiclass NMS add to autograd, to graphs and to the patch."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec
from paddle.vision import ops as vision

import paddle_safeops as so
from support import head_reference as reference
from support import heads
from support.executors import static_mode

T = paddle.to_tensor
FEATURES = [heads.feature_map(2, 3, 32 // s, 48 // s, dtype="float64", seed=s) for s in (2, 4, 8)]
BOXES, COUNTS = heads.boxes_around(12, 32, 48), np.int32([5, 7])
PYRAMID = {"output_size": 2, "strides": [2, 4, 8], "refer_scale": 10.0}
GRAD = heads.feature_map(12, 3, 2, 2, dtype="float64")
EXPECTED = reference.fpn_roi_align(FEATURES, BOXES, COUNTS, **PYRAMID, grad=GRAD)


def assert_close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, 1e-5, 1e-5)


def levels(*is_trained):
    return [T(x, stop_gradient=not wanted) for x, wanted in zip(FEATURES, is_trained)]


def fused(features, boxes=None):
    return so.fpn_roi_align(features, T(BOXES) if boxes is None else boxes, T(COUNTS), **PYRAMID)


def test_the_fused_op_gives_the_bits_of_its_four_steps():
    features, boxes = levels(0, 0, 0), T(BOXES.astype("float64"))
    rois, order, counts = so.distribute_fpn_proposals(boxes, 2, 4, 4, 10, rois_num=T(COUNTS))
    assert all(level.shape[0] for level in rois)
    parts = zip(features, rois, counts, PYRAMID["strides"])
    bins = paddle.concat([so.roi_align(x, r, n, 2, 1 / stride) for x, r, n, stride in parts])
    assert fused(features, boxes).tolist() == paddle.gather(bins, order).tolist()


def test_only_levels_that_need_a_gradient_get_one():
    features, boxes = levels(0, 1, 1), T(BOXES, stop_gradient=False)
    fused(features, boxes).backward(T(GRAD))
    assert features[0].grad is boxes.grad is None
    assert_close(features[1].grad, EXPECTED[1])
    assert_close(features[2].grad, EXPECTED[2])
    assert fused(levels(0, 0, 0), boxes).stop_gradient


def test_one_tensor_on_several_levels():
    (x,) = levels(1)
    fused([x, x, x]).backward(T(GRAD))
    gradients = reference.fpn_roi_align([FEATURES[0]] * 3, BOXES, COUNTS, **PYRAMID, grad=GRAD)
    assert_close(x.grad, sum(gradients))


def test_second_order_through_levels():
    features, grad = levels(1, 1, 1), T(GRAD, stop_gradient=False)
    gradients = paddle.grad(fused(features), features, grad, create_graph=True)
    (second,) = paddle.grad(gradients, grad, levels(0, 0, 0))
    assert_close(second, reference.fpn_roi_align(FEATURES, BOXES, COUNTS, **PYRAMID))


def test_boxes_and_counts_may_change_before_the_backward_pass():
    (x,), boxes, counts = levels(1), T(BOXES), T(COUNTS)
    bins = so.roi_align(x, boxes, counts, 2, 0.5)
    boxes.zero_()
    counts.zero_()
    bins.backward(T(GRAD))
    assert_close(x.grad, reference.roi_align_grad(FEATURES[0], GRAD, BOXES, COUNTS, 2, 0.5))


def test_roi_pool_notices_that_its_map_has_changed():
    x = levels(1)[0] * 1
    bins = so.roi_pool(x, T(BOXES), T(COUNTS), 2)
    x.scale_(-1.0)
    with pytest.raises((RuntimeError, OSError), match="needs x, which was changed in place"):
        bins.backward()


@pytest.mark.parametrize("is_trained", [(1, 1, 1), (0, 1, 0)])
def test_training_a_traced_pyramid(is_trained):
    def function(a, b, c, boxes, counts):
        bins = so.fpn_roi_align([a * 1, b * 1, c * 1], boxes, counts, **PYRAMID)
        assert list(bins.shape) == [12, 3, 2, 2]
        return bins

    features = levels(*is_trained)
    traced = paddle.jit.to_static(function, full_graph=True)
    traced(*features, T(BOXES), T(COUNTS)).backward(T(GRAD))
    for level, wanted, expected in zip(features, is_trained, EXPECTED):
        if wanted:
            assert_close(level.grad, expected)


@pytest.mark.parametrize("op", ["roi_align", "roi_pool"])
def test_training_a_traced_map_with_unknown_sizes(op):
    specs = [InputSpec([None] * 4, "float64"), InputSpec([None, 4]), InputSpec([None], "int32")]
    specs[0].stop_gradient = False

    def align(x, boxes, counts):
        return so.roi_align(x, boxes, counts, 2, 0.5)

    def pool(x, boxes, counts):
        return so.roi_pool(x, boxes, counts, 2, 0.5)

    function = align if op == "roi_align" else pool
    (x,) = levels(1)
    paddle.jit.to_static(function, specs, full_graph=True)(x, T(BOXES), T(COUNTS)).backward(T(GRAD))
    expected = getattr(reference, f"{op}_grad")(FEATURES[0], GRAD, BOXES, COUNTS, 2, 0.5)
    assert_close(x.grad, expected)


def test_detections_beside_a_trained_result():
    def function(bboxes, scores):
        return scores * 2, so.multiclass_nms(bboxes * 1, scores * 1, 0.001, -1, 5)[0]

    arrays = heads.one_stage(1, 2, 9)
    tensors = [T(x, stop_gradient=False) for x in arrays]
    doubled, detections = paddle.jit.to_static(function, full_graph=True)(*tensors)
    doubled.sum().backward()
    assert (tensors[1].grad == 2).all()
    assert_close(detections, reference.multiclass_nms(*arrays, 0.001, -1, 5)[0])


def test_shapes_that_a_graph_knows():
    with static_mode():
        data = paddle.static.data
        bboxes, scores = data("bboxes", [2, -1, 4], "float16"), data("scores", [2, 80, -1])
        results = so.multiclass_nms_static(bboxes, scores, 0.1, -1, 7)
        assert [list(x.shape) for x in results] == [[2, 7, 6], [2], [2, 7, 1]]
        assert "32" in str(results[0].dtype)
        counts = data("counts", [3], "int64")
        own = data("own", [-1, 80, 4]), data("own_scores", [-1, 80])
        results = so.multiclass_nms(*own, 0.1, -1, 7, return_index=True, rois_num=counts)
        assert [list(x.shape) for x in results] == [[-1, 6], [3], [-1, 1]]
        x, boxes = data("x", [3, 5, -1, -1]), data("boxes", [-1, 4])
        assert list(so.roi_pool(x, boxes, counts, (2, 3)).shape) == [-1, 5, 2, 3]
        with pytest.raises(ValueError, match="roi_align: output_size must lie in"):
            so.roi_align(x, boxes, counts, 0)
        with pytest.raises(ValueError, match="multiclass_nms_static: keep_top_k must lie in"):
            so.multiclass_nms_static(bboxes, scores, 0.1, -1, -1)


def test_optional_results_are_none():
    tensors = map(T, heads.one_stage(1, 2, 9))
    assert so.multiclass_nms(*tensors, 0.1, -1, 5, return_rois_num=False)[1:] == (None, None)


@pytest.mark.parametrize(("layer", "op"), [("RoIAlign", "roi_align"), ("RoIPool", "roi_pool")])
def test_patched_layers_and_functions(layer, op):
    boxes = np.vstack([BOXES[:10], [[12, 12, 2, 2], [0, 0, np.inf, 1]]]).astype("float32")
    (x,) = levels(1)
    so.patch_report(reset=True)
    with so.patch("heads"):
        bins = getattr(vision, layer)(2, 0.5)(x, T(boxes), T(COUNTS, "int64"))
        empty = getattr(vision, op)(x=x, boxes=T(boxes[:0]), boxes_num=T([1]), output_size=(2, 3))
        with pytest.raises(ValueError, match="boxes_num must add up"):
            getattr(vision, op)(x, T(boxes), T(COUNTS * 10**6), 2)
        integers = T(np.ones((2, 1, 4, 4), "int32")), T([[0, 0, 2, 2]], "int32"), T([1, 0], "int32")
        assert getattr(vision, op)(*integers, 1).dtype == paddle.int32
    assert_close(bins, getattr(reference, op)(FEATURES[0], boxes, COUNTS, 2, 0.5))
    assert empty.shape == [0, 3, 2, 3]
    paddle.autograd.backward([bins, empty])
    expected = getattr(reference, f"{op}_grad")(FEATURES[0], GRAD * 0 + 1, boxes, COUNTS, 2, 0.5)
    assert_close(x.grad, expected)
    report = so.patch_report()
    assert (report.served, report.passed) == ({op: 2}, {op: {"another dtype": 1}})
