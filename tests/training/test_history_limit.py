"""A buffer that is written through views keeps only so much of the graphs behind its values."""

import weakref

import numpy as np
import paddle
import pytest

pytestmark = pytest.mark.usefixtures("patched")

#: Of a tensor of 32 MiB, so that eight or nine reach the limit.
SIZE = 1 << 23
STEPS = 40


class Witness(paddle.autograd.PyLayer):
    """Lives as long as its graph does."""

    @staticmethod
    def forward(ctx, x, living):
        ctx.large = paddle.empty([SIZE])
        living.add(ctx.large)
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return grad


class Model:
    def __init__(self):
        self.weight = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
        self.graphs = weakref.WeakSet()

    def __call__(self, x=None):
        return Witness.apply((self.weight if x is None else x) * 1, self.graphs)


def log(buffer, rows, step, value):
    buffer[step][:] = value


def ring(buffer, rows, step, value):
    buffer[step % 2][:] = value


def old_views(buffer, rows, step, value):
    rows[step][:] = value


def moving_average(buffer, rows, step, value):
    buffer[0][:] = 0.5 * buffer[0] + 0.5 * value


def in_place(buffer, rows, step, value):
    buffer[step].add_(value)


@pytest.mark.parametrize("write", [log, ring, old_views, moving_average, in_place])
def test_memory_stays_bounded(write):
    model, buffer = Model(), paddle.zeros([STEPS, 2])
    rows, sums, most = list(buffer), [], 0
    for step in range(STEPS):
        write(buffer, rows, step, model())
        sums.append(buffer.sum())
        most = max(most, len(model.graphs))
    assert 4 < most <= 14
    np.testing.assert_allclose(buffer[0].numpy(), [1, 2], rtol=1e-6)


def test_several_logs_of_one_result_share_the_limit():
    model, buffers, most = Model(), [paddle.zeros([STEPS, 2]) for _ in range(9)], 0
    for step in range(STEPS):
        value = model()
        for buffer in buffers:
            log(buffer, None, step, value)
        most = max(most, len(model.graphs))
    assert most <= 14


@pytest.mark.parametrize("differentiate", [paddle.grad, lambda loss, weight: loss.backward()])
def test_gradient_of_a_freed_write_names_the_line(differentiate):
    model, buffer = Model(), paddle.zeros([STEPS, 2])
    for step in range(STEPS):
        log(buffer, None, step, model())
    line = log.__code__.co_firstlineno + 1
    with pytest.raises(RuntimeError, match=rf"test_history_limit.py:{line} .*detach\(\)"):
        differentiate(buffer.sum(), model.weight)


def test_gradient_that_only_freed_writes_would_give_is_refused():
    old, model, buffer = Model(), Model(), paddle.zeros([STEPS, 2])
    for step in range(STEPS):
        log(buffer, None, step, model() if step else old())
    with pytest.raises(RuntimeError, match="more history"):
        paddle.grad(buffer.sum(), old.weight, allow_unused=True)
    x = paddle.to_tensor([1.0, 1.0], stop_gradient=False)
    assert paddle.grad((buffer[3] * x).sum(), x)[0].tolist() == [1, 2]


def test_overwritten_values_are_not_missed():
    model, buffer = Model(), paddle.zeros([2, 2])
    for step in range(STEPS):
        ring(buffer, None, step, model())
    buffer.sum().backward()
    assert model.weight.grad.tolist() == [2, 2]


def test_graph_that_lives_anyway_is_kept():
    model, buffer, state = Model(), paddle.zeros([STEPS, 2]), None
    for step in range(STEPS):
        state = model(state)
        buffer[step][:] = state
    buffer.sum().backward()
    assert model.weight.grad.tolist() == [STEPS] * 2


def test_writes_to_the_buffer_itself_have_no_limit():
    model, buffer = Model(), paddle.zeros([STEPS, 2])
    buffer[0][:] = model()
    for step in range(1, STEPS):
        buffer[step] = model()
    buffer.sum().backward()
    assert model.weight.grad.tolist() == [STEPS] * 2
