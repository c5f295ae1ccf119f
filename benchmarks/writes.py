"""What functionalisation costs: graphs with writes, built with the patch and without.

Prints the patch's time over stock's, for tracing, for to_static, and for an unpatched Predictor.
"""

from __future__ import annotations

import ctypes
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
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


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


def _medians(runs: list[Callable[[], Any]], rounds: int, calls: int = 1) -> list[float]:
    """They take turns. CPU time would miss what the executor's threads have not yet booked."""
    times = np.empty((rounds, len(runs), calls))
    for round_, number in np.ndindex(times.shape[:2]):
        with so.patch("indexing") if number else nullcontext():
            for call in range(calls):  # the first finds the caches as patching has left them
                start = time.perf_counter()
                runs[number]()
                times[round_, number, call] = time.perf_counter() - start
    return list(np.median(times, (0, 2)))


def _print(name: str, what: str, stock: float, ours: float) -> None:
    print(f"| {name} | {what} | {stock * 1e3:.2f} | {ours * 1e3:.2f} | {ours / stock:.2f} |")


def _serve(name: str, function: Callable[..., Any], folder: Path) -> None:
    inputs = np.random.default_rng(0).random((1024, 1024), "float32"), np.array(84)
    tensors, graph = list(map(paddle.to_tensor, inputs)), _graph(function)
    _print(name, "to_static", *_medians([lambda: graph(*tensors)] * 2, ROUNDS, calls=4))
    predictors = []
    for is_ours in False, True:
        with so.patch() if is_ours else nullcontext():
            paddle.jit.save(_graph(function), str(folder / f"model{is_ours}"))
        predictors.append(predictor_for(folder / f"model{is_ours}"))
        run_predictor(predictors[-1], inputs)
    times = np.empty((ROUNDS, 2))
    for round_, number in np.ndindex(times.shape):
        start = time.perf_counter()
        predictors[number].run()
        times[round_, number] = time.perf_counter() - start
    _print(name, "Predictor", *np.median(times, 0))


def main() -> None:
    warnings.simplefilter("ignore")
    # Or glibc returns a tensor's pages in some runs and not in others, which triples a short call.
    for setting in M_TRIM_THRESHOLD, M_MMAP_THRESHOLD:
        ctypes.CDLL(None).mallopt(setting, 1 << 25)
    print("| Program | What is timed | Stock, ms | Patched, ms | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        _serve("Two slice writes", two_slices, Path(folder))
        _serve("84 unrolled writes", unrolled(84), Path(folder))
        _serve("A loop of 84 writes", decoding, Path(folder))
        _serve("The same, into zeros", decoding_from_zeros, Path(folder))
        _serve("One write to an input", one_step_into_an_input, Path(folder))
    for name, network in NETWORKS.items():
        _print(name, "Tracing", *_medians([lambda make=network: make().concrete_program] * 2, 3))  # type: ignore[misc]
    for count in 100, 1000:
        function = unrolled(count)
        times = _medians([lambda f=function: _graph(f).concrete_program] * 2, 5)  # type: ignore[misc]
        _print(f"{count:,} writes", "Tracing", *times)


if __name__ == "__main__":
    main()
