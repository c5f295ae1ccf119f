import numpy as np
import pytest

from support import reference
from support.arrays import COMPLEX, DTYPES, FLOAT8, FLOATS, VIEWS, assert_same, placed, values


def check(ops, x):
    assert_same(ops.nonzero(x), reference.nonzero(x))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_view(ops, dtype):
    for view in VIEWS.values():
        check(ops, view(values((5, 7, 19), dtype, density=0.4)))


@pytest.mark.parametrize("rank", range(10))
def test_every_rank(ops, rank):
    x = values((3, 2, 1, 2, 3, 2, 2, 1, 3)[:rank], "int32", density=0.6)
    for view in ("dense", "transposed", "alternating"):
        check(ops, VIEWS[view](x))
    check(ops, np.zeros_like(x))
    check(ops, np.ones_like(x))


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (2, 0, 4)])
def test_no_elements(ops, shape):
    x = np.zeros(shape, "float32")
    check(ops, x)
    assert_same(ops.nonzero_static(x, 2, -7), np.full((2, len(shape)), -7))


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64", "complex128"])
def test_every_alignment_and_tail(ops, dtype):
    for shift in range(0, 17, np.dtype(dtype).itemsize):
        for length in (1, 15, 63, 64, 65, 130):
            check(ops, placed(values(length, dtype, 0.7, seed=shift), shift=shift))


def test_row_that_starts_between_vectors(ops):
    mask = placed(values((8, 1635), "int64", density=0.5))
    assert mask[1].ctypes.data % 16 == 8
    check(ops, mask[1])


@pytest.mark.parametrize("density", [0.0005, 0.03, 0.5, 1])
@pytest.mark.parametrize(
    "shape", [(200_003,), (301, 667), (66_667, 3), (5, 4, 100, 101), (7, 11, 13, 199)]
)
def test_many_blocks(ops, shape, density):
    check(ops, values(shape, "float32", density))


@pytest.mark.parametrize("view", ["cropped", "step2", "transposed", "alternating", "broadcast"])
@pytest.mark.parametrize("shape", [(90_001,), (2, 40_001), (3, 170, 211)])
def test_views_of_many_blocks(ops, shape, view):
    check(ops, VIEWS[view](values(shape, "int64", 0.2)))


@pytest.mark.parametrize(
    ("shape", "order", "dtype"),
    [
        ((9001, 37), (1, 0), "float32"),
        ((70_001, 3), (1, 0), "bool"),
        ((2, 41, 301, 21), (0, 3, 2, 1), "int16"),
        ((257, 4161), (1, 0), "bool"),
        ((256, 64), (1, 0), "complex128"),
        ((32_790, 65), (1, 0), "float32"),
        ((3, 19, 17, 130), (0, 3, 2, 1), "float16"),
        ((170, 200, 64), (2, 1, 0), "int32"),
    ],
)
def test_transposes_with_long_rows(ops, shape, order, dtype):
    x = values(shape, dtype, 0.05)
    check(ops, x.transpose(order))
    check(ops, x[..., ::-1].transpose(order))


@pytest.mark.parametrize("dtype", FLOAT8 + FLOATS)
def test_nan_and_subnormals_count_but_negative_zero_does_not(ops, dtype):
    subnormal = np.array([1], f"u{np.dtype(dtype).itemsize}").view(dtype)
    x = np.concatenate([np.array([0.0, -0.0, np.nan], dtype), subnormal, -subnormal] * 30)
    assert ops.nonzero(x)[:, 0].tolist() == [i for i in range(150) if i % 5 >= 2]


@pytest.mark.parametrize("dtype", COMPLEX)
def test_either_part_of_a_complex_number_counts(ops, dtype):
    x = np.array([0, complex(-0.0, -0.0), 1j, 1, complex(0, np.nan)] * 30, dtype)
    assert ops.nonzero(x)[:, 0].tolist() == [i for i in range(150) if i % 5 >= 2]


def test_any_bool_byte_counts_once(ops):
    x = np.arange(256, dtype=np.uint8).view(bool)
    assert_same(ops.nonzero(x), np.arange(1, 256)[:, None])


@pytest.mark.parametrize("shape", [(), (9,), (6, 50), (40, 30, 70)])
def test_static_pads_or_cuts(ops, shape):
    x = VIEWS["cropped"](values(shape, "float32", 0.5))
    count = len(reference.nonzero(x))
    for size in {0, 1, count // 2, count, count + 1, count + 300}:
        assert_same(
            ops.nonzero_static(x, size, -(2**40)), reference.nonzero_static(x, size, -(2**40))
        )


def test_static_of_a_broadcast(ops):
    x = np.broadcast_to(np.array([[0, 0], [0, 1], [0, 0]]).reshape(3, 1, 2, 1), (5, 3, 4, 2, 3))
    for size in range(1, 64):
        assert_same(ops.nonzero_static(x, size, -1), reference.nonzero_static(x, size, -1))


def test_static_refuses_a_negative_size(ops):
    with pytest.raises(ValueError, match="nonzero_static: size must not be negative, got -1"):
        ops.nonzero_static(np.ones(3), -1, 0)


def test_argwhere(ops):
    x = values((3, 70), "float32", density=0.3).T
    assert_same(ops.argwhere(x), np.argwhere(x))
