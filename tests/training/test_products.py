"""put_along_axis with a product, whose higher orders take a route of their own."""

import gc
import weakref

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._ops import products


def leaf(values, dtype="float64"):
    return paddle.to_tensor(values, dtype, stop_gradient=False)


def slope(y, x):
    return paddle.grad(y, x, create_graph=True)[0]


@pytest.mark.parametrize("in_place", [False, True])
def test_third_order_through_a_zero(in_place):
    x, v = leaf([2, 7]), leaf([3, 0, 5, 11])
    put = so.put_along_axis_ if in_place else so.put_along_axis
    y = put(x * 1, [0, 0, 0, 1], v, 0, "mul")  # [x0 v0 v1 v2, x1 v3]
    first = slope(y, v)
    second = slope(so.getitem(first, 1), v)
    third = slope(so.getitem(second, 0), x)
    assert first.tolist() == [0, 30, 0, 7]
    assert second.tolist() == [10, 0, 6, 0]
    assert third.tolist() == [5, 0]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_broadcast_value_alone_needs_the_gradient(dtype):
    v = leaf([3], dtype)
    y = so.put_along_axis(paddle.to_tensor([2], dtype), [0, 0, 0], v, 0, "mul")  # 2 v^3
    first = slope(y, v)
    assert (first.dtype, first.tolist()) == (v.dtype, [54])


@pytest.mark.parametrize("count", range(1, 10))
def test_any_number_of_factors_in_one_place(count):
    factors = np.arange(2.0, 2 + count)
    v = leaf(factors)
    y = so.put_along_axis(leaf([1]), [0] * count, v, 0, "mul")
    assert slope(y, v).tolist() == (factors.prod() / factors).tolist()


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize(
    ("shape", "index_shape", "axis"),
    [([3, 2], [3, 0], 1), ([2, 3], [0, 3], 0), ([2, 0], [2, 0], 0), ([2, 3, 0], [2, 1, 0], 1)],
)
def test_an_empty_index_passes_the_gradient_on(shape, index_shape, axis, dtype):
    x, v = leaf(np.ones(shape, dtype), dtype), leaf(np.ones(index_shape, dtype), dtype)
    y = so.put_along_axis(x, paddle.zeros(index_shape, "int64"), v, axis, "mul")
    grad = np.full(shape, 3, dtype)
    of_x, of_v = paddle.grad(y, [x, v], paddle.to_tensor(grad), create_graph=True)
    assert (of_x.shape, of_x.tolist(), of_v.shape) == (shape, grad.tolist(), index_shape)


@pytest.mark.parametrize(
    ("raised", "seen"),
    [(MemoryError, MemoryError), (KeyboardInterrupt, RuntimeError), (ValueError, RuntimeError)],
)
def test_an_exception_in_the_formulas_ends_only_that_pass(monkeypatch, raised, seen):
    def fail(*arguments):
        raise raised("100%s on purpose")

    v = leaf([3, 4])
    y = so.put_along_axis(leaf([2]), [0, 0], v, 0, "mul")
    with monkeypatch.context() as patch:
        patch.setattr(products, "gradients", fail)
        with pytest.raises(seen, match=f"put_along_axis: {raised.__name__}: 100%s on purpose"):
            slope(y, v)
    assert slope(y, v).tolist() == [8, 6]


def test_complex_factors_get_the_conjugate():
    v = leaf([1 + 2j, 3j], "complex128")
    y = so.put_along_axis(paddle.to_tensor([2], "complex128"), [0, 0], v, 0, "mul")
    y.backward(paddle.to_tensor([1], "complex128"))
    assert (y.tolist(), v.grad.tolist()) == ([-12 + 6j], [-6j, 2 - 4j])


def test_a_complex_mean_is_shared():
    x, v = leaf([1j, 5], "complex64"), leaf([1, 2, 3j], "complex64")
    y = so.put_along_axis(x, [0, 0, 0], v, 0, "mean")
    y.backward(paddle.to_tensor([4 + 8j, 1j], "complex64"))
    assert (x.grad.tolist(), v.grad.tolist()) == ([1 + 2j, 1j], [1 + 2j] * 3)


def test_a_gradient_penalty_reaches_both_inputs():
    x, v = leaf([2]), leaf([3, 4])
    slope(so.put_along_axis(x, [0, 0], v, 0, "mul"), v).backward()  # of x v1 + x v0
    assert (x.grad.tolist(), v.grad.tolist()) == ([7], [2, 2])


def test_the_index_may_change_before_the_backward_pass():
    v, index = leaf([3, 4]), paddle.to_tensor([0, 0])
    y = so.put_along_axis(leaf([2, 5]), index, v, 0, "mul")
    so.fill_(index, 1)
    assert slope(y, v).tolist() == [8, 6]


@pytest.mark.parametrize("create_graph", [False, True])
def test_an_overwritten_input_never_gives_a_wrong_gradient(create_graph):
    v = leaf([3, 4])
    factors = v * 1
    y = so.put_along_axis(leaf([2]), [0, 0], factors, 0, "mul")
    so.fill_(factors, 9)
    with pytest.raises((RuntimeError, OSError), match="changed in place"):
        paddle.grad(y, v, create_graph=create_graph)


def test_in_place_with_a_view_of_x_as_the_value():
    w = leaf([2, 3, 5])
    y = w * 1
    so.put_along_axis_(y, [0, 0], so.getitem(y, slice(1, None)), 0, "mul")
    y.backward()
    np.testing.assert_array_equal(w.grad.numpy(), [15, 11, 7])


def test_writing_the_result_back_makes_no_cycle():
    def hook(grad):
        return grad

    x, is_alive = leaf([2]) * 1, weakref.ref(hook)
    x.register_hook(hook)
    so.setitem(x, ..., so.put_along_axis(x, [0], leaf([3]), 0, "mul"))
    del x, hook
    gc.collect()
    assert is_alive() is None
