"""Each row of the grid through each way in, with gradients against finite differences."""

import functools

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._patch import kernel_table
from paddle_safeops._patch.families import FAMILIES
from paddle_safeops._versions import paddle_is_before
from records import ROWS
from records.record import flags, positions
from support.arrays import values
from support.differences import finite_differences, joined

T = paddle.to_tensor
each_row = pytest.mark.parametrize("row", ROWS, ids=str)


def tensors(argument):
    if isinstance(argument, tuple):
        return tuple(map(tensors, argument))
    return T(argument) if isinstance(argument, np.ndarray) else argument


def flat(result):
    if not isinstance(result, list):
        return result
    return paddle.concat([part.reshape([-1]) for part in result if 0 not in part.shape])


@functools.cache
def expectations(number):
    row = ROWS[number]
    arguments = row.smooth()
    result = joined(row.reference(*arguments))
    weights = values(result.shape, "float64", seed=9)
    gradients = [finite_differences(row.reference, arguments, i, weights) for i in row.data]
    return result, weights, gradients


def leaves_and_arguments(row):
    arguments = list(tensors(tuple(row.smooth())))
    leaves = [arguments[i] for i in row.data]
    for leaf in leaves:
        leaf.stop_gradient = False
    return leaves, arguments


def check(row, function):
    expected, weights, gradients = expectations(id_of(row))
    leaves, arguments = leaves_and_arguments(row)
    result = flat(function(*arguments))
    np.testing.assert_allclose(result.numpy(), expected, 1e-12, strict=True)
    if expected.size:
        result.backward(T(weights))
        for leaf, gradient in zip(leaves, gradients):
            if gradient.size:
                np.testing.assert_allclose(leaf.grad.numpy(), gradient, 1e-9, 1e-9, strict=True)


def id_of(row):
    return next(number for number, each in enumerate(ROWS) if each is row)


def stock_function(name):
    if not hasattr(paddle.tensor, name):
        pytest.skip(f"this Paddle has no {name}")
    return getattr(paddle.tensor, name)


def has_in_place_form(row):
    return f"{row.op}_" in so.__all__ and row.reference(*row.smooth()).shape == row.arguments[0]


def lacks_broadcast_option(row):
    """Paddle 2.6 has none in place, and with it a graph drops the gradient of the values."""
    return row.op == "put_along_axis" and len(row.arguments) == 7 and paddle_is_before(3, 0)


def is_right_in_stocks_python(row):
    return row.in_stock and not lacks_broadcast_option(row)


class Traced(paddle.nn.Layer):
    """Keeps to_static from rewriting the function's source."""

    def __init__(self, function):
        super().__init__()
        self.function = paddle.jit.not_to_static(function)

    def forward(self, inputs):
        return self.function(inputs)


def as_graph(function):
    """Every tensor is an input, and the other arguments are constants."""

    def run(*arguments):
        given = [a for each in arguments for a in (each if type(each) is tuple else [each])]

        def body(inputs):
            remaining = iter(inputs)

            def restored(a):
                if type(a) is tuple:
                    return tuple(map(restored, a))
                return next(remaining) if isinstance(a, paddle.Tensor) else a

            return function(*map(restored, arguments))

        compiled = paddle.jit.to_static(Traced(body), full_graph=True)
        return compiled([a for a in given if isinstance(a, paddle.Tensor)])

    return run


@each_row
def test_by_name(row):
    check(row, getattr(so, row.op))


@each_row
def test_patched(row, patched):
    if row.op == "split" and not row.in_stock:
        pytest.skip("stock's own function")
    check(row, stock_function(row.op))
    check(row, lambda x, *others: getattr(x, row.op)(*others))
    report = so.patch_report()
    assert report.kernels if row.op == "split" else report.served[row.op] == 2
    assert row.op not in report.passed


@pytest.mark.parametrize("row", list(filter(has_in_place_form, ROWS)), ids=str)
@pytest.mark.parametrize("way", ["by name", "patched"])
def test_in_place_through_a_view(row, way, patched):
    """The base is twice as long, and must see the write and pass its gradient on."""
    if way == "patched" and lacks_broadcast_option(row):
        pytest.skip("stock's signature lacks an argument")
    function = getattr(so, f"{row.op}_") if way == "by name" else stock_function(f"{row.op}_")

    def through_a_view(x, *others):
        base = so.broadcast_read(x[..., None], [*x.shape, 2])
        view = base[..., 1]
        assert function(view, *others) is view
        np.testing.assert_array_equal(base[..., 0].numpy(), x.numpy())
        return base[..., 1]

    check(row, through_a_view)
    with paddle.no_grad():
        result = through_a_view(*tensors(tuple(row.smooth())))
    np.testing.assert_allclose(result.numpy(), expectations(id_of(row))[0], 1e-12)


@pytest.mark.parametrize("row", list(filter(is_right_in_stocks_python, ROWS)), ids=str)
def test_in_the_kernel_table(row):
    function = stock_function(row.op)
    so.load()
    kernel_table.switch_on(FAMILIES)
    check(row, as_graph(function))
    assert so.patch_report().kernels or row.op == "masked_fill"  # which was `where` before 3.1


