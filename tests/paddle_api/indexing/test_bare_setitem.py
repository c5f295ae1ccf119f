"""setitem as a statement of its own either works in a graph or is refused."""

import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._aliasing import rebinding
from support.arrays import arange

T = paddle.to_tensor


def twice(x, flag):
    y = x * 2
    so.setitem(y, 0, 9.0)
    so.setitem(y, (1, [0, 2]), y[0, :2] + x[0, 1])
    if flag:
        z = y + 1
        so.setitem(z, 1, 0.0)
        y = so.setitem(y, 2, z[0] + z[1])
    return y * y


@pytest.mark.parametrize("full_graph", [True, False])
def test_later_uses_see_the_write(full_graph):
    def run(function, flag):
        x = T(arange(3, 4), stop_gradient=False)
        result = function(x, T(flag))
        result.sum().backward()
        return result.tolist(), x.grad.tolist()

    for flag in (True, False):
        assert run(paddle.jit.to_static(twice, full_graph=full_graph), flag) == run(twice, flag)


def test_a_write_to_an_input_warns_that_the_caller_misses_it():
    def write(x):
        so.setitem(x, 0, 9.0)
        return x + 1

    with pytest.warns(UserWarning, match="only for the rest of the call") as caught:
        assert paddle.jit.to_static(write, full_graph=True)(T([1.0, 2.0])).tolist() == [10, 3]
    assert [w.filename for w in caught if "setitem" in str(w.message)] == [__file__]


def in_a_branch(x):
    y = x * 2
    if x.sum() > 0:
        so.setitem(y, 0, 9.0)
    return y


def in_a_loop(x):
    y = x * 2
    for number in range(x.astype("int64")[0]):
        so.setitem(y, number, 9.0)
    return y


def to_a_leaf(x):
    so.setitem(x, 0, 9.0)
    return x * 2


@pytest.mark.parametrize("function", [in_a_branch, in_a_loop, to_a_leaf])
def test_a_write_that_would_be_lost_is_refused(function):
    with pytest.raises(ValueError, match="would be lost"):
        paddle.jit.to_static(function, full_graph=True)(T([1.0, 2.0], stop_gradient=False))


def test_in_a_plain_static_graph_only_the_result_has_the_write(graph):
    x = graph("x", [2])
    assert list(so.setitem(x, 0, 9.0).shape) == [2]
    with pytest.raises(ValueError, match="outside to_static"):
        so.setitem(x, 0, 9.0)


def test_without_the_map_of_to_static(monkeypatch):
    def bare(x):
        y = x * 2
        so.setitem(y, 0, 9.0)
        return y

    def assigned(x):
        return so.setitem(x * 2, 0, 9.0)

    monkeypatch.setattr(rebinding, "_legacy_map", lambda: None)
    monkeypatch.setattr(rebinding, "_pir_map", lambda: None)
    assert paddle.jit.to_static(assigned, full_graph=True)(T([1.0, 2.0])).tolist() == [9, 4]
    with pytest.raises(ValueError, match="this version of Paddle"):
        paddle.jit.to_static(bare, full_graph=True)(T([1.0, 2.0]))
