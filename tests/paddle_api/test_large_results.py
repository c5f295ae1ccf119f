"""Results of 32 MiB or more lie inside a larger allocation, which must not show."""

from pathlib import Path

import numpy as np
import paddle
import pytest

import paddle_safeops as so

ROWS = 2**13 + 1


def large_result():
    row = paddle.to_tensor(np.arange(1024, dtype="float32"), place="cpu")
    return so.broadcast_read(row, [ROWS, 1024])


def test_is_an_ordinary_tensor():
    x = large_result()
    assert x.data_ptr() % 2**21 == 0
    last = x[-1]
    x.add_(paddle.ones_like(last))
    assert (x.numpy() == np.arange(1, 1025)).all()
    with pytest.raises(ValueError, match="must lie inside its storage"):
        so.nonzero(paddle.as_strided(x, [ROWS * 1024 + 1], [1]))
    del x
    assert last.tolist() == list(range(1, 1025))


def test_is_freed():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    before = resident_bytes()
    for _ in range(8):
        large_result()
    assert resident_bytes() - before < 2 * ROWS * 4096
