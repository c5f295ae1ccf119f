"""python -m paddle_safeops audit."""

import json
import os
import signal
import subprocess
import sys

import pytest

from support.network import isolation
from support.paddle_backend import PLACES
from support.processes import ROOT, run

AUDIT = sys.executable, "-m", "paddle_safeops", "audit"
FAULT = "paddle.ones([3, 4])[None, :, paddle.to_tensor([0, 1])]"

WORKERS = f"""
import multiprocessing, sys, paddle; paddle.set_device("cpu")  # a fork cannot use a GPU

def fault():
    return {FAULT}.numpy()

class Data(paddle.io.Dataset):
    __len__ = lambda self: 4
    __getitem__ = lambda self, index: fault()

if __name__ == "__main__":
    shapes = [[*x.shape] for x in paddle.io.DataLoader(Data(), batch_size=2, num_workers=2)]
    child = multiprocessing.get_context("spawn").Process(target=fault)
    child.start()
    child.join()
    print(shapes, sys.argv[1:])
"""


def test_workers_are_merged_into_one_report(tmp_path):
    (tmp_path / "train.py").write_text(WORKERS)
    arguments = "--json", "out.json", "-u", "train.py", "--json", "x"
    finished = run(*AUDIT, *arguments, cwd=tmp_path, check=False, TMPDIR=tmp_path)
    assert finished.returncode == 1, finished.stderr
    assert finished.stdout == "[[2, 1, 3, 2], [2, 1, 3, 2]] ['--json', 'x']\n"
    assert finished.stderr.count(f"\ntrain.py:5: return {FAULT}.numpy()\n") == 1
    assert "wrong shape in getitem, in 5 of 5 checked calls" in finished.stderr
    report = json.loads((tmp_path / "out.json").read_text())
    assert ([finding["count"] for finding in report["findings"]], report["processes"]) == ([5], 3)
    assert not list(tmp_path.glob("paddle-safeops-*"))


def test_ranks_are_merged_into_one_report(tmp_path):
    prefix = isolation()
    if prefix is None:
        pytest.skip("the launcher listens on every interface, and no namespace can be made here")
    (tmp_path / "train.py").write_text(f"import paddle\n{FAULT}\n")
    launch = "-m", "paddle.distributed.launch", "--nproc_per_node", "2", "--host", "127.0.0.1"
    if "gpu" in PLACES:  # the launcher wants one for each rank, and there may be only one
        launch = *launch, "--devices", "0,0"
    finished = run(*prefix, *AUDIT, *launch, "train.py", cwd=tmp_path, check=False, seconds=120)
    assert finished.returncode == 1, finished.stderr
    assert "Checked 2 of 2 calls in 2 processes" in finished.stderr
    assert "in 2 of 2 checked calls" in finished.stderr


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ("import paddle; paddle.ones([3])[1:]", 0, "right in the calls that were checked"),
        ("pass", 0, "No call was checked"),
        ("raise SystemExit(7)", 7, "failed with status 7"),
        (f"import os, paddle; {FAULT}; os.kill(os.getpid(), 9)", 137, "wrong shape"),
    ],
)
def test_exit_status(code, status, message):
    finished = run(*AUDIT, "-c", code, check=False)
    assert finished.returncode == status, finished.stderr
    assert message in finished.stderr


def test_a_job_that_is_stopped_gets_its_report():
    code = (
        "import signal, time; signal.signal(signal.SIGTERM, lambda *_: exit(9)); "
        "print(flush=True); time.sleep(60)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*AUDIT, "-c", code], **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert "Checked 0 of 0 calls" in process.communicate(timeout=30)[1]
    assert process.returncode == 9


def test_a_worker_that_cannot_start_is_no_clean_result():
    code = f"import sys, paddle; sys.executable = '/bin/false'; print([*{FAULT}.shape])"
    finished = run(*AUDIT, "-c", code)
    assert finished.stdout == "[1, 3, 2]\n"
    assert "No call was checked" in finished.stderr
    assert "1 call (the worker process did not start)" in finished.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs a script"),
        (["absent\n\x1b.py"], r"no script 'absent\n\x1b.py'"),
        (["."], "no script './__main__.py'"),
        (["-m", "json.absent"], "no module named 'json.absent'"),
        (["--only", "x", os.devnull], "must be among"),
        (["--json", "absent/out.json", os.devnull], "cannot write 'absent/out.json'"),
        (["--wrong\n", os.devnull], r"unrecognized arguments: --wrong\n"),
        (["-I", os.devnull], "would keep the patch from loading"),
    ],
)
def test_a_bad_command_line_gets_one_line(arguments, message, tmp_path):
    finished = run(*AUDIT, *arguments, cwd=tmp_path, check=False)
    (line,) = finished.stderr.splitlines()
    assert message in line
    assert finished.returncode == 2


@pytest.mark.parametrize("arguments", [["audit", "m.json"], ["audit-model", "m"]])
def test_the_report_does_not_replace_an_input(arguments, tmp_path):
    (tmp_path / "m.json").write_text("{}")
    name, given = arguments
    finished = run(*AUDIT[:-1], name, "--json", "./m.json", given, cwd=tmp_path, check=False)
    assert (finished.returncode, (tmp_path / "m.json").read_text()) == (2, "{}")
    assert "would overwrite the input" in finished.stderr


def test_the_readme_shows_a_real_audit():
    import paddle

    if paddle.__version__ != "3.3.1":
        pytest.skip("it shows Paddle 3.3.1")
    shown = (ROOT / "README.md").read_text().partition("```console\n")[2].partition("```")[0]
    command, *lines = shown.splitlines()
    assert command.startswith("$ paddle-safeops audit ")
    printed = iter(run(*AUDIT, *command.split()[3:], cwd=ROOT, check=False).stderr.splitlines())
    for line in lines:
        assert line.strip() == "..." or line in printed, line
