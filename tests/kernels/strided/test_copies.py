import itertools

import numpy as np
import pytest

from support import reference
from support.arrays import DTYPES, ONE_PER_WIDTH, VIEWS, arange, assert_same, placed, values


def check_contiguous(ops, x):
    assert_same(ops.contiguous(x), x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_view(ops, dtype):
    for view in VIEWS.values():
        x = view(values((4, 9, 37), dtype))
        check_contiguous(ops, x)
        slices = [2, -3], [-2, 1], [0, 9], [-3, 2]
        assert_same(ops.strided_slice(x, *slices), reference.strided_slice(x, *slices))
        assert_same(ops.slice(x, [1, 2], [2, 1], [-1, 99]), x[:, 2:-1, 1:])
        window = [6, 3, 11], [-70, 0, 2], 400
        assert_same(ops.strided_read(x, *window), reference.strided_read(x, *window))
        shape = [2, 4, 5, 37]
        assert_same(ops.broadcast_read(x[:, :1], shape), np.broadcast_to(x[:, :1], shape))


@pytest.mark.parametrize("rank", range(10))
def test_every_rank(ops, rank):
    shape = (3, 2, 2, 2, 3, 2, 2, 2, 3)[:rank]
    for view, dtype in itertools.product(
        ("transposed", "alternating", "step5"), ("int8", "float64")
    ):
        x = VIEWS[view](values(shape, dtype))
        check_contiguous(ops, x)
        slices = list(range(rank)), [-1] * rank, [-9] * rank, [-1] * rank
        assert_same(ops.strided_slice(x, *slices), reference.strided_slice(x, *slices))
    assert_same(ops.broadcast_read(np.array(7.0), shape), np.full(shape, 7.0))


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH)
def test_transposes_around_every_tile_size(ops, dtype):
    sizes = [2, 3, 4, 5, 8, 16, 17, 33, 64, 67]
    for shape in [*itertools.product(sizes, sizes), (130, 1100), (1100, 130), (256, 128)]:
        check_contiguous(ops, values(shape, dtype).T)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH)
@pytest.mark.parametrize("channels", [2, 3, 4, 7])
def test_channels_first_and_last(ops, dtype, channels):
    check_contiguous(ops, values((2, 131, 135, channels), dtype).transpose(0, 3, 1, 2))
    check_contiguous(ops, values((2, channels, 131, 135), dtype).transpose(0, 2, 3, 1))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_every_permutation(ops, dtype):
    x = values((5, 18, 3, 36), dtype)
    for order in itertools.permutations(range(4)):
        check_contiguous(ops, x.transpose(order))
        check_contiguous(ops, x[::-1, ::2, :, ::-1].transpose(order))


def test_rows_of_every_length_and_alignment(ops):
    for length in [*range(1, 36), 63, 64, 65, 127, 300]:
        for shift in (0, 1, 4, 8):
            check_contiguous(ops, placed(values((5, length), "uint8"), [length + 7, 1], shift))


@pytest.mark.parametrize("view", VIEWS)
def test_large_enough_for_threads(ops, view):
    check_contiguous(ops, VIEWS[view](values((3, 211, 173), "float64")))
    check_contiguous(ops, VIEWS[view](values((2, 70_001), "float32")))


def test_long_rows(ops):
    for rows, length in ((3, 2048), (9, 2049), (131, 2175)):
        check_contiguous(ops, values((rows, length + 5), "uint8")[::-1, 2:-3])


def test_crop_larger_than_the_cache(ops):
    # Each row ends a few bytes into a new piece, and starts at another alignment.
    check_contiguous(ops, values((193, 2**17 + 9), "uint8")[:, 1:-3])


@pytest.mark.parametrize(
    ("shape", "order"),
    [((1600, 1001), (1, 0)), ((3, 37, 14_500), (0, 2, 1)), ((300, 21, 32, 8), (0, 2, 1, 3))],
)
def test_permutations_larger_than_the_cache(ops, shape, order):
    x = np.arange(np.prod(shape)).reshape(shape).transpose(order)
    check_contiguous(ops, x)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH)
def test_transposes_whose_rows_compete_for_cache_sets(ops, dtype):
    check_contiguous(ops, values((1024, 259), dtype).T)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH)
def test_transposes_on_both_sides_of_a_thin_one(ops, dtype):
    thin = 512 // np.dtype(dtype).itemsize
    for shape in ((thin, 2 * thin + 3), (thin + 1, 2 * thin + 3), (5, 14_000)):
        check_contiguous(ops, values(shape, dtype).T)
        check_contiguous(ops, values(shape[::-1], dtype)[::-1].T)


