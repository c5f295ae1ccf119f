"""Views and writes in static mode, and in the older kind of graph on Paddle 3."""

import numpy as np
import paddle
import pytest
from paddle import static
from paddle.nn.initializer import Constant

from paddle_safeops._versions import paddle_is_before
from support.processes import run_python

pytestmark = pytest.mark.usefixtures("patched")
IS_2_6 = paddle_is_before(3, 0)
needs_pir = pytest.mark.skipif(IS_2_6, reason="the older kind of graph refuses such programs")
X = np.arange(4, dtype="float32").reshape(2, 2)


@pytest.fixture
def x():
    paddle.enable_static()
    with static.program_guard(static.Program(), static.Program()):
        yield static.data("x", [2, 2])
    paddle.disable_static()


def fetch(*results, program=None):
    executor = static.Executor()
    executor.run(static.default_startup_program())
    return [y.tolist() for y in executor.run(program, {"x": X.copy()}, list(results))]


def test_the_result_of_a_write_may_be_used(x):
    y = (x * 2).reshape([4]).scale_(3.0).reshape_([1, 4])
    assert fetch(y) == [[[0, 6, 12, 18]]]


@needs_pir
def test_views_and_other_names_see_a_write(x):
    y = x * 2
    column, names = y[:, 1], [y]
    y.T[1][0] = 5.0
    y.scale_(3.0)
    assert fetch(column, names[0]) == [[15, 18], [[0, 15], [12, 18]]]
    y[1] += 1  # the graph goes on growing after it has run
    assert fetch(column) == [[15, 19]]


@needs_pir
def test_writes_in_branches_and_loops(x):
    y = x * 2
    row = y[1]

    def body(count):
        row.add_(x[1])
        return [count + 1]

    def write():
        y[:, 0].scale_(-1.0)

    static.nn.while_loop(lambda count: count < 3, body, [paddle.zeros([1], "int64")])
    static.nn.cond(x.sum() > 0, write)
    assert fetch(y, row) == [[[0, 2], [-10, 15]], [-10, 15]]


@needs_pir
def test_a_write_to_a_parameter_lasts(x):
    weight = paddle.create_parameter([2], "float32", default_initializer=Constant())
    weight[:1].add_(x[1, 1:])
    total, executor = weight + 0, static.Executor()
    executor.run(static.default_startup_program())
    runs = [executor.run(None, {"x": X}, [total])[0].tolist() for _ in range(2)]
    assert runs == [[3, 0], [6, 0]]


@needs_pir
def test_the_gradient_follows_a_direct_write(x):
    x.stop_gradient = False
    y = paddle.exp(x * 0).reshape([4])
    y[0] = 7.0
    y.scale_(3.0)
    (gradient,) = static.gradients((y * x.reshape([4])).sum(), x)
    assert fetch(gradient) == [[[21, 3], [3, 3]]]


@needs_pir
def test_training_through_a_view_from_before_a_write(x):
    weight = paddle.create_parameter([2], "float32", default_initializer=Constant(1))
    y = x * weight
    column = y[:, 1]
    y[0] = 0.0
    loss = column.sum()
    paddle.optimizer.SGD(1.0).minimize(loss)
    executor = static.Executor()
    executor.run(static.default_startup_program())
    assert [executor.run(None, {"x": X}, [loss])[0] for _ in range(2)] == [3, -6]


@needs_pir
def test_a_gradient_after_a_write_through_a_view_is_refused(x):
    x.stop_gradient = False
    y = x * 2
    y[0].scale_(3.0)
    (gradient,) = static.gradients((y * y).sum(), x)
    with pytest.raises(NotImplementedError, match=r"test_static_mode.py, line \d+, a write"):
        fetch(gradient)


@pytest.mark.skipif(not IS_2_6, reason="PIR follows the write")
@pytest.mark.parametrize("use", [lambda y: y + 1, fetch], ids=["by an op", "as a result"])
@pytest.mark.parametrize("stale", range(3))
def test_the_older_graph_refuses_what_has_missed_a_write(x, use, stale):
    y = x * 2
    tensors = y, y[0], y.transpose([1, 0])
    tensors[1].scale_(3.0)
    with pytest.raises(NotImplementedError, match=r"the write at .*test_static_mode.py, line"):
        use(tensors[stale])


@pytest.mark.skipif(IS_2_6, reason="it has no other kind")
def test_to_static_without_pir(tmp_path):
    (tmp_path / "script.py").write_text(
        """if True:
        import paddle, paddle_safeops as so

        def clear_corner(x):
            y = x * 2
            column = y[:, 0]
            y[:, 0][1] = 0.0
            y.scale_(3.0)
            return column

        so.patch()
        assert not paddle.framework.use_pir_api()
        graph = paddle.jit.to_static(clear_corner, full_graph=True)
        assert graph(paddle.ones([2, 2])).tolist() == [6, 0]
        """
    )
    run_python("import script", cwd=tmp_path, FLAGS_enable_pir_api=0)


WRITES_OF_STOCK = {
    "assign": (lambda y: paddle.assign(y * 3 + 1, y), [[13]]),
    "increment": (lambda y: paddle.increment(y, 2.0), [[6]]),
}


@pytest.mark.parametrize("name", WRITES_OF_STOCK)
@pytest.mark.parametrize("through_view", [False, True])
def test_views_see_assign_and_increment(x, name, through_view):
    write, expected = WRITES_OF_STOCK[name]
    y = x[1, :1] * 2
    view = y.reshape([1, 1])
    written, other = (view, y) if through_view else (y, view)
    write(written)
    assert fetch(written.reshape([1, 1])) == [expected]
    if IS_2_6:
        with pytest.raises(NotImplementedError, match=r"the write at .*test_static_mode"):
            other.reshape([1, 1])
    else:
        assert fetch(other.reshape([1, 1]) + 0) == [expected]


@pytest.mark.skipif(paddle_is_before(3, 3), reason="few functions take out")
def test_out_gets_the_result(x):
    y, values, places = x * 0, x[0] * 0, paddle.zeros([2], "int64")
    row = y[1]
    paddle.roll(x[1], 1, out=y[0])
    paddle.exp(x[0] * 0, out=row)
    paddle.topk(x[1], 2, out=(values, places))
    assert fetch(y, values, places) == [[[3, 2], [1, 1]], [3, 2], [1, 0]]
