"""Each replaced kernel and its gradient, through stock's own spelling, against NumPy."""

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support import reference, rpn
from support.arrays import arange, assert_same, values
from support.executors import EXECUTORS, eagerly, in_a_graph

pytestmark = pytest.mark.usefixtures("table")

IS_2_6 = paddle.__version__.startswith("2.")
each_executor = pytest.mark.parametrize("run", EXECUTORS.values(), ids=EXECUTORS)
N = np.array
X = (3, 4, 5)


def assigned(index, accumulate=False):
    """The reference of a write. `index` takes the arguments after x and the value."""

    def write(x, value, *others):
        x = x.copy()
        if accumulate:
            np.add.at(x, index(*others), value)
        else:
            x[index(*others)] = value
        return x

    return write


def subscript_write(index):
    def write(x, value, *others):
        y = x.clone() if paddle.in_dynamic_mode() else paddle.assign(x)
        if paddle.in_dynamic_mode():
            y[index(*others)] = value
            return y
        return paddle.static.setitem(y, index(*others), value)

    return write


def put(accumulate):
    return lambda x, value, *indices: paddle.index_put(x, indices, value, accumulate)


def arrays(*indices):
    return indices


#: The kernel, stock's spelling, the reference, and the inputs. A tuple stands for values of that
#: shape, in which the op is linear.
CASES = {
    "slice": (
        "slice",
        lambda x: paddle.slice(x, [0, 2], [-9, 1], [2, -1]),
        lambda x: x[:2, :, 1:-1],
        [X],
    ),
    "slice by tensors": (
        "slice",
        lambda x, a, b: paddle.slice(x, [1], [a], [b]),
        lambda x, a, b: x[:, a[0] : b[0]],
        [X, N([1]), N([99])],
    ),
    "integers": ("slice", lambda x: x[-1, :, 2], lambda x: x[-1, :, 2], [X]),
    "one element": ("slice", lambda x: x[1, 2, 3], lambda x: x[1, 2, 3], [X]),
    "past the end": (
        "strided_slice",
        lambda x: paddle.strided_slice(x, [0], [4], [5], [1]),
        lambda x: x[4:5],
        [X],
    ),
    "backwards past the start": (
        "strided_slice",
        lambda x: paddle.strided_slice(x, [2, 1], [3, 0], [-6, 9], [-1, 3]),
        lambda x: x[:, ::3, 3:-6:-1],
        [X],
    ),
    "reversed": ("strided_slice", lambda x: x[::-1, 1], lambda x: x[::-1, 1], [X]),
    "masked_select": (
        "masked_select",
        paddle.masked_select,
        lambda x, mask: x[mask],
        [X, values(X, "bool")],
    ),
    "gather": (
        "gather",
        lambda x, i: paddle.gather(x, i, 1),
        lambda x, i: x[:, i],
        [X, N([3, -1, 0, 0])],
    ),
    "gather by a column": ("gather", paddle.gather, lambda x, i: x[i[:, 0]], [X, N([[2], [0]])]),
    "gather by a scalar": ("gather", paddle.gather, lambda x, i: x[i], [X, N(1, "int32")]),
    "index_select": (
        "index_select",
        lambda x, i: paddle.index_select(x, i, -1),
        lambda x, i: x[..., i],
        [X, N([-1, 4, 1], "int32")],
    ),
    "gather_nd": (
        "gather_nd",
        paddle.gather_nd,
        lambda x, i: x[i[..., 0], i[..., 1]],
        [X, N([[[0, 1], [2, -1]], [[2, 3], [0, 0]]])],
    ),
    "gather_nd of one element": (
        "gather_nd",
        paddle.gather_nd,
        lambda x, i: x[tuple(i)],
        [X, N([2, 0, 4])],
    ),
    "gather_nd without coordinates": (
        "gather_nd",
        paddle.gather_nd,
        lambda x, i: np.stack([x, x]),
        [X, np.zeros([2, 0], "int64")],
    ),
    "index_put by a mask that is never set": (
        "index_put",
        put(False),
        lambda x, value, mask: x,
        [X, (2,), np.zeros(X, bool)],
    ),
    "index_put": (
        "index_put",
        put(False),
        assigned(arrays),
        [X, (3, 5), N([0, 2, 0]), N([1, -1, 1])],
    ),
    "index_put by a mask": (
        "index_put",
        put(False),
        assigned(arrays),
        [X, (5,), values(X[:2], "bool")],
    ),
    "index_put that adds": (
        "index_put",
        put(True),
        assigned(arrays, True),
        [X, (1, 5), N([0, 2, 0]), N([1, -1, 1])],
    ),
}
for _name, _index, _value in [
    ("set_value", np.s_[1:, ::2], (2, 2, 5)),
    ("set_value of a broadcast", np.s_[:, 1, ::-2], (3, 1)),
    ("set_value with new axes", np.s_[None, -1, :, None], (4, 1, 5)),
]:
    _write = subscript_write(lambda index=_index: index)
    CASES[_name] = "set_value", _write, assigned(lambda index=_index: index), [X, _value]

