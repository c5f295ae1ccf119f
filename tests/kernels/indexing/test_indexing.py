"""getitem, setitem and masked_select, on cases chosen to reach each kernel."""

import numpy as np
import pytest

from support import index_reference as reference
from support.arrays import DTYPES, FLOATS, ONE_PER_WIDTH, VIEWS, arange, assert_same, placed, values
from support.index_backends import indexing

ALL = slice(None)


@pytest.fixture
def ix(ops):
    return indexing(ops)


def positions(size, shape, dtype="int64"):
    return np.random.default_rng(size).integers(-size, size, shape).astype(dtype)


def mask(*shape, density=0.5):
    return np.random.default_rng(1).random(shape) < density


def check_read_and_write(ix, x, index):
    expected = reference.getitem(x, index)
    assert_same(ix.getitem(x, index), expected)
    for value in values(expected.shape, x.dtype, seed=5), values((), x.dtype, seed=6):
        assert_same(ix.setitem(x, index, value), reference.setitem(x, index, value))


def test_where_stock_departs_from_numpy(ix):
    x, pair = arange(2, 3, 4), np.array([1, 2])
    assert_same(ix.getitem(x, (0, ALL, pair)), x[0][:, pair])
    assert_same(ix.getitem(x, (np.array(0), ALL, pair)), x[0][:, pair])
    assert_same(ix.getitem(x, (ALL, pair, ..., pair)), x[:, pair, pair])
    assert ix.getitem(x, np.zeros(0, "float32")).shape == (0, 3, 4)


def test_where_stock_is_wrong(ix):
    x, pair = arange(3, 4), np.array([0, 1])
    assert ix.getitem(x, (slice(None, None, -1), pair)).tolist() == [[8, 9], [4, 5], [0, 1]]
    assert ix.getitem(x[:, 1:], (ALL, pair)).tolist() == [[1, 2], [5, 6], [9, 10]]
    assert ix.getitem(x, (None, ALL, pair)).shape == (1, 3, 2)
    written = ix.setitem(x, (slice(None, None, -1), pair), -arange(3, 2))
    assert written[:, :2].tolist() == [[-4, -5], [-2, -3], [0, -1]]
    written = ix.setitem(arange(3, 3), (ALL, np.array([True, False, False])), np.array(-1))
    assert written.tolist() == [[-1, 1, 2], [-1, 4, 5], [-1, 7, 8]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes(ix, dtype):
    x = values((6, 5), dtype)
    for index in (slice(1, 4), 2), positions(6, 9), (ALL, positions(5, 3)), mask(6, 5):
        check_read_and_write(ix, x, index)


@pytest.mark.parametrize("view", [name for name in VIEWS if name != "broadcast"])
def test_views(ix, view):
    for dtype in "uint8", "float32", "complex128":
        x = VIEWS[view](values((5, 6, 4), dtype))
        for index in (
            positions(5, 7, "int32"),
            (positions(5, (3, 1)), ALL, positions(4, 2)),
            (ALL, VIEWS[view](mask(6, 4))),
            mask(5, 6, 4),
        ):
            check_read_and_write(ix, x, index)


@pytest.mark.parametrize("row", [1, 2, 3, 4, 7, 8, 13, 16, 24, 32, 33, 64, 65, 300])
def test_row_lengths(ix, row):
    x = placed(values((40, row), "uint8"), [row + 16, 1])
    check_read_and_write(ix, x, positions(40, 50))
    check_read_and_write(ix, x, mask(40))


LARGE = {
    "elements": ((50_000,), lambda: positions(50_000, 30_000)),
    "pairs": ((150, 200), lambda: (positions(150, (150, 1)), positions(200, 130, "int32"))),
    "rows": ((900, 64), lambda: positions(900, 1500)),
    "few_columns": ((12_000, 5), lambda: (ALL, positions(5, 2))),
    "many_columns": ((20, 1500), lambda: (ALL, positions(1500, 1300))),
    "middle": ((2, 700, 40), lambda: (ALL, positions(700, 1100))),
    "cropped_blocks": ((4, 50, 60), lambda: (positions(4, 5), slice(None, None, -1), slice(2, 40))),
    "huge_rows": ((2, 70_000), lambda: np.array([1, 1])),
    "mask": ((70_001,), lambda: mask(70_001)),
    "sparse_mask": ((300, 400), lambda: mask(300, 400, density=0.0005)),
    "row_mask": ((3000, 40), lambda: mask(3000)),
    "column_mask": ((30, 2500), lambda: (ALL, mask(2500))),
}


@pytest.mark.parametrize("case", LARGE)
def test_enough_for_batches_and_threads(ix, case):
    shape, index = LARGE[case]
    check_read_and_write(ix, values(shape, "float32"), index())


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH)
def test_last_write_wins(ix, dtype):
    x, value = placed(values(3, dtype), shift=1), values(3000, dtype)
    assert_same(ix.setitem(x, np.arange(3000) % 3, value), value[-3:])


def test_last_write_wins_in_a_broadcast_target(ix):
    if not hasattr(ix, "ops") and not ix.so._calls.graph.is_eager():
        pytest.skip("a registered op writes to a dense copy")
    x, value = np.broadcast_to(arange(3), (4, 3)), arange(4, 3)
    assert_same(ix.setitem(x, ..., value), np.broadcast_to(value[-1], (4, 3)))
    assert_same(ix.setitem(x, (ALL, np.arange(3)), value), np.broadcast_to(value[-1], (4, 3)))
    x = np.broadcast_to(arange(1), 1000)
    assert_same(ix.setitem(x, np.ones(1000, bool), arange(1000)), np.full(1000, 999, "float32"))


