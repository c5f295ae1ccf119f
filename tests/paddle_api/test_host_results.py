"""Host results of 1 MiB or more have an allocator of their own, which must not show."""

from pathlib import Path

import numpy as np
import paddle
import pytest

import paddle_safeops as so

MIB = 2**20


def result_of(size):
    row = paddle.to_tensor(np.arange(1024, dtype="float32"), place="cpu")
    return so.broadcast_read(row, [size // 4096, 1024])


@pytest.mark.parametrize(("size", "alignment"), [(MIB, 64), (33 * MIB, 2 * MIB)])
def test_is_an_ordinary_tensor(size, alignment):
    x = result_of(size)
    assert x.data_ptr() % alignment == 0
    last = x[-1]
    x.add_(paddle.ones_like(last))
    assert (x.numpy() == np.arange(1, 1025)).all()
    with pytest.raises(ValueError, match="must lie inside its storage"):
        so.nonzero(paddle.as_strided(x, [size // 4 + 1], [1]))
    del x
    assert last.tolist() == list(range(1, 1025))


def test_is_freed():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    before = resident_bytes()
    for _ in range(8):
        result_of(33 * MIB)
    assert resident_bytes() - before < 66 * MIB


def test_results_have_versions_of_their_own():
    first, second = result_of(4096), result_of(4096)
    so.setitem(first, 0, 1)
    assert (first.inplace_version, second.inplace_version, result_of(4096).inplace_version) == (
        1,
        0,
        0,
    )
