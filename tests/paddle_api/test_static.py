"""to_static, saved models and paddle.inference, all with sizes that are known only at run time."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_safeops as so
from support import reference, rpn
from support.arrays import assert_same, values
from support.processes import run_python
from support.static import Model, assert_all_same, infer

T = paddle.to_tensor
SPECS = [InputSpec([None, None], "float32", "x"), InputSpec([], "int64", "bound")]
CASES = [
    (values((4, 6), "float32", 0.5), 1),
    (values((9, 3), "float32", 0.5, seed=1), -2),
    (np.zeros((2, 5), "float32"), 7),  # empty results
]


def every_op(x, bound):
    rows, columns = so.nonzero(x, as_tuple=True)
    return [
        so.nonzero(x),
        rows,
        columns,
        so.argwhere(x > 0),
        so.nonzero_static(x, 5, -3),
        so.contiguous(x.transpose([1, 0])),
        so.slice(x, [0, 1], [bound, 1], [2**70, -1]),
        so.strided_slice(x, [-1, 0], paddle.shape(x), [-99, bound], [-2, -1]),
        so.strided_read(x, [2, paddle.shape(x)[0]], [-1, 2], 1),
        so.broadcast_read(so.slice(x, [0], [0], [1]), paddle.shape(x)),
        so.reduce_read(x, 0, "max", keepdim=True),
        so.reduce_read(x > 0),
    ]


def expected_of_every_op(x, bound):
    return [
        np.argwhere(x),
        *np.nonzero(x),
        np.argwhere(x > 0),
        reference.nonzero_static(x, 5, -3),
        x.T,
        x[bound:, 1:-1],
        x[x.shape[1] : bound : -1, x.shape[0] : -99 : -2],
        reference.strided_read(x, [2, len(x)], [-1, 2], 1),
        np.broadcast_to(x[:1], x.shape),
        x.max(0, keepdims=True),
        (x > 0).sum(),
    ]


@pytest.mark.parametrize("full_graph", [True, False])
def test_to_static(full_graph):
    model = paddle.jit.to_static(Model(every_op), SPECS, full_graph=full_graph)
    for x, bound in CASES:
        assert_all_same(model(T(x), T(bound)), expected_of_every_op(x, bound))


def test_saved_model(tmp_path):
    paddle.jit.save(Model(every_op), str(tmp_path / "model"), SPECS)
    loaded = paddle.jit.load(str(tmp_path / "model"))
    for (x, bound), inferred in zip(CASES, infer(tmp_path / "model", *CASES)):
        assert_all_same(loaded(T(x), T(bound)), expected_of_every_op(x, bound))
        assert_all_same(inferred, expected_of_every_op(x, bound))

    run_python(
        """
        import sys, paddle, paddle_safeops
        paddle_safeops.load()
        rows = paddle.jit.load(sys.argv[1])(paddle.eye(3), paddle.to_tensor(1))[0]
        assert rows.tolist() == [[0, 0], [1, 1], [2, 2]]
        """,
        tmp_path / "model",
    )


def weighted_sum(x, bound):
    window = so.strided_read(so.contiguous(x), [3, 3], [1, 1], 1)
    wide = so.broadcast_read(so.strided_slice(x, [0], [bound], [99], [2]), [2, 2, 6])
    best = so.reduce_read(so.slice(x, [1], [1], [4]), 1, "min")
    return (window * window).sum() + 3 * so.reduce_read(wide) + (best * best).sum()


def test_gradients_match_eager_ones():
    static = paddle.jit.to_static(weighted_sum, SPECS, full_graph=True)
    gradients = []
    for function in (weighted_sum, static):
        x = T(values((4, 6), "float32"), stop_gradient=False)
        function(x, T(1)).backward()
        gradients.append(x.grad.numpy())
    assert_same(*gradients)


class Detector(paddle.nn.Layer):
    """A convolution in front, so that inference feeds the op from oneDNN."""

    def __init__(self):
        super().__init__()
        identity = paddle.nn.initializer.Assign(np.eye(12, dtype="float32")[:, :, None, None])
        self.conv = paddle.nn.Conv2D(12, 12, 1, weight_attr=identity, bias_attr=False)

    def forward(self, scores, deltas, sizes, anchors, variances):
        return so.generate_proposals(
            scores, self.conv(deltas), sizes, anchors, variances, 50, 9, 0.7,
            return_rois_num=True, pad_empty=False,
        )  # fmt: skip


def test_proposals(tmp_path):
    shapes = [None, 3, None, None], [None, 12, None, None], [None, 2], *[[None, None, 3, 4]] * 2
    specs = [InputSpec(shape, "float32", f"input{i}") for i, shape in enumerate(shapes)]
    batches = [rpn.level(2, 3, 6, 7), rpn.level(1, 3, 9, 4), rpn.level(3, 3, 2, 2)]
    batches[2][2][:] = 0  # no boxes at all
    for batch in batches:  # exact through a convolution at any precision
        batch[1] = np.round(batch[1] * 64) / 64
    paddle.jit.save(Detector(), str(tmp_path / "model"), specs)
    loaded = paddle.jit.load(str(tmp_path / "model"))
    static = paddle.jit.to_static(Detector(), specs, full_graph=True)
    for inputs, inferred in zip(batches, infer(tmp_path / "model", *batches)):
        expected = reference.generate_proposals(
            *inputs, pre_nms_top_n=50, post_nms_top_n=9, nms_thresh=0.7, pad_empty=False
        )
        for results in (static(*map(T, inputs)), loaded(*map(T, inputs)), inferred):
            assert_all_same(results, expected)


@pytest.mark.parametrize(
    ("function", "value", "gradient"),
    [
        (so.contiguous, 2, 1),
        (lambda x: so.slice(x, [], [], []), 2, 1),
        (lambda x: so.reduce_read(x, op="max"), 2, 1),
        (lambda x: so.broadcast_read(x, [3]), 6, 3),
        (lambda x: so.strided_read(x, [2, 2], [0, 0]), 8, 4),
        (lambda x: so.getitem(x, None), 2, 1),
        (lambda x: so.masked_select(x, paddle.arange(3) > 0), 4, 2),
        (lambda x: so.setitem(x, ..., x * 3), 6, 3),
        (lambda x: so.setitem(x, False, 7), 2, 1),
    ],
)
def test_gradient_of_a_0d_tensor(function, value, gradient):
    x = T(2.0, stop_gradient=False)
    result = paddle.jit.to_static(Model(lambda x, _: function(x).sum()), full_graph=True)(x, T(0))
    result.backward()
    assert (result.item(), x.grad.item()) == (value, gradient)


def test_inferred_shapes_and_dtypes(graph):
    x, bound = graph("x", [-1, 6, 8], "float16"), graph("bound", [], "int32")
    for result, shape, dtype in [
        (so.nonzero(x), [-1, 3], "int64"),
        (so.nonzero_static(x, 4), [4, 3], "int64"),
        (so.contiguous(x), [-1, 6, 8], "float16"),
        (so.slice(x, [0, 1], [0, -4], [1, 2**40]), [-1, 4, 8], "float16"),
        (so.strided_slice(x, [2, 1], [7, bound], [0, 3], [-3, 1]), [-1, -1, 3], "float16"),
        (so.strided_read(x, [2**33, bound], [0, 1]), [2**33, -1], "float16"),
        (so.broadcast_read(x, [2, bound, 6, 8]), [2, -1, 6, 8], "float16"),
        (so.reduce_read(x, [1], "max", True), [-1, 1, 8], "float16"),
        (so.reduce_read(bound), [], "int64"),
    ]:
        assert list(result.shape) == shape
        assert paddle.base.data_feeder.convert_dtype(result.dtype) == dtype


def test_errors_while_building_a_graph(graph):
    x, size = graph("x", [-1, 6], "complex64"), graph("size", [-1], "int64")
    with pytest.raises(ValueError, match="slice: axes must lie in"):
        so.slice(x, [2], [0], [1])
    with pytest.raises(ValueError, match=r"broadcast_read: x of shape .* does not broadcast"):
        so.broadcast_read(x, [3, 5])
    with pytest.raises(ValueError, match="broadcast_read: shape must have a known length"):
        so.broadcast_read(x, size)
    with pytest.raises(TypeError, match="reduce_read: x must have a real dtype"):
        so.reduce_read(x, op="max")
    with pytest.raises(TypeError, match="nonzero_static: size must be constant"):
        so.nonzero_static(x, size)
    with pytest.raises(TypeError, match="slice: starts must hold integers"):
        so.slice(x, [0], [graph("start", [], "float32")], [1])
    assert "safeops" not in str(paddle.static.default_main_program())


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda x, bound: so.strided_read(x, [3], [1], bound), "must stay inside"),
        (lambda x, bound: so.strided_slice(x, [0], [0], [1], [bound - 9]), "must not be zero"),
        (lambda x, bound: so.broadcast_read(x, [2, 2]), "does not broadcast"),
        (lambda x, bound: so.reduce_read(so.slice(x, [0], [bound], [3]), 0, "max"), "at least one"),
    ],
)
def test_errors_while_running_a_graph(read, message):
    static = paddle.jit.to_static(Model(read), SPECS, full_graph=True)
    with pytest.raises(ValueError, match=message):
        static(paddle.ones([3, 3]), T(9))
    good = paddle.ones([2, 2]), T(1)
    assert_same(static(*good).numpy(), read(*good).numpy())


def test_inputs_without_elements():
    def reads(x, bound):
        return (
            so.nonzero(x),
            so.nonzero_static(x, 1),
            so.slice(x, [1], [bound], [9]),
            so.reduce_read(x),
        )

    static = paddle.jit.to_static(reads, SPECS, full_graph=True)
    results = static(T(np.zeros((0, 3), "float32")), T(1))
    expected = np.zeros((0, 2), "int64"), [[-1, -1]], np.zeros((0, 2), "float32"), np.float32(0)
    assert_all_same(results, expected)


def test_out():
    def rows(x, bound):
        out = paddle.zeros([1, 2], "int64")
        so.nonzero(x, out=out)
        return out

    static = paddle.jit.to_static(rows, SPECS, full_graph=True)
    assert static(paddle.eye(3), T(0)).tolist() == [[0, 0], [1, 1], [2, 2]]
