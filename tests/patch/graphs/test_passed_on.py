"""What a branch, a loop or detach() passes on as it is, which stock lets a later op overwrite."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

from paddle_safeops._versions import paddle_is_before
from support.static import predictor_for, run_predictor

pytestmark = pytest.mark.usefixtures("patched")


def used_later(x, n):
    y = x * 2
    z = y + 1 if n > 1 else y
    return paddle.sin(z.reshape([-1])), y


def an_input(x, n):
    z = x + 1 if n > 1 else x
    return paddle.sin(z.reshape([-1])), x * 1


def given_twice(x, n):
    if n > 1:
        y, z = x + 1, x + 2
    else:
        y = z = x * 2
    return paddle.sin(z.reshape([-1])), y


def needed_in_the_next_pass(x, n):
    y, total = x * 2, x * 0
    for step in range(n + 1):
        z = y + 1 if step > 1 else y
        total = total + paddle.sin(z.reshape([-1])).reshape([2, 2])
    return total, x * 1


def by_a_loop(x, n):
    y, z = x * 2, x * 3
    for _ in range(n):
        z = y
    return paddle.sin(z.reshape([-1])), y


def by_a_loop_without_passes(x, n):
    z = x
    for _ in range(n - 1):
        z = z + 1
    return paddle.sin(z.reshape([-1])), n + n


def a_constant_by_a_loop(x, n):
    z = paddle.ones([2, 2])
    for _ in range(n - 1):
        z = z + x
    return paddle.sin(z.reshape([-1])), x + 1


def a_detached_input(x, n):
    return paddle.sin(x.detach()), paddle.cos(x.detach().detach().reshape([-1])), n + n


def equal_results(x, n):
    y = x * 2
    return y.reshape([-1]), y.reshape([-1]), y.clone().reshape([-1]), n + n


def results_of_complex_numbers(x, n):
    y = x.astype("complex64") * paddle.full([2, 2], 1 + 2j, "complex64")
    return (y * y).real(), (y * y * y).real(), n + n


@pytest.mark.parametrize(
    "function",
    [
        used_later,
        an_input,
        given_twice,
        needed_in_the_next_pass,
        by_a_loop,
        by_a_loop_without_passes,
        a_constant_by_a_loop,
        a_detached_input,
        equal_results,
        pytest.param(
            results_of_complex_numbers,
            marks=pytest.mark.skipif(paddle_is_before(3, 3), reason="no complex constants"),
        ),
    ],
)
def test_it_keeps_its_values(function, tmp_path):
    inputs = np.ones([2, 2], "float32"), np.array(1)
    due = [y.numpy() for y in function(*map(paddle.to_tensor, inputs))]
    specs = [InputSpec([2, 2], name="x", stop_gradient=True), InputSpec([], "int64", "n")]
    graph = paddle.jit.to_static(function, specs, full_graph=True)
    paddle.jit.save(graph, str(tmp_path / "model"))
    tensors = list(map(paddle.to_tensor, inputs))
    results = [
        [y.numpy() for y in run(*tensors)]
        for run in (graph, paddle.jit.load(str(tmp_path / "model")))
    ]
    assert tensors[0].tolist() == [[1, 1], [1, 1]]
    if not paddle_is_before(3, 3):
        predictor = predictor_for(tmp_path / "model")
        results += [run_predictor(predictor, inputs) for _ in range(2)]
    for got in results:
        for pair in zip(got, due):
            np.testing.assert_allclose(*pair, rtol=1e-6)