def test_transposes_of_several_bands(ops):
    for shape in ((2, 131, 1024), (3, 300, 1100), (1, 260, 2113)):
        check_contiguous(ops, arange(*shape, dtype="int32").transpose(0, 2, 1))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_stepped_rows_of_several_pieces(ops, dtype):
    for length, step in itertools.product((257, 2100, 8300), (-1, 2, 3, 4)):
        check_contiguous(ops, values((3, length * abs(step) + 1), dtype)[::-1, 1:][:, ::step])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_many_very_short_rows(ops, dtype):
    for length, gap, rows, columns in itertools.product(
        (1, 2, 3, 5, 7), (0, 1, 3), (1, -1, 2), (1, -1)
    ):
        x = values((75, length + gap), dtype)[::rows, :length]
        check_contiguous(ops, x[:, ::columns])
        check_contiguous(ops, np.broadcast_to(x[:, :1], x.shape))
        check_contiguous(ops, np.broadcast_to(x[:1, ::columns], x.shape))
    x = values((9001, 4), dtype)
    for view in (x[:, 0], x[:, 2::-1], np.broadcast_to(x[0, :3], (9001, 3))):
        check_contiguous(ops, view)
    check_contiguous(ops, np.lib.stride_tricks.sliding_window_view(x.ravel(), 3))


def test_slices_follow_python(ops):
    x = arange(5)
    bounds = [-(2**63), -6, -5, -2, -1, 0, 2, 4, 5, 2**63 - 1]
    for start, end, step in itertools.product(bounds, bounds, [-(2**63), -2, -1, 1, 3, 2**63 - 1]):
        assert_same(ops.strided_slice(x, [0], [start], [end], [step]), x[start:end:step])


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (2, 0, 4)])
def test_no_elements(ops, shape):
    x = np.zeros(shape, "float32")
    check_contiguous(ops, x)
    assert_same(ops.strided_slice(x, [0], [-1], [-9], [-2]), x[::-2])
    assert_same(ops.broadcast_read(x, [2, *shape]), np.broadcast_to(x, [2, *shape]))
    assert_same(ops.broadcast_read(np.ones(1, "float32"), shape), x)
    assert_same(ops.strided_read(x, shape, [2**62] * len(shape), -5), x)


@pytest.mark.parametrize(
    "window",
    [
        ([], [], 7),
        ([3, 3], [1, 1], 0),
        ([12], [-1], 11),
        ([1, 2], [2**63 - 1, 11], 0),
        ([5], [0], 11),
    ],
)
def test_windows(ops, window):
    for x in (arange(12), arange(24)[::-2], arange(4, 3).T):
        assert_same(ops.strided_read(x, *window), reference.strided_read(x, *window))


@pytest.mark.parametrize(
    "window",
    [
        ([13], [1], 0),
        ([2], [1], 11),
        ([2], [-1], 0),
        ([], [], 12),
        ([], [], -1),
        ([5], [2**62], 0),
        ([2, 2], [2**63 - 1, 2**63 - 1], 2),
        ([2, 2], [-(2**63), -(2**63)], 0),
    ],
)
def test_window_must_stay_inside(ops, window):
    with pytest.raises(ValueError, match=r"strided_read: the view .* inside the 12 elements of x"):
        ops.strided_read(arange(3, 4), *window)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("slice", ([1, 1], [1, 2], [4, 4]), r"axes must name each axis once, got \[1, 1\]"),
        ("slice", ([1, -1], [1, 2], [4, 4]), "axes must name each axis once"),
        ("slice", ([5], [0], [1]), r"axes must lie in \[-2, 2\)"),
        ("slice", ([-3], [0], [1]), r"axes must lie in \[-2, 2\)"),
        ("slice", ([0], [0, 0], [1]), "starts must have one entry for each"),
        ("slice", ([0], [0], []), "ends must have one entry for each"),
        ("strided_slice", ([0], [0], [1], [0]), "strides must not be zero"),
        ("strided_read", ([2], [1, 1], 0), "strides must have one entry for each"),
        ("strided_read", ([-1], [1], 0), "shape must have no negative size"),
        ("strided_read", ([2**32, 2**32], [0, 0], 0), r"shape must have fewer than 2\^63"),
        ("broadcast_read", ([3, 5],), r"x of shape \[3, 4\] does not broadcast to shape \[3, 5\]"),
        ("broadcast_read", ([4],), "x of shape .* does not broadcast"),
        ("broadcast_read", ([-1, 4],), "shape must have no negative size"),
    ],
)
def test_bad_values(ops, op, arguments, message):
    with pytest.raises(ValueError, match=f"{op}: {message}"):
        getattr(ops, op)(arange(3, 4), *arguments)


@pytest.mark.parametrize("size", [2**46, 2**58, 2**62])
def test_result_too_large_to_allocate(ops, size):
    with pytest.raises(MemoryError, match="broadcast_read: cannot allocate"):
        ops.broadcast_read(np.ones(1, "float64"), [size])
