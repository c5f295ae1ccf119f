"""What the memory can do, and how time and memory grow from one size to ten times that."""

from __future__ import annotations

import ctypes
import math
import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle

import paddle_safeops as so
from cases.operands import sparse
from harness import OURS, Case, measure, measure_cold
from report import REUSED, Bandwidth, Growth

_PR_SET_THP_DISABLE = 41
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_LIBC = ctypes.CDLL(None, use_errno=True)

_ROW_BYTES = 16_000
_ROWS = 4000  # at the smaller size

_CASES: list[tuple[str, str, Callable[[Any], Any]]] = [
    ("nonzero, 1% set", "bool", so.nonzero),
    ("nonzero of a transpose, 1% set", "float32", lambda x: so.nonzero(x.T)),
    ("dense copy", "float32", lambda x: so.broadcast_read(x, x.shape)),
    ("transpose", "float32", lambda x: so.contiguous(x.T)),
    ("crop", "float32", lambda x: so.contiguous(x[1:-1, 1:-1])),
    ("sum of each column", "float32", lambda x: so.reduce_read(x, 0)),
    ("max of each 4", "float32", lambda x: so.reduce_read(x.reshape([-1, 4]), 1, "max")),
]


def _bytes(x: Any) -> int:
    return int(math.prod(x.shape) * x.element_size())


def _peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _forbid_huge_pages(forbidden: bool) -> None:
    if _LIBC.prctl(_PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (forbidden, 0, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), "cannot switch huge pages for this process")
    _LIBC.malloc_trim(0)  # or free memory would be handed out with the pages that it has


@contextmanager
def _small_pages() -> Iterator[None]:
    _forbid_huge_pages(True)
    yield
    _forbid_huge_pages(False)


def memory_of(run: Callable[[], Any]) -> tuple[int, int]:
    """The most that a call adds to the process, and the size of its result."""
    with _small_pages():  # so that memory is counted to 4 KiB
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _peak_resident_bytes()
        result = run()
        return _peak_resident_bytes() - before, _bytes(result)


def _operands(dtype: str) -> Iterator[Any]:
    block = sparse([_ROWS, _ROW_BYTES // np.dtype(dtype).itemsize], dtype, 0.01)
    return (paddle.concat([paddle.to_tensor(block)] * blocks) for blocks in (1, 10))


def _growth(name: str, dtype: str, op: Callable[[Any], Any]) -> Growth:
    growth = Growth(
        name=f"{name}, {dtype}", seconds={}, peak_bytes=[], operand_bytes=[], result_bytes=[]
    )
    for x in _operands(dtype):
        for method, seconds in measure(Case(name, {OURS: partial(op, x)})).items():
            growth["seconds"].setdefault(method, []).append(seconds[OURS])
        peak, result = memory_of(partial(op, x))
        growth["peak_bytes"].append(peak)
        growth["operand_bytes"].append(_bytes(x))
        growth["result_bytes"].append(result)
    return growth


def growths() -> list[Growth]:
    """This changes the allocator for good, so nothing may be timed after it."""
    found = [_growth(*case) for case in _CASES]
    # From here on malloc keeps what is freed, so that no repeated call needs fresh pages.
    _LIBC.mallopt(_M_MMAP_MAX, 0)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, -1)
    for growth, (name, dtype, op) in zip(found, _CASES):
        cases = (Case(name, {OURS: partial(op, x)}) for x in _operands(dtype))
        growth["seconds"][REUSED] = [measure_cold(case)[OURS] for case in cases]
    return found


def _touch_fresh_pages(size: int) -> None:
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as pages:
        pages.madvise(mmap.MADV_HUGEPAGE)
        np.frombuffer(pages, "uint8")[:: mmap.PAGESIZE] = 1


def bandwidths() -> Iterator[Bandwidth]:
    """Measured without our kernels. Each rate counts the buffer's bytes once."""
    import torch

    rates: dict[str, dict[str, float]] = {}
    for megabytes in 8, 64, 640:
        size = megabytes * 10**6
        source, copy = (torch.from_numpy(np.ones(size // 4, "float32")) for _ in range(2))
        runs: dict[str, Callable[[], Any]] = {
            "Read, by PyTorch's `sum`": source.sum,
            "Copy into existing memory, by PyTorch's `copy_`": partial(copy.copy_, source),
            "Get fresh huge pages from the system, on one core": partial(_touch_fresh_pages, size),
        }
        for name, run in runs.items():
            seconds = measure_cold(Case(name, {OURS: run}))[OURS]
            rates.setdefault(name, {})[f"{megabytes} MB"] = size / seconds
    for name, by_size in rates.items():
        yield Bandwidth(name=name, bytes_per_second=by_size)
