import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support import rpn
from support.arrays import arange, assert_same

pytestmark = pytest.mark.usefixtures("route")
T = paddle.to_tensor
X = arange(4, 6)


@pytest.mark.parametrize(
    "spell",
    [
        list,
        tuple,
        np.array,
        lambda v: np.array(v, "int32"),
        lambda v: [np.int16(i) for i in v],
        lambda v: [np.array(i) for i in v],
        T,
        lambda v: T(v, "int32"),
        lambda v: T(np.repeat(v, 2))[::2],
        lambda v: [T(i) for i in v],
        lambda v: [v[0], T([v[1]], "int32")],
    ],
)
def test_ways_to_give_integers(spell):
    result = so.strided_slice(T(X), spell([1, 0]), spell([-1, 1]), spell([0, 4]), spell([-2, 2]))
    assert_same(result.numpy(), X[1::2, :0:-2])
    assert_same(so.slice(T(X), [0, 1], spell([1, 2]), spell([3, -1])).numpy(), X[1:3, 2:-1])
    assert so.strided_read(T(X), spell([2, 2]), spell([6, -1]), T(1)).tolist() == [[1, 0], [7, 6]]
    assert so.broadcast_read(T([1.0]), spell([2, 3])).shape == [2, 3]
    assert so.reduce_read(T(X), spell([0, 1])).item() == X.sum()


def test_integers_of_any_size():
    result = so.strided_slice(
        T(X), [0, 1], [-(10**30), 10**30], [10**30, -(10**30)], [1, -(10**30)]
    )
    assert_same(result.numpy(), X[:, -1:])


@pytest.mark.parametrize("axis", [1, -1, np.int64(1), np.array(1), (1,), range(1, 2)])
def test_ways_to_give_one_axis(axis):
    assert_same(so.reduce_read(T(X), axis, "max").numpy(), X.max(1))


def test_nonzero_forms():
    x = X % 5
    for result in (so.nonzero(T(x)), so.nonzero(input=T(x)), so.argwhere(input=T(x))):
        assert_same(result.numpy(), np.argwhere(x))
    for result, expected in zip(so.nonzero(T(x), as_tuple=True), np.nonzero(x)):
        assert_same(result.numpy(), expected)
    assert len(so.nonzero(T(x), True)) == 2
    assert so.nonzero(T(1), as_tuple=True) == ()
    assert so.nonzero_static(T([0, 4]), T(2)).tolist() == [[1], [-1]]


def test_out_takes_the_shape_and_dtype_of_the_result():
    out = paddle.zeros([7], "float32")
    assert so.nonzero(T([[0, 1], [1, 0]]), out=out) is out
    assert_same(out.numpy(), [[0, 1], [1, 0]])
    rows, columns = so.nonzero(T([[0, 0, 5]]), True, out=out)
    assert (rows.tolist(), columns.tolist(), out.tolist()) == ([0], [2], [[0, 2]])


def test_out_that_fits_is_written_through():
    base = paddle.full([4, 1], -1, "int64")
    so.nonzero(T([0, 1, 1]), out=base[1:3])
    assert base.tolist() == [[-1], [1], [2], [-1]]


def test_counts_come_only_when_asked_for():
    rois, scores, counts = so.generate_proposals(*map(T, rpn.level(1, 3, 4, 5)), np.int32(9), T(4))
    assert (rois.shape[1], scores.shape, counts) == (4, [rois.shape[0], 1], None)
    assert rois.shape[0] <= 4


def test_outputs_without_gradients():
    inputs = [T(array, stop_gradient=False) for array in rpn.level(1, 3, 4, 5)]
    results = [*so.generate_proposals(*inputs, return_rois_num=True), so.nonzero(inputs[0])]
    assert all(result.stop_gradient for result in results)
    assert not any(tensor.stop_gradient for tensor in inputs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: so.nonzero([1]), "nonzero: x must be a Tensor, got list"),
        (lambda x: so.nonzero(), "nonzero: x must be a Tensor, got NoneType"),
        (lambda x: so.nonzero(x, input=x), "nonzero: give either x or its alias"),
        (lambda x: so.nonzero(x, out=[]), "nonzero: out must be a Tensor"),
        (lambda x: so.argwhere(3), "argwhere: input must be a Tensor, got int"),
        (lambda x: so.nonzero_static(x, 2.0), "nonzero_static: size must be given in integers"),
        (lambda x: so.nonzero_static(x, 2, None), "nonzero_static: fill_value must be given in"),
        (lambda x: so.contiguous(X), "contiguous: x must be a Tensor"),
        (lambda x: so.slice(X, [0], [0], [1]), "slice: input must be a Tensor"),
        (lambda x: so.slice(x, 0, [0], [1]), "slice: axes must be a sequence of integers"),
        (lambda x: so.slice(x, [0], "0", [1]), "slice: starts must be a sequence of integers"),
        (
            lambda x: so.slice(x, [0], [0.0], [1]),
            "slice: starts must be given in integers, got float",
        ),
        (
            lambda x: so.slice(x, [0], [0], [True]),
            "slice: ends must be given in integers, got bool",
        ),
        (lambda x: so.slice(x, [0], np.ones(1), [1]), "slice: starts must be given in integers"),
        (lambda x: so.slice(x, [0], [T(0.0)], [1]), "slice: starts must hold integers"),
        (
            lambda x: so.strided_slice(x, [0], [0], [1], None),
            "strided_slice: strides must be a seq",
        ),
        (lambda x: so.strided_read(x, [1], [1], 0.5), "strided_read: offset must be given in"),
        (lambda x: so.broadcast_read(x, None), "broadcast_read: shape must be a sequence"),
        (lambda x: so.reduce_read(x, 0.5), "reduce_read: axis must be given in integers"),
        (lambda x: so.reduce_read(x, 0, sum), "reduce_read: op must be a str"),
        (
            lambda x: so.generate_proposals(x, x, [1, 1], x, x),
            "proposals: img_size must be a Tensor",
        ),
        (
            lambda x: so.generate_proposals(*[x] * 5, eta="1"),
            "proposals: eta must be a real number",
        ),
        (
            lambda x: so.generate_proposals(*[x] * 5, 1.5),
            "proposals: pre_nms_top_n must be given in",
        ),
    ],
)
def test_wrong_types(call, message):
    with pytest.raises(TypeError, match=message):
        call(T(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: so.slice(x, [0], [T([0, 1])], [1]),
            "slice: a tensor in starts must have 1 entr",
        ),
        (lambda x: so.slice(x, [0], T([0, 1]), [1]), "slice: starts must have one entry for each"),
        (lambda x: so.broadcast_read(x, [1] * 10), r"broadcast_read: .* 9 (entries|axes)"),
        (lambda x: so.broadcast_read(x, T([1] * 10)), r"broadcast_read: .* 9 (entries|axes)"),
        (lambda x: so.nonzero_static(x, 1, 2**63), "nonzero_static: fill_value must fit in int64"),
        (
            lambda x: so.nonzero_static(x, 2**70),
            r"nonzero_static: shape must have fewer than 2\^63",
        ),
        (lambda x: so.nonzero(x, out=T(1.0, stop_gradient=False)), "out must not need a gradient"),
    ],
)
def test_wrong_values(call, message):
    with pytest.raises(ValueError, match=message):
        call(T(X))
