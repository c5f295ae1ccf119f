"""Views in which a few bytes stand for more elements than could ever be visited."""

import numpy as np
import pytest

from support.arrays import assert_same


@pytest.fixture(autouse=True)
def _needs_the_view_itself(request):
    if request.node.callspec.params["ops"].startswith("registered"):
        pytest.skip("Paddle makes a view dense for a registered op, which is a MemoryError here")


def test_nonzero_of_a_broadcast(ops):
    def huge(array):
        return np.broadcast_to(np.array(array, "int8")[:, None], (2**30, len(array), 2**28))

    assert ops.nonzero(huge([0, 0, 0])).shape == (0, 3)
    assert ops.nonzero_static(huge([0, 0, 0]), 2, -1).tolist() == [[-1] * 3] * 2
    assert ops.nonzero_static(huge([0, 5, 5]), 2, -1).tolist() == [[0, 1, 0], [0, 1, 1]]
    with pytest.raises(ValueError, match=r"nonzero: .* must not repeat its storage"):
        ops.nonzero(huge([0, 5, 0]))


def test_reducing_a_broadcast(ops):
    row = np.arange(2**12)
    x = np.broadcast_to(row[:, None], (2**16, 2**12, 2**30))
    assert_same(ops.reduce_read(x, [0, 2], "sum", False), row * 2**46)
    assert_same(ops.reduce_read(x, [1, 2], "max", True), np.full((2**16, 1, 1), row[-1]))
    assert_same(ops.reduce_read(x, [1, 2], "sum", False), np.full(2**16, row.sum() * 2**30))
    assert ops.reduce_read(np.broadcast_to(np.float32(3), 2**60), None, "sum", False) == 3 * 2**60


def test_overlapping_window_is_refused(ops):
    x = np.lib.stride_tricks.as_strided(np.ones(3 * 2**14, "int8"), [2**14] * 3, [1, 1, 1])
    with pytest.raises(ValueError, match=r"reduce_read: .* must not repeat its storage"):
        ops.reduce_read(x, None, "sum", False)