each_case = pytest.mark.parametrize(
    ("kernel", "function", "expected", "inputs"), CASES.values(), ids=CASES
)


def made(inputs, dtype):
    return [values(x, dtype, seed=i) if isinstance(x, tuple) else x for i, x in enumerate(inputs)]


def assert_ran(prefix, suffix=""):
    report = so.patch_report()
    assert any(name.startswith(prefix) and name.endswith(suffix) for name in report.kernels), report
    assert not report.kernels_passed


@each_executor
@each_case
def test_values(run, kernel, function, expected, inputs):
    inputs = made(inputs, "float32")
    assert_same(run(function, inputs)[0], expected(*inputs))
    if not (run is eagerly and kernel == "set_value"):  # which may write through a view instead
        assert_ran(kernel)


@each_executor
@each_case
def test_gradients(run, kernel, function, expected, inputs):
    linear = [i for i, x in enumerate(inputs) if isinstance(x, tuple)]
    zeros = [np.zeros(x) if i in linear else x for i, x in enumerate(inputs)]
    upstream = values(np.shape(expected(*zeros)), "float64", seed=9)

    def slope(which, position):
        unit = [x.copy() for x in zeros]
        unit[which][position] = 1
        return (expected(*unit) * upstream).sum()

    for which, grad in zip(linear, run(function, made(inputs, "float64"), upstream)):
        slopes = [slope(which, position) for position in np.ndindex(inputs[which])]
        assert_same(grad, np.reshape(slopes, inputs[which]))
    if not (run is eagerly and kernel == "set_value"):
        assert_ran(kernel, "_grad")


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "float16", "complex128"])
@pytest.mark.parametrize("name", ["slice", "masked_select", "gather", "gather_nd", "index_select"])
def test_dtypes_that_stock_may_lack(name, dtype):
    _, function, expected, inputs = CASES[name]
    inputs = made(inputs, dtype)
    assert_same(eagerly(function, inputs)[0], expected(*inputs))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "float16", "float32"])
def test_nonzero(dtype):
    x = values(X, dtype, 0.3)
    assert_same(eagerly(paddle.nonzero, [x])[0], reference.nonzero(x))
    assert_ran("nonzero")


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int64", 2**53 - 1), ("float64", 0.1), ("bool", True), ("complex64", 1 + 2j)],
)
def test_constants_are_written_exactly(dtype, value):
    def write(x):
        return paddle._C_ops.set_value(x, [1], [2], [1], [0], [0], [], [1], [value])

    assert_same(eagerly(write, [np.zeros(3, dtype)])[0], N([0, value, 0], dtype))
    assert_ran("set_value")


def test_random_slices():
    rng = np.random.default_rng(0)
    x = arange(*X)
    for _ in range(400):
        axes = rng.permutation(3)[: rng.integers(1, 4)].tolist()
        starts, ends = rng.integers(-7, 8, (2, len(axes))).tolist()
        steps = rng.choice([-3, -1, 1, 2, 2**40], len(axes)).tolist()
        # Paddle 2 has its own meaning for this end, which is kept.
        meant = [
            -99 if IS_2_6 and end == -1 and step < 0 else end for end, step in zip(ends, steps)
        ]
        expected = reference.strided_slice(x, axes, starts, meant, steps)
        try:
            result = paddle.strided_slice(paddle.to_tensor(x), axes, starts, ends, steps)
        except ValueError:  # shape inference, which runs first
            assert IS_2_6
            assert expected.size == 0
        else:
            assert result.shape == list(expected.shape), (axes, starts, ends, steps)
            assert_same(result.contiguous().numpy(), expected)


def test_eager_slices_stay_views():
    x = paddle.zeros([3, 4])
    paddle.slice(x, [0], [1], [2]).fill_(7)
    assert x.sum(1).tolist() == [0, 28, 0]
    assert_ran("slice")


def test_an_integer_that_is_known_late():
    (row,) = in_a_graph(lambda x, i: x[i], [arange(3, 2), N(-1)])
    assert row.tolist() == [4, 5]


@each_executor
@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (paddle.gather, [X, N([3])]),
        (paddle.gather_nd, [X, N([[0, -5]])]),
        (paddle.index_select, [X, N([2**40])]),
        (put(False), [(3,), (1,), N([3])]),
        (put(True), [(3,), (1,), N([10**9])]),
    ],
)
def test_index_out_of_range(run, function, inputs):
    with pytest.raises(IndexError, match="out of range"):
        run(function, made(inputs, "float32"))


@pytest.mark.parametrize("count", [1, 85, 86, 256, 257])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_gathers_on_both_sides_of_the_limit_for_small_ones(count, dtype):
    x, rng = values(X, "float32"), np.random.default_rng(count)
    index = rng.integers(-3, 3, [count, 2]).astype(dtype)
    for axis in (0, 1, -1):
        (result,) = eagerly(
            lambda x, i, a=axis: paddle.index_select(x, i, a), [x, index[:, 0].copy()]
        )
        assert_same(result, np.take(x, index[:, 0], axis))
    assert_same(eagerly(paddle.gather_nd, [x, index])[0], x[index[:, 0], index[:, 1]])
    index[-1, 1] = 4
    with pytest.raises(IndexError, match="index 4 is out of range for axis 1"):
        eagerly(paddle.gather_nd, [x, index])


