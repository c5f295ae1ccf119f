"""Whole models on the CPU: stock's time over that under the patch, and PyTorch's for scale."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("OMP_NUM_THREADS", "1")

import paddle

import paddle_safeops as so
from cases.network_inputs import SHAPES
from cases.networks import NETWORKS, export, model_and_input, step_of
from serving import server, stock_runs_on_onednn

#: Gives its seconds and its result.
Timed = Callable[[], tuple[float, Any]]

#: Between the two, rounds go on until stock has run for this many seconds.
LEAST_ROUNDS, MOST_ROUNDS, SECONDS = 5, 30, 2
THREADS = int(os.environ["OMP_NUM_THREADS"])
# One thread's own clock leaves out the time of other processes.
clock = time.thread_time if THREADS == 1 else time.perf_counter


def timed(step: Callable[[], Any], scope: Callable[[], Any]) -> tuple[float, Any]:
    with scope():
        started = clock()
        result = step()
        return clock() - started, result


def gain(sides: list[Timed]) -> tuple[float, float]:
    """Stock's median seconds and the median ratio, over rounds in which the two take turns."""
    rounds: list[tuple[float, float]] = []
    while len(rounds) <= MOST_ROUNDS:  # of which the first only warms up
        if len(rounds) > LEAST_ROUNDS and sum(stock for stock, _ in rounds) > SECONDS:
            break
        order = 1 if len(rounds) % 2 else -1
        (stock, expected), (ours, result) = [side() for side in sides[::order]][::order]
        # On average, since random weights magnify the rounding of a few elements.
        assert abs(result - expected).mean() <= 1e-2 * abs(expected).mean()
        rounds.append((stock, stock / ours))
    stock, ratio = map(statistics.median, zip(*rounds[1:]))
    return stock, ratio


def eager_gain(name: str, trains: bool) -> tuple[float, float]:
    step = step_of(name, trains)
    return gain([partial(timed, step, scope) for scope in (contextlib.nullcontext, so.patch)])


def predictor_gain(name: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        export(name, prefix := f"{folder}/model")
        shape, skipped = SHAPES[name], NETWORKS[name].failing_passes
        if not (onednn := stock_runs_on_onednn(prefix, shape, skipped)):
            print(f"Stock's Predictor runs {name} only without oneDNN.", file=sys.stderr)
        return gain([server(prefix, shape, on, onednn or on, skipped) for on in (False, True)])


def torch_seconds(name: str, python: str) -> list[float]:
    script = Path(__file__).with_name("torch_models.py")
    weights, *seconds = map(float, subprocess.check_output([python, script, name]).split())
    ours = sum(math.prod(w.shape) for w in model_and_input(name)[0].parameters() if w.trainable)
    assert math.isclose(weights, ours, rel_tol=1e-3), f"the twin has {weights} weights, not {ours}"
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="parts of the models' names")
    parser.add_argument("--torch", default=sys.executable, help="a Python that has torchvision")
    parser.add_argument("--eager-only", action="store_true")
    options = parser.parse_args()
    if THREADS > 1 and not options.eager_only:
        parser.error("the Predictor and PyTorch are timed on one thread, so give --eager-only")
    paddle.set_device("cpu")
    paddle.base.core.set_num_threads(THREADS)
    titles = ["Inference", "Training", "Predictor"][: 2 if options.eager_only else 3]
    titles += ["Stock, ms"] + ["PyTorch, ms"] * (not options.eager_only)
    print(f"| Model | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}")
    eager_gains = []
    for name, network in NETWORKS.items():
        if not any(part in name for part in options.names):
            continue
        runs = [eager_gain(name, trains) for trains in (False, True)]
        eager_gains += [ratio for _, ratio in runs if network.moves_much_data]
        peers = []
        if not options.eager_only:
            runs.append(predictor_gain(name))
            peers.append(torch_seconds(name, options.torch))
        cells = [f"{ratio:.2f}x" for _, ratio in runs]
        for seconds in [stock for stock, _ in runs], *peers:
            cells.append(" / ".join(f"{1000 * each:.0f}" for each in seconds))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if eager_gains:
        mean = statistics.geometric_mean(eager_gains)
        print(f"\nGeometric mean in eager mode of those that move much data: {mean:.2f}x")


if __name__ == "__main__":
    main()
