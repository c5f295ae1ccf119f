"""Gathers and scatters that do not wait for the verdict on their positions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import index_reference
from support.arrays import ONE_PER_WIDTH, arange, assert_same, values
from support.index_backends import NativeIndexing
from support.index_strategies import SHAPES, broadcastable, examples, indices

ALL = slice(None)
BAD = [5, -6, 2**40, -(2**63), 2**63 - 1]


def test_good_indices_give_what_they_give_when_checked_at_once(ops, deferred):
    indexing = NativeIndexing(ops)

    @examples(60)
    @given(SHAPES, st.data())
    def check(shape, data):
        x, index = values(shape, "float32"), data.draw(indices(shape))
        expected = index_reference.getitem(x, index)
        value = data.draw(broadcastable(expected.shape, "float32"))
        assert_same(indexing.getitem(x, index), expected)
        assert_same(indexing.setitem(x, index, value), index_reference.setitem(x, index, value))
        assert_same(
            indexing.getitem_grad(x, index, expected),
            index_reference.getitem_grad(x, index, expected),
        )
        wanted = index_reference.setitem_grads(index, value, x)
        for actual, reference in zip(indexing.setitem_grads(index, value, x), wanted):
            assert_same(actual, reference)

    check()


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH)
@pytest.mark.parametrize("bad", BAD)
def test_a_bad_read_gives_zeros_and_a_later_error(ops, deferred, dtype, bad):
    x = values((5, 3), dtype)
    result = NativeIndexing(ops).getitem(x, np.array([4, bad, -1]))
    assert_same(result, np.stack([x[4], np.zeros(3, dtype), x[4]]))
    message = f"getitem on GPU 0 skipped index {bad}, which is out of range for axis 0 of size 5"
    with pytest.raises(IndexError, match=message):
        deferred()
    deferred()  # it is raised once


@pytest.mark.parametrize("value", [np.float32(7), arange(4, 3) + 100], ids=["fill", "rows"])
@pytest.mark.parametrize("bad", BAD)
def test_a_bad_write_is_dropped(ops, deferred, bad, value):
    x, rows = arange(5, 3), np.array([1, bad, 3, bad])
    expected = x.copy()
    expected[[1, 3]] = np.broadcast_to(value, (4, 3))[[0, 2]]
    assert_same(NativeIndexing(ops).setitem(x, rows, np.asarray(value)), expected)
    with pytest.raises(IndexError, match=f"earlier setitem .* index {bad},"):
        deferred()


@pytest.mark.parametrize("shape", [(3,), (3, 1)], ids=["in_place", "through_a_table"])
@pytest.mark.parametrize("axis", [0, 1])
def test_one_bad_array_among_several_drops_the_element(ops, deferred, axis, shape):
    x = arange(4, 5) + 1
    index = [np.array([0, 1, 2]).reshape(shape), np.array([2, 1, 0], "int32")]
    expected = x[tuple(index)]
    expected[np.broadcast_to(index[axis] == 1, expected.shape)] = 0
    index[axis].flat[1] = 9
    assert_same(NativeIndexing(ops).getitem(x, tuple(index)), expected)
    with pytest.raises(IndexError, match=f"index 9, .* axis {axis} of size {4 + axis}"):
        deferred()


def test_a_bad_position_gets_no_gradient(ops, deferred):
    indexing, rows = NativeIndexing(ops), np.array([1, 7, 1])
    assert indexing.getitem_grad(arange(3), rows, arange(3) + 1).tolist() == [0, 4, 0]
    with pytest.raises(IndexError):
        deferred()


def test_positions_on_an_empty_axis(ops, deferred):
    result = NativeIndexing(ops).getitem(np.zeros((0, 3), "float32"), np.array([0, 0]))
    assert_same(result, np.zeros((2, 3), "float32"))
    with pytest.raises(IndexError, match="of size 0"):
        deferred()


def test_the_next_op_raises_and_leaves_the_gpu_usable(ops, deferred):
    x, indexing = arange(5), NativeIndexing(ops)
    for bad in (11, 12):
        indexing.getitem(x, np.full(3000, bad))
        with pytest.raises(IndexError, match=f"nonzero: an earlier getitem .* index {bad},"):
            ops.nonzero(x)
        assert ops.nonzero(x).tolist() == [[1], [2], [3], [4]]


def test_launches_and_waits(ops, deferred, cost):
    x, indexing = values((100, 200), "float32"), NativeIndexing(ops)
    rows, zero = np.arange(50), np.zeros((), "float32")
    for index in rows, (ALL, rows), (rows, rows), (rows[:9, None], rows):
        assert cost(indexing.getitem, x, index) == (1, 0)
        assert cost(indexing.setitem, x, index, zero) == (1, 0)
        assert cost(indexing.setitem, x, index, x[index]) == (2, 0)  # one finds the last writes
        assert cost(indexing.getitem_grad, x, index, x[index]) == (2, 0)
        assert cost(indexing.setitem_grads, index, x[index], x)[1] == 0
    # A long index takes a table of offsets, and three launches to find the last writes.
    assert cost(indexing.setitem, x, (rows[:, None], rows), x[:50, :50].copy()) == (5, 0)
    assert cost(indexing.setitem, x, x[:, 0] > 0, zero)[1] == 0


def test_checking_during_capture_is_refused_and_loses_nothing(ops, deferred, machine):
    machine.capturing = 1
    NativeIndexing(ops).getitem(arange(5), np.array([9]))
    with pytest.raises(RuntimeError, match="during graph capture"):
        deferred()
    machine.capturing = 0
    with pytest.raises(IndexError, match="index 9"):
        deferred()
