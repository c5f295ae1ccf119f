"""The check of the grad node, and the refusal of a Paddle that fails it."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from paddle_safeops._build import autograd_check, recipe, store
from support.processes import run_python

# The verdict, with a script of a few lines in place of the trial

STARTED = "import os, signal, sys, time\nprint('started', flush=True)\n"


@pytest.fixture
def trial(tmp_path, monkeypatch):
    """Sets the script, and returns a library's path and a function that counts the trials."""
    runs = tmp_path / "runs"
    runs.touch()
    monkeypatch.setattr(autograd_check, "__file__", str(tmp_path / "autograd_check.py"))
    monkeypatch.setattr(recipe, "paddle_is_newer", lambda: True)  # which gets no benefit of doubt

    def set_script(script):
        count = f"import sys\nwith open({str(runs)!r}, 'a') as file: file.write('x')\n"
        (tmp_path / "autograd_trial.py").write_text(count + script)
        return tmp_path / "safeops.so", lambda: len(runs.read_text())

    return set_script


@pytest.mark.parametrize(
    ("script", "cause", "is_final"),
    [
        pytest.param(
            STARTED + "signal.raise_signal(signal.SIGSEGV)", "Segmentation", True, id="crash"
        ),
        pytest.param(
            STARTED + "sys.exit('a gradient is 1')", "a gradient is 1", True, id="failure"
        ),
        pytest.param(STARTED, "failed", True, id="early exit"),
        pytest.param(
            STARTED + "print('passed', flush=True); os.abort()", "Abort", True, id="late crash"
        ),
        pytest.param(STARTED + "signal.raise_signal(signal.SIGKILL)", "Killed", False, id="killed"),
        pytest.param(
            STARTED + "signal.raise_signal(signal.SIGTERM)", "Terminated", False, id="terminated"
        ),
        pytest.param(STARTED + "raise KeyboardInterrupt", "Interrupt", False, id="interrupted"),
        pytest.param("raise ImportError('no paddle')", "no paddle", False, id="never started"),
    ],
)
def test_bad_trial_is_remembered_only_if_final(trial, script, cause, is_final):
    library, count = trial(script)
    problem = autograd_check.problem(library)
    assert cause in problem
    assert library.with_suffix(".autograd").exists() == is_final

    trial(STARTED + "print('passed')")
    assert autograd_check.problem(library) == (problem if is_final else None)
    assert count() == (1 if is_final else 2)


def test_trial_that_hangs_is_tried_again(trial, monkeypatch):
    library, _ = trial(STARTED + "time.sleep(30); print('passed')")
    with monkeypatch.context() as patch:
        patch.setattr(autograd_check, "_SECONDS", 0.3)
        assert "TimeoutExpired" in autograd_check.problem(library)
    trial(STARTED + "print('passed')")
    assert autograd_check.problem(library) is None


def test_trial_that_cannot_be_run_is_tried_again(trial, monkeypatch, tmp_path):
    library, _ = trial(STARTED + "print('passed')")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(tmp_path / "missing"))
        assert "FileNotFoundError" in autograd_check.problem(library)
    assert autograd_check.problem(library) is None


def test_pass_is_remembered(trial):
    library, count = trial(STARTED + "print('passed')")
    library.with_suffix(".autograd").touch()  # as a process that died while writing leaves it
    assert [autograd_check.problem(library) for _ in range(2)] == [None, None]
    assert count() == 1


def test_verdict_that_cannot_be_kept(trial):
    library, count = trial(STARTED + "print('passed')")
    library.with_suffix(".autograd").mkdir()
    assert [autograd_check.problem(library) for _ in range(2)] == [None, None]
    assert count() == 2


# From the real trial to what a user sees, on a copy of the cache

#: Prints the doctor's line, and the outcomes of an eager gradient, the patch and a graph.
REPORT = """
    import json, zlib, paddle, paddle_safeops as so
    from paddle_safeops._doctor.environment import describe

    def gradient():
        w = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
        so.getitem(w, [2, 2, 0]).sum().backward()
        return w.grad.tolist()

    def patched():
        so.patch()
        return paddle.nonzero(paddle.ones([1])).tolist()

    def graph():
        paddle.enable_static()
        with paddle.static.program_guard(paddle.static.Program()):
            rows = so.nonzero(paddle.arange(3))
            return paddle.static.Executor(paddle.CPUPlace()).run(fetch_list=[rows])[0].tolist()

    def outcome(step):
        try:
            return step()
        except so.UnsupportedPaddleError as error:
            return str(error)

    outcomes = [outcome(step) for step in (gradient, patched, graph)]
    print(json.dumps([describe(built=True)["autograd"], *outcomes, so.patch_report().served]))
"""
ALL_WORKS = ["native", [1, 0, 2], [[0]], [[1], [2]]]
#: A sitecustomize that sends a signal to the first trial, once that has loaded the library.
SABOTAGE = """
import os, signal, sys

def stop(frame, event, argument):
    if frame.f_code.co_name == "try_node":
        os.remove(__file__)
        signal.raise_signal(signal.{name})

def watch(event, arguments):
    if event == "import" and arguments[0] == "safeops":
        sys.setprofile(stop)

if sys.argv[0].endswith("autograd_trial.py"):
    sys.addaudithook(watch)
"""


@pytest.fixture
def cache(tmp_path):
    library = store.ensure_library()
    if store.cache_root() not in library.parents:
        pytest.skip("the library is part of the package")
    folder = tmp_path / "cache" / library.parent.name
    folder.mkdir(parents=True)
    for program in library.parent.glob("*_self_test"):
        shutil.copy(program, folder)
    return Path(shutil.copy(library, folder)).with_suffix(".autograd")


def report_with(cache, **environment):
    child = run_python(REPORT, seconds=180, PADDLE_SAFEOPS_CACHE=cache.parents[1], **environment)
    return json.loads(child.stdout.splitlines()[-1])


def sabotaged(folder, signal_name):
    (folder / "sitecustomize.py").write_text(SABOTAGE.format(name=signal_name))
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def test_trial_passes_on_this_paddle(cache):
    """Whatever flags the first process has, since later ones share its verdict."""
    assert report_with(cache, FLAGS_use_stride_kernel=0)[:4] == ALL_WORKS
    assert cache.read_text() == "passed"


def test_trial_that_is_killed_does_not_stop_a_supported_paddle(cache, tmp_path):
    assert report_with(cache, PYTHONPATH=sabotaged(tmp_path, "SIGKILL"))[:4] == ALL_WORKS
    assert not cache.exists()


def test_trial_that_crashes_leaves_only_graphs(cache, tmp_path):
    line, eager, patch, graph, served = report_with(
        cache, PYTHONPATH=sabotaged(tmp_path, "SIGSEGV")
    )
    assert line == (
        f"the grad node failed its check (Segmentation fault); delete {cache} to try again"
    )
    assert eager.startswith("paddle-safeops cannot run eager ops on Paddle")
    assert patch.startswith("paddle-safeops cannot patch Paddle")
    assert line in eager
    assert line in patch
    assert (graph, served) == ([[1], [2]], {})
