"""Latency and peak memory of whole models in the default Predictor, with the patch over without.

The OCR detector needs paddleocr 3.7, and is left out without it. All weights are random.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import re
import statistics
import tempfile
import time
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module, util
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn

import paddle_safeops as so

PREDICTORS, ROUNDS = 3, 10


def models() -> Iterator[tuple[str, nn.Layer, list[int], list[int]]]:
    """Each with the shape that it is exported for, and that of a request."""
    yield "ResNet-50", paddle.vision.models.resnet50(), [-1, 3, 224, 224], [1, 3, 224, 224]
    layer = nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu")
    yield "Transformer", nn.TransformerEncoder(layer, 6), [-1, -1, 384], [2, 128, 384]
    if util.find_spec("paddlex"):
        module = "paddlex.inference.models.text_detection.modeling.pp_ocrv5_mobile_det"
        kind = import_module(module).PPOCRV5MobileDet
        whole = kind(kind.config_class())
        yield (
            "OCR detector",
            nn.Sequential(whole.model, whole.head),
            [-1, 3, -1, -1],
            [1, 3, 480, 480],
        )


def server(
    prefix: str,
    shape: list[int],
    is_patched: bool,
    onednn: bool,
    skipped_passes: Sequence[str] = (),
) -> Callable[[], Any]:
    """A function that serves one request, and gives its seconds and its result."""
    scope = so.patch if is_patched else contextlib.nullcontext
    config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.disable_glog_info()
    for name in skipped_passes:
        config.delete_pass(name)
    if not onednn:
        config.disable_mkldnn()
    with scope():
        predictor = paddle.inference.create_predictor(config)
    x = np.random.default_rng(0).standard_normal(shape, "float32")

    def serve() -> Any:
        with scope():
            # The Predictor has one thread, and this clock leaves out the time of other processes.
            started = time.thread_time()
            predictor.get_input_handle("x").copy_from_cpu(x)
            predictor.run()
            result = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
            return time.thread_time() - started, result

    serve()
    return serve


def peak_memory(*arguments: Any) -> int:
    server(*arguments)()
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def in_a_new_process(side: tuple[Any, ...]) -> int:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(peak_memory, *side).result()


def stock_runs_on_onednn(prefix: str, shape: list[int], skipped_passes: Sequence[str] = ()) -> bool:
    """Whether stock's default Predictor can run the model."""
    try:
        server(prefix, shape, False, True, skipped_passes)
    except NotImplementedError:
        return False
    return True


def compare(prefix: str, shape: list[int]) -> str:
    stock_onednn = stock_runs_on_onednn(prefix, shape)
    sides = [(prefix, shape, False, stock_onednn), (prefix, shape, True, True)]
    ratios, seconds = [], []
    for _ in range(PREDICTORS):  # since where one's weights lie in memory moves its time
        servers = [server(*side) for side in sides]
        for turn in range(ROUNDS):
            step = 1 if turn % 2 else -1
            (stock, expected), (ours, result) = [serve() for serve in servers[::step]][::step]
            # On average, since random weights magnify the rounding of a few elements.
            assert abs(result - expected).mean() <= 1e-3 * abs(expected).mean()
            ratios.append(ours / stock)
            seconds.append(stock)
    stock_memory, our_memory = map(in_a_new_process, sides)
    return (
        f"{statistics.median(seconds) * 1e3:.0f} ms{'' if stock_onednn else ' without oneDNN'} | "
        f"{statistics.median(ratios):.3f} | {our_memory / stock_memory:.3f}"
    )


def main() -> None:
    print("| Model | Stock | Latency | Peak memory |\n|---|--:|--:|--:|")
    for name, model, exported, shape in models():
        model.eval()
        with tempfile.TemporaryDirectory() as folder:
            spec = paddle.static.InputSpec(exported, name="x")
            paddle.jit.save(paddle.jit.to_static(model, [spec], full_graph=True), f"{folder}/model")
            print(f"| {name}, {shape} | {compare(f'{folder}/model', shape)} |", flush=True)


if __name__ == "__main__":
    main()
