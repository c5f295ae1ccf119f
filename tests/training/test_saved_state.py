"""The backward pass changes no tensor that the user can see, nor sees the user's changes."""

import numpy as np
import paddle
import pytest

import paddle_safeops as so

T = paddle.to_tensor
WEIGHTS = [1.0, 2.0, 3.0, 4.0]


def each(name, **options):
    return pytest.mark.parametrize(name, list(options.values()), ids=list(options))


def trainable(values=(1.0, 1.0, 1.0, 1.0)):
    return T(list(values), stop_gradient=False)


def loss_of(y):
    """Its gradient is WEIGHTS, in a buffer of our own making. Only those are ever reused."""
    return (so.getitem(y, [0, 1, 2, 3]) * T(WEIGHTS)).sum()


# Reuse of the gradient's buffer

#: Each sets element 1 to a constant, which clears that element of the gradient.
each_write = each(
    "write",
    integer=lambda y: so.setitem(y, 1, 0.0),
    positions=lambda y: so.setitem(y, [1], 0.0),
    mask=lambda y: so.setitem(y, T([False, True, False, False]), 0.0),
    through_a_view=lambda y: so.setitem(so.getitem(y, slice(1, None)), 0, 0.0),
)


def written(w, write):
    y = w * 1
    write(y)
    return y


@each_write
def test_buffer_that_nothing_else_sees_is_reused(write):
    w, addresses = trainable(), []
    y = w * 1
    for _ in range(2):
        y.register_hook(lambda grad: addresses.append(grad.data_ptr()))
        write(y)
    y.register_hook(lambda grad: addresses.append(grad.data_ptr()))
    loss_of(y).backward()
    assert addresses == addresses[:1] * 3
    assert w.grad.tolist() == [1, 0, 3, 4]


@each_write
@each(
    "keep",
    itself=lambda grad: grad,
    detached=lambda grad: grad.detach(),
    our_view=lambda grad: so.getitem(grad, ...),
    stock_view=lambda grad: grad.reshape([2, 2]),
)
def test_gradient_that_a_hook_kept(write, keep):
    w, kept = trainable(), []
    y = written(w, write)
    y.register_hook(lambda grad: kept.append(keep(grad)))
    loss_of(y).backward()
    assert kept[0].numpy().ravel().tolist() == WEIGHTS
    assert w.grad.tolist() == [1, 0, 3, 4]


def stock_tensor():
    return T(WEIGHTS)


def earlier_gradient():
    w = trainable()
    return paddle.grad(loss_of(w), w)[0]


each_origin = each("make", stock_tensor=stock_tensor, earlier_gradient=earlier_gradient)


@each_write
@each_origin
def test_gradient_that_a_hook_returned(write, make):
    w, given = trainable(), make()
    y = written(w, write)
    y.register_hook(lambda grad: given)
    (loss_of(y) * 7).backward()
    assert (given.tolist(), w.grad.tolist()) == (WEIGHTS, [1, 0, 3, 4])


@each_write
def test_gradient_in_the_memory_of_an_array(write):
    paddle.set_device("cpu")
    w, array = trainable(), np.array(WEIGHTS, "float32")
    y = written(w, write)
    y.register_hook(lambda grad: paddle.Tensor(array, paddle.CPUPlace(), False, True))  # no copy
    loss_of(y).backward()
    assert (array.tolist(), w.grad.tolist()) == (WEIGHTS, [1, 0, 3, 4])


@each_write
def test_retained_gradient(write):
    w = trainable()
    y = written(w, write)
    y.retain_grads()
    loss_of(y).backward()
    assert (y.grad.tolist(), w.grad.tolist()) == (WEIGHTS, [1, 0, 3, 4])


@each_write
def test_gradient_that_grad_returns_on_the_way(write):
    w = trainable()
    y = written(w, write)
    by_y, by_w = paddle.grad(loss_of(y), [y, w])
    assert (by_y.tolist(), by_w.tolist()) == (WEIGHTS, [1, 0, 3, 4])


@each_write
@each_origin
def test_gradient_that_the_user_gave(write, make):
    w, given = trainable(), make()
    assert paddle.grad(written(w, write), w, given)[0].tolist() == [1, 0, 3, 4]
    assert given.tolist() == WEIGHTS
    written(w, write).backward(given)
    assert (given.tolist(), w.grad.tolist()) == (WEIGHTS, [1, 0, 3, 4])


class SharingSum(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, a, b):
        return a + b

    @staticmethod
    def backward(ctx, grad):
        return grad, grad


