"""The audit sees into to_static, and tries stock's graphs."""

import os

import numpy as np
import paddle
import pytest

import paddle_safeops as so

pytestmark = pytest.mark.usefixtures("on_cpu")
each_mode = pytest.mark.parametrize("full_graph", [True, False])


def found(report):
    return [(finding.op, finding.kind, finding.at.source) for finding in report.findings]


def columns(x):
    return x[None, :, paddle.to_tensor([0, 1])]


def loses_a_write(x):
    y = x * 2
    y[:, 1][0] = 1234.5
    return y


class Counting(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.dropout = paddle.nn.Linear(2, 2), paddle.nn.Dropout()
        self.register_buffer("calls", paddle.zeros([1]))

    def forward(self, x):
        self.calls.scale_(1.0, 1.0)
        return self.dropout(self.linear(x))


@each_mode
def test_a_line_inside_a_function(full_graph):
    with so.audit() as report:
        result = paddle.jit.to_static(columns, full_graph=full_graph)(paddle.ones([3, 4]))
    assert result.shape == [1, 3, 2]
    assert found(report) == [
        ("getitem", "wrong shape", "return x[None, :, paddle.to_tensor([0, 1])]")
    ]


@each_mode
@pytest.mark.parametrize("real_values", [False, True])
def test_a_graph_that_differs_from_eager_mode(full_graph, real_values):
    function = paddle.jit.to_static(loses_a_write, full_graph=full_graph)
    with so.audit(real_values=real_values) as report:
        for _ in range(3):
            assert function(np.ones([2, 2], "float32")).tolist() == [[2, 1234.5], [2, 2]]
    assert found(report) == [("to_static", "wrong value", "def loses_a_write(x):")]
    assert (report.findings[0].checked, report.findings[0].calls) == (1, 3)
    assert ("1234.5" in report.to_json()) == real_values


def test_a_layer_with_dropout_and_a_buffer():
    layer = paddle.jit.to_static(Counting(), full_graph=True)
    with so.audit() as report:
        layer(paddle.ones([1, 2]))
    assert (layer.calls.item(), layer.training) == (1, True)
    assert "the buffer calls differs" in report.findings[0].detail


@each_mode
def test_a_right_model_has_no_finding_and_can_be_saved(full_graph, tmp_path):
    layers = paddle.nn.Linear(2, 2), paddle.nn.BatchNorm1D(2), paddle.nn.Dropout()
    model, x = (
        paddle.jit.to_static(paddle.nn.Sequential(*layers), full_graph=full_graph),
        paddle.eye(2),
    )
    with so.audit() as report:
        model(x)
        paddle.jit.save(model, str(tmp_path / "model"))
    assert (report.findings, report.checked) == ([], 1)
    model.eval()
    np.testing.assert_allclose(paddle.jit.load(str(tmp_path / "model"))(x), model(x), 1e-5)


def crashes_as_a_graph(x):
    if not paddle.in_dynamic_mode():
        os.abort()
    return x + 1


def only_a_graph(x):
    if paddle.in_dynamic_mode():
        raise RuntimeError
    return x + 1


def test_a_graph_that_crashes():
    with so.audit() as report:
        assert paddle.jit.to_static(crashes_as_a_graph, full_graph=True)(paddle.ones([1])) == 2
    assert found(report) == [("to_static", "crash", "def crashes_as_a_graph(x):")]


def test_a_function_that_cannot_run_eagerly_stays_a_graph():
    with so.audit() as report:
        assert paddle.jit.to_static(only_a_graph, full_graph=True)(paddle.ones([1])) == 2
    assert report.unchecked == {"a to_static function that cannot run eagerly": 1}
