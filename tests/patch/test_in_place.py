"""In-place writes to views, by name and under the patch: the right elements, and gradients."""

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support.arrays import arange, assert_same, values
from support.differences import finite_differences
from support.paddle_backend import to_array, to_tensor

T = paddle.to_tensor
VIEWS = {"column": np.s_[:, 1], "row": np.s_[1], "crop": np.s_[1:, 1:3], "steps": np.s_[::2, ::-1]}
#: What each makes of the view and an operand, and its arguments.
WRITES = {
    "fill_": (lambda x, y: 7, lambda y: [7]),
    "zero_": (lambda x, y: 0, lambda y: []),
    "copy_": (lambda x, y: y, lambda y: [y, True]),
    "set_value": (lambda x, y: y, lambda y: [y]),
    "add_": (np.add, lambda y: [y]),
    "subtract_": (np.subtract, lambda y: [y]),
    "multiply_": (np.multiply, lambda y: [y]),
    "divide_": (np.divide, lambda y: [y]),
    "scale_": (lambda x, y: (x + 3) * 2, lambda y: [2.0, 3.0, False]),
}
each_write = pytest.mark.parametrize("op", WRITES)
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


@pytest.fixture(params=["by name", "patched"])
def write(request, patched):
    def run(op, x, y):
        owner = so if request.param == "by name" else paddle.Tensor
        getattr(owner, op)(x, *WRITES[op][1](y))

    return run


def written(op, view, x, y):
    x = x.copy()
    x[view] = WRITES[op][0](x[view], y)
    return x


def operand(view, dtype):
    """Powers of two, by which division is exact."""
    return (2 ** (arange(3, 4, dtype=int)[view] % 3)).astype(dtype)


@each_write
@each_view
def test_elements(write, op, view):
    narrow = [] if view is VIEWS["row"] else ["float16", "bfloat16"]  # a row stays stock's
    for dtype in "float32", "float64", *narrow, *(["int32", "int64"] if op != "divide_" else []):
        array, y = arange(3, 4, dtype=dtype), operand(view, dtype)
        x = to_tensor(array)
        write(op, x[view], to_tensor(y))
        assert_same(to_array(x), written(op, view, array, y))


@each_write
@each_view
def test_gradients_reach_the_base(write, op, view):
    arrays, weights = (
        [arange(3, 4, dtype="float64"), operand(view, "float64")],
        values((3, 4), "f8"),
    )
    w, y = (T(array, stop_gradient=False) for array in arrays)
    base = w * 1
    write(op, base[view], y)
    base.backward(T(weights))

    def expected(by):
        return finite_differences(lambda *a: written(op, view, *a), arrays, by, weights, 2**-16)

    np.testing.assert_allclose(w.grad.numpy(), expected(0), 1e-6)
    if op in ("fill_", "zero_", "scale_", "set_value"):
        assert y.grad is None
    else:
        np.testing.assert_allclose(y.grad.numpy(), expected(1), 1e-6)


@pytest.mark.parametrize("op", ["add_", "copy_", "set_value"])
@pytest.mark.parametrize("source", [np.s_[:-1], np.s_[:0:-1]], ids=["shifted", "reversed"])
def test_an_overlapping_operand_acts_as_if_copied(write, op, source):
    array = arange(40)
    x = T(array)
    write(op, x[1:], x[source])
    assert_same(x.numpy(), written(op, np.s_[1:], array, array[source]))


@pytest.mark.parametrize("op", ["copy_", "set_value"])
def test_a_dense_tensor_takes_a_view(write, op):
    x = paddle.zeros([3])
    write(op, x, T(arange(3, 4))[:, 1])
    assert x.tolist() == [1, 5, 9]
    assert x.is_contiguous()


@pytest.mark.parametrize("op", ["copy_", "set_value", "fill_"])
def test_a_parameter_can_be_initialised_through_a_view(patched, op):
    w = T(arange(2, 3), stop_gradient=False)
    getattr(w[:, 1], op)(*WRITES[op][1](T([7.0, 7.0])))
    assert w.tolist() == [[0, 7, 2], [3, 7, 5]]
    assert w.is_leaf


@pytest.mark.parametrize("op", ["copy_", "set_value"])
@pytest.mark.parametrize("whole", [lambda h: h, lambda h: h.reshape([3, 2])], ids=["base", "view"])
def test_gradients_pass_straight_through_a_whole_tensor(patched, op, whole):
    w = T(arange(2, 3), stop_gradient=False)
    h = whole(w * 1)
    source = T(arange(*h.shape[::-1]), stop_gradient=False)
    getattr(h, op)(*WRITES[op][1](source.T))
    (h * 2).sum().backward()
    assert (h.tolist(), w.grad.tolist()) == (source.numpy().T.tolist(), [[2] * 3] * 2)
    assert source.grad is None


