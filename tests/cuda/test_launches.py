"""How often the ops launch and wait, as counted by the emulator."""

import ctypes

import numpy as np
import pytest

from support import rpn
from support.arrays import values


class Counters(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in ("launches", "waits", "until_failure"))


@pytest.fixture
def counters(ops):
    if not hasattr(ops.library, "safeops_counters"):
        pytest.skip("only the emulator counts")
    ops.library.safeops_counters.restype = ctypes.POINTER(Counters)
    return ops.library.safeops_counters().contents


@pytest.fixture
def cost(counters):
    def launches_and_waits(op, *arguments):
        counters.launches = counters.waits = 0
        op(*arguments)
        return counters.launches, counters.waits

    return launches_and_waits


def test_only_results_of_unknown_size_wait_and_only_once(ops, cost):
    x = values((100, 200), "float32", 0.5)
    assert cost(ops.nonzero, x) == (3, 1)
    assert cost(ops.nonzero_static, x, 10, -1)[1] == 0
    assert cost(ops.contiguous, x.T) == (1, 0)
    assert cost(ops.reduce_read, x, None, "sum", False)[1] == 0
    assert cost(ops.gradient, "strided_read", x, x, x.shape, [1, 1], 0)[1] == 0


def test_proposals_cost_the_same_for_any_batch(ops, cost):
    one, many = (cost(ops.generate_proposals, *rpn.level(n, 3, 5, 6)) for n in (1, 6))
    assert one == many
    assert one[1] == 1


def test_empty_work_launches_nothing(ops, cost):
    empty = np.zeros((0, 3), "float32")
    assert cost(ops.nonzero, empty) == (0, 0)
    assert cost(ops.nonzero_static, np.ones(3), 0, -1) == (0, 0)
    assert cost(ops.contiguous, empty) == (0, 0)
    assert cost(ops.reduce_read, empty, [1], "sum", False) == (0, 0)
    assert cost(ops.generate_proposals, *rpn.level(0, 3, 5, 6)) == (0, 0)


def test_every_failed_launch_is_raised(ops, cost, counters):
    x = values((100, 200), "float32", 0.5)
    for op, arguments in [
        (ops.nonzero_static, (x, 10, -1)),
        (ops.gradient, ("strided_read", x, x, x.shape, [1, 1], 0)),
        (ops.generate_proposals, rpn.level(1, 3, 5, 6)),
    ]:
        for failing in range(1, cost(op, *arguments)[0] + 1):
            counters.until_failure = failing
            with pytest.raises(RuntimeError, match=r"CUDA failed to .*: invalid configuration"):
                op(*arguments)
