"""What the guards and the write-back's gate cost: each call with the patch's part and without.

Prints ratios at the sizes that models use, and the microseconds that are added on tiny tensors. An
entry cannot leave the kernel table again, so each side runs in a process of its own.
"""

from __future__ import annotations

import multiprocessing
import os
import statistics
import sys
import time
import warnings
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import Connection

import paddle
import paddle.nn.functional as F

import paddle_safeops as so
from paddle_safeops._patch.other_ops import write_back

#: Where a process's pages lie moves its times by some percent, so several are tried for each side.
PROCESSES, ROUNDS, SECONDS = 7, 12, 0.003
LARGE, TINY = (4096, 128), (4, 4)


def calls(n: int, width: int) -> dict[str, Callable[[], object]]:
    """On about ``n`` rows of ``width`` floats."""
    x, ids = paddle.rand([n, width]), paddle.randint(0, n, [n])
    labels, cube = paddle.randint(0, width, [n, 1]), paddle.rand([max(n // 256, 1), width, width])
    rows = max(n // 256, 1)
    logits, text = paddle.rand([width, rows, width]), paddle.ones([rows, width // 4], "int32")
    steps, lengths = paddle.full([rows], width, "int64"), paddle.full([rows], width // 4, "int64")
    pooled, where = F.max_pool2d(x.reshape([1, 1, n, width]), 2, return_mask=True)
    image, window = x.reshape([1, 4, n // 2, width // 2]), paddle.rand([4, 4, 2, 2])
    pixels = paddle.randint(0, 4, [1, n // 2, width // 2])
    return {
        "embedding": lambda: F.embedding(ids, x),
        "cross_entropy": lambda: F.softmax_with_cross_entropy(x, labels),
        "bmm": lambda: paddle.bmm(cube, cube),
        "argmax": lambda: paddle.argmax(x, 1),
        "ctc_loss": lambda: F.ctc_loss(logits, text, steps, lengths),
        "send_uv": lambda: paddle.geometric.send_uv(x, x, ids, ids),
        "max_unpool2d": lambda: F.max_unpool2d(pooled, where, 2),
        "conv2d": lambda: F.conv2d(image, window),
        "avg_pool2d": lambda: F.avg_pool2d(image, 2),
        "nll_loss": lambda: F.nll_loss(image, pixels),
        "unique": lambda: paddle.unique(ids),
        "concat": lambda: paddle.concat([x, x]),
        "tanh": lambda: paddle.tanh(x),
    }


def seconds(call: Callable[[], object], repeats: int) -> float:
    for _ in range(repeats // 4 + 1):  # the other side has had the caches
        call()
    start = time.thread_time()
    for _ in range(repeats):
        call()
    return (time.thread_time() - start) / repeats


def serve(pipe: Connection, is_mended: bool) -> None:
    """Times the calls that the parent asks for."""
    if is_mended:  # the rest of the indexing family has benchmarks of its own
        so.patch("guards")
        write_back.install(ExitStack())
    paddle.seed(0)
    sized = {size: calls(*size) for size in (LARGE, TINY)}
    pipe.send(list(sized[TINY]))
    while request := pipe.recv():
        size, name, repeats = request
        pipe.send(seconds(sized[size][name], repeats))


def timed(pipe: Connection, *request: object) -> float:
    pipe.send(request)
    return float(pipe.recv())


def one_pair(chosen: list[str]) -> dict[str, tuple[float, float]]:
    """By call, the ratio and the added seconds between two new processes, which take turns."""
    pipes = []
    for is_mended in False, True:
        pipe, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(target=serve, args=(theirs, is_mended)).start()
        pipes.append(pipe)
        names = pipe.recv()

    def turns(size: tuple[int, int], name: str) -> list[list[float]]:
        repeats = int(SECONDS / min(timed(pipe, size, name, 3) for pipe in pipes)) + 1
        return [[timed(pipe, size, name, repeats) for pipe in pipes] for _ in range(ROUNDS)]

    found = {
        name: (
            statistics.median(ours / stock for stock, ours in turns(LARGE, name)),
            statistics.median(ours - stock for stock, ours in turns(TINY, name)),
        )
        for name in chosen or names
    }
    for pipe in pipes:
        pipe.send(None)
    return found


def main() -> None:
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    paddle.set_device("cpu")
    so.load()
    runs = [one_pair(sys.argv[1:]) for _ in range(PROCESSES)]
    print("| Call | 4,096 rows of 128 | Tiny, added |\n|---|--:|--:|")
    for name in runs[0]:
        ratio, added = map(statistics.median, zip(*(run[name] for run in runs)))
        print(f"| `{name}` | {ratio:.2f}x | {added * 1e6:.2f} µs |")


if __name__ == "__main__":
    main()
