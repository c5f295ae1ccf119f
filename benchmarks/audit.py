"""Times training loops under the audit against the same loops under the patch alone."""

from __future__ import annotations

import time
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from collections.abc import Callable

import paddle
from paddle import nn

import paddle_safeops as so
from paddle_safeops._patch import routing

ROUNDS, SECONDS = 10, 0.3


def transformer() -> tuple[nn.Layer, Callable[[], paddle.Tensor]]:
    model = nn.LayerList(
        [nn.Embedding(100, 64), nn.Transformer(64, 4, 2, 2, 128), nn.Linear(64, 100)]
    )
    tokens = paddle.randint(0, 100, [8, 33])

    def loss() -> paddle.Tensor:
        embed, body, head = model
        source, target = tokens[:, :-1], tokens[:, 1:]
        logits = head(body(embed(source), embed(target)))
        return nn.functional.cross_entropy(logits[target != 0], target[target != 0])

    return model, loss


def lstm() -> tuple[nn.Layer, Callable[[], paddle.Tensor]]:
    """Written out by hand, so that every third op is a small subscript."""
    cell, x, sigmoid = nn.Linear(64, 256), paddle.randn([16, 32, 64]), nn.functional.sigmoid

    def loss() -> paddle.Tensor:
        hidden = state = paddle.zeros([16, 64])
        outputs = paddle.zeros([16, 32, 64])
        for t in range(32):
            gates = cell(x[:, t] + hidden)
            state = sigmoid(gates[:, :64]) * state
            state += sigmoid(gates[:, 64:128]) * gates[:, 128:192].tanh()
            outputs[:, t] = hidden = sigmoid(gates[:, 192:]) * state.tanh()
        return outputs.mean()

    return cell, loss


def ratio(model: nn.Layer, loss: Callable[[], paddle.Tensor]) -> float:
    optimizer = paddle.optimizer.SGD(1e-3, model.parameters())

    def seconds_per_step(seconds: float) -> float:
        started, steps = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < seconds:
            loss().backward()
            optimizer.step()
            optimizer.clear_grad()
            steps += 1
        return elapsed / steps

    patched = audited = 0.0
    with so.audit():
        loss()  # which waits for the worker
        seconds_per_step(1)
        # In turns within one audit, since a new one would start with its first checks again.
        watcher = routing.observer
        for _ in range(ROUNDS):
            routing.observer = None
            patched += seconds_per_step(SECONDS)
            routing.observer = watcher
            audited += seconds_per_step(SECONDS)
    return audited / patched


if __name__ == "__main__":
    for make in transformer, lstm:
        print(f"{make.__name__}: {ratio(*make()):.2f}x")
