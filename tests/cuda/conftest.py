"""What the emulator counts, as fixtures."""

import ctypes

import pytest


class Counters(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("launches", "waits", "until_failure", "allocated_bytes", "barriers")
    )


@pytest.fixture
def counters(ops):
    if not ops.emulated:
        pytest.skip("only the emulator counts")
    ops.library.safeops_counters.restype = ctypes.POINTER(Counters)
    return ops.library.safeops_counters().contents


@pytest.fixture
def cost(counters):
    def launches_and_waits(op, *arguments, **options):
        counters.launches = counters.waits = counters.allocated_bytes = counters.barriers = 0
        op(*arguments, **options)
        return counters.launches, counters.waits

    return launches_and_waits