@pytest.mark.parametrize("op", ["copy_", "set_value"])
def test_a_harmless_load_between_the_passes_is_allowed(write, op):
    x, weight = (T(arange(2, 2), stop_gradient=False) for _ in range(2))
    buffer = T(arange(2, 2))
    loss = (x * buffer[0]).sum() + (x * weight).sum()
    write(op, buffer[1], T([8.0, 9.0]))
    write(op, weight, T(arange(2, 2).T.copy()).T)
    loss.backward()
    assert (x.grad.tolist(), buffer.tolist()) == ([[0, 2], [2, 4]], [[0, 1], [8, 9]])


@pytest.mark.parametrize("op", ["copy_", "set_value"])
@pytest.mark.parametrize("saved", [lambda x: x, lambda x: x[1], lambda x: x.detach()[1]])
def test_a_load_that_spoils_a_saved_tensor_fails_the_backward_pass(write, op, saved):
    x, buffer = T(arange(2, 2), stop_gradient=False), T(arange(2, 2))
    loss = (x * saved(buffer)).sum()
    write(op, buffer[1], T([8.0, 9.0]))
    with pytest.raises(RuntimeError, match=r"test_in_place\.py"):
        loss.backward()


def test_set_value_takes_an_array(patched):
    x = T(arange(2, 3))
    x[:, 1].set_value(np.float32([8, 9]))
    assert x.tolist() == [[0, 8, 2], [3, 9, 5]]


def test_dense_tensors_stay_with_stock(patched):
    x = paddle.ones([3])
    for op, (_, arguments) in WRITES.items():
        getattr(x, op)(*arguments(paddle.ones([3])))
    assert not so.patch_report().served


def test_arithmetic_refuses_to_truncate():
    x = paddle.arange(3)
    for call in lambda: so.add_(x, 0.5), lambda: so.divide_(x, 2), lambda: so.add_(x, T([0.5])):
        with pytest.raises(TypeError, match="int64"):
            call()
    assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize("in_graph", [False, True])
def test_complex_divisors_of_any_size(in_graph):
    def divide(x, y):
        return so.divide_(x + x, y)

    x = np.array([21, 1e38, 1e-30, 1 + 0.5j, 3 - 2j], "complex64")
    y = np.array([np.inf, 2e38, 1e-30j, 1e30j, 1 + 2j], "complex64")
    run = paddle.jit.to_static(divide, full_graph=True) if in_graph else divide
    expected = [0, 1, -2j, 1e-30 - 2e-30j, -0.4 - 3.2j]
    np.testing.assert_allclose(run(T(x), T(y)).numpy(), expected, rtol=1e-6)


def test_the_gradient_of_a_complex_division():
    x, y = (T(np.array([each]), stop_gradient=False) for each in (3 - 2j, 4 + 8j))
    paddle.real(so.divide_(x.clone(), y)).backward()
    np.testing.assert_allclose(x.grad.numpy(), np.conj(1 / (4 + 8j)))
    np.testing.assert_allclose(y.grad.numpy(), np.conj(-(3 - 2j) / (4 + 8j) ** 2))


def test_in_a_graph_later_uses_see_the_write():
    def body(x):
        y = x * 1
        so.add_(y, x)
        so.index_fill_(y, [0], 0, 9.0)
        return y * 1

    assert paddle.jit.to_static(body, full_graph=True)(T([1.0, 2.0])).tolist() == [9, 4]


def test_a_uint8_index_is_refused(patched):
    x, index = paddle.arange(3), T([1, 1, 0], "uint8")

    @paddle.jit.to_static(full_graph=True)
    def in_graph(x, index):
        return so.getitem(x, index)

    for call in paddle.Tensor.__getitem__, lambda x, i: so.setitem(x, i, 0), in_graph:
        with pytest.raises(TypeError, match=r"astype\('int64'\) or astype\('bool'\)"):
            call(x, index)
    assert x.tolist() == [0, 1, 2]


def test_a_graph_writes_complex_constants(patched):
    def body(x):
        y = x.clone()
        y[:1] = 1 + 2j
        y[2:] = np.array([5j], "complex64")
        return y

    x = T([3j, 4j, 0], "complex64")
    assert paddle.jit.to_static(body, full_graph=True)(x).tolist() == [1 + 2j, 4j, 5j]
