"""Gathers and scatters whose checks and counts the host can do without the device."""

import numpy as np
import pytest

from native import gathers
from native.backend import OnHost
from records import gather_scatter
from support import index_reference
from support.arrays import INTEGERS, ONE_PER_WIDTH, VIEWS, arange, assert_same, values
from support.index_backends import NativeIndexing

ALL = slice(None)
X = values((6, 7, 5), "float32")
MASK = values(X.shape, "bool", seed=1)
ROWS, COLUMNS = np.array([True, False, True, True, False, True]), MASK[0, :, 0]
MASKS = {"elements": MASK, "rows": ROWS, "middle": (ALL, COLUMNS), "last": (ALL, MASK[0])}
MASKS |= {"none": np.zeros(6, bool), "one": np.arange(6) == 4}
PICKS = np.array([4, -6, 4, 5])
INDICES = MASKS | {"positions": PICKS, "pairs": (PICKS[:, None], PICKS)}


def host(array, dtype=None):
    return np.array(array, dtype).view(OnHost)


@pytest.fixture
def indexing(ops):
    return NativeIndexing(ops)


@pytest.fixture
def unwaited(counters):
    def run(function, *arguments):
        counters.waits = 0
        result = function(*arguments)
        assert counters.waits == 0
        return result

    return run


@pytest.mark.parametrize("index", INDICES.values(), ids=INDICES)
def test_derivatives_of_indexing(indexing, unwaited, index):
    picked = X[index]
    expected = index_reference.getitem_grad(X, index, picked)
    assert_same(unwaited(indexing.getitem_grad, X, index, picked), expected)
    shapes = {(), picked.shape, (1, *picked.shape)}
    shapes |= {(*picked.shape[:i], 1, *picked.shape[i + 1 :]) for i in range(picked.ndim)}
    for shape in shapes | {picked.shape[1:]}:
        value = values(shape, "float32", seed=2)
        actual = unwaited(indexing.setitem_grads, index, value, X)
        for gradient, wanted in zip(actual, index_reference.setitem_grads(index, value, X)):
            assert_same(gradient, wanted)
        tangent = unwaited(indexing.run, "setitem.value.tangent", [value, X, value], index)
        assert_same(tangent, index_reference.setitem(np.zeros_like(X), index, value))


@pytest.mark.parametrize("mask", [MASK, MASK[0], np.stack([MASK, ~MASK])], ids=np.ndim)
def test_gradient_of_masked_select(indexing, unwaited, mask):
    grad = arange(np.broadcast_arrays(mask, X)[0].sum())
    expected = index_reference.masked_select_grad(X, mask, grad)
    assert_same(unwaited(indexing.masked_select_grad, X, mask, grad), expected)


@pytest.mark.parametrize("spare", [0, 9, 500])
def test_derivatives_of_masked_scatter(ops, unwaited, spare):
    value = arange(MASK.sum() + spare)

    def derivative(by, kind, incoming):
        arguments = "masked_scatter", by, kind, incoming, X, MASK, value
        return unwaited(gathers.derivative, ops, *arguments)

    assert_same(derivative("x", "gradient", X), np.where(MASK, 0, X))
    assert_same(derivative("value", "gradient", X), np.pad(X[MASK], (0, spare)))
    expected = gather_scatter.masked_scatter(np.zeros_like(X), MASK, value)
    assert_same(derivative("value", "tangent", value), expected)


def test_gradients_of_gathers_and_scatters(ops, unwaited):
    def gradient(op, by, *arguments):
        return unwaited(gathers.derivative, ops, op, by, "gradient", *arguments)

    expected = index_reference.getitem_grad(X, PICKS, X[:4])
    assert_same(gradient("gather", "x", X[:4], X, PICKS), expected)
    assert_same(gradient("index_add", "value", X, X, PICKS, 0, X[:4]), X[PICKS])
    assert_same(gradient("index_put", "value", X, X, [ROWS], X[0], True), X[ROWS].sum(0))


def test_a_bad_position_in_a_derivative_is_skipped_and_logged(ops, indexing, unwaited):
    rows = np.array([1, 7, 1])
    assert unwaited(indexing.getitem_grad, arange(3), rows, arange(3) + 1).tolist() == [0, 4, 0]
    with pytest.raises(IndexError, match="earlier getitem on GPU 0 skipped index 7"):
        ops.run("check_indices", [])


@pytest.mark.parametrize("block", [(), (3,)], ids=["elements", "rows"])
@pytest.mark.parametrize("entries", [0, 1, 2, 6])
def test_a_mask_with_another_count_than_the_shapes_say(indexing, unwaited, entries, block):
    x, value = arange(6, *block) + 1, arange(entries, *block) + 1
    places = np.flatnonzero(ROWS)[:entries]
    spread, gathered = np.zeros_like(x), np.zeros_like(value)
    spread[places], gathered[: len(places)] = value[: len(places)], x[places]
    assert_same(unwaited(indexing.getitem_grad, x, ROWS, value), spread)
    if entries != 1:  # which would be broadcast
        assert_same(unwaited(indexing.setitem_grads, ROWS, value, x)[1], gathered)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH)
