"""Prints how the time and the memory of tracked writes grow from 1,000 live views to 10,000."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import paddle

import paddle_safeops as so
from scaling import memory_of

COUNTS = 1_000, 10_000


def _by_position(y: Any, rows: list[Any], i: int) -> None:
    y[paddle.to_tensor([i])] = 1.0


def _through_a_row(y: Any, rows: list[Any], i: int) -> None:
    rows[i][0] = 1.0


def _in_place(y: Any, rows: list[Any], i: int) -> None:
    rows[i].scale_(2.0)


def _from_the_last(y: Any, rows: list[Any], i: int) -> None:
    rows[i][:] = rows[i - 1] * 0.5


def _step(write: Callable[[Any, list[Any], int], None], count: int) -> Any:
    """Each row is written to, and used at once, so that every version of y has a gradient."""
    w = paddle.ones([count, 8])
    w.stop_gradient = False
    y = w * 1
    rows, sums = [y[i] for i in range(count)], []
    for i in range(count):
        write(y, rows, i)
        sums.append(rows[i].sum())
    paddle.add_n(sums).backward()
    return w.grad


def _seconds(run: Callable[[], Any]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def main() -> None:
    so.patch()
    print("| Write | Time at 1,000 views | Times that at 10,000 | Memory at 1,000 | Times that |")
    print("|---|--:|--:|--:|--:|")
    for name, write in (
        ("y[positions] = 1", _by_position),
        ("row[0] = 1", _through_a_row),
        ("row.scale_(2)", _in_place),
        ("row[:] = previous * 0.5", _from_the_last),
    ):
        runs = [partial(_step, write, count) for count in COUNTS]
        few, many = (min(_seconds(run) for _ in range(3)) for run in runs)
        small, large = (memory_of(run)[0] for run in runs)
        times = f"{few * 1e3:.0f} ms | {many / few:.1f}"
        print(f"| `{name}` | {times} | {small / 1e6:.0f} MB | {large / small:.1f} |")


if __name__ == "__main__":
    main()
