"""How time and memory grow from one size to ten times that, both too large for the caches."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle

import paddle_safeops as so
import settings
from cases.operands import sparse
from harness import OURS, Case, measure
from report import Growth

_ROW_BYTES = 16_000
_ROWS = 4000  # at the smaller size

_CASES: list[tuple[str, str, Callable[[Any], Any]]] = [
    ("nonzero, 1% set", "bool", so.nonzero),
    ("nonzero of a transpose, 1% set", "float32", lambda x: so.nonzero(x.T)),
    ("transpose", "float32", lambda x: so.contiguous(x.T)),
    ("crop", "float32", lambda x: so.contiguous(x[1:-1, 1:-1])),
    ("sum of each column", "float32", lambda x: so.reduce_read(x, 0)),
    ("max of each 4", "float32", lambda x: so.reduce_read(x.reshape([-1, 4]), 1, "max")),
]


def _bytes(x: Any) -> int:
    return int(math.prod(x.shape) * x.element_size())


def _peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _memory(run: Callable[[], Any]) -> tuple[int, int]:
    """The most that a call adds to the process, and the size of its result."""
    with settings.small_pages():  # so that memory is counted to 4 KiB
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _peak_resident_bytes()
        result = run()
        return _peak_resident_bytes() - before, _bytes(result)


def measure_all() -> Iterator[Growth]:
    for name, dtype, op in _CASES:
        block = sparse([_ROWS, _ROW_BYTES // np.dtype(dtype).itemsize], dtype, 0.01)
        growth = Growth(
            name=f"{name}, {dtype}", seconds=[], peak_bytes=[], operand_bytes=[], result_bytes=[]
        )
        for blocks in (1, 10):
            x = paddle.concat([paddle.to_tensor(block)] * blocks)
            growth["seconds"].append(measure(Case(name, {OURS: partial(op, x)}))[OURS])
            peak, result = _memory(partial(op, x))
            growth["peak_bytes"].append(peak)
            growth["operand_bytes"].append(_bytes(x))
            growth["result_bytes"].append(result)
        yield growth
