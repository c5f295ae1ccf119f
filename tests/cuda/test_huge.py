"""Tensors of more than 2^32 elements on a GPU. The emulator rehearses the steps on small ones."""

import numpy as np
import pytest

from native.backend import Array


@pytest.fixture
def side(request):
    return 2**16 + 36 if request.config.getoption("backend") == "gpu" else 164


def marks(side):
    return [[0, 1], [side // 2, side - 1], [side - 1, 7], [side - 1, side - 2]]


@pytest.fixture
def keep(ops):
    """Runs an op and leaves its result on the device until the end of the test."""
    addresses = []

    def run(op, x, *arguments):
        (result,) = ops.prepare(op, [x], *arguments)()
        addresses.append(result.data)
        return result.data

    yield run
    for address in addresses:
        ops.library.safeops_release(address)


@pytest.fixture
def address(ops, side, keep):
    """A square uint8 matrix, zero but for the marks."""
    address = keep("broadcast_read", np.zeros(1, "uint8"), [side, side])
    for row, column in marks(side):
        ops.write(address + row * side + column, np.ones(1, "uint8"))
    return address


def view(address, shape, strides):
    return Array.describe(address, "uint8", shape, strides)


def test_nonzero(ops, side, address):
    assert ops.nonzero(view(address, [side, side], [side, 1])).tolist() == marks(side)
    backwards = view(address + side * side - 1, [side * side], [-1])
    assert ops.nonzero_static(backwards, 4, -1)[[0, 3], 0].tolist() == [1, side * side - 2]


def test_copies(ops, side, address, keep):
    transposed = keep("contiguous", view(address, [side, side], [1, side]))
    found = ops.nonzero(view(transposed, [side, side], [side, 1]))
    assert found.tolist() == sorted(mark[::-1] for mark in marks(side))

    cropped = keep("contiguous", view(address + 1, [side, side - 1], [side, 1]))
    found = ops.nonzero(view(cropped, [side, side - 1], [side - 1, 1]))
    assert found.tolist() == [[row, column - 1] for row, column in marks(side)]


def test_reductions(ops, side, address):
    matrix = view(address, [side, side], [side, 1])
    assert ops.reduce_read(matrix, [0, 1], "sum", False) == 4
    for axis in (0, 1):
        expected = np.bincount(np.array(marks(side))[:, 1 - axis], minlength=side)
        assert ops.reduce_read(matrix, [axis], "sum", False).tolist() == expected.tolist()
