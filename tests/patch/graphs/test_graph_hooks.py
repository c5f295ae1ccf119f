"""What the patch leaves alone in a graph, and how it comes off."""

import paddle
import pytest
from paddle.base import variable_index
from paddle.static import InputSpec

import paddle_safeops as so
from support.arrays import arange

T = paddle.to_tensor
IS_2_6 = paddle.__version__.startswith("2.")


@pytest.fixture
def data():
    paddle.enable_static()
    with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        yield paddle.static.data
    paddle.disable_static()


def full(function, *specs):
    return paddle.jit.to_static(function, list(specs) or None, full_graph=True)


def usual(x, rows):
    # A mask of unknown size gets a check.
    count, known = paddle.shape(x)[0], x.sum(0)
    reads = [x[0], x[-1, 1:], x[:, None], x[..., ::2], x[::-1], x[:count], x[rows], x[:, [0, 2]]]
    others = [paddle.slice(x, [1], [0], [2]), paddle.nonzero(x), paddle.vision.ops.nms(x)]
    return reads, known[known > 0], x[rows, rows], x[rows[0]], others


def test_usual_indices_keep_their_graph():
    def ops():
        model = full(usual, InputSpec([None, 4], stop_gradient=True), InputSpec([None], "int64"))
        program = model.concrete_program.main_program
        return [op.type if IS_2_6 else op.name() for op in program.global_block().ops]

    stock = ops()
    with so.patch():
        assert ops() == stock
    report = so.patch_report()
    assert report.served == {}
    assert report.passed["getitem"]["static graph"] >= 11


def test_counts_and_unpatch(data):
    x, rows = data("x", [3, 4]), data("rows", [2], "int64")
    stock = list(x[None, :, rows].shape)
    with so.patch("indexing"):
        assert list(x[None, :, rows].shape) == [1, 3, 2]
        assert list(x[0].shape) == [4]
    assert list(x[None, :, rows].shape) == stock
    report = so.patch_report()
    assert (report.served, report.passed) == ({"getitem": 1}, {"getitem": {"static graph": 1}})


def test_a_builder_that_has_changed_is_left_alone(monkeypatch):
    monkeypatch.setattr(variable_index, "_getitem_static", variable_index.replace_none)
    monkeypatch.delattr(variable_index, "_setitem_static")
    with pytest.warns(UserWarning, match="item_static is not Paddle's own") as caught:
        so.patch("indexing")
    assert len(caught) == 2
    assert T([1, 2])[::-1].tolist() == [2, 1]


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: x[0, 4], IndexError),
        (lambda x: x[:, [-5]], IndexError),
        (lambda x: x[0, 0, 0], IndexError),
        (lambda x: x[[True, False]], IndexError),
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError),
        (lambda x: x[x], TypeError),
        (lambda x: x[1.5], TypeError),
        (lambda x: x[::0], ValueError),
        (lambda x: x[..., ...], ValueError),
        (lambda x: paddle.static.setitem(x, 0, [1, 2]), ValueError),
        (lambda x: paddle.slice(x, [1, -1], [0, 0], [1, 1]), ValueError),
        (lambda x: paddle.strided_slice(x, [2], [0], [1], [1]), ValueError),
        (lambda x: paddle.vision.ops.nms(x, 0.5, x), ValueError),
    ],
)
def test_bad_input(data, function, error):
    with pytest.raises(error, match=r"^(.etitem|.*slice|nms): "):
        function(data("x", [3, 4]))


def with_control_flow(x, count):
    y, rows = x * 1, []
    if count > 1:
        y[None, 0, [1, 2]] = -1
    for number in range(count):
        y[number, ::-2] = y[number, :2] + 1
        rows.append(y[number, None, [3, 0]])
    first, second, _ = y
    return y, rows[0], first + second


@pytest.mark.usefixtures("patched")
def test_control_flow_and_tensor_arrays():
    model = full(with_control_flow)
    for count in (1, 3):
        inputs = T(arange(3, 4)), T(count)
        assert [y.tolist() for y in model(*inputs)] == [
            y.tolist() for y in with_control_flow(*inputs)
        ]


def with_positions(x, i, columns, mask):
    y = x * 2
    y[:, i] = x[:, 0]
    y[i, columns] = x[0, :2]
    y[i, i] = -1.0
    y[None, 1:2] = x[0]
    z = paddle.stack([x, y])
    z[:, mask] = 7.0
    return y, z, x[i, 1:-1], x[i : i + 2, 1:3], x[i, ::2]


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("position", [-3, -1, 0, 2])
def test_positions_in_tensors_and_masked_fills(position):
    inputs = T(arange(3, 4)), T(position), T([3, 0]), T(arange(3, 4) % 3 == 0)
    specs = [InputSpec(x.shape, x.dtype) for x in inputs]  # which do not stop gradients
    results = [f(*inputs) for f in (with_positions, full(with_positions, *specs))]
    eager, graph = ([y.tolist() for y in each] for each in results)
    assert graph == eager


@pytest.mark.usefixtures("patched")
def test_a_write_is_seen_by_a_keyword_argument_and_before_a_method():
    def uses(x):
        y = x * 1
        y[0] = 5.0
        return paddle.abs(x=y), paddle.abs(y).reshape([-1])

    results = paddle.jit.to_static(uses, full_graph=True)(paddle.ones([2]))
    assert [result.tolist() for result in results] == [[5, 1]] * 2
