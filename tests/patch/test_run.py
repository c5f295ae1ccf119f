"""python -m paddle_safeops run."""

import json
import os
import re
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.processes import run, run_python

SCRIPT = """
import json, multiprocessing, os, sys
inherited = os.environ.get("OMP_NUM_THREADS")
os.environ["FLAGS_check_nan_inf_level"] = "3"  # Paddle reads this as it is imported
import paddle
import neighbour

def columns():
    return paddle.arange(12).reshape([3, 4])[:, 1:][::-1, [0, 1]].tolist()

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        in_child = pool.apply_async(columns).get(100)
        pool.close()
        pool.join()
    paddle.nonzero(paddle.ones([1]))
    flag = paddle.get_flags("FLAGS_check_nan_inf_level")
    setup = sys.argv, sys.flags.bytes_warning, inherited, *flag.values(), sys.customised
    print(json.dumps([columns(), in_child, setup]))
    sys.exit(7)
"""

RANK = """
import zlib, paddle, paddle_safeops as so

so.patch()
paddle.seed(0)
x = paddle.randn([64, 4])
model = paddle.nn.Linear(2, 1)
optimizer = paddle.optimizer.SGD(0.2, model.parameters())
for step in range(60):
    rows = x[x[:, 0] > -1]
    loss = ((model(rows[:, 1:][:, [0, 1]]) - 3 * rows[:, 2:3]) ** 2).mean()
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
assert abs(model.weight.numpy() - [[0], [3]]).max() < 0.01
assert so.patch_report().served["getitem"] >= 300
"""


def command(*arguments, options=(), **settings):
    return run(sys.executable, *options, "-m", "paddle_safeops", "run", *arguments, **settings)


def test_script_runs_as_under_python(tmp_path):
    folder, site = tmp_path / "a folder", tmp_path / "site"
    for path, text in {
        folder / "script.py": SCRIPT,
        folder / "neighbour.py": "",
        site / "sitecustomize.py": "import sys; sys.customised = True",
    }.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    arguments = [str(folder / "script.py"), "--report", "-m", "--", "two words", ""]
    finished = command(
        *("--only", "indexing,slices", "--report", *arguments),
        options=["-b", "-W", "ignore"],
        check=False,
        OMP_NUM_THREADS=None,
        PYTHONPATH=os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])),
    )
    assert finished.returncode == 7, finished.stderr
    right = [[9, 10], [5, 6], [1, 2]]
    assert json.loads(finished.stdout) == [right, right, [arguments, 1, None, 3, True]]
    assert "Passed to stock\ngetitem" in finished.stderr
    assert not re.search(r"^nonzero +\d", finished.stderr, re.MULTILINE)


def test_module_that_imports_this_package_first(tmp_path):
    (tmp_path / "tool.py").write_text(
        "import sys, paddle_safeops as so, paddle\n"
        "paddle.nonzero(paddle.ones([1]))\n"
        "print(sys.argv[1:], so.patch_report().served)\n"
    )
    finished = command("-m", "tool", "--only", "x", "--", "y", cwd=tmp_path)
    assert finished.stdout == "['--only', 'x', '--', 'y'] {'nonzero': 1}\n"


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "needs a script"), (["--only", "x", "a.py"], "must be among")]
)
def test_bad_command_line(arguments, message, monkeypatch, capsys):
    from paddle_safeops.__main__ import main

    monkeypatch.setattr(sys, "argv", ["paddle_safeops", "run", *arguments])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert message in capsys.readouterr().err


def test_two_ranks_start_from_a_cold_cache_and_train(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        ranks = [pool.submit(run_python, RANK, PADDLE_SAFEOPS_CACHE=tmp_path) for _ in range(2)]
    assert sum("compiling kernels for Paddle" in rank.result().stderr for rank in ranks) == 1


def test_paddle_is_imported_only_by_the_script():
    finished = command("-c", "pass", options=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "paddle_safeops._launch" in imported
    assert not imported & {"numpy", "paddle"}


def test_pythons_own_options(tmp_path):
    (tmp_path / "tool.py").write_text(
        "import sys\n"
        "print(sys.stdout.write_through, sys.flags.optimize, sys.warnoptions, sys._xoptions)\n"
        "print(sys.argv[1:])"
    )
    for script in ["tool.py"], ["-m", "tool"]:
        options = "-uOO", "-W", "ignore", "--report", "-Xa=b"
        finished = command(*options, *script, "-u", cwd=tmp_path, PYTHONUNBUFFERED=None)
        assert finished.stdout == "True 2 ['ignore'] {'a': 'b'}\n['-u']\n"


def test_a_failed_build_ends_the_script_with_one_line(tmp_path):
    code = "try:\n  import paddle\nexcept Exception:\n  print('swallowed')"
    bare = {"CC": "no-compiler", "CXX": "no-compiler", "PADDLE_SAFEOPS_CACHE": tmp_path}
    finished = command("-W", "ignore", "-c", code, check=False, **bare)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert finished.stderr.splitlines()[-1].startswith("paddle-safeops needs a C++17 compiler")
    assert "Traceback" not in finished.stderr


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_leaves_no_compiler(interruption, tmp_path):
    """The compiler holds a pipe open for as long as it lives."""
    pipe, compiler = tmp_path / "pipe", tmp_path / "stalls"
    os.mkfifo(pipe)
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *.cc*) exec >{pipe}; echo; exec sleep 100;; esac\nexec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    settings = {"CC": compiler, "CXX": compiler, "PADDLE_SAFEOPS_CACHE": tmp_path, "MAX_JOBS": "1"}
    code = "import signal; signal.signal(2, signal.default_int_handler); import paddle"
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with subprocess.Popen(
        [sys.executable, "-m", "paddle_safeops", "run", "-c", code], env=os.environ | settings
    ) as process:
        assert select.select([reader], [], [], 100)[0]
        assert os.read(reader, 1) == b"\n"
        process.send_signal(interruption)
    while True:  # the next compiler may have started too
        assert select.select([reader], [], [], 30)[0]
        if not os.read(reader, 1):
            break
    os.close(reader)


def test_a_pickled_function_of_ours_may_be_the_first_import():
    code = (
        "import pickle; gather = pickle.loads(b'cpaddle_safeops._ops.gather\\ngather\\n.');"
        "import paddle, paddle_safeops as so;"
        "print(gather(paddle.arange(3)[::-1], [0]).tolist(), so.patch_report().served)"
    )
    assert command("-c", code).stdout == "[2] {'getitem': 1}\n"
