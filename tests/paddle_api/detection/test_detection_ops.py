"""The proposal stage beside stock Paddle, in static graphs, and on everyday arguments."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec
from paddle.vision import ops as stock

import paddle_safeops as so
from support import reference, rpn
from support.arrays import assert_same
from support.paddle_backend import to_arrays
from support.static import assert_all_same, infer

T = paddle.to_tensor


def tensors(arrays):
    return [tensors(x) if isinstance(x, list) else T(x) for x in arrays]


def flat(results):
    if isinstance(results, (list, tuple)):
        return [leaf for part in results for leaf in flat(part)]
    return [results]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("given", [0, 1, 3, 4])
def test_nms_agrees_with_stock(dtype, given):
    boxes, scores = map(T, rpn.detections(700, dtype, per_object=10))
    arguments = boxes, 0.45, *[scores, T(np.arange(700) % 4), [3, 0, 1], 50][:given]
    assert_same(so.nms(*arguments).numpy(), stock.nms(*arguments).numpy())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("pixel_offset", [False, True])
def test_distribute_agrees_with_stock(dtype, pixel_offset):
    boundaries = (224 * (2.0 ** np.arange(-1, 2) - 1e-6) - pixel_offset).astype(dtype)[:, None]
    sides = boundaries + np.spacing(boundaries) * np.arange(-50, 50).astype(dtype)
    squares = sides.reshape(-1, 1) * np.array([0, 0, 1, 1], dtype)
    rois = np.vstack([rpn.detections(700, dtype)[0], squares])
    paddle.set_device("cpu")  # a GPU's log2 may round the other way
    arguments = T(rois), 2, 5, 4, 224, pixel_offset, T([400, 600], "int32")
    assert_all_same(
        flat(so.distribute_fpn_proposals(*arguments)),
        flat(to_arrays(stock.distribute_fpn_proposals(*arguments))),
    )


def test_collect_agrees_with_stock():
    if not hasattr(paddle._C_ops, "collect_fpn_proposals"):
        pytest.skip("this Paddle has the op for static graphs only")
    paddle.set_device("cpu")
    rois, scores = (np.split(x, [200, 290]) for x in rpn.detections(300))
    counts = [np.array(level, "int32") for level in ([120, 80], [40, 50], [3, 7])]
    arguments = *tensors([rois, [level[:, None] for level in scores], counts]), 100
    assert_all_same(
        so.collect_fpn_proposals(*arguments),
        to_arrays(paddle._C_ops.collect_fpn_proposals(*arguments)),
    )


@pytest.mark.parametrize("clustered", [False, True])
def test_fused_stage_agrees_with_stock_on_each_level(clustered):
    scores, deltas, sizes, anchors, variances = tensors(
        rpn.fpn_levels(1, 96, 128, clustered=clustered)
    )
    options = {"pre_nms_top_n": 300, "post_nms_top_n": 100, "nms_thresh": 0.7}
    levels = [
        stock.generate_proposals(s, d, sizes, a, v, return_rois_num=True, **options)
        for s, d, a, v in zip(scores, deltas, anchors, variances)
    ]
    best, rows = paddle.concat([level[1] for level in levels]).flatten().topk(100)
    rois, kept, _ = so.generate_fpn_proposals(scores, deltas, sizes, anchors, variances, **options)
    assert_same(kept.numpy()[:, 0], best.numpy())
    expected = paddle.concat([level[0] for level in levels]).gather(rows)
    np.testing.assert_allclose(rois.numpy(), expected.numpy(), rtol=0, atol=1e-4)


def test_stock_fault_one_roi_behind_an_empty_image(route):
    rois, _, counts = so.distribute_fpn_proposals(
        T([[0.0, 0, 224, 224]]), 2, 5, 4, 224, rois_num=T([0, 1], "int32")
    )
    assert [level.shape[0] for level in rois] == [0, 0, 1, 0]
    assert [level.tolist() for level in counts] == [[0, 0], [0, 0], [0, 1], [0, 0]]


def test_stock_fault_collect_with_an_empty_image(route):
    boxes = rpn.detections(3)[0]
    rois, counts = so.collect_fpn_proposals([T(boxes)], [T([0.5, 0.1, 0.9])], [T([1, 0, 2])], 9)
    assert counts.tolist() == [1, 0, 2]
    assert_same(rois.numpy(), boxes[[0, 2, 1]])


def test_stock_fault_top_k_without_categories(route):
    boxes = T([[i, 0, i + 1, 1] for i in range(4)], "float32")
    assert so.nms(boxes, scores=T([0.1, 0.9, 0.2, 0.8]), top_k=2).tolist() == [1, 3]


@pytest.mark.parametrize("make", [list, tuple, set, np.array, T, lambda x: [T(i) for i in x], iter])
def test_categories_in_any_container(route, make):
    boxes, labels = T([[0, 0, 1, 1]] * 4, "float32"), T([0, 1, 2, 2])
    assert so.nms(boxes, np.float32(0.5), None, labels, make([2, 0]), T(9)).tolist() == [0, 2]


def test_empty_python_list_of_boxes(route):
    assert so.nms(T([], "float32")).shape == [0]


def test_levels_are_tensors_of_their_own():
    boxes = rpn.detections(50)[0]
    given = T(boxes)
    rois, positions, _ = so.distribute_fpn_proposals(given, 2, 3, 4, 224)
    assert_same(paddle.concat(rois).gather(positions.flatten()).numpy(), boxes)
    rois[0].scale_(0)
    assert_same(given.numpy(), boxes)
    assert rois[1].inplace_version == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: so.nms(x.tolist()), "nms: boxes must be a Tensor, got list"),
        (lambda x: so.nms(x, "0.5"), "nms: iou_threshold must be a real number"),
        (lambda x: so.nms(x, 0.5, [1.0]), "nms: scores must be a Tensor, got list"),
        (lambda x: so.nms(x, categories=3), "nms: categories must be a sequence of integers"),
        (lambda x: so.nms(x, categories=[0.5]), "nms: categories must be given in integers"),
        (lambda x: so.nms(x, top_k=2.0), "nms: top_k must be given in integers"),
        (lambda x: so.nms_static(x, None), "nms_static: size must be given in integers"),
        (lambda x: so.nms_static(x, 2, categories=3), "nms_static: categories must be a sequence"),
        (lambda x: so.generate_proposals_static(x, x, x, x, None), "s_static: variances must be a"),
        (lambda x: so.generate_fpn_proposals_static(x, x, x, x), "s_static: scores must be a list"),
        (lambda x: so.distribute_fpn_proposals(x, 2.0, 5, 4, 224), "min_level must be given in"),
        (lambda x: so.distribute_fpn_proposals(x, 2, 5, 4, 9, False, [1]), "rois_num must be a Te"),
        (lambda x: so.collect_fpn_proposals(x, [x], [x], 1), "multi_rois must be a list of Tens"),
        (lambda x: so.collect_fpn_proposals([x], [x], [[1]], 1), "per_level must be a Tensor"),
        (lambda x: so.generate_fpn_proposals([x], x, x, [x]), "bbox_deltas must be a list of"),
        (lambda x: so.generate_fpn_proposals([x], [x], None, [x]), "img_size must be a Tensor"),
    ],
)
def test_wrong_types(route, call, message):
    with pytest.raises(TypeError, match=message):
        call(paddle.ones([1, 4]))


def test_empty_list_of_variances(route):
    with pytest.raises(ValueError, match="variances must have 2 levels like scores, got 0"):
        so.generate_fpn_proposals(*tensors(rpn.fpn_levels(1, 8, 8, levels=2))[:4], [])


def stage(ops, scores0, scores1, deltas0, deltas1, sizes, anchors0, anchors1, scale=1):
    """Every op, each fed by an earlier one. `ops` is paddle_safeops or the NumPy reference."""
    anchors = [anchors0, anchors1]
    inputs = [scores0 * scale, scores1], [deltas0, deltas1 * scale], sizes, anchors
    rois, scores, counts = ops.generate_fpn_proposals(*inputs, post_nms_top_n=12, pad_empty=False)
    return flat(
        [
            rois,
            ops.generate_fpn_proposals(*inputs, anchors, topk_after_collect=True),
            ops.distribute_fpn_proposals(rois, 2, 4, 4, 24, rois_num=counts),
            ops.distribute_fpn_proposals(anchors0 * scale, 3, 3, 4, 24)[:2],
            ops.collect_fpn_proposals([rois, rois], [scores, scores], [counts, counts], 7),
            ops.nms(rois, 0.2),
            ops.nms(anchors0 * scale, 0.5, None, None, None, 3),
            ops.nms(rois, 0.2, scores, ops.nms(rois, 1.0), [2**40, 0, 3]),
            ops.generate_proposals_static(
                scores0 * scale, deltas0, sizes, anchors0, anchors0 * 0 + 1, post_nms_top_n=9
            ),
            ops.generate_fpn_proposals_static(*inputs, post_nms_top_n=30, pad_empty=False),
            ops.nms_static(anchors0 * scale, 3),
            ops.nms_static(rois, 40, 0.2, scores, ops.nms(rois, 1.0), [2**40, 0, 3]),
        ]
    )


class Stage(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        one = paddle.nn.initializer.Constant(1)
        self.scale = self.create_parameter([], default_initializer=one)

    def forward(self, s0, s1, d0, d1, sizes, a0, a1):
        return [*stage(so, s0, s1, d0, d1, sizes, a0, a1, self.scale), 3 * self.scale]


SHAPES = *[[None, 3, None, None]] * 2, *[[None, 12, None, None]] * 2, [None, 2], *[[None, 4]] * 2
SPECS = [InputSpec(shape, "float32", f"input{i}") for i, shape in enumerate(SHAPES)]


def batches():
    found = [
        flat(rpn.fpn_levels(n, size, 40, levels=2)[:4]) for n, size in [(2, 32), (3, 9), (1, 8)]
    ]
    found[1][4][1] = 0  # an image without boxes
    found[2][4][:] = 0  # no boxes at all
    return [(inputs, [*stage(reference, *inputs), np.float32(3)]) for inputs in found]


@pytest.mark.parametrize("full_graph", [True, False])
def test_to_static_in_training(full_graph):
    model = paddle.jit.to_static(Stage(), SPECS, full_graph=full_graph)
    for inputs, expected in batches():
        results = model(*map(T, inputs))
        assert_all_same(results, expected)
        assert all(result.stop_gradient for result in results[:-1])
        results[-1].backward()
        assert model.scale.grad.item() == 3
        model.clear_gradients()


def test_saved_model(tmp_path):
    paddle.jit.save(Stage(), str(tmp_path / "model"), SPECS)
    loaded = paddle.jit.load(str(tmp_path / "model"))
    cases = batches()
    predictions = infer(tmp_path / "model", *(inputs for inputs, _ in cases))
    for (inputs, expected), predicted in zip(cases, predictions):
        assert_all_same(loaded(*map(T, inputs)), expected)
        assert_all_same(predicted, expected)


def test_inferred_shapes_and_dtypes(graph):
    rois, counts = graph("rois", [9, 4], "float16"), graph("counts", [2], "int64")
    maps = graph("maps", [2, -1, -1, -1], "float64")
    results = [
        so.generate_fpn_proposals([maps], [maps], maps, [maps]),
        so.distribute_fpn_proposals(rois, 3, 3, 4, 224, rois_num=counts),
        so.collect_fpn_proposals([rois], [rois], [counts], 5),
        so.nms(rois),
    ]
    convert = paddle.base.data_feeder.convert_dtype
    assert [(*x.shape, convert(x.dtype)) for x in flat(results)] == [
        *[(-1, 4, "float64"), (-1, 1, "float64"), (2, "int32")],
        *[(-1, 4, "float32"), (9, 1, "int32"), (2, "int32")],
        *[(-1, 4, "float32"), (2, "int32")],
        (-1, "int64"),
    ]


@pytest.mark.parametrize("images", [2, -1])
def test_fixed_shapes_are_known_where_the_batch_is(graph, images):
    boxes, maps = graph("boxes", [-1, 4], "float32"), graph("maps", [images, -1, -1, -1], "float16")
    empty = graph("empty", [0], "float16")
    results = [
        so.generate_proposals_static(maps, maps, maps, maps, maps, post_nms_top_n=7),
        so.generate_fpn_proposals_static([empty, maps], [maps] * 2, maps, [maps] * 2),
        so.nms_static(boxes, 5, categories=[1, 2]),
    ]
    convert = paddle.base.data_feeder.convert_dtype
    assert [(*x.shape, convert(x.dtype)) for x in flat(results)] == [
        *[(images, 7, 4, "float32"), (images, 7, 1, "float32"), (images, "int32")],
        *[(images, 1000, 4, "float32"), (images, 1000, 1, "float32"), (images, "int32")],
        *[(5, "int64"), (1, "int32")],
    ]


@pytest.mark.parametrize("size", [-1, 2**31, 2**70])
def test_fixed_sizes_are_checked_while_building_a_graph(graph, size):
    x = graph("x", [2, 4], "float32")
    with pytest.raises(ValueError, match="nms_static: size must"):
        so.nms_static(x, size)
    with pytest.raises(ValueError, match="generate_proposals_static: post_nms_top_n must"):
        so.generate_proposals_static(x, x, x, x, x, post_nms_top_n=size)
    with pytest.raises(ValueError, match="generate_fpn_proposals_static: post_nms_top_n must"):
        so.generate_fpn_proposals_static([x], [x], x, [x], post_nms_top_n=size)
    assert "safeops" not in str(paddle.static.default_main_program())


def test_errors_while_building_a_graph(graph):
    rois, counts = graph("rois", [-1, 4], "float32"), graph("counts", [2], "int64")
    with pytest.raises(ValueError, match="distribute_fpn_proposals: min_level to max_level"):
        so.distribute_fpn_proposals(rois, 5, 2, 4, 224)
    with pytest.raises(TypeError, match="collect_fpn_proposals: multi_rois must be float16"):
        so.collect_fpn_proposals([counts], [rois], [counts], 5)
    with pytest.raises(TypeError, match="nms: categories must be constant"):
        so.nms(rois, 0.5, None, counts, counts)
    with pytest.raises(TypeError, match="nms_static: size must be constant"):
        so.nms_static(rois, counts)
    assert "safeops" not in str(paddle.static.default_main_program())


def test_a_category_beyond_int64_matches_no_label(route):
    boxes, labels = paddle.to_tensor([[0.0, 0, 1, 1]]), paddle.to_tensor([2**63 - 1])
    assert so.nms(boxes, 0.5, None, labels, [2**64]).shape == [0]
    assert so.nms(boxes, 0.5, None, labels, [2**63 - 1]).tolist() == [0]