@pytest.mark.parametrize("view", ["dense", "odd_byte", "alternating", "transposed"])
def test_one_block_for_all_entries_of_a_mask(indexing, unwaited, view, dtype):
    x = VIEWS[view](values(X.shape, dtype))
    for index, shapes in [
        (ROWS, [(), (5,), (7, 5), (1, 1, 7, 1)]),
        (MASKS["none"], [(), (7, 5)]),
        (MASKS["middle"], [(), (6, 1, 5)]),
        (MASKS["last"], [(), (6, 1)]),
    ]:
        for shape in shapes:
            value = values(shape, dtype, seed=3)
            expected = index_reference.setitem(x, index, value)
            assert_same(unwaited(indexing.setitem, x, index, value), expected)


@pytest.mark.parametrize("shape", [(17_000, 3), (5, 9001)], ids=["many_tiles", "long_rows"])
def test_a_fill_of_rows_needs_only_the_bits_of_its_mask(ops, indexing, scratch, shape):
    x, mask = values(shape, "uint8"), VIEWS["odd_byte"](values(shape[0], "bool"))
    row = values(shape[1], "uint8", seed=1)
    assert_same(indexing.setitem(x, mask, row), np.where(mask[:, None], row, x))
    assert scratch(ops.run, "setitem", [x, row, mask], "mask", 1) == 1032 * -(-shape[0] // 8192)


@pytest.mark.parametrize("shape", [(3, 7, 5), (7, 4)])
def test_a_write_still_checks_its_value_against_the_count(indexing, shape):
    with pytest.raises(ValueError, match=r"does not broadcast to shape \[4, 7, 5\]"):
        indexing.setitem(X, ROWS, values(shape, "float32"))


ON_HOST = {
    **{dtype: host([4, 0, 4, 5], dtype) for dtype in INTEGERS},
    "negative": host(PICKS),
    "long": host(np.arange(600) % 12 - 6),
    "pairs": (host(PICKS[:, None]), host([6, -7])),
    "broadcast": np.broadcast_to(host(PICKS), (3, 4), subok=True),
    "0-D": (host(-2), host(PICKS)),
    "mask": host(MASK),
    "row_mask": host(ROWS),
    "mask_of_other_bytes": host([2, 0, 255, 0, 0, 1], "uint8").view(bool),
    "mask_and_positions": (host(ROWS), host(PICKS)),
}


@pytest.mark.parametrize("index", ON_HOST.values(), ids=ON_HOST)
def test_indices_from_the_host(indexing, unwaited, index):
    expected = index_reference.getitem(X, index)
    assert_same(unwaited(indexing.getitem, X, index), expected)
    value = arange(*expected.shape)
    assert_same(
        unwaited(indexing.setitem, X, index, value), index_reference.setitem(X, index, value)
    )


def test_views_of_arrays_from_the_host(ops, indexing, unwaited):
    x, rows = arange(2, 300), host([[1, 299], [-2, -300]], "int16")
    assert unwaited(gathers.call, ops, "gather_nd", x, rows).tolist() == [599, 0]
    columns = host([[299, 3]])
    actual = unwaited(gathers.call, ops, "take_along_axis", x, columns, 1)
    assert_same(actual, x[:, [299, 3]])
    actual = unwaited(indexing.masked_select, X, host(COLUMNS[:, None]))
    assert_same(actual, X[:, COLUMNS].ravel())


@pytest.mark.parametrize("mode", ["wrap", "clip"])
def test_confined_positions_need_no_check(ops, unwaited, mode):
    actual = unwaited(gathers.call, ops, "take", X, PICKS * 100, mode)
    assert_same(actual, np.take(X, PICKS * 100, mode=mode))


def test_a_mask_beside_positions_waits_only_for_its_count(indexing, cost):
    assert cost(indexing.getitem, X, (ROWS, host(PICKS)))[1] == 1


@pytest.mark.parametrize(
    ("index", "bad"),
    [
        (host([0, 6]), "6 .* axis 0"),
        (host([-7, 0], "int8"), "-7 .* axis 0"),
        (host([[0, 1], [2, 2**63 - 1]]), f"{2**63 - 1} .* axis 0"),
        (host([0] * 999 + [200], "uint8"), "200 .* axis 0"),
        ((host([0, 1]), np.array([0, 7])), "7 .* axis 1"),
        ((host(ROWS), ALL, host([5])), "5 .* axis 2"),
    ],
)
def test_a_bad_position_from_the_host_is_raised_before_any_write(indexing, index, bad):
    with pytest.raises(IndexError, match=f"getitem: index {bad}"):
        indexing.getitem(X, index)
    with pytest.raises(IndexError, match=f"setitem: index {bad}"):
        indexing.setitem(X, index, np.zeros((), "float32"))


def test_each_coordinate_from_the_host_is_held_to_its_own_axis(ops):
    with pytest.raises(IndexError, match=r"index 2 .* axis 1"):
        gathers.call(ops, "gather_nd", arange(300, 2), host([[0, 1], [1, 2]]))


def test_a_mask_from_the_host_can_be_captured(indexing, machine):
    machine.capturing = 1
    assert_same(indexing.getitem(X, host(ROWS)), X[ROWS])


@pytest.mark.parametrize(("size", "is_pinned", "waits"), [(3841, 0, 0), (3841, 1, 1), (3840, 1, 0)])
def test_only_long_uploads_of_pinned_memory_wait(ops, cost, machine, size, is_pinned, waits):
    machine.is_pinned = is_pinned
    assert cost(ops.run, "upload", [], "a" * size)[1] == waits
