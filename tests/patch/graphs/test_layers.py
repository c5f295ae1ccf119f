"""Layers and containers as models use them give eager mode's results under to_static."""

import numpy as np
import paddle
import pytest
from paddle import nn

pytestmark = pytest.mark.usefixtures("patched")


def full(function):
    return paddle.jit.to_static(function, full_graph=True)


def ramp(*shape):
    return paddle.arange(np.prod(shape), dtype="float32").reshape(shape) / 8


def test_the_cache_of_multi_head_attention():
    attention = nn.MultiHeadAttention(4, 2)
    attention.eval()

    def decode():
        cache = attention.Cache(ramp(1, 2, 1, 2), ramp(1, 2, 1, 2))
        for step in range(2):
            x = ramp(1, 1, 4) + step
            y, cache = attention(x, x, x, None, cache)
        return y, cache.k

    due = decode()
    full(attention)
    for got, wanted in zip(decode(), due):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), 1e-5, 1e-6, strict=True)


class Base(nn.Layer):
    def __init__(self):
        super().__init__()
        self.student, self.teacher, self.norm = nn.Linear(4, 4), nn.Linear(4, 4), nn.BatchNorm1D(4)
        self.teacher.weight.stop_gradient = True
        self.register_buffer("total", paddle.zeros([4]))


class ClearsARow(Base):
    def forward(self, x):
        with paddle.no_grad():
            self.student.weight[0] = 0.0
        return self.student(x)


class UpdatesATeacher(Base):
    def forward(self, x):
        with paddle.no_grad():
            paddle.assign((self.teacher.weight + self.student.weight) / 2, self.teacher.weight)
        return self.student(x) - self.teacher(x)


class ViewsAStatistic(Base):
    def forward(self, x):
        mean = self.norm._mean.reshape([1, 4])
        return self.norm(self.student(x)) + mean


class SetsABuffer(Base):
    def forward(self, x):
        self.total.set_value(self.total + x[0])
        return self.student(x) + self.total


@pytest.mark.parametrize("kind", [ClearsARow, UpdatesATeacher, ViewsAStatistic, SetsABuffer])
def test_training_steps(kind):
    def train(prepare):
        paddle.seed(0)
        model = prepare(kind())
        optimizer = paddle.optimizer.SGD(0.01, parameters=model.student.parameters())
        for _ in range(3):
            (y := model(ramp(3, 4))).square().sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        return [x.numpy() for x in (y, *model.state_dict().values())]

    for got, due in zip(train(full), train(lambda model: model)):
        np.testing.assert_allclose(got, due, 1e-4, 1e-5)


def reverses_its_list(features):
    features[0][:, 0] = 0.0
    features.reverse()
    return features[0] * 2 + features[1]


def pops_its_dict(batch):
    x = batch.pop("x")
    x[:, 0] = 0.0
    return x * 2 + batch["y"]


@pytest.mark.parametrize(
    ("function", "pack"),
    [(reverses_its_list, lambda x, y: [x, y]), (pops_its_dict, lambda x, y: {"x": x, "y": y})],
)
def test_a_function_that_changes_its_container(function, pack):
    def outcome(call):
        x, y = ramp(2, 2), ramp(2, 2) + 1
        return [each.tolist() for each in (call(pack(x, y)), x, y)]

    assert outcome(full(function)) == outcome(function)


def collects_rows(x):
    h, rows = paddle.zeros([2]), []
    for i in range(paddle.shape(x)[0]):
        h = h + x[i]
        h[0] = 0.0
        rows.append(h)
    return paddle.stack(rows)


def clips_in_an_expression(x):
    y = x * 8
    z = y.clip_(0, 1) if x.sum() > 0 else y * 3
    return y + z


@pytest.mark.parametrize("function", [collects_rows, clips_in_an_expression])
def test_writes_that_a_graph_follows(function):
    assert full(function)(ramp(3, 2)).tolist() == function(ramp(3, 2)).tolist()


def writes_to_an_entry(x):
    rows = []
    for i in range(paddle.shape(x)[0]):
        rows.append(x[i] * 2)
    rows[0][0] = 7.0
    return paddle.stack(rows)


def writes_to_what_it_has_appended(x):
    h, rows = paddle.zeros([2]), []
    for i in range(paddle.shape(x)[0]):
        h.add_(x[i])
        rows.append(h)
    return paddle.stack(rows)


def writes_to_a_keyword_argument(x, *, cache):
    cache[0] = 1.0
    return x * 2


@pytest.mark.parametrize("function", [writes_to_an_entry, writes_to_what_it_has_appended])
def test_a_write_that_a_list_would_miss_is_refused(function):
    with pytest.raises(NotImplementedError, match=r"the write at .*test_layers.py, line"):
        full(function)(ramp(3, 2))


def test_a_write_to_a_keyword_only_argument_is_refused():
    with pytest.raises(NotImplementedError, match="keyword-only"):
        full(writes_to_a_keyword_argument)(ramp(2), cache=ramp(2))
