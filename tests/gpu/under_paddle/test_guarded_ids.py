"""A bad label or id must not reach stock's GPU kernel, which would end the context."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

import paddle_safeops as so
from support.executors import EXECUTORS, with_known_sizes
from support.gpus import needs_gpu, needs_simulation, waits

pytestmark = [needs_gpu, pytest.mark.usefixtures("patched")]
X = np.linspace(-1, 1, 12, dtype="float32").reshape(3, 4)
#: By kernel, a function of X and three ids, the name of the ids and their end.
CALLS = {
    "embedding": (lambda x, ids: F.embedding(ids, x), "x", 3),
    "one_hot": (lambda x, ids: F.one_hot(ids, 4) * x, "x", 4),
    "cross_entropy_with_softmax": (lambda x, ids: F.cross_entropy(x, ids), "label", 4),
    "nll_loss": (lambda x, ids: F.nll_loss(x, ids), "label", 4),
    "send_u_recv": (lambda x, ids: paddle.geometric.send_u_recv(x, ids, ids * 0), "src_index", 3),
}


@pytest.mark.parametrize("way", EXECUTORS)
@pytest.mark.parametrize("bad", [255, -2])
@pytest.mark.parametrize("kernel", CALLS)
def test_the_error_names_the_op_and_the_value_and_the_gpu_goes_on(kernel, bad, way):
    function, name, end = CALLS[kernel]
    execute = with_known_sizes(EXECUTORS[way])
    message = rf"earlier {kernel}(_raw)? on GPU 0, {name} had to lie in \[0, {end}\), got {bad}"

    def bad_step():
        execute(function, [X, np.array([1, bad, 2])])
        so.check_indices()

    with pytest.raises(IndexError, match=message):
        bad_step()
    good = [X, np.array([1, 0, 2])]
    guarded = execute(function, good)
    so.check_indices()
    so.unpatch()
    np.testing.assert_equal(guarded, execute(function, good))


def test_the_backward_pass_does_not_get_the_bad_id_either():
    weight = paddle.to_tensor(X, stop_gradient=False)
    loss = F.embedding(paddle.to_tensor([1, 1 << 30]), weight).sum()
    with pytest.raises(IndexError):
        so.check_indices()
    loss.backward()
    with pytest.raises(IndexError, match="earlier embedding_grad"):
        so.check_indices()
    assert weight.grad[:, 0].tolist() == [1, 1, 0]


def test_the_next_step_raises_it():
    x = paddle.to_tensor(X)
    F.cross_entropy(x, paddle.to_tensor([1, 255, 2]), reduction="sum").numpy()
    with pytest.raises(IndexError, match="got 255"):
        F.cross_entropy(x, paddle.to_tensor([1, 0, 2]))


def test_ignored_labels_stay():
    x, labels = paddle.to_tensor(X), paddle.to_tensor([1, 255, 2])
    loss = F.cross_entropy(x, labels, ignore_index=255)
    so.check_indices()
    assert float(loss) == pytest.approx(float(F.cross_entropy(x[::2], labels[::2])))


@needs_simulation
@pytest.mark.parametrize("kernel", CALLS)
def test_a_guard_adds_no_wait_to_a_step(kernel):
    x, ids = paddle.to_tensor(X, stop_gradient=False), paddle.to_tensor([1, 0, 2])

    def step():
        CALLS[kernel][0](x, ids).sum().backward()

    step()
    guarded = waits(step)
    so.unpatch()
    assert guarded == waits(step)
