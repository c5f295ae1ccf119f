"""Models that stock Paddle has exported, run unchanged under the patch."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_safeops as so
from paddle_safeops._patch import kernel_table
from paddle_safeops._versions import paddle_is_before
from support import head_reference, heads, rpn
from support.arrays import arange, assert_same, values
from support.processes import run_python
from support.static import infer, predictor_for, run_predictor


class Function(paddle.nn.Layer):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, paddle.nn.LayerList(layers)
        self.one = self.create_parameter([1], default_initializer=paddle.nn.initializer.Constant(1))

    def forward(self, inputs):
        return self.function(*self.layers, inputs[0] * self.one, *inputs[1:])


def export(model, prefix, *specs):
    so.unpatch()
    specs = [InputSpec(shape, dtype, f"x{i}") for i, (shape, dtype) in enumerate(specs)]
    paddle.jit.save(paddle.jit.to_static(model, [specs], full_graph=True), str(prefix))
    return prefix


def through_jit_load(prefix, inputs):
    results = paddle.jit.load(str(prefix))(*map(paddle.to_tensor, inputs))
    return [x.numpy() for x in (results if isinstance(results, (list, tuple)) else [results])]


def through_predictor(prefix, inputs):
    return next(infer(prefix, inputs))


each_way = pytest.mark.parametrize("run", [through_jit_load, through_predictor])


@pytest.fixture(scope="module")
def gatherer(tmp_path_factory):
    model = Function(lambda x, rows: paddle.index_put(x, (rows,), x[:1])[::-1])
    prefix = tmp_path_factory.mktemp("gatherer") / "model"
    return export(model, prefix, ([None, 2], "float32"), ([None], "int64"))


@each_way
def test_a_write_out_of_bounds_becomes_an_error(run, gatherer):
    so.patch()
    assert run(gatherer, [arange(3, 2), np.array([2])])[0].tolist() == [[0, 1], [2, 3], [0, 1]]
    assert so.patch_report().kernels["index_put"] == 1
    assert "index_put kernel" in str(so.patch_report())
    with pytest.raises(IndexError, match="index 1000000000 is out of range"):
        run(gatherer, [arange(3, 2), np.array([10**9])])


@each_way
def test_proposals_with_an_empty_input(run, tmp_path):
    def propose(*inputs):
        return paddle.vision.ops.generate_proposals(*inputs, return_rois_num=True)[2]

    inputs = rpn.level(2, 3, 4, 5)
    inputs[1] = inputs[1][:0]  # on which stock segfaults
    specs = [([None] * x.ndim, "float32") for x in inputs]
    prefix = export(Function(propose), tmp_path / "model", *specs)
    so.patch()
    assert run(prefix, inputs)[0].tolist() == [0, 0]


@each_way
def test_roi_align_after_a_convolution(run, tmp_path):
    def cut(convolution, x, boxes, counts):
        return paddle.vision.ops.roi_align(convolution(x), boxes, counts, 2)

    convolution = paddle.nn.Conv2D(16, 16, 1)  # whose result oneDNN lays out in blocks
    specs = ([None, 16, 8, 8], "float32"), ([None, 4], "float32"), ([None], "int32")
    prefix = export(Function(cut, convolution), tmp_path / "model", *specs)
    x, boxes = heads.feature_map(1, 16, 8, 8), np.float32([[6, 6, 1, 1], [1, 2, 6, 7]])
    expected = head_reference.roi_align(
        convolution(paddle.to_tensor(x)).numpy(), boxes, np.int32([2]), 2
    )
    so.patch()
    np.testing.assert_allclose(run(prefix, [x, boxes, np.int32([2])])[0], expected, 0, 1e-4)
    assert so.patch_report().kernels["roi_align"] == 1


def test_a_predictor_follows_patch_and_unpatch(gatherer):
    so.patch()
    predictor = predictor_for(gatherer)

    def is_served():
        so.patch_report(reset=True)
        assert run_predictor(predictor, [arange(2, 2), np.array([1])])[0].tolist() == [[0, 1]] * 2
        return "index_put" in so.patch_report().kernels

    assert is_served()
    so.unpatch()
    assert not is_served()
    with so.patch("proposals"):
        assert not is_served()
        with so.patch("indexing"):
            assert is_served()
        assert not is_served()


def test_an_added_dtype_is_refused_again_after_unpatch():
    x = paddle.to_tensor(np.int8([0, 1]))
    with so.patch():
        assert paddle._C_ops.nonzero(x).tolist() == [[1]]
    with pytest.raises(RuntimeError, match="NotFound"):
        paddle._C_ops.nonzero(x)


def test_the_variable_that_chooses_devices(monkeypatch):
    monkeypatch.setenv("PADDLE_SAFEOPS_KERNEL_TABLE", "gpu")
    with pytest.raises(ValueError, match="must be 'cpu', 'all' or 'off'"):
        so.patch()
    paddle.nonzero(paddle.ones([1]))
    assert not so.patch_report().served
    for devices, runs in ("off", {}), ("all", {"nonzero": 1}):
        monkeypatch.setenv("PADDLE_SAFEOPS_KERNEL_TABLE", devices)
        with so.patch():
            paddle._C_ops.nonzero(paddle.ones([1]).cpu())
        assert so.patch_report(reset=True).kernels == runs


def test_what_is_left_alone():
    since = {"collect_fpn_proposals": (3, 0), "masked_fill": (3, 1), "masked_fill_grad": (3, 1)}
    missing = {name for name, version in since.items() if paddle_is_before(*version)}
    assert set(kernel_table.left_alone()) == missing


def test_importing_changes_no_kernel():
    run_python("""
        import paddle
        def kernels(): return paddle.base.core._get_all_register_op_kernels("phi")["gather"]
        before = kernels()
        import paddle_safeops as so
        so.load(), so.patch_report(), so.unpatch()
        assert kernels() == before
        so.patch()
        assert len(kernels()) > len(before)
    """)


SLICES = {
    "channels": lambda y: y[:, 8:24],
    "crop": lambda y: y[:, :, 1:-1, 2:],
    "far bounds": lambda y: paddle.slice(y, [1, 2], [-99, 1], [5, 99]),
    "an image": lambda y: y[-1],
    "an element": lambda y: y[1, 2, 3, 4],
    "steps": lambda y: y[:, ::-2],
}


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
def test_slices_of_convolutions_in_onednn_layouts(data_format, tmp_path):
    def convolution():
        return paddle.nn.Conv2D(32, 32, 3, padding=1, bias_attr=False, data_format=data_format)

    def forward(first, second, x):
        y = first(x)
        between = second(y[:, :, 1:])
        return [between, *(select(y) for select in SLICES.values())]

    model = Function(forward, convolution(), convolution())
    x = values([2, 32, 32, 32], "float32") / 60
    prefix = export(model, tmp_path / "model", ([None, 32, 32, 32], "float32"))
    so.patch()
    expected = forward(*model.layers, paddle.to_tensor(x))
    results = run_predictor(predictor_for(prefix, onednn=True), [x])
    assert len(results) == len(expected)
    for result, wanted in zip(results, expected):
        assert result.size == wanted.size
        assert wanted.ndim == 0 or list(result.shape) == wanted.shape
        np.testing.assert_allclose(result.reshape(wanted.shape), wanted.numpy(), atol=1e-4)
    assert so.patch_report().kernels["slice"] >= 5


def test_slices_of_plain_and_permuted_tensors_under_onednn(tmp_path):
    """oneDNN's transpose may permute the strides alone, under the same tag as a plain tensor's."""

    def forward(x):
        turned = x.transpose([2, 0, 1])
        return [x[1:, 2], turned[1:3], turned[2], x[0].T[1:], paddle.tanh(x[:, 1:])[1, :2]]

    x = values([4, 4, 4], "float32") / 60
    prefix = export(Function(forward), tmp_path / "model", ([4, 4, 4], "float32"))
    so.patch()
    results = run_predictor(predictor_for(prefix, onednn=True), [x])
    expected = forward(paddle.to_tensor(x))
    assert len(results) == len(expected)
    for result, wanted in zip(results, expected):
        np.testing.assert_allclose(result, wanted.numpy(), atol=1e-6)


def test_to_static_trains_through_the_table():
    def loss(x, rows):
        return (paddle.gather(x, rows)[:, 1:] ** 2).sum()

    so.patch()
    x = paddle.to_tensor(arange(3, 2), stop_gradient=False)
    paddle.jit.to_static(loss, full_graph=True)(x, paddle.to_tensor([-1, 0, 2])).backward()
    assert_same(x.grad.numpy(), np.float32([[0, 2], [0, 0], [0, 20]]))
    assert {"gather", "gather_grad", "slice", "slice_grad"} <= set(so.patch_report().kernels)


def write_in_a_loop(x):
    y = x * 1
    for row in range(paddle.shape(x)[0]):
        y[row] = x[row] * 2
    return y


@each_way
def test_writes_inside_control_flow(run, tmp_path):
    """Their outputs start with the storage of a placeholder."""
    prefix = export(Function(write_in_a_loop), tmp_path / "model", ([None, 4], "float32"))
    so.patch()
    assert_same(run(prefix, [arange(3, 4)])[0], 2 * arange(3, 4))
    assert any(name.startswith("set_value") for name in so.patch_report().kernels)


def test_the_older_kind_of_graph():
    code = """
        import numpy as np, paddle, paddle_safeops as so
        so.patch()
        paddle.enable_static()
        x, row = paddle.static.data("x", [3]), paddle.static.data("row", [], "int64")
        y = paddle.static.setitem(x, row, 0.0)
        feed = {"x": np.ones(3, "float32"), "row": np.array(1)}
        assert paddle.static.Executor().run(feed=feed, fetch_list=[y])[0].tolist() == [1, 0, 1]
        assert so.patch_report().kernels
    """
    run_python(code, FLAGS_enable_pir_api=0)
