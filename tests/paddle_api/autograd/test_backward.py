"""The eager ops as nodes of Paddle's autograd graph."""

import gc
import weakref

import paddle
import pytest

import paddle_safeops as so

T = paddle.to_tensor


def trainable(values=(1.0, 2.0, 3.0), dtype="float32"):
    return T(list(values), dtype, stop_gradient=False)


def written(x):
    return so.setitem(x * 1, 0, so.getitem(x, 2))


USES = [
    (lambda x: so.getitem(x, 1), [0, 1, 0]),
    (lambda x: so.getitem(x, [1, 1]), [0, 2, 0]),
    (lambda x: so.slice(x, [0], [1], [3]), [0, 1, 1]),
    (lambda x: so.reduce_read(x), [1, 1, 1]),
    (written, [0, 1, 2]),
]


@pytest.mark.parametrize(("use", "gradient"), USES)
def test_two_passes_over_one_graph(use, gradient):
    x = trainable()
    total = use(x).sum()
    total.backward(retain_graph=True)
    total.backward()
    assert (x.grad / 2).tolist() == gradient


@pytest.mark.parametrize(("use", "gradient"), USES)
def test_hook_on_a_result_changes_the_gradient(use, gradient):
    x = trainable()
    y = use(x)
    y.register_hook(lambda grad: 3 * grad)
    y.sum().backward()
    assert (x.grad / 3).tolist() == gradient


def test_gradient_penalty():
    x = trainable()
    total = (so.getitem(x, slice(1, None)) ** 2).sum()
    (slope,) = paddle.grad(total, x, create_graph=True)
    (total + (slope**2).sum()).backward()
    assert x.grad.tolist() == [0, 20, 30]


def test_hessian():
    x = trainable()
    total = so.getitem(x, 0) ** 3 + (so.getitem(x, slice(1, None)) ** 3).sum()
    assert paddle.autograd.hessian(total, x)[:].tolist() == [[6, 0, 0], [0, 12, 0], [0, 0, 18]]


def test_value_of_another_dtype():
    value = trainable([2.0], "float64")
    total = (so.setitem(paddle.zeros([3]), slice(2), value) ** 2).sum()
    (slope,) = paddle.grad(total, value, create_graph=True)
    assert (slope.dtype, slope.tolist()) == (paddle.float64, [8])
    assert paddle.grad(slope, value)[0].tolist() == [4]


@pytest.mark.parametrize("index", [0, slice(2)])
def test_missing_gradient_counts_as_zero(index):
    class Ignore(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            return paddle.Tensor()

    x = trainable()
    (Ignore.apply(so.getitem(x, index)).sum() + x.sum()).backward()
    assert x.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("rank", [7, 8, 9])
def test_highest_ranks(rank, dtype):
    x = trainable(dtype=dtype)
    so.getitem(x, (*[None] * (rank - 1), slice(2))).backward()
    assert x.grad.tolist() == [1, 1, 0]


def test_empty_result_of_an_empty_result():
    x = trainable()
    (so.getitem(so.getitem(x, slice(0)), slice(None)) * 2).backward()
    assert x.grad.tolist() == [0, 0, 0]


def test_graph_is_freed_with_its_result():
    def hook(grad):
        return grad

    x, alive = trainable(), weakref.ref(hook)
    gc.disable()
    try:
        inner = x * 1
        inner.register_hook(hook)
        y = so.getitem(inner, [0, 1])
        del hook, inner
        y.sum().backward()
        assert alive() is not None
        del y
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "complex64"])
def test_write_with_two_gradients(dtype):
    x, value = (paddle.ones([size]).astype(dtype) for size in (3, 2))
    x.stop_gradient = value.stop_gradient = False
    so.setitem(so.getitem(x, [0, 1, 2]), slice(2), value).backward()
    assert x.grad.astype("complex64" if "complex" in dtype else "float32").tolist() == [0, 0, 1]
    assert value.grad.shape == [2]
