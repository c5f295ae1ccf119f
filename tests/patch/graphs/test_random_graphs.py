"""Random reads and writes have one answer in eager mode, to_static, jit.load and the Predictor.

SAFEOPS_TEST_EXAMPLES sets the number of models, for a long run.
"""

import importlib.util
import os
import pickle

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support.graph_cases import draw_cases, source
from support.processes import ROOT, run_python
from support.static import infer

MODELS = int(os.environ.get("SAFEOPS_TEST_EXAMPLES", 2))
pytestmark = pytest.mark.usefixtures("patched")


@pytest.fixture(scope="module", params=range(MODELS))
def cases(request):
    return [case for case in draw_cases(60, request.param) if not case.meets_a_faulty_kernel()]


@pytest.fixture
def forward(cases, tmp_path):
    """In a file, since to_static reads the source."""
    path = tmp_path / "expressions.py"
    path.write_text(source(cases))
    spec = importlib.util.spec_from_file_location("expressions", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.forward


def specs_of(cases):
    return [spec for case in cases for spec in case.specs()]


def assert_equal(actual, expected, case):
    assert list(actual.shape) == list(expected.shape), case
    assert expected.size == 0 or np.array_equal(np.array(actual), expected), case


def assert_results(results, cases):
    assert len(results) == len(cases)
    for result, case in zip(results, cases):
        assert_equal(result, case.expected(), case)


@pytest.mark.parametrize("mode", ["eager", "full graph", "bytecode"])
def test_results_and_gradients(cases, forward, mode):
    if mode == "full graph":
        forward = paddle.jit.to_static(forward, specs_of(cases), full_graph=True)
    elif mode == "bytecode":
        forward = paddle.jit.to_static(forward, full_graph=False)
    inputs = [case.tensors(tracked=0 not in case.target) for case in cases]
    results = forward(*(tensor for tensors in inputs for tensor in tensors))
    assert_results(results, cases)

    filled = [each for each in zip(cases, inputs, results) if 0 not in each[0].target]
    sum((y * paddle.to_tensor(case.weights)).sum() for case, _, y in filled).backward()
    for case, tensors, _ in filled:
        for tensor, expected in zip(tensors, case.gradients()):
            assert_equal(
                np.zeros(tensor.shape) if tensor.grad is None else tensor.grad, expected, case
            )


def test_export(cases, forward, tmp_path):
    model = paddle.jit.to_static(forward, specs_of(cases), full_graph=True)
    paddle.jit.save(model, str(tmp_path / "model"))
    report = so.patch_report()
    assert all(report.served[op] and report.passed[op] for op in ("getitem", "setitem"))
    assert not any(b"safeops" in path.read_bytes() for path in tmp_path.glob("model.*"))
    for output, case in zip(paddle.utils.flatten(model.concrete_program.outputs), cases):
        sizes = zip(output.shape, case.expected().shape)
        assert all(inferred in (-1, size) for inferred, size in sizes), case

    arrays = [array for case in cases for array in case.inputs]
    assert_results(paddle.jit.load(str(tmp_path / "model"))(*map(paddle.to_tensor, arrays)), cases)
    assert_results(next(infer(tmp_path / "model", arrays)), cases)

    (tmp_path / "inputs").write_bytes(pickle.dumps(arrays))
    script = """
        import pathlib, pickle, sys, zlib
        sys.modules["paddle_safeops"] = None
        import paddle
        from support.static import infer
        arrays = pickle.loads(pathlib.Path("inputs").read_bytes())
        loaded = [y.numpy() for y in paddle.jit.load("model")(*map(paddle.to_tensor, arrays))]
        served = next(infer(pathlib.Path("model"), arrays))
        pathlib.Path("results").write_bytes(pickle.dumps([loaded, served]))
    """
    run_python(script, cwd=tmp_path, PYTHONPATH=ROOT / "tests")
    for results in pickle.loads((tmp_path / "results").read_bytes()):
        assert_results(results, cases)
