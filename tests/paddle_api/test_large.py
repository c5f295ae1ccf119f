"""Positions and byte offsets past 2^32. Untouched pages read as zeros and take no memory."""

import ctypes

import paddle
import pytest

import paddle_safeops as so

ROWS, COLUMNS = 5, 2**30
MARKS = {(0, 3): 1, (2, 0): 2, (4, 3): 3, (4, COLUMNS - 1): 4}


@pytest.fixture(scope="module")
def marked():
    paddle.set_device("cpu")
    x = paddle.empty([ROWS, COLUMNS], "uint8")
    for (row, column), value in MARKS.items():
        ctypes.memset(x.data_ptr() + row * COLUMNS + column, value, 1)
    return x


@pytest.fixture
def x(marked, place):
    return marked if place == "cpu" else marked.cuda()


def test_nonzero(x, door):
    assert so.nonzero(x).tolist() == [list(mark) for mark in MARKS]
    flat = paddle.as_strided(x, [ROWS * COLUMNS], [1])
    assert so.nonzero_static(flat, 4)[3].item() == ROWS * COLUMNS - 1


def test_reads(x, door):
    assert so.contiguous(so.slice(x, [1], [3], [4])).tolist() == [[1], [0], [0], [0], [3]]
    assert so.strided_read(x, [2], [-(3 * COLUMNS - 1)], ROWS * COLUMNS - 1).tolist() == [4, 2]
    assert so.reduce_read(x, 1).tolist() == [1, 0, 2, 0, 7]
