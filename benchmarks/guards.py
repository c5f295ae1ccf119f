"""What the guards and the write-back's gate cost: each call with the patch's part and without.

Prints ratios at the sizes that models use, and the microseconds that are added on tiny tensors.
"""

from __future__ import annotations

import statistics
import time
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

import paddle
import paddle.nn.functional as F

import paddle_safeops as so
from paddle_safeops._patch.other_ops import write_back

ROUNDS, SECONDS = 21, 0.01


def calls(n: int, width: int) -> dict[str, Callable[[], object]]:
    """On about ``n`` rows of ``width`` floats."""
    x, ids = paddle.rand([n, width]), paddle.randint(0, n, [n])
    labels, cube = paddle.randint(0, width, [n, 1]), paddle.rand([max(n // 256, 1), width, width])
    rows = max(n // 256, 1)
    logits, text = paddle.rand([width, rows, width]), paddle.ones([rows, width // 4], "int32")
    steps, lengths = paddle.full([rows], width, "int64"), paddle.full([rows], width // 4, "int64")
    pooled, where = F.max_pool2d(x.reshape([1, 1, n, width]), 2, return_mask=True)
    ops = paddle._C_ops  # whose wrappers are looked up in each call
    return {
        "embedding": lambda: F.embedding(ids, x),
        "cross_entropy": lambda: F.softmax_with_cross_entropy(x, labels),
        "bmm": lambda: paddle.bmm(cube, cube),
        "argmax": lambda: paddle.argmax(x, 1),
        "ctc_loss": lambda: ops.warpctc(logits, text, steps, lengths, 0, False),
        "send_uv": lambda: paddle.geometric.send_uv(x, x, ids, ids),
        "max_unpool2d": lambda: F.max_unpool2d(pooled, where, 2),
        "concat": lambda: paddle.concat([x, x]),
        "tanh": lambda: paddle.tanh(x),
    }


def mended() -> AbstractContextManager[object]:
    """The rest of the indexing family has benchmarks of its own."""
    undo = ExitStack()
    undo.enter_context(so.patch("guards"))
    write_back.install(undo)
    return undo


def seconds(call: Callable[[], object], repeats: int) -> float:
    call()
    start = time.process_time()
    for _ in range(repeats):
        call()
    return (time.process_time() - start) / repeats


def pairs(call: Callable[[], object]) -> list[tuple[float, float]]:
    """Without and with, in turns. An entry that is switched off still passes the call on."""
    repeats = int(SECONDS / max(seconds(call, 5), 1e-6)) + 1
    found = []
    for _ in range(ROUNDS):
        stock = seconds(call, repeats)
        with mended():
            found.append((stock, seconds(call, repeats)))
    return found


def main() -> None:
    paddle.set_device("cpu")
    so.load()
    print("| Call | 4,096 rows of 128 | Tiny, added |\n|---|--:|--:|")
    large, tiny = calls(4096, 128), calls(4, 4)
    for name in large:
        ratio = statistics.median(ours / stock for stock, ours in pairs(large[name]))
        added = statistics.median(ours - stock for stock, ours in pairs(tiny[name]))
        print(f"| `{name}` | {ratio:.2f}x | {added * 1e6:.2f} µs |", flush=True)


if __name__ == "__main__":
    main()
