import json
import sys
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from types import SimpleNamespace

import paddle
import pytest

import paddle_safeops as so
from paddle_safeops import __main__ as command_line


@pytest.fixture(autouse=True)
def _leaves_paddle_unpatched():
    yield
    so.unpatch()


@pytest.fixture
def on_cpu():
    device = paddle.get_device()
    paddle.set_device("cpu")
    yield
    paddle.set_device(device)


@pytest.fixture
def audit_model(monkeypatch, capsys, tmp_path):
    """Runs the command here, which saves an import of Paddle. Its Predictors run in forks."""

    def run(*arguments):
        (file := tmp_path / "report.out").write_text("null")
        words = "audit-model", *arguments, "--json", file
        monkeypatch.setattr(sys, "argv", ["paddle_safeops", *map(str, words)])
        capsys.readouterr()
        try:
            status = command_line.main() or 0
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, report=json.loads(file.read_text()))

    return run
