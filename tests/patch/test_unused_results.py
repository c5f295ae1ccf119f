"""A backward pass through only some of an op's results, which crashes stock."""

import numpy as np
import paddle
import pytest
from paddle import linalg

from support.differences import finite_differences

pytestmark = pytest.mark.usefixtures("patched")
X = np.array([[4.0, 1.0, 0.5], [1.5, 3.0, 0.25], [0.5, 1.0, 1.0]])
CALLS = {
    "meshgrid": lambda x: paddle.meshgrid(x[0], x[1, :2])[0],
    "unstack": lambda x: paddle.unstack(x)[1],
    "broadcast_tensors": lambda x: paddle.broadcast_tensors([x[:1], x])[0],
    "q": lambda x: linalg.qr(x)[0],
    "r": lambda x: linalg.qr(x)[1],
    "lu_unpack": lambda x: linalg.lu_unpack(*linalg.lu(x))[1],
    "eig": lambda x: linalg.eig(x)[0].real(),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_gradient_is_that_of_the_used_result(call):
    paddle.set_device("cpu")
    x = paddle.to_tensor(X, stop_gradient=False)
    y = call(x)
    weights = np.arange(1.0, 1 + np.prod(y.shape)).reshape(y.shape)
    y.backward(paddle.to_tensor(weights))
    due = finite_differences(lambda a: call(paddle.to_tensor(a)).numpy(), [X], 0, weights)
    np.testing.assert_allclose(x.grad.numpy(), due, 1e-4, 1e-4)
