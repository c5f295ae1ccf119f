"""Single elements of long rows, which the CPU moves in pieces while it reads the next row's."""

import numpy as np
import pytest

from native import gathers
from support.arrays import assert_same

ROWS, LENGTH = 3, 1500


def inputs(count, index_dtype):
    rng = np.random.default_rng(count)
    x = rng.integers(-99, 99, (ROWS, LENGTH)).astype("float32")
    return x, rng.integers(-LENGTH, LENGTH, (ROWS, count)).astype(index_dtype)


@pytest.mark.parametrize(("count", "index_dtype"), [(32, "int64"), (33, "int32"), (127, "int64")])
def test_values(ops, count, index_dtype):
    x, index = inputs(count, index_dtype)
    taken = np.take_along_axis(x, index, 1)
    assert_same(gathers.run(ops, "take_along_axis", x, index, 1), taken)
    expected = x.copy()
    np.add.at(expected, (np.arange(ROWS)[:, None], index), taken)
    assert_same(gathers.run(ops, "put_along_axis", x, index, taken, 1, "add"), expected)


@pytest.mark.parametrize("bad", [LENGTH, -(2**63)])
def test_a_bad_position_in_an_early_piece(ops, bad):
    x, index = inputs(70, "int64")
    index[1, 5] = bad
    with pytest.raises(IndexError, match=str(bad)):
        gathers.run(ops, "take_along_axis", x, index, 1)