@pytest.mark.parametrize("count", [48, 51])
@pytest.mark.parametrize("width", [511, 512, 1001])
def test_gathers_of_long_rows(count, width):
    x = np.arange(2 * 9 * width, dtype="float32").reshape(2, 9, width)
    rows = np.random.default_rng(count).integers(0, 9, count)
    assert_same(eagerly(lambda x, i: paddle.gather(x, i, 1), [x, rows])[0], x[:, rows])


def test_integer_sums():
    x, ones = N([0, 0, 0]), N([1, 1, 1])
    assert eagerly(put(True), [x, ones, N([2, 0, 2])])[0].tolist() == [1, 0, 2]
    assert so.patch_report().kernels == {"index_put": 1}
    with pytest.raises(IndexError):
        eagerly(put(True), [x, ones, N([2, 0, 3])])


def test_a_failed_write_in_place_changes_nothing():
    x = paddle.zeros([3])
    with pytest.raises(IndexError):
        paddle.index_put_(x, (paddle.to_tensor([0, 3]),), paddle.ones([2]))
    assert x.tolist() == [0, 0, 0]


def test_write_in_place_through_views():
    x = paddle.zeros([3, 3])
    for view in x[1], x[:, 2]:
        paddle.index_put_(view, (paddle.to_tensor([0]),), paddle.ones([1]))
    assert x.tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0]]


@each_executor
def test_gathers_from_nothing_give_zeros(run):
    (result,) = run(paddle.gather, [np.zeros([0, 4], "float32"), N([0])])
    assert result.tolist() == [[0] * 4]


# Detection


def proposals(*inputs):
    return paddle.vision.ops.generate_proposals(*inputs, 200, 20, return_rois_num=True)


@each_executor
@pytest.mark.parametrize("has_scales", [False, True])
def test_proposals(run, has_scales):
    inputs = rpn.level(2, 3, 6, 7)
    expected = reference.generate_proposals(*inputs, pre_nms_top_n=200, post_nms_top_n=20)
    if has_scales:
        inputs[2] = np.pad(inputs[2], [(0, 0), (0, 1)], constant_values=1)
    for result, wanted in zip(run(proposals, inputs), expected):
        np.testing.assert_allclose(result, wanted, atol=1e-4)
    assert_ran("generate_proposals")


@each_executor
def test_proposals_refuse_inputs_that_disagree(run):
    inputs = rpn.level(2, 3, 4, 5)
    inputs[1] = inputs[1][:1]  # on which stock aborts
    with pytest.raises(ValueError, match="bbox_deltas"):
        run(proposals, inputs)


def distribute(rois, counts):
    levels, restore, level_counts = paddle.vision.ops.distribute_fpn_proposals(
        rois, 2, 5, 4, 224, rois_num=counts
    )
    return [*levels, restore, *level_counts]


@each_executor
@pytest.mark.parametrize("counts", [[0, 1], [7, 0, 30]])
def test_distribute(run, counts):
    rois, counts = rpn.detections(sum(counts))[0], N(counts, "int32")
    levels, restore, level_counts = reference.distribute_fpn_proposals(
        rois, 2, 5, 4, 224, rois_num=counts
    )
    results = run(distribute, [rois, counts])
    assert len(results) == 9
    for result, wanted in zip(results, [*levels, restore, *level_counts]):
        assert_same(result, wanted)
    assert_ran("distribute_fpn_proposals")


def test_distribute_takes_and_gives_counts_inside_the_rois():
    rois = paddle.to_tensor([[0.0, 0, 224, 224], [0, 0, 9, 9], [0, 0, 9, 9]])
    rois.get_tensor().set_lod([[0, 2, 3]])
    levels, *_ = paddle._C_ops.distribute_fpn_proposals(rois, None, 2, 4, 4, 224, False)
    assert [level.get_tensor().lod() for level in levels] == [[[0, 1, 2]], [[0, 0, 0]], [[0, 1, 1]]]


@pytest.mark.skipif(IS_2_6, reason="its kernel is of an older kind, which is left alone")
def test_collect():
    def collect(rois, scores, counts):
        return paddle._C_ops.collect_fpn_proposals([rois], [scores], [counts], 9)

    boxes = rpn.detections(3)[0]
    inputs = [boxes, N([[0.5], [0.1], [0.9]], "float32"), N([1, 0, 2], "int32")]
    rois, counts = eagerly(collect, inputs)
    assert counts.tolist() == [1, 0, 2]
    assert_same(rois, boxes[[0, 2, 1]])


@each_executor
def test_nms(run):
    def nms(boxes):
        return paddle.vision.ops.nms(boxes.reshape([-1, 4]), 0.4)

    boxes = rpn.detections(300, per_object=10)[0]
    assert_same(run(nms, [boxes])[0], reference.nms(boxes, 0.4))
    assert_ran("nms")
