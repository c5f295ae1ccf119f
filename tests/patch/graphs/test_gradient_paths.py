"""Gradients pass through graphs where stock's fail, or stop without a word."""

import sys

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

from paddle_safeops._versions import paddle_is_before

pytestmark = pytest.mark.usefixtures("patched")
needs_pir = pytest.mark.skipif(paddle_is_before(3, 0), reason="2.6 differentiates loops itself")
traces = pytest.mark.skipif(
    paddle_is_before(3, 0) and sys.version_info >= (3, 12), reason="it has no bytecode tracer"
)
MODES = [pytest.param(True, id="full"), pytest.param(False, id="bytecode", marks=traces)]
SPECS = [InputSpec([None, 3]), InputSpec([], "int64")]


@pytest.fixture(autouse=True)
def _no_graph_is_too_small(monkeypatch):
    monkeypatch.setenv("MIN_GRAPH_SIZE", "0")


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


def compiled_like_eager(model, specs=None, full_graph=True):
    due = outcome(model)
    graph = paddle.jit.to_static(model, specs, full_graph=full_graph)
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


@needs_pir
def test_a_call_that_runs_eagerly_takes_arrays_too():
    model, x = Recurrent(), np.ones([2, 3], "float32")
    due = model(paddle.to_tensor(x), 2).item()
    assert paddle.jit.to_static(model, full_graph=True)(x, np.array(2)).item() == due


@pytest.mark.parametrize(
    ("specs", "full_graph"), [(None, True), (SPECS, True), pytest.param(None, False, marks=traces)]
)
def test_a_model_in_eval_mode_passes_gradients_to_its_inputs(specs, full_graph):
    model = Frozen()
    model.eval()
    compiled_like_eager(model, specs, full_graph)


@needs_pir
def test_so_does_a_loaded_one_unless_it_has_a_loop(tmp_path):
    def input_gradient(model):
        x = paddle.ones([2, 3])
        x.stop_gradient = False
        model(x, paddle.to_tensor(2)).backward()
        return x.grad.numpy()

    frozen, collecting = Frozen(), Collecting()
    frozen.eval()
    due = input_gradient(frozen)
    for name, model in ("frozen", frozen), ("collecting", collecting):
        paddle.jit.save(model, str(tmp_path / name), SPECS)
    np.testing.assert_allclose(input_gradient(paddle.jit.load(str(tmp_path / "frozen"))), due, 1e-5)
    with pytest.raises((NotImplementedError, OSError), match="cannot differentiate the loop"):
        input_gradient(paddle.jit.load(str(tmp_path / "collecting")))


@pytest.mark.parametrize("full_graph", MODES)
def test_parameters_that_thaw_get_gradients(full_graph):
    model, x, n = Frozen(), paddle.arange(6.0).reshape([2, 3]), paddle.to_tensor(2)
    model.dropout.p = 0.0
    model(x, n).backward()
    due = model.norm.weight.grad.numpy()
    model.clear_gradients()
    graph = paddle.jit.to_static(model, full_graph=full_graph)
    for is_frozen in True, False:
        model.norm.weight.stop_gradient = model.norm.bias.stop_gradient = is_frozen
        graph(x, n).backward()
    np.testing.assert_allclose(model.norm.weight.grad.numpy(), due, 1e-5)


@pytest.mark.parametrize("full_graph", MODES)
def test_layers_that_give_their_input_or_a_view_of_it(full_graph):
    model = Frozen()
    model.dropout = paddle.nn.Sequential(
        paddle.nn.Identity(), paddle.nn.Dropout(0.0), paddle.nn.Flatten(0), paddle.nn.Tanh()
    )
    model.eval()
    compiled_like_eager(model, None, full_graph)


@needs_pir
def test_inference_goes_on_where_no_backward_pass_can_be_built():
    def force(x):
        return paddle.grad(paddle.cumprod(x, 0).sum(), x)[0]

    graph, x = paddle.jit.to_static(force, full_graph=True), paddle.to_tensor([2.0, 3.0])
    graph.eval()
    x.stop_gradient = False
    for _ in range(2):
        assert graph(x).tolist() == [4, 2]
    with pytest.raises((NotImplementedError, OSError), match="cannot differentiate this graph"):
        graph(x).sum().backward()
