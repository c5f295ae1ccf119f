"""Times one model's twin in PyTorch on one thread, for models.py.

It has a process of its own, so that it shares no heap and no OpenMP runtime with Paddle.
"""

from __future__ import annotations

import statistics
import sys
import time

import torch

from cases.network_inputs import SHAPES
from cases.torch_networks import TWINS, loss_of

ROUNDS = 3


def main(name: str) -> None:
    """Prints the number of weights, and the seconds of inference and of a training step."""
    torch.set_num_threads(1)
    model, x = TWINS[name](), torch.randn(SHAPES[name], requires_grad=True)
    print(sum(weight.numel() for weight in model.parameters()))
    for trains in False, True:
        model.train(trains)
        torch.set_grad_enabled(trains)
        seconds = []
        for _ in range(ROUNDS + 1):
            started = time.thread_time()
            output = model(x)
            if trains:
                model.zero_grad()
                loss_of(model, output).backward()
            seconds.append(time.thread_time() - started)
        print(statistics.median(seconds[1:]))


if __name__ == "__main__":
    main(sys.argv[1])
