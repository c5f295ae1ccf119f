"""Seeded random layouts, for the combinations that no fixed list thinks of."""

import os

import numpy as np
import pytest

from support import reference
from support.arrays import ONE_PER_WIDTH, assert_same, placed, values

SEEDS = int(os.environ.get("SAFEOPS_TEST_SEEDS", 40))
SIZES = [1, 2, 3, 4, 5, 12, 16, 31, 33, 64, 130, 700]


def random_view(rng):
    shape = rng.choice(SIZES, rng.integers(1, 6))
    while shape.prod() > 20_000:
        shape[shape.argmax()] //= 3
    array = values(shape, rng.choice(ONE_PER_WIDTH), rng.choice([0.02, 0.5, 1]), rng.integers(99))
    strides, reach = [0] * len(shape), 1
    for axis in rng.permutation(len(shape)):
        reach *= rng.choice([1, 1, 1, 1, 2, 3])
        strides[axis] = reach * rng.choice([1, 1, 1, -1])
        reach = reach * shape[axis] + rng.choice([0, 0, 1, 4])
    view = placed(array, strides, rng.choice([0, 0, array.itemsize, rng.integers(16)]))
    kept = tuple(slice(1 if rng.random() < 0.1 else None) for _ in shape)
    return np.broadcast_to(view[kept], shape)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_view(ops, seed):
    rng = np.random.default_rng(seed)
    x = random_view(rng)
    assert_same(ops.contiguous(x), x)
    assert_same(ops.nonzero(x), reference.nonzero(x))
    axes = np.flatnonzero(rng.random(x.ndim) < 0.5).tolist()
    op = "sum" if x.dtype.kind == "c" else str(rng.choice(["sum", "max", "min"]))
    assert_same(ops.reduce_read(x, axes, op, False), reference.reduce_read(x, axes, op))
