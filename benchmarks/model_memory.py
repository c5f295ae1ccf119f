"""Peak memory of a process that runs a whole model: that under the patch over stock's.

Give parts of names to measure only those models.
"""

from __future__ import annotations

import multiprocessing
import re
import sys
import tempfile
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import paddle

import paddle_safeops as so
from cases.network_inputs import SHAPES
from cases.networks import NETWORKS, export, step_of
from serving import server, stock_runs_on_onednn

MODES = "Inference", "Training", "Predictor"
STEPS = 3  # since the heap still grows after the first


def kibibytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


# A fork counts only the pages of libraries that it touches again, so both sides get those that the
# imports have touched.
LIBRARIES = kibibytes("RssFile")


def peak_kibibytes(name: str, mode: str, prefix: str, onednn: bool, is_patched: bool) -> int:
    paddle.set_device("cpu")
    if is_patched:
        so.patch()
    if mode == "Predictor":
        step = server(
            prefix, SHAPES[name], False, onednn or is_patched, NETWORKS[name].failing_passes
        )
    else:
        step = step_of(name, mode == "Training")
    for _ in range(STEPS):
        step()
    return kibibytes("VmHWM") - kibibytes("RssFile") + LIBRARIES


def in_a_fork(function: Callable[..., Any], *arguments: Any) -> Any:
    """This process only imports, so that each child starts alike and without our library."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    print(f"| Model | {' | '.join(MODES)} | Stock, MiB |\n|---|--:|--:|--:|--:|")
    for name, network in NETWORKS.items():
        if not any(part in name for part in sys.argv[1:] or [""]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            in_a_fork(export, name, prefix := f"{folder}/model")
            onednn = in_a_fork(stock_runs_on_onednn, prefix, SHAPES[name], network.failing_passes)
            peaks = [
                [in_a_fork(peak_kibibytes, name, mode, prefix, onednn, on) for on in (False, True)]
                for mode in MODES
            ]
        ratios = " | ".join(f"{ours / stock:.3f}" for stock, ours in peaks)
        sizes = " / ".join(str(stock >> 10) for stock, _ in peaks)
        print(f"| {name} | {ratios} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
