"""python -m paddle_safeops audit-model."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

from paddle_safeops._audit.exports import errors, graph, samples
from support import rpn
from support.processes import run
from support.static import Model, model_files

X = np.arange(6, dtype="float32").reshape(3, 2)


def export(function, prefix, *specs):
    paddle.jit.save(paddle.jit.to_static(Model(function), specs, full_graph=True), str(prefix))
    return prefix


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    def write(x, rows):
        return paddle.index_put(x, (rows,), x[:1])[::-1], paddle.nonzero(x)

    specs = InputSpec([None, 2], "float32", "x"), InputSpec([None], "int64", "rows")
    return export(write, tmp_path_factory.mktemp("writer") / "model.v1", *specs)


def audit(model, folder, *arrays):
    np.savez(folder / "inputs.npz", *arrays)
    command = sys.executable, "-W", "ignore", "-m", "paddle_safeops", "audit-model", model
    finished = run(*command, "--inputs=inputs.npz", "--json=out.json", cwd=folder, check=False)
    return finished, json.loads((folder / "out.json").read_text() or "null")


def refusal(result):
    (line,) = result.err.splitlines()
    assert (result.status, result.out) == (2, "")
    return line


def test_lists_the_ops_that_the_patch_replaces(writer, audit_model):
    replaced = audit_model(writer).report["replaced"]
    nonzero = "nonzero" if "nonzero" in replaced else "where_index"
    multiply = "multiply" if "multiply" in replaced else "elementwise_mul"
    assert replaced == {"index_put": 1, multiply: 1, nonzero: 1, "slice": 1, "strided_slice": 1}


def test_outputs_that_agree(audit_model, tmp_path):
    specs = InputSpec([None, 2], "float32", "x"), InputSpec([None], "int64", "rows")
    reader = export(paddle.index_select, tmp_path / "model", *specs)
    np.savez(tmp_path / "inputs.npz", rows=np.array([2]), x=X)
    result = audit_model(reader, "--inputs", tmp_path / "inputs.npz")
    assert result.status == 0, result.err
    assert "The outputs agree" in result.out
    comparison = result.report["comparison"]
    assert comparison["kernel_runs"]["index_select"] == comparison["requests"] == 6


def test_a_write_out_of_bounds(writer, tmp_path):
    finished, report = audit(writer, tmp_path, X, np.array([10**12]))
    assert finished.returncode == 1, finished.stderr
    assert report["comparison"]["kind"] in ("crash", "out of bounds")
    assert (report["comparison"]["request"], report["comparison"]["in_kernel"]) == (1, True)
    assert str(10**12) not in finished.stdout + str(report)


def test_outputs_that_differ(tmp_path):
    scores, deltas, *others = rpn.level(1, 3, 4, 5)
    scores[..., ::2] = np.nan  # which push out real ones in stock

    def propose(scores, deltas):
        inputs = scores, deltas, *(paddle.assign(array) for array in others)
        return paddle.vision.ops.generate_proposals(*inputs, 8, return_rois_num=True)[1]

    specs = InputSpec(scores.shape, "float32", "x"), InputSpec(deltas.shape, "float32", "deltas")
    finished, report = audit(export(propose, tmp_path / "model", *specs), tmp_path, scores, deltas)
    assert finished.returncode == 1, finished.stderr
    assert "The runs differ" in finished.stdout
    assert report["comparison"]["kind"] in ("wrong value", "wrong shape")
    assert report["comparison"]["op"].startswith("generate_proposals")
    assert report["comparison"]["values"] == "withheld"  # since no made-up score is NaN
    assert report["comparison"]["right_under_patch"]


def test_inputs_with_other_names(writer, audit_model, tmp_path):
    np.savez(tmp_path / "inputs.npz", x=X, columns=X)
    line = refusal(audit_model(writer, "--inputs", tmp_path / "inputs.npz"))
    assert line.endswith("takes ['x', 'rows'], and the file holds ['x', 'columns']")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("other.txt", b"", "there is no model"),
        ("m.json", b"\xff{", "is not an exported model"),
        ("m.json", b"[" * 10**5, "is not an exported model"),
        ("m.json", b'{"name": "a package"}', "holds no ops"),
        ("m.pdmodel", b"\xff" * 9, "is not an exported model"),
        ("m.pdmodel", b"", "holds no ops"),
    ],
    ids=range(6),
)
def test_an_unreadable_model(name, content, message, tmp_path, audit_model):
    (tmp_path / name).write_bytes(content)
    assert message in refusal(audit_model(tmp_path / name))


@pytest.mark.parametrize("file", ["absent.npz", "array.npy", "objects.npz"])
def test_unreadable_inputs(file, writer, tmp_path, audit_model):
    np.save(tmp_path / "array.npy", X)
    np.savez(tmp_path / "objects.npz", x=np.array([{}]))  # to load it would be to run it
    assert "cannot read the inputs" in refusal(audit_model(writer, "--inputs", tmp_path / file))


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    """The graph and the parameters."""
    prefix = tmp_path_factory.mktemp("linear") / "model"
    paddle.jit.save(paddle.nn.Linear(2, 3), str(prefix), [InputSpec([None, 2], "float32", "x")])
    return tuple(map(Path, model_files(prefix)))


@pytest.mark.parametrize(
    ("graph_name", "parameters_name", "given"),
    [
        ("m.v1{}", "m.v1.pdiparams", "m.v1"),
        ("m{}", "m.pdiparams", "m.pdiparams"),
        ("M{upper}", "M.PDIPARAMS", "M{upper}"),
        ("det [v5]/inference{}", "det [v5]/inference.pdiparams", "det [v5]"),
        ("out/inference/model{}", "out/inference/model.pdiparams", "out"),
        ("old/__model__", "old/__params__", "old"),
    ],
)
def test_a_model_as_people_have_it(
    graph_name, parameters_name, given, linear, audit_model, tmp_path
):
    suffix = linear[0].suffix
    if "__model__" in graph_name and suffix == ".json":
        pytest.skip("only the older format had these names")
    graph_file, parameters, given = (
        tmp_path / name.format(suffix, upper=suffix.upper())
        for name in (graph_name, parameters_name, given)
    )
    graph_file.parent.mkdir(parents=True, exist_ok=True)
    graph_file.with_name("config.json").write_text('{"Global": {}}')
    shutil.copy(linear[0], graph_file)
    shutil.copy(linear[1], parameters)
    result = audit_model(given)
    assert (result.status, result.report["model"]) == (0, str(graph_file))
    assert result.report["comparison"]["requests"] == 4


def test_a_folder_with_the_predictors_own_copy(linear, audit_model, tmp_path):
    for file in linear:
        shutil.copy(file, tmp_path)
        shutil.copy(file, tmp_path / f"_optimized{file.suffix}")
    assert audit_model(tmp_path).report["model"] == str(tmp_path / linear[0].name)


def test_a_model_that_never_runs(audit_model, tmp_path):
    def model(x, y):
        return paddle.gather(x + y, paddle.full([1], 9, "int64"))

    saved = export(model, tmp_path / "model", *(InputSpec([3], "float32", n) for n in "xy"))
    assert "does not run" in refusal(audit_model(saved))


def test_a_folder_of_several_models(linear, audit_model, tmp_path):
    for name in "det", "rec":
        shutil.copytree(linear[0].parent, tmp_path / name)
    assert "several models" in refusal(audit_model(tmp_path))


@pytest.mark.parametrize(
    ("size", "message"), [(None, "missing"), (0, "missing"), (9, "cannot load")]
)
def test_missing_parameters_are_no_finding(size, message, linear, audit_model, tmp_path):
    model = shutil.copy(linear[0], tmp_path)
    if size is not None:
        (tmp_path / linear[1].name).write_bytes(linear[1].read_bytes()[:size])
    np.save(tmp_path / "x.npy", X)
    assert message in refusal(audit_model(model, "--inputs", tmp_path / "x.npy"))


def test_each_file_is_a_request(linear, audit_model, tmp_path):
    np.save(tmp_path / "a.npy", np.array([1, 2]))
    np.savez(tmp_path / "b.npz", x=np.asfortranarray(X, ">f8"))
    result = audit_model(linear[0], "--inputs", tmp_path / "a.npy", "--inputs", tmp_path / "b.npz")
    assert (result.status, result.report["comparison"]["requests"]) == (0, 7)


def test_a_model_that_takes_no_made_up_inputs(audit_model, tmp_path):
    specs = InputSpec([None], "float32", "x"), InputSpec([7], "float32", "y")
    model = export(lambda x, y: x.reshape([7]) + y, tmp_path / "model", *specs)
    result = audit_model(model)
    assert (result.status, result.report["comparison"]) == (0, None)
    assert "Give --inputs" in result.out
    assert "shape" in result.report["not_run"]
    np.savez(tmp_path / "inputs.npz", np.ones(5), np.ones(7))
    assert "raised on these inputs" in refusal(
        audit_model(model, "--inputs", tmp_path / "inputs.npz")
    )


def fitted(array, dtype, shape, folder):
    np.savez(folder / "inputs.npz", array)
    return samples.read(str(folder / "inputs.npz"), [graph.Input("image", dtype, shape)])["image"]


@pytest.mark.parametrize(
    ("array", "dtype", "shape", "expected"),
    [
        (np.array([0.5, np.nan]), "float32", [-1, 2], [1, 2]),
        (np.ones([1, 1, 3], "uint8"), "float32", [3], [3]),
        (np.array([3.0, 4.0]), "int64", [-1, 1], [2, 1]),
        (np.ones([3, 1, 5], "int32"), "int64", [-1, 3, -1, -1], [1, 3, 1, 5]),
        (np.array(1), "bool", [1], [1]),
    ],
)
def test_an_input_is_converted_where_nothing_is_lost(array, dtype, shape, expected, tmp_path):
    result = fitted(array, dtype, shape, tmp_path)
    assert (result.dtype, list(result.shape)) == (dtype, expected)
    np.testing.assert_array_equal(result.ravel(), array.ravel())


@pytest.mark.parametrize(
    ("array", "dtype", "shape"),
    [
        (np.array([0.1]), "float32", [1]),
        (np.array([2**53 + 1]), "float64", [1]),
        (np.array([2**63], "uint64"), "int64", [1]),
        (np.array([np.nan]), "int32", [1]),
        (np.array([1j]), "float32", [1]),
        (np.array(["1"]), "float32", [1]),
        (np.ones([4, 5, 3]), "float32", [-1, 3, -1, -1]),
        (np.ones([6]), "float32", [2, 3]),
    ],
)
def test_otherwise_the_input_is_named(array, dtype, shape, tmp_path):
    with pytest.raises(errors.BadInput, match="the input 'image' must"):
        fitted(array, dtype, shape, tmp_path)
