"""An export made under the patch gives NumPy's answer to each request, where there is no patch.

SAFEOPS_TEST_EXAMPLES sets the number of models of random programs, for a long run.
"""

import os
import pickle
from typing import NamedTuple

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_safeops as so
from paddle_safeops._patch.graphs import pir_ops
from paddle_safeops._versions import paddle_is_before
from patch.graphs import export_cases, onnx_cases, write_programs
from support.processes import ROOT, run_python
from support.static import has_a_predictor

IS_2_6 = paddle_is_before(3, 0)
SEEDS = range(2 * int(os.environ.get("SAFEOPS_TEST_EXAMPLES", 1)))
FUNCTIONS = export_cases.EVERYWHERE + ([] if IS_2_6 else export_cases.FROM_PADDLE_3)
NAMES = [*(f.__name__ for f in FUNCTIONS), "calls", "outputs", *(f"random_{n}" for n in SEEDS)]
BEYOND_INDEXING = ["scalars", "large_ids", "norms", "recurrent"]
REFUSED = "NotImplementedError()"
needs_pir = pytest.mark.skipif(IS_2_6, reason="2.6 saves its writes as it has built them")
needs_onnx = pytest.mark.skipif(paddle_is_before(3, 3), reason="Paddle2ONNX is installed from 3.3")

_IN_A_PLAIN_PROCESS = """
    import os, pathlib, pickle, resource, sys, zlib
    sys.modules["paddle_safeops"] = None
    from support.static import has_a_predictor, infer, model_files

    def through_onnx(prefix, *requests):
        import onnxruntime, paddle2onnx
        options = {"opset_version": 17, "optimize_tool": "None"}
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        # Paddle2ONNX aborts on an op that it lacks.
        if not os.fork():
            try:
                paddle2onnx.export(*model_files(prefix), f"{prefix}.onnx", **options)
            finally:
                os._exit(0)
        os.wait()
        if not os.path.exists(f"{prefix}.onnx"):
            raise NotImplementedError
        session = onnxruntime.InferenceSession(f"{prefix}.onnx", settings)
        for request in requests:
            yield session.run(None, {x.name: a for x, a in zip(session.get_inputs(), request)})

    def without_onednn(prefix, *requests):
        return infer(prefix, *requests, onednn=False)

    if "through_onnx" in sys.argv:  # where a mistranslated write asks for 16 GiB
        resource.setrlimit(resource.RLIMIT_DATA, (2**33, 2**33))
    answers = {}
    for name, requests in pickle.loads(pathlib.Path("requests").read_bytes()).items():
        for way in sys.argv[1:] if has_a_predictor(pathlib.Path(name)) else ():
            try:
                answers[name, way] = list(globals()[way](pathlib.Path(name), *requests))
            except Exception as error:
                answers[name, way] = repr(error)
    pathlib.Path("answers").write_bytes(pickle.dumps(answers))
"""


class Export(NamedTuple):
    requests: list
    expected: list


class InPaddle(paddle.nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, i):
        return self.function(x, i, paddle.zeros, paddle.clone)


def save(model, specs, prefix):
    paddle.jit.save(paddle.jit.to_static(model, specs, full_graph=True), str(prefix))


def by_position():
    rng = np.random.default_rng(0)
    rows_and_positions = (4, 2), (5, 1), (3, 0), (4, 2)
    return [
        [rng.integers(1, 9, (n, 4)).astype("float32"), np.array(i)] for n, i in rows_and_positions
    ]


def position_specs():
    return [InputSpec([None, 4], name="x"), InputSpec([], "int64", "i")]


def models(folder):
    """The name, the model, its specs, the requests and their answers."""
    requests = by_position()
    for function in FUNCTIONS:
        expected = [[function(x, int(i), np.zeros, np.copy)] for x, i in requests]
        yield function.__name__, InPaddle(function), position_specs(), requests, expected
    expected = list(export_cases.memory_in_numpy(requests))
    yield "memory", export_cases.Memory(), position_specs(), requests, expected
    expected = list(export_cases.counter_in_numpy(requests))
    yield "counter", export_cases.Counter(), position_specs(), requests, expected
    expected = [export_cases.outputs_in_numpy(*request) for request in requests]
    yield "outputs", export_cases.outputs, position_specs(), requests, expected

    inputs = [[x] for x, _ in requests]
    for name, model in onnx_cases.models().items() if not paddle_is_before(3, 3) else ():
        expected = [[y.numpy() for y in model(paddle.to_tensor(x))] for (x,) in inputs]
        yield name, model, position_specs()[:1], inputs, expected

    rng = np.random.default_rng(1)
    requests = [[x, np.stack([rng.permutation(4)[:2] for _ in x])] for x, _ in requests]
    specs = [InputSpec([None, 4], name="x"), InputSpec([None, 2], "int64", "j")]
    expected = [export_cases.calls_in_numpy(*request) for request in requests]
    yield "calls", export_cases.calls, specs, requests, expected

    for seed in SEEDS:
        text, rows = write_programs.source(seed, 6), None if seed % 2 else 4
        requests = write_programs.requests(seed, [rows or count for count in (3, 5, 4, 3)])
        expected = [write_programs.in_numpy(text, request) for request in requests]
        model = write_programs.in_paddle(text, folder)
        yield f"random_{seed}", model, write_programs.specs(rows), requests, expected


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.fixture(scope="module")
def exports(folder):
    made = {}
    with so.patch():
        for name, model, specs, requests, expected in models(folder):
            save(model, specs, folder / name)
            made[name] = Export(requests, expected)
    (folder / "requests").write_bytes(pickle.dumps({n: e.requests for n, e in made.items()}))
    return made


