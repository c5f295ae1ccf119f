"""Slices of one tensor add their gradients into one buffer, and nothing but the cost shows it."""

import numpy as np
import paddle
import pytest

from support.processes import run_python

T = paddle.to_tensor
pytestmark = pytest.mark.usefixtures("patched")

X = np.arange(12.0).reshape(3, 4)
INDICES = [np.s_[0], np.s_[:, 1], np.s_[::-1, 1::2], np.s_[1, 2], np.s_[None, 1:], np.s_[0], ...]
STOCK_ENGINE = paddle.base.core.eager.run_backward


def weights(number, index):
    return np.arange(1.0, X[index].size + 1).reshape(np.shape(X[index])) * (number + 1)


def loss_of(y):
    terms = [y[index] * T(weights(n, index), y.dtype) for n, index in enumerate(INDICES)]
    return paddle.add_n([term.sum() for term in terms])


SLOPE = np.zeros_like(X)
for number, entry in enumerate(INDICES):
    SLOPE[entry] += weights(number, entry)


def leaf(dtype="float32"):
    return T(X, dtype, stop_gradient=False)


def assert_is(gradient, expected):
    np.testing.assert_array_equal(gradient.numpy(), expected)


def test_many_slices_make_one_gradient():
    """Faults count the gradients that were made, in a process that has no large block to reuse."""
    run_python(
        """
        import resource, paddle, paddle_safeops as so

        so.patch()
        paddle.set_device("cpu")
        w = paddle.zeros([32, 1 << 18])
        w.stop_gradient = False

        def faults(rows):
            loss = paddle.add_n([w[row, :4].sum() for row in range(rows)])
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            (slope,) = paddle.grad(loss, w)
            count = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
            assert slope.sum().item() == 4 * rows
            return count

        faults(32)
        assert faults(32) < 8 * faults(1)
        """
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("is_leaf", [True, False])
def test_sum_over_passes(dtype, is_leaf):
    w = leaf(dtype)
    loss = loss_of(w if is_leaf else w * 1)
    (first,) = paddle.grad(loss, w, retain_graph=True)
    (second,) = paddle.grad(loss, w, retain_graph=True)
    loss.backward(retain_graph=True)
    loss.backward()
    assert_is(first, SLOPE)
    assert_is(second, SLOPE)
    assert_is(w.grad, 2 * SLOPE)


def test_complex_slices():
    w = T(X + 1j, "complex64", stop_gradient=False)
    paddle.add_n([paddle.real(w[0]), paddle.imag(w[0]), paddle.imag(w[2])]).sum().backward()
    assert_is(w.grad, np.repeat([[1 + 1j], [0], [1j]], 4, 1))


def test_hooks_see_each_whole_sum():
    w, seen = leaf(), []
    y = w * 1
    y.retain_grads()
    y.register_hook(seen.append)
    w.register_hook(lambda grad: 2 * grad)
    for _ in range(2):
        loss_of(y).backward(retain_graph=True)
    assert len(seen) == 2
    for grad in seen:
        assert_is(grad, SLOPE)
    assert_is(w.grad, 4 * SLOPE)


def test_results_of_one_op_keep_their_own_sums():
    w = T(np.stack([X, X]), "float32", stop_gradient=False)
    first, second = paddle.unstack(w)
    (loss_of(first) + 3 * loss_of(second)).backward()
    assert_is(w.grad, [SLOPE, 3 * SLOPE])


def test_more_tensors_than_sums_are_kept_for():
    leaves = [leaf() for _ in range(20)]
    paddle.add_n([w[row] * n for row in range(3) for n, w in enumerate(leaves)]).sum().backward()
    for n, w in enumerate(leaves):
        assert_is(w.grad, np.full_like(X, n))


def test_gradients_on_the_way_and_with_a_graph():
    w = leaf()
    y = w * 2
    row = y[1]
    by_row, by_y, by_w = paddle.grad(loss_of(y) + row.sum(), [row, y, w], retain_graph=True)
    assert_is(by_row, np.ones(4))
    assert_is(by_y, SLOPE + np.array([[0], [1], [0]]))
    assert_is(by_w, 2 * by_y.numpy())
    (slope,) = paddle.grad(loss_of(w * w), w, create_graph=True)
    assert_is(paddle.grad(loss_of(slope), w)[0], 2 * SLOPE**2)


def test_a_failed_pass_leaves_nothing_behind():
    w = leaf()
    late = w[2]
    hook = late.register_hook(lambda grad: 1 / 0)
    loss = loss_of(w) + (late * 1 * 1 * 1 * 1 * 0).sum()
    with pytest.raises((ZeroDivisionError, OSError)):
        loss.backward(retain_graph=True)
    hook.remove()
    loss_of(w).backward()
    assert_is(w.grad, SLOPE)


@pytest.mark.parametrize("is_announced", [True, False])
def test_a_pass_within_a_pass(is_announced):
    """An entry to the engine that was taken before the patch does not announce its pass."""
    w, inner = leaf(), []
    stock = STOCK_ENGINE

    def run_inner(grad):
        with pytest.MonkeyPatch.context() as patches, paddle.enable_grad():
            if not is_announced:
                patches.setattr(paddle.base.core.eager, "run_backward", stock)
            loss_of(w).backward()
        inner.append(w.grad.numpy())

    late = w[2]
    late.register_hook(run_inner)
    (loss_of(w) + (late * 1 * 1 * 1 * 1 * 0).sum()).backward()
    np.testing.assert_array_equal(inner, [SLOPE])
    assert_is(w.grad, 2 * SLOPE)


def test_a_hook_on_the_node_sees_its_own_gradient():
    w = leaf()
    rows = [w[row] for row in range(3)]
    if not hasattr(rows[0].grad_fn, "_register_post_hook"):
        pytest.skip("nodes take no hooks")
    handles = [
        row.grad_fn._register_post_hook(lambda results, _, n=n: (results[0] * n,))
        for n, row in enumerate(rows, 1)
    ]
    paddle.add_n(rows).sum().backward()
    assert all(handle.remove() for handle in handles)
    assert_is(w.grad, np.repeat([[1], [2], [3]], 4, 1))
