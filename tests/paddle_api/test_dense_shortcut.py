"""`contiguous` has a native front, which must pass for the function behind it."""

import copy
import inspect
import pickle
import pydoc
import sys
import weakref

import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._ops import strided


@pytest.fixture(scope="module")
def contiguous():
    so.load()  # so.contiguous lacks the front in the process that builds the library
    return strided.quickest_contiguous()


def python_calls(function, *arguments):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return calls


def test_only_a_dense_tensor_skips_python(contiguous):
    x = paddle.arange(6).reshape([2, 3])
    column = so.slice(x, [1], [0], [1])
    for dense in x, so.slice(x, [0], [1], [2]), paddle.to_tensor(1.0):
        assert contiguous(dense) is dense
        assert python_calls(contiguous, dense) == []
    assert python_calls(contiguous, column)[0] == "contiguous"
    assert contiguous(column).is_contiguous()
    assert contiguous(x=column).tolist() == [[0], [3]]


def test_bad_calls_still_raise(contiguous):
    x = paddle.ones([4])
    for arguments in (), (None,), (x, x):
        with pytest.raises(TypeError, match="contiguous"):
            contiguous(*arguments)
    with pytest.raises(TypeError):
        type(contiguous)()
    x.get_tensor()._set_dims([5000])
    with pytest.raises(ValueError, match="inside its storage"):
        contiguous(x)


def test_it_looks_like_a_function(contiguous):
    assert inspect.signature(contiguous) == inspect.signature(strided.contiguous)
    assert "never changes" in pydoc.render_doc(contiguous)
    assert weakref.ref(contiguous)() is contiguous
    assert copy.deepcopy(contiguous) is contiguous
    assert pickle.loads(pickle.dumps(so.contiguous)) is so.contiguous


@pytest.mark.parametrize("full_graph", [True, False])
def test_to_static_calls_it(contiguous, full_graph, monkeypatch):
    monkeypatch.setattr(so, "contiguous", contiguous)  # to_static drops closures on Paddle 2.6

    def transposed(x):
        return so.contiguous(x.T) + 1

    result = paddle.jit.to_static(transposed, full_graph=full_graph)(paddle.eye(2, 3))
    assert result.tolist() == [[2, 1], [1, 2], [1, 1]]
