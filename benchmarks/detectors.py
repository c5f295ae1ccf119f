"""Times whole PaddleDetection models, patched beside unpatched, and compares their detections.

Run it with the interpreter that `make test-detection` sets up. The weights are random.

The gain is small beside the noise of a whole run. So the time inside the ops of the "heads" suite
is also taken, in the same runs.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import numpy as np
import paddle
from ppdet.modeling import ops as ppdet_ops

import paddle_safeops as so
from detection import models  # type: ignore[import-not-found]

MODELS: list[tuple[str, Callable[[], Any], int, int]] = [
    ("Faster R-CNN R50-FPN", models.faster_rcnn, 800, 1344),
    ("Mask R-CNN R50-FPN", models.mask_rcnn, 384, 640),
    ("PP-YOLOE-s", models.ppyoloe, 640, 640),
]


def evaluate(model: Any, batch: Any, is_patched: bool) -> tuple[float, float, Any]:
    """The seconds in all, those in RoI align and multiclass NMS, and the detections."""
    inside = []

    def timed(owner: Any, name: str) -> Any:
        function = getattr(owner, name)

        def wrapper(*arguments: Any, **options: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments, **options)
            inside.append(time.perf_counter() - start)
            return result

        return mock.patch.object(owner, name, wrapper)

    patch = so.patch() if is_patched else nullcontext()
    with patch, timed(paddle.vision.ops, "roi_align"), timed(ppdet_ops, "multiclass_nms"):
        start = time.perf_counter()
        detections = model(batch)["bbox"].numpy()
        return time.perf_counter() - start, sum(inside), detections


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="the start of a model's name")
    options = parser.parse_args()
    paddle.set_grad_enabled(False)
    print("| Model | Stock, ms | Patched, ms | Speed-up | In these ops: stock | patched |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, build, height, width in MODELS:
        if not name.startswith(options.only):
            continue
        model, batch = build(), models.batch(1, height, width)
        model.eval()
        evaluate(model, batch, False)  # a first run is slower
        runs = [[evaluate(model, batch, p) for p in (False, True)] for _ in range(options.rounds)]
        np.testing.assert_allclose(runs[0][1][2], runs[0][0][2], 1e-3, 1e-3)
        ratio = statistics.median(stock[0] / patched[0] for stock, patched in runs)
        whole, inside = 1e3 * np.median([[run[:2] for run in pair] for pair in runs], 0).T
        cells = *(f"{ms:.0f}" for ms in whole), f"{ratio:.2f}x", *(f"{ms:.1f}" for ms in inside)
        print(f"| {name}, {height} x {width} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with models.concatenating_scalars():
        main()
