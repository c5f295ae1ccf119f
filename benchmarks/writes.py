"""What functionalisation costs: graphs with writes, built with the patch and without.

Prints the patch's time over stock's, for tracing, for to_static, and for an unpatched Predictor.
"""

from __future__ import annotations

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.static import InputSpec

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import paddle_safeops as so
from support.static import predictor_for, run_predictor

ROUNDS = 15


def two_slices(x: Any, n: Any) -> Any:
    y = x * 2
    y[:, :8] = x[:, -8:]
    y[:8] = 0.0
    return y[:, :16] + n.astype("float32")


def decoding(x: Any, n: Any) -> Any:
    cache = x * 2
    for step in range(n):
        cache[step + 1] = paddle.tanh(cache[step])
    return cache[n]


def decoding_from_zeros(x: Any, n: Any) -> Any:
    cache = paddle.zeros([1024, 1024])
    for step in range(n):
        cache[step + 1] = paddle.tanh(cache[step] + x[step])
    return cache[n]


def one_step_into_an_input(x: Any, n: Any) -> Any:
    x[n] = paddle.tanh(x[0])
    return x[:16] + 1


def unrolled(count: int) -> Callable[..., Any]:
    def writes(x: Any, n: Any) -> Any:
        y = x * 2
        for row in range(count):
            y[row + 1] = y[row] + 1
        return y[n]

    return writes


def _graph(function: Callable[..., Any]) -> Any:
    specs = [InputSpec([None, 1024], name="x", stop_gradient=True), InputSpec([], "int64", "n")]
    return paddle.jit.to_static(function, specs, full_graph=True)


def _traced(model: Any, shape: list[Any]) -> Callable[[], Any]:
    def call(x: Any) -> Any:
        return model(x)

    return lambda: paddle.jit.to_static(call, [InputSpec(shape)], full_graph=True)


NETWORKS = {
    "ResNet-50": _traced(paddle.vision.models.resnet50(), [None, 3, 224, 224]),
    "A transformer": _traced(
        paddle.nn.TransformerEncoder(paddle.nn.TransformerEncoderLayer(64, 4, 128), 12),
        [None, None, 64],
    ),
}


def _least(runs: list[Callable[[], Any]], rounds: int) -> list[float]:
    """Each one's least CPU time. They take turns, so that they share the machine's moods."""
    times = np.empty((rounds, len(runs)))
    for round_, number in np.ndindex(times.shape):
        with so.patch("indexing") if number else nullcontext():
            start = time.process_time()
            runs[number]()
            times[round_, number] = time.process_time() - start
    return list(times.min(0))


def _print(name: str, what: str, stock: float, ours: float) -> None:
    print(f"| {name} | {what} | {stock * 1e3:.2f} | {ours * 1e3:.2f} | {ours / stock:.2f} |")


def _serve(name: str, function: Callable[..., Any], folder: Path) -> None:
    inputs = np.random.default_rng(0).random((1024, 1024), "float32"), np.array(84)
    tensors, graph = list(map(paddle.to_tensor, inputs)), _graph(function)
    _print(name, "to_static", *_least([lambda: graph(*tensors)] * 2, ROUNDS))
    predictors = []
    for is_ours in False, True:
        with so.patch() if is_ours else nullcontext():
            paddle.jit.save(_graph(function), str(folder / f"model{is_ours}"))
        predictors.append(predictor_for(folder / f"model{is_ours}"))
        run_predictor(predictors[-1], inputs)
    times = np.empty((ROUNDS, 2))
    for round_, number in np.ndindex(times.shape):
        start = time.process_time()
        predictors[number].run()
        times[round_, number] = time.process_time() - start
    _print(name, "Predictor", *times.min(0))


def main() -> None:
    warnings.simplefilter("ignore")
    print("| Program | What is timed | Stock, ms | Patched, ms | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        _serve("Two slice writes", two_slices, Path(folder))
        _serve("84 unrolled writes", unrolled(84), Path(folder))
        _serve("A loop of 84 writes", decoding, Path(folder))
        _serve("The same, into zeros", decoding_from_zeros, Path(folder))
        _serve("One write to an input", one_step_into_an_input, Path(folder))
    for name, network in NETWORKS.items():
        _print(name, "Tracing", *_least([lambda make=network: make().concrete_program] * 2, 3))  # type: ignore[misc]
    for count in 100, 1000:
        function = unrolled(count)
        times = _least([lambda f=function: _graph(f).concrete_program] * 2, 2)  # type: ignore[misc]
        _print(f"{count:,} writes", "Tracing", *times)


if __name__ == "__main__":
    main()
