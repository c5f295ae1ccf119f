"""What only the hook route can get wrong, and what it does at its limits. A child runs these."""

import threading
import weakref
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._doctor.environment import describe
from support.cases_in_child import report

T = paddle.to_tensor


def trainable(*shape):
    return T(np.ones(shape, "float32"), stop_gradient=False)


def route_is_hooks():
    assert "safeops" not in so.getitem(trainable(3), 0).grad_fn.name()
    route = describe(built=True)["autograd"]
    assert route.startswith("hooks")
    assert route.endswith("since PADDLE_SAFEOPS_AUTOGRAD is set")


def gradient_of_the_wrong_shape_raises():
    w = trainable(4)
    for index, shape in (np.s_[1:], [2]), (np.s_[1:], [1]), (np.s_[1:], []), (0, [2]):
        with pytest.raises(OSError, match=r"ValueError: .*must have shape"):
            paddle.grad(so.getitem(w, index), w, paddle.ones(shape))
    assert paddle.grad(so.getitem(w, np.s_[1:]), w, T([1.0, 2.0, 3.0]))[0].tolist() == [0, 1, 2, 3]


def gradient_can_be_retained_again_after_a_write():
    y = trainable(3) * 1
    y.retain_grads()
    so.setitem(y, 0, 0.0)
    y.retain_grads()
    (y * T([1.0, 2.0, 3.0])).sum().backward()
    assert y.grad.tolist() == [1, 2, 3]


def sparse_gradient_becomes_dense():
    w = trainable(4, 1)
    table = so.getitem(w, np.s_[::-1])
    paddle.nn.functional.embedding(T([2, 0, 2]), table, sparse=True).sum().backward()
    assert w.grad.tolist() == [[0], [2], [0], [1]]


def second_order_in_half_and_complex():
    for dtype in "float16", "complex64":
        x = T(np.zeros((2, 3), dtype), stop_gradient=False)
        grad = T(np.array([1, 2], dtype), stop_gradient=False)
        (slope,) = paddle.grad(so.getitem(x, np.s_[:, 1]), x, grad, create_graph=True)
        assert slope.numpy().tolist() == [[0, 1, 0], [0, 2, 0]]
        change = T(np.arange(6).reshape(2, 3).astype(dtype))
        assert paddle.grad(slope, grad, change)[0].numpy().tolist() == [1, 4]


def empty_input_gets_an_empty_gradient():
    for dtype in "float32", "float64":
        value = trainable(0, 3)
        (grad,) = paddle.grad(so.setitem(T(np.ones((2, 3), dtype)), np.s_[:0], value), value)
        assert (grad.shape, grad.dtype) == ([0, 3], paddle.float32)


def gradient_with_a_layout_tag_is_not_transposed():
    w, stored = trainable(2, 3, 3, 3), np.arange(54, dtype="float32").reshape(2, 3, 3, 3)
    grad = T(stored)
    grad.get_tensor()._set_layout("NHWC")
    so.getitem(w, np.s_[::-1]).backward(grad)
    assert w.grad.tolist() == stored[::-1].tolist()
    assert grad.get_tensor()._layout() == "NHWC"


def long_chain_is_freed():
    def hook(grad):
        return grad

    def free():
        chain.clear()
        so.getitem(w, 0)  # which frees what was parked

    w, alive = trainable(3), weakref.ref(hook)
    chain = [w * 1]
    chain[0].register_hook(hook)
    del hook
    for _ in range(6000):
        so.setitem(chain[0], 0, 0.0)
    threading.stack_size(512 << 10)  # which a chain this short would overflow
    thread = threading.Thread(target=free)
    thread.start()
    thread.join()
    assert alive() is None


CASES = {
    case.__name__: case
    for case in (
        route_is_hooks,
        gradient_of_the_wrong_shape_raises,
        gradient_can_be_retained_again_after_a_write,
        second_order_in_half_and_complex,
        empty_input_gets_an_empty_gradient,
        gradient_with_a_layout_tag_is_not_transposed,
        sparse_gradient_becomes_dense,
        long_chain_is_freed,
    )
}

if __name__ == "__main__":
    for name, case in CASES.items():
        report(name, case)
