"""Whole models in eager mode on one thread of the CPU: stock's time over that under the patch.

Give parts of names to time only those models.
"""

from __future__ import annotations

import contextlib
import os
import statistics
import sys
import time
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from collections.abc import Callable
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["PADDLE_SAFEOPS_NUM_THREADS"] = "1"

import numpy as np
import paddle

import paddle_safeops as so
from cases.networks import NETWORKS, Network

ROUNDS = 7


def step_of(network: Network, trains: bool) -> Callable[[], Any]:
    """A function that gives the output, or in training the gradient of the input."""
    paddle.seed(0)
    model, x = network.build(), paddle.randn(network.shape)
    model.train() if trains else model.eval()
    x.stop_gradient = not trains

    def step() -> Any:
        if not trains:
            with paddle.no_grad():
                return model(x).numpy()
        x.clear_gradient()
        model.clear_gradients()
        network.loss(model(x)).backward()
        return x.grad.numpy()

    return step


def gain(step: Callable[[], Any]) -> tuple[float, float]:
    """Stock's median seconds and the median ratio, over rounds in which the two take turns."""
    rounds = []
    for _ in range(ROUNDS + 1):
        seconds, results = [], []
        for scope in contextlib.nullcontext, so.patch:
            with scope():
                started = time.thread_time()  # which leaves out the time of other processes
                results.append(step())
                seconds.append(time.thread_time() - started)
        np.testing.assert_allclose(results[1], results[0], 0, 1e-3 * abs(results[0]).max())
        rounds.append((seconds[0], seconds[0] / seconds[1]))
    stock, ratio = map(statistics.median, zip(*rounds[1:]))
    return stock, ratio


def main() -> None:
    paddle.set_device("cpu")
    print("| Model | Inference: stock, ms | Gain | Training: stock, ms | Gain |")
    print("|---|--:|--:|--:|--:|")
    gains = []
    for name, network in NETWORKS.items():
        if sys.argv[1:] and not any(part in name for part in sys.argv[1:]):
            continue
        both = [gain(step_of(network, trains)) for trains in (False, True)]
        cells = " | ".join(f"{1000 * stock:.0f} | {ratio:.2f}x" for stock, ratio in both)
        print(f"| {name} | {cells} |", flush=True)
        gains += [ratio for _, ratio in both if network.moves_much_data]
    if gains:
        mean = statistics.geometric_mean(gains)
        print(f"\nGeometric mean of those that move much data: {mean:.2f}x")


if __name__ == "__main__":
    main()