@each_write
@each("join", add=paddle.add, add_n=lambda *terms: paddle.add_n(terms), layer=SharingSum.apply)
@pytest.mark.parametrize("order", [1, -1])
def test_gradient_that_two_branches_share(write, join, order):
    w, other = trainable(), trainable()
    loss_of(join(*[written(w, write), so.setitem(other * 1, 2, 0.0)][::order])).backward()
    assert (w.grad.tolist(), other.grad.tolist()) == ([1, 0, 3, 4], [1, 2, 0, 4])

    w, leaf = trainable(), trainable()
    loss_of(join(*[written(w, write), leaf][::order])).backward()
    assert (w.grad.tolist(), leaf.grad.tolist()) == ([1, 0, 3, 4], WEIGHTS)


@each("index", slice=slice(1, 3), positions=[1, 2], everything=...)
def test_gradient_that_the_target_and_the_value_share(index):
    w, expected = trainable(), np.array(WEIGHTS)
    value = trainable(np.ones_like(expected[index]).tolist())
    loss_of(so.setitem(w * 1, index, value)).backward()
    assert value.grad.tolist() == expected[index].tolist()
    expected[index] = 0
    assert w.grad.tolist() == expected.tolist()


# Changes after the forward pass

#: Each selects elements 0 and 2, and would select 1 and 3 once changed.
each_index = each(
    "pair",
    positions=([0, 2], [1, 3]),
    mask=([True, False, True, False], [False, True, False, True]),
)


def changed_by_us(first, second):
    index = T(first)
    return index, lambda: so.setitem(index, ..., second)


def changed_by_stock(first, second):
    index = T(first)
    return index, lambda: paddle.assign(T(second), index)


def changed_through_its_base(first, second):
    base = T(np.repeat(first, 2))
    return so.getitem(base, np.s_[::2]), lambda: so.setitem(base, ..., np.repeat(second, 2))


def changed_array(first, second):
    index = np.array(first)
    return index, lambda: np.copyto(index, second)


each_change = each(
    "make",
    ours=changed_by_us,
    stock=changed_by_stock,
    base=changed_through_its_base,
    array=changed_array,
)


@each_index
@each_change
def test_index_of_a_read_changes(pair, make):
    w, (index, change) = trainable(), make(*pair)
    total = (so.getitem(w, index) * T([5.0, 7.0])).sum()
    change()
    assert index.tolist() == pair[1]
    total.backward()
    assert w.grad.tolist() == [5, 0, 7, 0]


@each_index
@each_change
@each("target", base=lambda y: y, view=lambda y: so.getitem(y, ...))
def test_index_of_a_write_changes(pair, make, target):
    w, value, (index, change) = trainable(), trainable([1.0, 1.0]), make(*pair)
    y = w * 1
    so.setitem(target(y), index, value)
    change()
    assert index.tolist() == pair[1]
    loss_of(y).backward()
    assert (w.grad.tolist(), value.grad.tolist()) == ([0, 2, 0, 4], [1, 3])


def test_integer_tensor_changes():
    w, index = trainable(), T(2)
    total = so.getitem(w, index) + so.getitem(w, slice(index)).sum() * 10
    so.setitem(index, ..., 3)
    total.backward()
    assert w.grad.tolist() == [10, 10, 1, 0]


def test_mask_of_masked_select_changes():
    w, mask = trainable(), T([True, False, True, False])
    total = (so.masked_select(w, mask) * T([5.0, 7.0])).sum()
    so.setitem(mask, ..., [False, True, False, True])
    total.backward()
    assert w.grad.tolist() == [5, 0, 7, 0]


each_overwrite = each(
    "overwrite",
    ours=lambda y: so.setitem(y, 1, 2.5),
    through_a_view=lambda y: so.setitem(so.getitem(y, slice(1, None)), 0, 2.5),
    without_grad=paddle.no_grad()(lambda y: so.setitem(y, 1, 2.5)),
    stock=lambda y: y.scale_(-1.0),
)


@each_overwrite
@each("part", whole=lambda y: y, view=lambda y: so.getitem(y, slice(None, None, -1)))
@pytest.mark.parametrize("op", ["max", "min"])
def test_extreme_of_an_overwritten_input(op, part, overwrite):
    y = trainable(WEIGHTS) * 1
    extreme = so.reduce_read(part(y), op=op)
    overwrite(y)
    with pytest.raises(RuntimeError, match="x, which was changed in place"):
        extreme.backward()


@each_overwrite
def test_sum_of_an_overwritten_input(overwrite):
    w = trainable(WEIGHTS)
    y = w * 1
    total = so.reduce_read(y)
    overwrite(y)
    total.backward()
    assert w.grad.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(("op", "right"), [("max", [0, 0, 0, 1]), ("min", [1, 0, 0, 0])])
def test_extreme_after_writes_to_other_tensors(op, right):
    w = trainable(WEIGHTS)
    y = so.getitem(w, [0, 1, 2, 3])
    extreme = so.reduce_read(y, op=op)
    so.setitem(so.getitem(y, [0, 1]), 0, 9.0)
    so.setitem(so.reduce_read(y, keepdim=True), 0, 9.0)
    extreme.backward()
    assert w.grad.tolist() == right
