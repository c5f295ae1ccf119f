"""Scripts that work on stock, and that following views could easily break."""

import numpy as np
import paddle
import pytest
from paddle.distributed.fleet.utils import recompute

import paddle_safeops as so

pytestmark = pytest.mark.usefixtures("patched")


def W(*shape):
    values = np.arange(1, 1 + np.prod(shape), dtype="float32").reshape(shape)
    return paddle.to_tensor(values, stop_gradient=False)


class Square(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensor()[0] * grad


def test_pylayer_under_saved_tensors_hooks():
    w = W(3)
    with paddle.autograd.saved_tensors_hooks(lambda x: x.numpy(), paddle.to_tensor):
        y = Square.apply(w)
    y.sum().backward()
    assert w.grad.tolist() == [2, 4, 6]


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("columns", [0, slice(2), slice(2, None), slice(0, 1)])
def test_columns_are_read_and_then_written(rows, columns):
    """Stock's ops save a copy of a column, even that of a single row."""
    w = W(rows, 4)
    y = w * 1
    y[:, columns] = y[:, columns].clip(0, 1.5)
    y.sum().backward()
    expected = np.ones([rows, 4])
    expected[:, columns] = w.numpy()[:, columns] < 1.5
    assert w.grad.tolist() == expected.tolist()


@pytest.mark.parametrize("index", [None, (0, None), (..., None), (None, slice(1), None)])
def test_new_axes_leave_a_tensor_contiguous(index):
    assert paddle.ones([2, 3])[index].is_contiguous()


@pytest.mark.parametrize("written", ["base", "subview"])
def test_hooks_on_a_view_outlive_a_write(written):
    w = W(4)
    y = w * 1
    view = y.reshape([2, 2])
    view.register_hook(lambda grad: -grad)
    view.retain_grads()
    (y if written == "base" else view[0])[0] = 0.0
    view.sum().backward()
    assert w.grad.tolist() == [0, -1, -1, -1]
    assert view.grad.tolist() == [[-1 if written == "base" else 0, -1], [-1, -1]]


def test_grad_by_a_base_whose_reshape_was_written():
    y = W(4) * 1
    view = y.reshape([2, 2])
    view[0] = 0.0
    assert paddle.grad((view * view).sum(), y)[0].tolist() == [0, 0, 6, 8]


# Buffers that outlive a step


@pytest.mark.parametrize(
    ("read", "write"),
    [(lambda x, i: x[i], lambda x, i, v: x.__setitem__(i, v)), (so.getitem, so.setitem)],
    ids=["patched", "by name"],
)
@pytest.mark.parametrize("rows", [lambda step: step, lambda step: 0], ids=["apart", "the same"])
def test_batches_of_one_array_are_written_to(read, write, rows):
    if read is so.getitem:
        so.unpatch()
    w, data = W(2), paddle.ones([3, 2, 2])
    for step in range(3):
        batch = read(data, rows(step))
        write(batch, 0, w * w)
        batch.sum().backward()
    assert w.grad.tolist() == [6, 12]


@pytest.mark.parametrize("writes_before_backward", [False, True])
def test_memory_bank(writes_before_backward):
    w, bank = W(2), paddle.zeros([3, 2])
    for step in range(3):
        features = w * w
        loss = (features * bank.clone()).sum()
        if writes_before_backward:
            bank[step][:] = features
        loss.backward()
        if not writes_before_backward:
            bank[step][:] = features
        assert bank.stop_gradient
    assert w.grad.tolist() == [6, 48]  # the bank is a constant, of 0, 1 and 2 rows of w * w


def test_buffer_keeps_its_history_through_an_unrelated_backward_pass():
    generator, critic, fake = W(2), W(1), paddle.zeros([2, 2])
    fake[0][:] = generator * 3
    (critic * fake.detach()).sum().backward()
    fake.sum().backward()
    assert generator.grad.tolist() == [3, 3]


def test_batches_are_made_leaves_in_turn():
    data = paddle.ones([4, 2])
    for start in 0, 2:
        batch = data[start : start + 2]
        batch.stop_gradient = False
        (batch * batch).sum().backward()
        grad = batch.grad
        assert grad.tolist() == [[2, 2], [2, 2]]
        batch.stop_gradient = True
        batch[:] = batch + grad.sign()
    assert (data.stop_gradient, data.tolist()) == (True, [[2, 2]] * 4)


def test_row_of_a_leaf_takes_a_step_along_its_gradient():
    x = W(2, 2)
    (x * x).sum().backward()
    x[0].subtract_(0.25 * x.grad[0])
    assert (x.is_leaf, x.tolist()) == (True, [[0.5, 1], [3, 4]])


def test_row_of_a_buffer_that_is_set_passes_no_gradient():
    first, second, buffer = W(2), W(2), paddle.zeros([2, 2])
    buffer[0][:], buffer[1][:] = first * 1, second * 1
    buffer[0].set_value(paddle.zeros([2]))
    buffer.sum().backward()
    assert (first.grad.tolist(), second.grad.tolist()) == ([0, 0], [1, 1])


def test_frozen_parameter_stays_a_leaf():
    weight = paddle.nn.Linear(2, 2).weight
    weight.stop_gradient = True
    weight[0][:] = W(2) * 1
    weight.stop_gradient = False
    weight.sum().backward()
    assert weight.grad.tolist() == [[1, 1], [1, 1]]


def test_recompute_writes_to_a_view_of_its_input():
    def block(x):
        flat = x.reshape([4])
        flat[:2] = flat[2:] * 2
        return flat + x.flatten()

    w = W(2, 2)
    recompute(block, w * 1).sum().backward()
    assert w.grad.tolist() == [[0, 0], [6, 6]]


# Stock's in-place ops


@pytest.mark.parametrize(
    ("code", "gradient"),
    [
        ("y[0].scale_(3.); result = y", [[3, 3], [1, 1]]),
        ("y[:, 0].zero_(); result = y", [[0, 1], [0, 1]]),
        ("y[0].add_(y[1]); result = y", [[1, 1], [2, 2]]),
        ("result = y[0]; y.scale_(3.)", [[3, 3], [0, 0]]),
        ("result = y[0]; y[:, 0].scale_(3.); y.scale_(2.)", [[6, 2], [0, 0]]),
        ("row = y[0]; row.scale_(3.); y[1] = 0.; result = y", [[3, 3], [0, 0]]),
        ("v = y.reshape([4]); v.unsqueeze_(0); y.add_(w); y[0] = 0.; result = v", [[0, 0], [2, 2]]),
        ("row = y[0]; y.reshape_([4]); row[0] = 0.; result = y", [[0, 1], [1, 1]]),
    ],
)
def test_in_place_ops_reach_the_family(code, gradient):
    w = W(2, 2)
    names = {"w": w, "y": w * 1}
    exec(code, names)
    names["result"].sum().backward()
    assert w.grad.tolist() == gradient
