"""A small model that slices and writes, only in ways for which stock's gradients are right."""

import numpy as np
import paddle
from paddle import nn

WIDTH, STEPS = 6, 3


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.cell = nn.Linear(4, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH - 2, 2)
        self.start = self.create_parameter([2, WIDTH])
        rng = np.random.default_rng(0)
        for weight in self.parameters():
            weight.set_value(rng.normal(0, 0.5, weight.shape).astype("float32"))

    def unroll(self, inputs):
        states = paddle.zeros(inputs.shape, inputs.dtype)
        state = self.start[1]
        for t in range(STEPS):
            state = paddle.tanh(self.cell(inputs[:, t] + state))
            states[:, t] = state
        states[:, 0, :2] = 0.0
        return states * 1

    def forward(self, x, call=lambda block, inputs: block(inputs)):
        """The loss. `call` runs the block in the middle."""
        states = call(self.unroll, self.embed(x[:, 1:]))
        outputs = self.head(states[:, :, 1:-1])[paddle.to_tensor([3, 0, 1])]
        return (outputs * outputs).mean() + states[states > 0.5].sum() * 0.01


def batches(seed=0):
    for x in np.random.default_rng(seed).normal(size=[3, 4, STEPS + 1, 4]).astype("float32"):
        yield paddle.to_tensor(x)


def descend(loss, optimizer):
    loss.backward()
    optimizer.step()


def train(model, loss_of=lambda model, x: model(x), update=descend, seed=0):
    """The weights after three steps, as one vector."""
    optimizer = paddle.optimizer.SGD(0.1, model.parameters())
    for x in batches(seed):
        update(loss_of(model, x), optimizer)
        optimizer.clear_grad()
    return weights_of(model)


def weights_of(model):
    return np.concatenate([weight.numpy().ravel() for weight in model.parameters()])
