"""Layers that keep a state in a buffer, under to_static."""

import paddle
import pytest
from paddle.static import InputSpec

from paddle_safeops._versions import paddle_is_before

pytestmark = pytest.mark.usefixtures("patched")


class Stateful(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("state", paddle.ones([2]))
        self.weight = self.create_parameter(
            [2], default_initializer=paddle.nn.initializer.Constant(2.0)
        )

    def advance(self, x):
        before = self.state
        self.state = before * 2 + x
        return before


class NameFromBeforeBranch(Stateful):
    def forward(self, x, n):
        before = self.state
        if x.sum() > 0:
            self.state = x * 3
        return before + self.state * 10 + n.astype("float32")


class HelperInBranch(Stateful):
    def forward(self, x, n):
        y = x * 1
        if x.sum() > 0:
            y = self.advance(x) + y
        return y + self.state * 10 + n.astype("float32")


class NameInLoop(Stateful):
    def forward(self, x, n):
        y, first = x * 0, self.state
        for _ in range(n):
            before = self.state
            self.state = before * 2 + x
            y = y + before + first
        return y


class HelperInBranchInLoop(Stateful):
    def forward(self, x, n):
        y = x * 0
        for step in range(n):
            if step > 0:
                y = y + self.advance(x)
        return y + self.state


class AddingInLoop(Stateful):
    def forward(self, x, n):
        for _ in range(n):
            self.state.add_(x * x)
        return self.state * 1


class Assigning(Stateful):
    def forward(self, x, n):
        self.state = self.state * self.weight + x
        return self.state * 1


class Writing(Stateful):
    def forward(self, x, n):
        self.state[:1] = self.state.clone()[1:] * self.weight[:1] + x[:1]
        self.state[1:] = self.state.clone()[:1] * self.weight[1:]
        return self.state * 1


def run(model):
    return [model(paddle.full([2], sign), paddle.to_tensor(3)) for sign in (1.0, -1.0, 1.0)]


def lists(tensors):
    return [x.tolist() for x in tensors]


def compiled(kind):
    return paddle.jit.to_static(kind(), full_graph=True)


IN_BLOCKS = NameFromBeforeBranch, HelperInBranch, NameInLoop, HelperInBranchInLoop


@pytest.mark.parametrize("kind", IN_BLOCKS)
def test_other_names_keep_the_old_state(kind):
    eager, model = kind(), compiled(kind)
    assert lists([*run(model), model.state]) == lists([*run(eager), eager.state])


@pytest.mark.parametrize("kind", [*IN_BLOCKS, AddingInLoop])
def test_an_export_keeps_the_state(kind, tmp_path):
    specs = [InputSpec([2], stop_gradient=True), InputSpec([], "int64")]
    paddle.jit.save(paddle.jit.to_static(kind(), specs, full_graph=True), str(tmp_path / "model"))
    loaded = paddle.jit.load(str(tmp_path / "model"))
    loaded.eval()
    assert lists(run(loaded)) == lists(run(kind()))


@pytest.mark.parametrize("kind", [Assigning, Writing])
def test_gradients_flow_from_call_to_call(kind):
    eager, model = kind(), compiled(kind)
    for each in eager, model:
        (run(each)[-1] + each.state).sum().backward()
    assert lists([model.state, model.weight.grad]) == lists([eager.state, eager.weight.grad])


@pytest.mark.parametrize("kind", [Assigning, Writing])
def test_a_backward_pass_ends_the_history(kind):
    """Eager mode would need a detach() here, and stock's graphs need none."""
    eager, model = kind(), compiled(kind)
    for _ in range(3):
        for each in eager, model:
            each(paddle.ones([2]), paddle.to_tensor(3)).sum().backward()
        eager.state = eager.state.detach()
    assert lists([model.state, model.weight.grad]) == lists([eager.state, eager.weight.grad])


class Reading(Stateful):
    def forward(self, x, n):
        return self.state * x * self.weight


class Delaying(Stateful):
    def forward(self, x, n):
        return self.advance(x)


class Growing(Stateful):
    def forward(self, x, n):
        self.state = paddle.concat([self.state, x])
        return self.state.sum() + n.astype("float32")


class WritingToItsNewState(Stateful):
    def forward(self, x, n):
        self.state = y = self.state + x
        y[0] = 7.0
        return self.state * 1


KINDS = Assigning, Writing, Reading, Delaying, Growing, WritingToItsNewState


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_may_be_kept_and_reset_between_calls(kind):
    def episodes(model):
        model.eval()
        seen, start = [], paddle.full([2], 5.0)
        for state in start, start, paddle.arange(4.0)[::2]:
            seen += [*run(model), model.state]
            model.state = state
        return lists([*seen, *run(model), start])

    assert episodes(compiled(kind)) == episodes(kind())


@pytest.mark.parametrize("kind", [Assigning, Reading])
def test_a_first_state_may_be_learned(kind):
    def gradients(model):
        start = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
        for state in start * 1, paddle.ones([2]), start * 2:
            model.state = state
            run(model)[-1].sum().backward()
        return lists([start.grad, model.weight.grad])

    assert gradients(compiled(kind)) == gradients(kind())


def test_a_new_graph_keeps_the_gradients_so_far():
    eager, model = Reading(), compiled(Reading)
    for each in eager, model:
        for rows in 1, 2:
            each(paddle.ones([rows, 2]), None).sum().backward()
    assert model.weight.grad.tolist() == eager.weight.grad.tolist() == [3, 3]


def test_the_tracer_trains_what_it_has_first_seen_in_eval():
    class Fresh(Stateful):
        def forward(self, x):
            self.state[0] = (x * self.weight).sum()
            return self.state * 2 + self.weight

    model = paddle.jit.to_static(Fresh(), full_graph=False)
    model.eval()
    model(paddle.ones([2]))
    model.train()
    (model(paddle.ones([2])) + model.weight).sum().backward()
    assert model.weight.grad.tolist() == [4, 4]


def test_an_export_after_some_calls_has_the_present_state(tmp_path):
    specs = [InputSpec([2], stop_gradient=True), InputSpec([], "int64")]
    eager, model = NameInLoop(), paddle.jit.to_static(NameInLoop(), specs, full_graph=True)
    for each in eager, model:
        each.eval()
        run(each)
    paddle.jit.save(model, str(tmp_path / "model"))
    loaded = paddle.jit.load(str(tmp_path / "model"))
    loaded.eval()
    assert lists(run(loaded)) == lists(run(eager))


def test_an_export_of_a_state_that_grows_is_refused(tmp_path):
    specs = [InputSpec([2], stop_gradient=True), InputSpec([], "int64")]
    with pytest.raises(NotImplementedError, match=r"state.*an input and an output"):
        paddle.jit.save(Growing(), str(tmp_path / "model"), specs)


@pytest.mark.parametrize("full_graph", [True, False])
@pytest.mark.parametrize("kind", [Reading, Writing])
def test_a_first_call_under_no_grad_does_not_end_training(kind, full_graph):
    def gradient(model):
        with paddle.no_grad():
            run(model)
        (run(model)[-1] + model.weight).sum().backward()
        return model.weight.grad.tolist()

    assert gradient(paddle.jit.to_static(kind(), full_graph=full_graph)) == gradient(kind())


@pytest.mark.skipif(paddle_is_before(3, 0), reason="its case runs every branch")
def test_a_block_that_cannot_carry_the_state_is_refused():
    class Switching(Stateful):
        def forward(self, x, n):
            return paddle.static.nn.case([(n > 0, lambda: self.advance(x) + 0)], lambda: x + 0)

    with pytest.raises(NotImplementedError, match=r"test_buffers.py.*self.state\[...\]"):
        run(compiled(Switching))
