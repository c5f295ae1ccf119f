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


class Machine(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("gpu", "capturing", "context", "gpus_with_context", "load_status", "loads")
    )


@pytest.fixture
def machine(ops):
    if not ops.emulated:
        pytest.skip("only the emulator can play another machine")
    ops.library.safeops_machine.restype = ctypes.POINTER(Machine)
    machine = ops.library.safeops_machine().contents
    yield machine
    ctypes.memset(ctypes.addressof(machine), 0, ctypes.sizeof(machine))


@pytest.fixture
def deferred(ops):
    """Defers index checks, and gives the function that makes them."""
    ops.library.safeops_defer_index_checks(1)
    yield lambda: ops.run("check_indices", [])
    ops.library.safeops_defer_index_checks(0)
    ops.run("check_indices", [])
