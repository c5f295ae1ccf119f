"""Random reads and writes have one answer in eager mode, to_static, jit.load and the Predictor.

SAFEOPS_TEST_EXAMPLES sets the number of models, for a long run.
"""

import importlib.util
import itertools
import os
import pickle

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support.graph_cases import IS_2_6, draw_cases, source
from support.processes import ROOT, run_python
from support.static import has_a_predictor, infer

MODELS = int(os.environ.get("SAFEOPS_TEST_EXAMPLES", 1))
FILE_NUMBERS = itertools.count()
MODES = ["eager", "full graph", "bytecode"]
pytestmark = pytest.mark.usefixtures("patched")


@pytest.fixture(scope="module", params=range(MODELS))
def cases(request):
    """The kernel table mends the faulty kernels, but not stock's other ops on empty tensors."""
    drawn = draw_cases(80, request.param)
    return [case for case in drawn if not (0 in case.target and case.meets_a_faulty_kernel())]


def function_of(cases, folder, with_loss):
    """In a file, since to_static reads the source."""
    number = next(FILE_NUMBERS)
    path = folder / f"expressions_{number}.py"
    # On lines of its own, since the tracer of 2.6 mixes up modules that have equal code.
    path.write_text("\n" * number + source(cases, with_loss))
    spec = importlib.util.spec_from_file_location("expressions", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.forward


def assert_equal(actual, expected, case):
    assert list(actual.shape) == list(expected.shape), case
    assert expected.size == 0 or np.array_equal(np.array(actual), expected), case


def assert_results(results, cases):
    assert len(results) == len(cases)
    for result, case in zip(results, cases):
        assert_equal(result, case.expected(), case)


def convert(cases, mode, folder, with_loss=False):
    forward = function_of(cases, folder, with_loss)
    if mode == "full graph":
        specs = [spec for case in cases for spec in case.specs()]
        specs += [paddle.static.InputSpec(case.weights.shape) for case in cases if with_loss]
        return paddle.jit.to_static(forward, specs, full_graph=True)
    return paddle.jit.to_static(forward, full_graph=False) if mode == "bytecode" else forward


@pytest.mark.parametrize("mode", MODES)
def test_empty_selections(cases, mode, tmp_path):
    cases = [case for case in cases if 0 in case.target]
    if cases:
        inputs = [tensor for case in cases for tensor in case.tensors()]
        assert_results(convert(cases, mode, tmp_path)(*inputs), cases)


@pytest.mark.parametrize("mode", MODES)
def test_results_and_gradients(cases, mode, tmp_path, monkeypatch):
    cases = [case for case in cases if 0 not in case.target]
    if not (IS_2_6 and mode == "bytecode"):
        return assert_gradients(cases, mode, tmp_path)
    # There the tracer splits a large model into graphs of several outputs: see `source`.
    inputs = [tensor for case in cases for tensor in case.tensors()]
    assert_results(convert(cases, mode, tmp_path)(*inputs), cases)
    monkeypatch.setenv("MIN_GRAPH_SIZE", "0")
    for case in cases[:12]:
        assert_gradients([case], mode, tmp_path)


def assert_gradients(cases, mode, tmp_path):
    inputs = [case.tensors(tracked=True) for case in cases]
    weights = [paddle.to_tensor(case.weights) for case in cases]
    model = convert(cases, mode, tmp_path, with_loss=True)
    *results, loss = model(*(tensor for each in inputs for tensor in each), *weights)
    assert_results(results, cases)

    loss.backward()
    for case, tensors in zip(cases, inputs):
        for tensor, expected in zip(tensors, case.gradients()):
            assert_equal(
                np.zeros(tensor.shape) if tensor.grad is None else tensor.grad, expected, case
            )


def test_export(cases, tmp_path):
    # An input that selects nothing may go unused, and Paddle refuses to export that.
    cases = [case for case in cases if 0 not in case.target and not case.trips_onednn()]
    cases = [case for case in cases if not case.meets_a_faulty_kernel()]  # for plain Paddle
    model = convert(cases, "full graph", tmp_path)
    paddle.jit.save(model, str(tmp_path / "model"))
    report = so.patch_report()
    assert report.served.keys() >= {"getitem", "setitem"}
    assert not any(b"safeops_" in path.read_bytes() for path in tmp_path.glob("model.*"))
    for output, case in zip(paddle.utils.flatten(model.concrete_program.outputs), cases):
        sizes = zip(output.shape, case.expected().shape)
        assert all(inferred in (-1, size) for inferred, size in sizes), case

    arrays = [array for case in cases for array in case.inputs]
    assert_results(paddle.jit.load(str(tmp_path / "model"))(*map(paddle.to_tensor, arrays)), cases)
    if not has_a_predictor(tmp_path / "model"):
        pytest.skip("this Paddle's Predictor needs a model with parameters")
    assert_results(next(infer(tmp_path / "model", arrays, onednn=False)), cases)
    # oneDNN gives the last product one axis if it has none.
    for result, case in zip(next(infer(tmp_path / "model", arrays)), cases):
        assert_equal(np.atleast_1d(result), np.atleast_1d(case.expected()), case)

    (tmp_path / "inputs").write_bytes(pickle.dumps(arrays))
    script = """
        import pathlib, pickle, sys, zlib
        sys.modules["paddle_safeops"] = None
        import paddle
        from support.static import infer
        arrays = pickle.loads(pathlib.Path("inputs").read_bytes())
        loaded = [y.numpy() for y in paddle.jit.load("model")(*map(paddle.to_tensor, arrays))]
        served = next(infer(pathlib.Path("model"), arrays, onednn=False))
        pathlib.Path("results").write_bytes(pickle.dumps([loaded, served]))
    """
    run_python(script, cwd=tmp_path, PYTHONPATH=ROOT / "tests")
    for results in pickle.loads((tmp_path / "results").read_bytes()):
        assert_results(results, cases)
