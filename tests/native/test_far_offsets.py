"""A few elements spread over more than 4 GiB, where 32-bit byte offsets wrap."""

import numpy as np
import pytest

from native import gathers
from native.backend import Array
from records import gather_scatter
from records.record import flags, positions
from support import index_reference, reference
from support.arrays import assert_same, values
from support.index_backends import NativeIndexing

#: Element strides for a [5, 40] float32 matrix. The last wraps only as a byte offset.
STRIDES = [(2**30 + 1, 1), (-(2**30) - 1, 3), (1, 2**25 + 3), (2**28, 1)]


def spread_out(ops, array, strides):
    steps = np.array(strides) * array.itemsize
    offsets = np.tensordot(steps, np.indices(array.shape), 1)
    origin = ops.allocate(int(np.ptp(offsets)) + array.itemsize) - int(offsets.min())
    for offset, element in zip(offsets.flat, array.reshape(-1, 1)):
        ops.write(origin + int(offset), element)
    return Array.describe(origin, array.dtype.name, array.shape, strides)


@pytest.mark.parametrize("strides", STRIDES)
def test_copies(ops, strides):
    x = values((5, 40), "float32")
    assert_same(ops.contiguous(spread_out(ops, x, strides)), x)
    assert_same(ops.slice(spread_out(ops, x, strides), [1], [3], [4]), x[:, 3:4])


def test_transpose(ops):
    x = values((20, 40), "float32")
    assert_same(ops.contiguous(spread_out(ops, x, (1, 2**25 + 3))), x)


@pytest.mark.parametrize("strides", STRIDES)
def test_nonzero(ops, strides):
    x = values((5, 40), "float32", density=0.5)
    assert_same(ops.nonzero(spread_out(ops, x, strides)), reference.nonzero(x))


@pytest.mark.parametrize("strides", STRIDES)
@pytest.mark.parametrize("axes", [[0], [1], [0, 1]])
def test_reductions(ops, strides, axes):
    x = values((5, 40), "float32")
    assert_same(
        ops.reduce_read(spread_out(ops, x, strides), axes, "sum", False), x.sum(tuple(axes))
    )


def test_gradient_of_a_maximum(ops):
    x = np.random.default_rng(0).permutation(200).reshape(5, 40).astype("float32")
    far, grad = spread_out(ops, x, STRIDES[0]), np.ones(5, "float32")
    expected = (x == x.max(1, keepdims=True)).astype("float32")
    assert_same(ops.gradient("reduce_read", far, grad, [1], "max", False), expected)


@pytest.mark.parametrize("strides", STRIDES)
@pytest.mark.parametrize(
    "index",
    [
        np.array([4, 0, 3]),
        (slice(None), np.array([39, 3], "int32")),
        np.arange(200).reshape(5, 40) % 3 == 1,
        np.arange(5) > 2,
    ],
)
def test_gather_and_scatter(ops, strides, index):
    x, indexing = values((5, 40), "float32"), NativeIndexing(ops)
    assert_same(indexing.getitem(spread_out(ops, x, strides), index), x[index])
    far, value = spread_out(ops, x, strides), values(x[index].shape, "float32", seed=1)
    indexing.write(far, index, value)
    assert_same(ops.contiguous(far), index_reference.setitem(x, index, value))


@pytest.mark.parametrize("strides", STRIDES)
@pytest.mark.parametrize("index", [np.arange(5) > 2, (slice(None), np.arange(40) % 3 == 0)])
def test_fill_through_a_mask(ops, strides, index):
    x, value = values((5, 40), "float32"), np.array(99, "float32")
    far = spread_out(ops, x, strides)
    NativeIndexing(ops).write(far, index, value)
    assert_same(ops.contiguous(far), index_reference.setitem(x, index, value))


_UPDATES = values((5, 40), "float32", seed=1)
_NAMED_OPS = [
    ("gather", positions(5, 7)),
    ("gather_nd", positions(5, 7, 2)),
    ("take", positions(200, 9)),
    ("take_along_axis", positions(40, 5, 3), 1),
    ("index_add", positions(5, 5), 0, _UPDATES),
    ("put_along_axis", positions(5, 5, 40), _UPDATES, 0, "amax"),
    ("masked_fill", flags(5, 40), _UPDATES),
    ("unfold", 1, 4, 3),
    ("flip", [0, 1]),
    ("roll", [2, 3], [0, 1]),
]


@pytest.mark.parametrize("strides", STRIDES)
@pytest.mark.parametrize("call", _NAMED_OPS, ids=lambda call: call[0])
def test_named_gathers_and_scatters(ops, strides, call):
    (op, *others), x = call, values((5, 40), "float32")
    result = gathers.call(ops, op, spread_out(ops, x, strides), *others)
    assert_same(result, getattr(gather_scatter, op)(x, *others))
