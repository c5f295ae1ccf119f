"""Indexing in to_static, saved models and paddle.inference."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_safeops as so
from support import index_reference as reference
from support.arrays import arange
from support.static import Model, assert_all_same, infer

T = paddle.to_tensor
ALL = slice(None)
SPECS = [InputSpec([None, 4], "float32", "x"), InputSpec([None], "int64", "rows")]
CASES = [
    (arange(3, 4), np.array([2, 0, 2])),
    (arange(6, 4) - 30, np.array([1, -1])),  # the masks are empty
]


def reads_and_writes(ops, x, rows, as_value):
    first = ops.getitem(rows, 0)
    return [
        ops.getitem(x, (slice(None, None, -1), None, 1)),
        ops.getitem(x, (first, slice(first, None))),
        ops.getitem(x, (ALL, [3, 0])),
        ops.getitem(x, (ops.getitem(rows, (ALL, None)), np.array([0, 1], "int32"))),
        ops.getitem(x, x > 5),
        ops.getitem(x, (ops.getitem(x, (ALL, 0)) > 2, True)),
        # On copies, since parts of a function may fall back to eager mode.
        ops.setitem(x * 1, x > 5, as_value(0.1)),
        ops.setitem(x * 1, (rows, slice(2)), as_value([7, 8])),
        ops.setitem(x * 1, rows, ops.getitem(x, slice(None, 1)) * 3),
        ops.setitem(rows + 0, 0, as_value(2**53 + 1)),
    ]


def every_op(x, rows):
    return [
        *reads_and_writes(so, x, rows, lambda value: value),
        so.masked_select(x, x > 5),
        so.as_strided(x, [2, 2], [1, 1], 4),
        so.getitem(
            x, (paddle.nonzero(x > 5)[:, 1] * 0, 1)
        ),  # stock's empty tensors have no storage
    ]


def expected_of_every_op(x, rows):
    return [
        *reads_and_writes(reference, x, rows, np.array),
        x[x > 5],
        x.ravel()[[[1, 2], [2, 3]]],
        np.full((x > 5).sum(), x[0, 1]),
    ]


@pytest.mark.parametrize("full_graph", [True, False])
def test_to_static(full_graph):
    model = paddle.jit.to_static(Model(every_op), SPECS, full_graph=full_graph)
    for x, rows in CASES:
        assert_all_same(model(T(x), T(rows)), expected_of_every_op(x, rows))


def test_saved_model(tmp_path):
    paddle.jit.save(Model(every_op), str(tmp_path / "model"), SPECS)
    loaded = paddle.jit.load(str(tmp_path / "model"))
    for (x, rows), inferred in zip(CASES, infer(tmp_path / "model", *CASES)):
        assert_all_same(loaded(T(x), T(rows)), expected_of_every_op(x, rows))
        assert_all_same(inferred, expected_of_every_op(x, rows))


def test_gradients():
    def loss(x, rows):
        written = so.setitem(x, rows, so.getitem(x, (rows, slice(1))) * 2)
        written = so.setitem(paddle.zeros([3, 4]), ..., so.setitem(written, (1, 1), 0))
        return (written * written).sum() + so.masked_select(x, x > 5).sum()

    x = T(CASES[0][0], stop_gradient=False)
    paddle.jit.to_static(loss, full_graph=True)(x, T(CASES[0][1])).backward()
    assert x.grad.tolist() == [[0, 0, 0, 0], [8, 0, 13, 15], [257, 1, 1, 1]]


def test_inferred_shapes(graph):
    x, rows, one = graph("x", [-1, 4]), graph("rows", [-1], "int64"), graph("one", [], "int32")
    for index, shape in [
        ((..., slice(1, 3)), [-1, 2]),
        ((rows, None), [-1, 1, 4]),
        ((one, None), [1, 4]),
        ((0, slice(one)), [-1]),
        (x > 0, [-1]),
        ((ALL, [[0], [1]]), [-1, 2, 1]),
        ((rows, [0, 1]), [2]),
    ]:
        assert list(so.getitem(x, index).shape) == shape


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x, rows: so.getitem(x, (0, 4)), IndexError),
        (lambda x, rows: so.getitem(x, x), TypeError),
        (lambda x, rows: so.setitem(x, 0, [1, 2]), ValueError),
        (lambda x, rows: so.masked_select(x, x), TypeError),
        (lambda x, rows: so.getitem(x, rows + 5), IndexError),  # while the graph runs
    ],
)
def test_errors(function, error):
    # Without parameters, since on Paddle 3 those of a failed trace can crash a later one.
    model = Model(function)
    del model.scale
    model.scale = 1

    with pytest.raises(error, match=r"(item|select): "):
        paddle.jit.to_static(model, SPECS, full_graph=True)(*map(T, CASES[0]))
