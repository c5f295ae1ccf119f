"""Gradients pass through graphs where stock's fail, or stop without a word."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

from paddle_safeops._versions import paddle_is_before

pytestmark = pytest.mark.usefixtures("patched")
needs_pir = pytest.mark.skipif(paddle_is_before(3, 0), reason="2.6 differentiates loops itself")


class Recurrent(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = paddle.nn.Linear(3, 3)
        self.eager_calls = []

    def forward(self, x, n):
        self.eager_calls.append(paddle.in_dynamic_mode())
        for _ in range(n):
            x = paddle.tanh(self.linear(x))
        return x.sum()


class Collecting(Recurrent):
    def forward(self, x, n):
        steps = []
        for step in range(n):
            steps.append(self.linear(x[step]))
        return paddle.stack(steps).square().sum()


class Counting(Recurrent):
    def forward(self, x, n):
        self.eager_calls.append(paddle.in_dynamic_mode())
        total = paddle.zeros([3])
        for step in range(n):
            total = total + x[step].detach()
        return (self.linear(x) * total).sum()


class Frozen(Recurrent):
    def __init__(self):
        super().__init__()
        self.norm, self.dropout = paddle.nn.BatchNorm1D(3), paddle.nn.Dropout()

    def forward(self, x, n):
        return self.dropout(self.norm(self.linear(x))).square().sum() * n.astype("float32")


def outcome(model):
    x = paddle.arange(6, dtype="float32").reshape([2, 3]) / 6
    x.stop_gradient = False
    model.clear_gradients()
    loss = model(x, paddle.to_tensor(2))
    (loss + x.sum()).backward()
    tensors = loss, x.grad, model.linear.weight.grad, *model.buffers(), *model.parameters()
    return np.concatenate([each.numpy().ravel() for each in tensors])


def compiled_like_eager(model, specs=None):
    due = outcome(model)
    graph = paddle.jit.to_static(model, specs, full_graph=True)
    for _ in range(2):
        model.eager_calls.clear()
        np.testing.assert_allclose(outcome(graph), due, 1e-5)
    return graph


@needs_pir
@pytest.mark.parametrize("kind", [Recurrent, Collecting])
def test_a_loop_on_a_tensor(kind):
    compiled_like_eager(kind())


@needs_pir
def test_a_loop_that_no_gradient_passes_stays_in_the_graph():
    assert compiled_like_eager(Counting()).eager_calls == []
    model = compiled_like_eager(Recurrent())
    model.eager_calls.clear()
    with paddle.no_grad():
        model(paddle.ones([2, 3]), paddle.to_tensor(2))
    assert True not in model.eager_calls


@pytest.mark.parametrize("specs", [None, [InputSpec([None, 3]), InputSpec([], "int64")]])
def test_a_model_in_eval_mode_passes_gradients_to_its_inputs(specs):
    model = Frozen()
    model.eval()
    compiled_like_eager(model, specs)