def answers_of(folder, *ways):
    path = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    run_python(_IN_A_PLAIN_PROCESS, *ways, cwd=folder, PYTHONPATH=path)
    return pickle.loads((folder / "answers").read_bytes())


@pytest.fixture(scope="module")
def served(exports, folder):
    return answers_of(folder, "infer", "without_onednn")


@pytest.fixture(scope="module")
def converted(exports, folder):
    return answers_of(folder, "through_onnx")


def assert_answers(answers, expected, compare=np.testing.assert_array_equal):
    assert not isinstance(answers, str), answers
    assert [len(results) for results in answers] == [len(results) for results in expected]
    for request, pair in enumerate(zip(answers, expected)):
        for number, (result, due) in enumerate(zip(*pair)):
            assert result.shape == due.shape, f"request {request}, result {number}"
            compare(result, due, err_msg=f"request {request}, result {number}")


@pytest.mark.parametrize("way", ["infer", "without_onednn"])
@pytest.mark.parametrize("name", [*NAMES, "memory", "counter"])
def test_a_plain_predictor(exports, folder, served, name, way):
    if not has_a_predictor(folder / name):
        pytest.skip("this Paddle's Predictor needs a model with parameters")
    if (name, way) == ("reads_at_the_edges", "infer") and paddle.__version__[:3] in ("3.1", "3.2"):
        pytest.skip("this Paddle's oneDNN fails to sum an empty slice")
    assert_answers(served[name, way], exports[name].expected)


@needs_onnx
@pytest.mark.parametrize("name", NAMES)
def test_onnx(exports, converted, name):
    assert_answers(converted[name, "through_onnx"], exports[name].expected)


def assert_close(result, due, err_msg):
    if due.dtype.kind == "f":
        np.testing.assert_allclose(result, due, rtol=1e-5, atol=1e-6, err_msg=err_msg)
    else:
        np.testing.assert_array_equal(result, due, err_msg)


@needs_onnx
@pytest.mark.parametrize("name", BEYOND_INDEXING)
def test_other_ops_that_would_be_mistranslated(exports, served, converted, name):
    for answers in served[name, "infer"], converted[name, "through_onnx"]:
        assert_answers(answers, exports[name].expected, assert_close)


@needs_onnx
def test_lengths_are_served_but_not_converted(exports, served, converted):
    assert_answers(served["with_lengths", "infer"], exports["with_lengths"].expected, assert_close)
    assert converted["with_lengths", "through_onnx"] == REFUSED


@needs_onnx
@pytest.mark.parametrize("name", ["memory", "counter"])
def test_a_model_with_state_is_not_converted(converted, name):
    assert converted[name, "through_onnx"] == REFUSED


@pytest.mark.skipif(not IS_2_6, reason="Paddle 3's exports are converted here")
def test_what_would_convert_wrongly_from_2_6_is_barred(exports, folder):
    barred = {name for name in exports if b"conj" in (folder / f"{name}.pdmodel").read_bytes()}
    assert {"whole_and_reversed", "memory", "counter"} <= barred
    assert barred.isdisjoint({"scratch", "written_copy", "masked_rows", "through_views"})


@pytest.mark.parametrize("name", ["memory", "counter"])
def test_a_loaded_model_keeps_its_buffers(exports, folder, name):
    model, (requests, expected) = paddle.jit.load(str(folder / name)), exports[name]
    answers = [[y.numpy() for y in model(*map(paddle.to_tensor, each))] for each in requests]
    assert_answers(answers, expected)


def to_the_input(x, i):
    x[i, ::-1] = x[0] * 2
    return x + 1


@needs_pir
@pytest.mark.usefixtures("patched")
def test_a_write_to_an_input_reaches_the_caller(tmp_path):
    save(to_the_input, position_specs(), tmp_path / "model")
    array, position = by_position()[0]
    x = paddle.to_tensor(array)
    result = paddle.jit.load(str(tmp_path / "model"))(x, paddle.to_tensor(position))
    due = to_the_input(array, position)
    assert_answers([[result.numpy(), x.numpy()]], [[due, array]])


def half_overwritten(x, i):
    y = x * 2
    y[i, ::-1] = x[0] * 3
    y[1, :2] = 5.0
    return y


@needs_pir
@pytest.mark.usefixtures("patched")
def test_a_loaded_model_can_be_trained(tmp_path):
    save(half_overwritten, position_specs(), tmp_path / "model")
    model = paddle.jit.load(str(tmp_path / "model"))
    model.train()
    x = paddle.ones([3, 4])
    x.stop_gradient = False
    weights = np.arange(12, dtype="float32").reshape(3, 4)
    (model(x, paddle.to_tensor(2)) * paddle.to_tensor(weights)).sum().backward()
    due = [weights[0] * 2 + weights[2, ::-1] * 3, weights[1] * [0, 0, 2, 2], np.zeros(4)]
    np.testing.assert_array_equal(x.grad.numpy(), due)


@needs_pir
@pytest.mark.usefixtures("patched")
def test_saving_leaves_the_traced_graph_alone(tmp_path):
    model = paddle.jit.to_static(half_overwritten, position_specs(), full_graph=True)
    before = str(model.concrete_program.main_program)
    paddle.jit.save(model, str(tmp_path / "model"))
    assert str(model.concrete_program.main_program) == before


@needs_pir
@pytest.mark.usefixtures("patched")
def test_an_op_of_an_unknown_form_stops_the_export(tmp_path, monkeypatch):
    require = pir_ops.require
    monkeypatch.setattr(pir_ops, "require", lambda *given: require(*given, "a_new_attribute"))
    with pytest.raises(RuntimeError, match="has other arguments than the patch knows"):
        save(half_overwritten, position_specs(), tmp_path / "model")
    assert not (tmp_path / "model.json").exists()
