"""python -m paddle_safeops audit-model."""

import json
import sys

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

from paddle_safeops.__main__ import main
from support import rpn
from support.processes import run
from support.static import Model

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


def audit(model, folder, *arrays, **named):
    np.savez(folder / "inputs.npz", *arrays, **named)
    command = sys.executable, "-W", "ignore", "-m", "paddle_safeops", "audit-model", model
    finished = run(*command, "--inputs=inputs.npz", "--json=out.json", cwd=folder, check=False)
    return finished, json.loads((folder / "out.json").read_text() or "null")


def audit_here(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["paddle_safeops", "audit-model", *map(str, arguments)])
    main()


def test_lists_the_ops_that_the_patch_replaces(writer, monkeypatch, capsys, tmp_path):
    audit_here(monkeypatch, writer, "--json", tmp_path / "out.json")
    replaced = json.loads((tmp_path / "out.json").read_text())["replaced"]
    nonzero = "nonzero" if "nonzero" in replaced else "where_index"
    assert replaced == {"index_put": 1, nonzero: 1, "slice": 1, "strided_slice": 1}
    assert "It was not run" in capsys.readouterr().out


def test_outputs_that_agree(writer, tmp_path):
    finished, report = audit(writer, tmp_path, rows=np.array([2]), x=X)
    assert finished.returncode == 0, finished.stderr
    assert "The outputs agree" in finished.stdout
    assert report["comparison"]["kernel_runs"]["index_put"] == 1


def test_a_write_out_of_bounds(writer, tmp_path):
    finished, report = audit(writer, tmp_path, X, np.array([10**12]))
    assert finished.returncode == 1, finished.stderr
    assert report["comparison"]["kind"] in ("crash", "out of bounds")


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


def test_inputs_with_other_names(writer, tmp_path):
    finished, _ = audit(writer, tmp_path, x=X, columns=X)
    assert finished.returncode == 2
    assert finished.stderr.endswith("takes ['x', 'rows'], and the file holds ['x', 'columns']\n")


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
def test_an_unreadable_model(name, content, message, tmp_path, monkeypatch, capsys):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SystemExit, match="2"):
        audit_here(monkeypatch, tmp_path / name)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("file", ["absent.npz", "array.npy", "objects.npz"])
def test_unreadable_inputs(file, writer, tmp_path, monkeypatch, capsys):
    np.save(tmp_path / "array.npy", X)
    np.savez(tmp_path / "objects.npz", x=np.array([{}]))  # to load it would be to run it
    with pytest.raises(SystemExit, match="2"):
        audit_here(monkeypatch, writer, "--inputs", tmp_path / file)
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot read the inputs" in line
