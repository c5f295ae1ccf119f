"""Shows inputs that break stock Paddle beside our results, then times both on large inputs."""

from __future__ import annotations

import signal
import subprocess
import sys
import timeit
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

import paddle_safeops as so

T = paddle.to_tensor


class Stock:
    """Stock Paddle's nearest equivalents, under our names."""

    nonzero = staticmethod(paddle.nonzero)
    strided_slice = staticmethod(paddle.strided_slice)
    slice = staticmethod(paddle.slice)
    strided_read = staticmethod(paddle.as_strided)
    generate_proposals = staticmethod(paddle.vision.ops.generate_proposals)

    @staticmethod
    def contiguous(x: paddle.Tensor) -> paddle.Tensor:
        return x.contiguous()


def ramp(count: int) -> paddle.Tensor:
    return T(np.arange(count, dtype="float32"), stop_gradient=False)


def overlap_gradient(ops: Any) -> Any:
    x = ramp(5)
    ops.strided_read(x, [3, 3], [1, 1]).sum().backward()
    return x.grad.tolist()


def rpn_outputs(images: int, height: int, width: int) -> list[paddle.Tensor]:
    """Scores, deltas, image sizes, anchors and variances for three anchors per 4-pixel cell."""
    rng = np.random.default_rng(0)
    centres = 4 * np.indices([width, height]).T.reshape(-1, 1, 2)
    halves = np.array([[22, 11], [16, 16], [11, 22]])
    anchors = np.concatenate([centres - halves, centres + halves], 2).reshape(-1, 4)
    arrays = [
        rng.random([images, 3, height, width]),
        rng.normal(0, 0.2, [images, 12, height, width]),
        np.array([[4 * height, 4 * width]] * images),
        anchors,
        np.ones_like(anchors),
    ]
    return [T(array, "float32") for array in arrays]


def counts_without_image_sizes(ops: Any) -> Any:
    inputs = rpn_outputs(2, 4, 4)
    inputs[2] = T(np.zeros([2, 0], "float32"))
    return ops.generate_proposals(*inputs, return_rois_num=True)[2].tolist()


FAULTS: dict[str, Callable[[Any], Any]] = {
    "nonzero of float16 [0, 2, 0, 1]": lambda ops: ops.nonzero(T([0, 2, 0, 1], "float16")).tolist(),
    "arange(5)[::2**63 - 1]": (
        lambda ops: ops.strided_slice(ramp(5), [0], [0], [5], [2**63 - 1]).tolist()
    ),
    "slice with axis 0 twice": lambda ops: ops.slice(ramp(5), [0, 0], [1, 2], [4, 4]).tolist(),
    "gradient of overlapping windows": overlap_gradient,
    "64 x 64 window on 16 elements": lambda ops: (
        ops.strided_read(ramp(16), [64, 64], [64, 1]).numpy().shape
    ),
    "proposal counts, empty img_size": counts_without_image_sizes,
}


def outcome(name: str, ops: Any) -> str:
    try:
        return str(FAULTS[name](ops))
    except Exception as error:
        return type(error).__name__


def stock_outcome(name: str) -> str:
    """From a child process, because stock may crash or hang."""
    try:
        child = subprocess.run([sys.executable, __file__, name], capture_output=True, timeout=60)
    except subprocess.TimeoutExpired:
        return "hangs"
    if child.returncode < 0:
        return f"crashes ({signal.Signals(-child.returncode).name})"
    return child.stdout.decode().strip()


def show_times() -> None:
    mask = (paddle.rand([4096, 4096]) < 0.01).astype("float32")
    images = paddle.rand([16, 64, 112, 112])
    rpn = rpn_outputs(2, 200, 336)
    workloads: dict[str, Callable[[Any], Any]] = {
        "nonzero, 16M floats, 1% set": lambda ops: ops.nonzero(mask),
        "every second column, made dense": (
            lambda ops: ops.contiguous(ops.strided_slice(mask, [1], [0], [4096], [2]))
        ),
        "NCHW read as NHWC": lambda ops: ops.contiguous(images.transpose([0, 2, 3, 1])),
        "proposals, two 800 x 1344 images": lambda ops: ops.generate_proposals(
            *rpn, return_rois_num=True
        ),
    }
    print(f"\n{'Time':36}{'stock':>10}{'ours':>12}")
    for name, workload in workloads.items():
        stock, ours = (best_milliseconds(workload, ops) for ops in (Stock, so))
        print(f"{name:36}{stock:7.1f} ms{ours:9.1f} ms{stock / ours:8.1f}x")


def best_milliseconds(workload: Callable[[Any], Any], ops: Any) -> float:
    return 1000 * min(timeit.repeat(lambda: workload(ops), number=1, repeat=5))


def main() -> None:
    paddle.set_device("cpu")
    if len(sys.argv) > 1:
        print(outcome(sys.argv[1], Stock))
        return
    print(
        f"Paddle {paddle.__version__}, {so.get_instruction_set()}, {so.get_num_threads()} threads"
    )
    print(f"\n{'Result':36}{'stock':28}ours")
    for name in FAULTS:
        print(f"{name:36}{stock_outcome(name):28}{outcome(name, so)}", flush=True)
    show_times()


if __name__ == "__main__":
    main()