@each_row
def test_by_name_in_a_graph(row):
    check(row, as_graph(getattr(so, row.op)))


@pytest.mark.parametrize(
    "row",
    [
        r
        for r in ROWS
        if r.op in ("slice_scatter", "put_along_axis") and not is_right_in_stocks_python(r)
    ],
    ids=str,
)
def test_patched_graphs_mend_stocks_python(row, patched):
    check(row, as_graph(stock_function(row.op)))


@each_row
def test_second_order(row):
    """The derivative, along a direction, of the gradients of sum(weights * result ** 2)."""
    expected, weights, _ = expectations(id_of(row))
    if not expected.size or any(0 in row.arguments[i] for i in row.data):
        return pytest.skip("stock's product has no second gradient of nothing")
    directions = [values(row.arguments[i], "float64", seed=7) / 64 for i in row.data]

    def loss(step):
        arguments = row.smooth()
        for i, direction in zip(row.data, directions):
            arguments[i] = np.asarray(arguments[i] + step * direction)
        return (weights * joined(row.reference(*arguments)) ** 2).sum()

    def along(gradients):
        return sum((g * T(np.asarray(d))).sum() for g, d in zip(gradients, directions))

    leaves, arguments = leaves_and_arguments(row)
    result = flat(getattr(so, row.op)(*arguments))
    slope = along(paddle.grad(result * result, leaves, T(weights), create_graph=True))
    curvature = along(paddle.grad(slope, leaves))
    h = 2.0**-10
    assert curvature.item() == pytest.approx((loss(h) - 2 * loss(0) + loss(-h)) / h**2, 1e-4, 1e-4)


def test_ties_share_the_gradient_of_an_extreme():
    x, v = T([2.0, 5.0], stop_gradient=False), T([2.0, 2.0, 1.0, 4.0], stop_gradient=False)
    so.put_along_axis(x, [0, 0, 0, 1], v, 0, "amax").backward(T([3.0, 1.0]))
    assert (x.grad.tolist(), v.grad.tolist()) == ([1, 1], [1, 1, 0, 0])


@pytest.mark.parametrize("op", ["scatter_", "index_add_", "put_along_axis_", "index_put_"])
def test_a_refused_write_changes_nothing(op, patched):
    x, index, ones = paddle.arange(3, dtype="float32"), T([0, 3]), paddle.ones([2])
    arguments = {
        "scatter_": (index, ones, False),
        "index_add_": (index, 0, ones),
        "put_along_axis_": (index, ones, 0, "amax", False),
        "index_put_": ((index,), ones),
    }
    with pytest.raises(IndexError, match="index 3 is out of range"):
        getattr(x, op)(*arguments[op])
    assert x.tolist() == [0, 1, 2]


def test_lists_and_arrays_serve_as_tensors():
    x, index, mask = paddle.arange(12, dtype="float32").reshape([3, 4]), positions(3, 5), flags(4)
    for convert in np.ndarray.tolist, lambda array: array[::-1].copy()[::-1]:
        assert so.gather(x, convert(index)).tolist() == so.gather(x, T(index)).tolist()
        assert (
            so.masked_fill(x, convert(mask), 1).tolist() == so.masked_fill(x, T(mask), 1).tolist()
        )
        added = so.index_add(x, convert(index), 0, convert(np.arange(4)), alpha=2)
        assert (
            added.tolist()
            == so.index_add(x, T(index), 0, 2 * paddle.arange(4, dtype="float32")).tolist()
        )


def test_out_receives_the_result():
    out = paddle.zeros([2])
    assert so.index_select(paddle.arange(3, dtype="float32"), [2, 1], out=out) is out
    assert out.tolist() == [2, 1]


def test_what_only_stock_takes_goes_to_stock(patched):
    """Detectors gather from the boxes of an image that has none."""
    assert paddle.gather(paddle.zeros([0, 4]), T([0, 0])).tolist() == [[0] * 4] * 2
    assert so.patch_report().passed == {"gather": {"arguments that only stock takes": 1}}
    assert so.patch_report().kernels == {"gather": 1}


def test_a_bad_axis_does_not_go_to_stock(patched):
    """There it would index the list of sizes."""
    for axis in 2, -3, 2**31 - 1:
        with pytest.raises(ValueError, match="unfold: axis"):
            paddle.ones([2, 2]).unfold(axis, 1, 1)
    assert not so.patch_report().passed


def test_masked_fill_has_stocks_dtype():
    def dtype():
        return paddle.masked_fill(paddle.ones([2]), T([True, False]), T(2.0, "float64")).dtype

    if not paddle_is_before(3, 0):
        pytest.skip("only Paddle 2.6 promotes")
    stocks = dtype()
    with so.patch():
        assert dtype() == stocks


def test_errors_name_the_op_that_was_called():
    with pytest.raises(IndexError, match=r"^select_scatter: index 5"):
        so.select_scatter(paddle.ones([2, 3]), 0, 0, 5)
    with pytest.raises(ValueError, match=r"^slice_scatter: value of shape"):
        so.slice_scatter(paddle.ones([2, 3]), [1, 2], [0], [0], [1], [1])
