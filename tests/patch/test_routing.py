"""Whose a call is gets decided before it is made. test_passing_on.py has those left to stock."""

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._patch import routing
from paddle_safeops._patch.families import FAMILIES, Op
from records import RECORDS
from support.paddle_backend import to_tensors

T = paddle.to_tensor
pytestmark = pytest.mark.usefixtures("patched")
#: The rows whose parameters are those of our function.
ROWS = {row.name: row for row in reversed(FAMILIES["gather_scatter"])}


def matrix():
    return paddle.arange(6, dtype="float32").reshape([2, 3])


def never(*_, **__):
    pytest.fail("the call reached stock")


@pytest.mark.parametrize("op", ROWS)
def test_a_bad_call_does_not_reach_stock(op):
    record, routed = RECORDS[op], routing.route(ROWS[op], never)
    for bad in record.bad:
        given = {name: to_tensors(value) for name, value in (record.example | bad.changes).items()}
        with pytest.raises(bad.error, match=bad.message):
            routed(*given.values())
    with pytest.raises(TypeError, match="colour"):
        routed(*to_tensors(tuple(record.example.values())), colour=1)


@pytest.mark.parametrize("error", [TypeError, ValueError, IndexError, so.DeviceMismatchError])
def test_a_fault_of_ours_is_not_hidden(error):
    def faulty(x):
        raise error("a bug")

    with pytest.raises(error, match="a bug"):
        routing.route(Op(paddle.tensor, "flip", faulty), never)(matrix())


@pytest.mark.parametrize(
    ("op", "call", "expected"),
    [
        ("roll", lambda x: paddle.roll(input=x, shifts=1, dims=1), [[2, 0, 1], [5, 3, 4]]),
        ("roll", lambda x: x.roll(1, dims=0), [[3, 4, 5], [0, 1, 2]]),
        ("flip", lambda x: x.flip(dims=[1]), [[2, 1, 0], [5, 4, 3]]),
        ("diagonal", lambda x: paddle.diagonal(x, 1, dim1=0, dim2=1), [1, 5]),
        ("index_select", lambda x: x.index_select(index=T([2]), dim=1), [[2], [5]]),
        ("copy_", lambda x: x[:, 1].copy_(other=T([7.0, 8.0]), non_blocking=True), [7, 8]),
    ],
)
def test_keywords_of_pytorch_are_served(op, call, expected):
    assert call(matrix()).tolist() == expected
    assert (so.patch_report().served[op], so.patch_report().passed) == (1, {})


def test_the_gather_of_pytorch_is_not_taken_for_that_of_paddle():
    with pytest.raises(TypeError, match="dim"):
        paddle.gather(matrix(), T([[0], [1]]), dim=1)


def test_a_keyword_and_its_alias_together():
    with pytest.raises(TypeError, match="roll: give either axis or its alias dims"):
        paddle.roll(matrix(), 1, axis=0, dims=0)


def test_scatter_in_place_with_the_arguments_of_pytorch():
    if not hasattr(paddle.tensor.manipulation, "_put_along_axis_inplace_wrapper"):
        pytest.skip("this Paddle does not take them")
    x = matrix()
    x[:, ::2].scatter_(1, T([[1], [0]]), T([[7.0], [8.0]]))
    x[:, ::2].scatter_(dim=1, index=T([[0]]), value=9.0, reduce="add")
    assert x.tolist() == [[9, 1, 7], [8, 4, 5]]
    assert (so.patch_report().served["scatter_"], so.patch_report().passed) == (2, {})


@pytest.mark.parametrize(
    "write",
    [
        paddle.scatter,
        lambda x, index, value: paddle.index_add(x, index, 0, value=value),
        lambda x, index, value: paddle.index_put(x, (index,), value),
    ],
)
def test_a_write_to_no_positions_takes_any_value(write):
    value = T(np.ones(2, "float32"), stop_gradient=False)
    result = write(matrix(), T(np.zeros(0, "int64")), value)
    result.sum().backward()
    assert (result.tolist(), value.grad.tolist()) == (matrix().tolist(), [0, 0])
    assert not so.patch_report().passed


def test_a_position_past_an_axis_with_elements_is_refused_in_an_empty_tensor():
    with pytest.raises(IndexError, match="index 9 is out of range"):
        paddle.gather(paddle.zeros([0, 4]), T([9]), 1)


def test_a_write_to_a_view_that_overlaps_itself_is_refused():
    x = paddle.ones([1])
    with pytest.raises(ValueError, match="add_: x must not overlap itself"):
        paddle.as_strided(x, [3], [0]).add_(paddle.ones([3]))
    assert x.tolist() == [1]


@pytest.mark.parametrize(
    "write",
    [
        lambda view: view.fill_(7),
        lambda view: view.add_(T([6.0, 3.0])),
        lambda view: paddle.masked_fill_(x=view, mask=T([True, True]), value=7),
        lambda view: view.scatter_(T([0, 1]), T([7.0, 7.0])),
    ],
)
def test_any_write_through_a_view_of_a_leaf_is_served(write):
    weight = T(matrix().numpy(), stop_gradient=False)
    write(weight[:, 1])
    assert (weight.tolist(), weight.is_leaf) == ([[0, 7, 2], [3, 7, 5]], True)
    assert not so.patch_report().passed


def test_a_negative_label_does_not_count_from_the_end(patched):
    def loss(label):
        return paddle.nn.functional.multi_margin_loss(paddle.ones([1, 3]), label)

    with pytest.raises(ValueError, match=r"label must lie in \[0, 3\), got -1"):
        loss(paddle.to_tensor([-1]))
    with pytest.raises(IndexError, match="out of range"):
        paddle.jit.to_static(loss, full_graph=True)(paddle.to_tensor([-1])).numpy()
    assert loss(paddle.to_tensor([2])).item() == pytest.approx(2 / 3)