def test_an_empty_result_needs_no_list_of_picks(ix):
    rows = np.zeros((10**5, 1), "int32")
    assert ix.getitem(arange(1, 1, 0), (rows, rows.T)).shape == (10**5, 10**5, 0)


def test_operands_that_overlap_the_target(ix):
    x = arange(60, 60)
    for index, value in [
        (slice(1, None), x[:-1]),
        (slice(None, -1), x[1:]),
        (..., x.T),
        (..., x),
        (np.arange(60)[::-1], x),
        (x > 5, x.ravel()[:-6]),
        (slice(None, None, -1), x[30, ::-1]),
    ]:
        assert_same(ix.setitem(x, index, value), reference.setitem(x, index, value))
    order = np.random.default_rng(0).permutation(3000)
    assert_same(ix.setitem(order, order, np.arange(3000)), np.argsort(order))


def test_masks_count_any_non_zero_byte(ix):
    flags = np.array([0, 2, 255, 0, 1], "uint8").view(bool)
    assert ix.masked_select(arange(5), flags).tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    ("x_shape", "mask_shape"),
    [((), ()), ((7, 9), (7, 9)), ((7, 1), (9,)), ((), (4,)), ((3, 4), ()), ((0, 3), (3,))],
)
def test_masked_select(ix, x_shape, mask_shape):
    x, flags = values(x_shape, "float32"), np.asarray(mask(*mask_shape, density=0.6))
    expected = np.extract(*np.broadcast_arrays(flags, x))
    assert_same(ix.masked_select(x, flags), expected)
    if expected.size:
        grad = values(expected.shape, "float32")
        assert_same(
            ix.masked_select_grad(x, flags, grad), reference.masked_select_grad(x, flags, grad)
        )


@pytest.mark.parametrize("dtype", [*FLOATS, "complex64", "complex128"])
def test_repeated_reads_add_up(ix, dtype):
    x = values((4, 3), dtype)
    for index in positions(4, 900), (ALL, positions(3, (2, 5))), (mask(4), 1):
        grad = placed(values(reference.getitem(x, index).shape, dtype), shift=2)
        assert_same(ix.getitem_grad(x, index, grad), reference.getitem_grad(x, index, grad))


@pytest.mark.parametrize("case", ["elements", "rows", "few_columns", "row_mask"])
def test_large_gradients(ix, case):
    x, index = values(LARGE[case][0], "float32"), LARGE[case][1]()
    selected = values(reference.getitem(x, index).shape, "float32", seed=2)
    assert_same(ix.getitem_grad(x, index, selected), reference.getitem_grad(x, index, selected))
    for got, wanted in zip(
        ix.setitem_grads(index, selected, x), reference.setitem_grads(index, selected, x)
    ):
        assert_same(got, wanted)


BAD_INDICES = [
    (3, IndexError, "index 3 is out of range for axis 0 of size 3"),
    ((None, ..., -5), IndexError, "index -5 is out of range for axis 1 of size 4"),
    (np.array([0, 7, 9]), IndexError, "index 7 is out of range for axis 0 of size 3"),
    ((0, np.array([[0], [-5]], "int32")), IndexError, "index -5 is .* axis 1 of size 4"),
    (np.array([-(2**63)]), IndexError, "index -9223372036854775808 is out"),
    (np.array([2**32]), IndexError, "index 4294967296 is out"),
    ((np.array([0, 1]), np.array([[0], [4]])), IndexError, "index 4 is .* axis 1 of size 4"),
    ((np.array([5]), slice(0)), IndexError, "index 5 is out"),
    (np.r_[np.zeros(70_000, int), 3, 4], IndexError, "index 3 is out"),
    ((0, 0, 0), IndexError, "at most the 2 axes of x, got 3"),
    ((ALL, mask(3)), IndexError, "size 4 on axis 1 of x, got 3"),
    ((..., ...), ValueError, "at most one ellipsis"),
    (slice(None, None, 0), ValueError, "step"),
    ((np.array([0, 1]), np.array([0, 1, 2])), ValueError, "must broadcast"),
    ((np.array([True, True, False]), np.array([0, 1, 2])), ValueError, "must broadcast"),
    ((None,) * 8, ValueError, "more than 9 axes"),
    ((True, *(None,) * 7), ValueError, "more than 9 axes"),
    (np.array([1.0]), TypeError, "must hold integers"),
]


@pytest.mark.parametrize(("index", "error", "message"), BAD_INDICES)
def test_bad_indices_change_nothing(ix, index, error, message):
    with pytest.raises(error, match=f"getitem: .*{message}"):
        ix.getitem(arange(3, 4), index)
    with pytest.raises(error, match=f"setitem: .*{message}"):
        ix.setitem(arange(3, 4), index, np.array(-1.0))


def test_positions_on_an_empty_axis(ix):
    with pytest.raises(IndexError, match="index 0 is out of range for axis 0 of size 0"):
        ix.getitem(arange(0, 4), np.array([0]))
    with pytest.raises(IndexError, match="axis 1 of size 4"):
        ix.setitem(arange(0, 4), (ALL, np.array([4])), np.array(1.0))


@pytest.mark.parametrize("index", [0, np.array([0, 1]), mask(3, 4), slice(0), np.zeros(3, bool)])
def test_values_that_do_not_fit(ix, index):
    with pytest.raises(ValueError, match=r"setitem: value of shape \[13\] does not broadcast"):
        ix.setitem(arange(3, 4), index, arange(13))


def test_bad_masks(ix):
    with pytest.raises(TypeError, match="mask must be bool, got uint8"):
        ix.masked_select(arange(3), np.ones(3, "uint8"))
    with pytest.raises(ValueError, match=r"x and mask must broadcast to one shape, got \[3\] and"):
        ix.masked_select(arange(3), mask(2))
