"""What only eager indexing has: views, writes in place, and their place in autograd."""

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import paddle_safeops as so
from support import index_reference as reference
from support import index_strategies as draws
from support.arrays import arange, assert_same, values
from support.index_backends import PaddleIndexing

T = paddle.to_tensor


def trainable(array):
    return T(array, stop_gradient=False)


def viewed(tensor, steps):
    for index, order in steps:
        tensor = so.getitem(tensor, PaddleIndexing().index(index))
        if order != sorted(order):
            shape = [tensor.shape[axis] for axis in order]
            tensor = tensor.transpose(order) if 0 not in shape else so.broadcast_read(T(0.0), shape)
    return tensor


@draws.examples(300)
@given(st.data())
def test_chains_of_views(data):
    """Reads and gradients reach the base through the chain, and so do writes."""
    base = values(data.draw(draws.SHAPES), "float32")
    steps = data.draw(draws.view_steps(base.shape))
    origins = draws.viewed(reference.places(base.shape, ...), steps)
    index = data.draw(draws.indices(origins.shape))
    origins = reference.getitem(origins, index)
    if origins.ndim > 9:
        return
    given_index = PaddleIndexing().index(index) if data.draw(st.booleans()) else index
    flat = base.ravel()

    x = trainable(base)
    result = so.getitem(viewed(x, steps), given_index)
    assert_same(result.numpy(), flat[origins])
    if origins.size:
        grad = values(origins.shape, "float32", seed=1)
        expected = reference.getitem_grad(flat, (np.atleast_1d(origins),), grad)
        assert_same(paddle.grad(result, x, T(grad))[0].numpy().ravel(), expected)

    x = T(base)
    value = data.draw(draws.broadcastable(origins.shape, data.draw(st.sampled_from(["f4", "i2"]))))
    so.setitem(
        viewed(x, steps), given_index, T(value.copy()) if data.draw(st.booleans()) else value
    )
    assert_same(x.numpy().ravel(), reference.setitem(flat, (origins,), value))


def test_basic_indices_are_views_and_others_are_copies():
    x = T(arange(3, 4))
    views = [so.getitem(x, index) for index in (1, (T(1), None), np.int64(1), (..., slice(None)))]
    copies = [so.getitem(x, index) for index in ([1], T([1]), True, x > -1)]
    assert so.setitem(x, ..., -1) is x
    assert all(view.numpy().max() == -1 and view.inplace_version == 1 for view in views)
    assert all(copy.numpy().min() >= 0 for copy in copies)


@pytest.mark.parametrize("index", [0, [0], slice(0), T([True, False])], ids=str)
def test_a_write_spoils_saved_tensors(index):
    x, weight = T([1.0, 2.0]), trainable([3.0, 4.0])
    product = x * weight
    so.setitem(so.getitem(x, ...), index, 5)
    assert x.inplace_version == 1
    with pytest.raises(RuntimeError, match="inplace"):
        product.sum().backward()


def test_a_trainable_leaf_is_written_only_without_gradients():
    weight = paddle.create_parameter([2], "float32", is_bias=True)
    for value in 1, [1], trainable(1.0):
        with pytest.raises(ValueError, match="leaf"):
            so.setitem(weight, 0, value)
    assert (weight.tolist(), weight.inplace_version) == ([0, 0], 0)
    with paddle.no_grad():
        so.setitem(weight, 0, trainable(1.0))
    assert (weight.tolist(), weight.is_leaf, weight.stop_gradient) == ([1, 0], True, False)


def test_gradients_through_several_writes():
    weight, value = trainable([1.0, 2.0, 3.0]), trainable(np.array([5.0, 7.0]))
    x = weight + 0
    before = x + 1
    so.setitem(x, [1, 1], value)
    so.setitem(x, slice(None, None, -1), x)
    assert x.tolist() == [3, 7, 1]
    ((x * T([1.0, 10.0, 100.0])).sum() + before.sum()).backward()
    assert weight.grad.tolist() == [101, 1, 2]
    assert_same(value.grad.numpy(), np.array([0.0, 10.0]))


def test_a_trainable_value_makes_its_target_trainable():
    x, integers, value = paddle.zeros([3]), paddle.zeros([3], "int32"), trainable(2.0)
    x.persistable = True
    so.setitem(x, slice(2), value)
    so.setitem(integers, 0, value)
    assert (x.stop_gradient, x.persistable, integers.stop_gradient) == (False, True, False)
    x.sum().backward()
    assert value.grad.item() == 2


def test_the_index_may_change_before_the_backward_pass():
    x, listed, array, tensor, bound = trainable(arange(4)), [0], np.array([0]), T([0]), T(1)
    mask = T([True, False, False, False])
    parts = [so.getitem(x, i) for i in (listed, array, tensor, slice(bound), mask)]
    parts.append(so.masked_select(x, mask))
    listed[0] = array[0] = 3
    for changed in tensor, bound, mask:
        so.setitem(changed, ..., 3)
    paddle.concat(parts).sum().backward()
    assert x.grad.tolist() == [6, 0, 0, 0]


def test_second_order():
    def curvature(function):
        x = trainable(np.array([1.0, 2.0, 3.0]))
        y = function(x)
        (slope,) = paddle.grad((y * y * y).sum(), x, create_graph=True)
        return paddle.grad(slope.sum(), x)[0].tolist()

    assert curvature(lambda x: so.getitem(x, [0, 0, 2])) == [12, 0, 18]
    assert curvature(lambda x: so.masked_select(x, x > 1)) == [0, 12, 18]
    assert curvature(lambda x: so.setitem(x * 1, [0, 0], so.getitem(x, slice(1, 3)))) == [0, 12, 36]
    assert curvature(lambda x: so.as_strided(x, [2, 2], [1, 1])) == [6, 24, 18]


def test_masked_select_into_out():
    x, out = trainable(arange(4)), paddle.zeros([0])
    assert so.masked_select(x, x > 1, out=out) is out
    assert out.tolist() == [2, 3]
    out.sum().backward()
    assert x.grad.tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match="out must not need a gradient"):
        so.masked_select(x, x > 1, out=x)


def test_without_stride_kernels_results_are_copies():
    x = T(arange(3, 4))
    paddle.set_flags({"FLAGS_use_stride_kernel": False})
    try:
        assert (so.getitem(x, (slice(None), 1)) + 0).tolist() == [1, 5, 9]
        assert (so.as_strided(x, [2], [4], 8) + 0).tolist() == [2, 6]
    finally:
        paddle.set_flags({"FLAGS_use_stride_kernel": True})


def test_writes_through_huge_broadcasts_end():
    x, huge = T(arange(3)), [2**40, 2]
    so.setitem(x, so.as_strided(T([0, 2]), huge, [0, 1]), [7, 8])
    assert x.tolist() == [7, 1, 8]
    so.setitem(x, so.as_strided(T([1]), huge, [0, 0]), 5)
    so.setitem(so.as_strided(x, huge, [0, 2]), (..., [1]), 6)
    assert x.tolist() == [7, 5, 6]
    so.setitem(so.as_strided(x, huge, [0, 1]), ..., 0)
    assert x.tolist() == [0, 0, 6]


def test_windows_that_overlap_without_end_are_refused():
    window = so.as_strided(paddle.zeros([40_000], "int64"), [10_000] * 4, [1] * 4)
    for call in (
        lambda: so.setitem(window, ..., 1),
        lambda: so.setitem(window, [0], 1),
        lambda: so.getitem(paddle.zeros([1, 1]), (window, slice(0))),
    ):
        with pytest.raises(ValueError, match="must not repeat its storage"):
            call()
