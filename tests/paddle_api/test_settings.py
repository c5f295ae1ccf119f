import os
import sys
from unittest import mock

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._native import library as _library
from paddle_safeops._native import threads as _threads
from support.processes import run, run_python


@pytest.fixture(autouse=True)
def _restore_settings():
    threads, isa = so.get_num_threads(), so.get_instruction_set()
    yield
    so.set_num_threads(threads)
    so.set_instruction_set(isa)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_float_sums_have_the_same_bits_under_every_setting(axis):
    x = paddle.to_tensor(np.random.default_rng(0).normal(size=(1501, 703)), place="cpu")
    results = set()
    for isa in so.instruction_sets():
        for threads in (1, 2, 7):
            so.set_instruction_set(isa)
            so.set_num_threads(threads)
            assert (so.get_instruction_set(), so.get_num_threads()) == (isa, threads)
            results.add(so.reduce_read(x, axis).numpy().tobytes())
    assert len(results) == 1


def test_bad_settings_change_nothing():
    before = so.get_num_threads(), so.get_instruction_set()
    for count in (0, -1, 10**30):
        with pytest.raises(ValueError, match=r"set_num_threads: count must lie in \[1, 1024\]"):
            so.set_num_threads(count)
    with pytest.raises(TypeError, match="set_num_threads: count"):
        so.set_num_threads(1.5)
    with pytest.raises(ValueError, match=r"set_instruction_set: .*portable.* got 'mmx'"):
        so.set_instruction_set("mmx")
    assert (so.get_num_threads(), so.get_instruction_set()) == before


def test_environment_variables():
    code = "import paddle_safeops as so; print(so.get_num_threads(), so.get_instruction_set())"
    given = {"NUM_THREADS": " 5 ", "ISA": "Portable\n", "KERNEL_TABLE": " OFF", "SELF_TEST": "On "}
    variables = {f"PADDLE_SAFEOPS_{name}": value for name, value in given.items()}
    chosen = run_python(f"{code}; so.patch()", **variables)
    assert chosen.stdout.split() == ["5", "portable"]


@pytest.mark.parametrize(
    ("openmp", "ours", "expected"),
    [("3", "", 3), ("64", "", 8), ("3", "12", 12), ("0", "", 8), ("many", "", 8)],
)
def test_the_default_threads_follow_openmp_s(openmp, ours, expected, monkeypatch):
    monkeypatch.setattr(_threads, "_usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setenv("PADDLE_SAFEOPS_NUM_THREADS", ours)
    assert _threads.default_threads() == expected


@pytest.mark.slow
@pytest.mark.parametrize(("setter", "expected"), [("paddle", 8), ("script", 1), ("shell", 1)])
def test_one_openmp_thread_counts_only_if_the_user_asks_for_it(setter, expected):
    finished = run_python(
        f"""
        import os
        if {setter == "script"}:
            os.environ["OMP_NUM_THREADS"] = "1"
        import paddle, paddle_safeops as so
        from paddle_safeops._native import threads
        threads._usable_cores = lambda: 8
        print(os.environ["OMP_NUM_THREADS"], so.get_num_threads())
        """,
        # For the shell, the order of the variables must not settle it.
        CUSTOM_DEVICE_ROOT="" if setter == "shell" else None,
        OMP_NUM_THREADS=1 if setter == "shell" else None,
        PADDLE_SAFEOPS_NUM_THREADS=None,
    )
    assert finished.stdout.split() == ["1", str(expected)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "choices"),
    [
        ("NUM_THREADS", "an integer from 1 to 1024"),
        ("ISA", "'portable'"),
        ("INDEX_CHECKS", "'immediate' or 'deferred'"),
        ("KERNEL_TABLE", "'cpu', 'all' or 'off'"),
    ],
)
def test_a_bad_variable_gets_one_line_with_the_choices(name, choices):
    command = sys.executable, "-m", "paddle_safeops", "run", "-c", "import paddle"
    refused = run(*command, check=False, **{f"PADDLE_SAFEOPS_{name}": "many"})
    assert f"PADDLE_SAFEOPS_{name} must be {choices}" in refused.stderr.splitlines()[-1]
    assert "Traceback" not in refused.stderr


@pytest.mark.slow
def test_the_doctor_blames_a_bad_variable():
    command = sys.executable, "-m", "paddle_safeops", "doctor"
    refused = run(*command, check=False, PADDLE_SAFEOPS_KERNEL_TABLE="many")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "PADDLE_SAFEOPS_KERNEL_TABLE must be" in refused.stderr


def test_threads_start_only_for_large_work_and_survive_concurrency_and_fork():
    run_python(
        """
        import os
        from concurrent.futures import ThreadPoolExecutor
        import paddle, paddle_safeops as so

        paddle.set_device("cpu")
        so.set_num_threads(4)
        small, large = paddle.ones([100]), paddle.ones([1 << 21])
        threads = lambda: len(os.listdir("/proc/self/task"))
        before = threads()
        so.reduce_read(small)
        assert threads() == before
        works = lambda _=None: so.reduce_read(large).item() == so.nonzero(large).shape[0] == 1 << 21
        assert works() and threads() == before + 3

        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(works, range(64)))
        if os.fork() == 0:
            os._exit(not works())
        assert os.wait()[1] == 0
        """,
        seconds=120,
    )


def test_index_checks():
    assert so.get_index_checks() == "immediate"
    with pytest.raises(ValueError, match="mode must be 'immediate' or 'deferred', got 'never'"):
        so.set_index_checks("never")
    with pytest.raises(TypeError, match="set_index_checks: mode must be a str"):
        so.set_index_checks(True)
    run_python(
        """
        import paddle, pytest, paddle_safeops as so
        assert so.get_index_checks() == "deferred"
        with pytest.raises(IndexError):  # the CPU has nothing to wait for
            so.getitem(paddle.ones([2]).cpu(), [2])
        so.check_indices()
        """,
        PADDLE_SAFEOPS_INDEX_CHECKS="deferred",
    )


def test_exit_reports_the_bad_index_of_each_gpu(capsys):
    bindings = mock.Mock(**{"check_indices.side_effect": [IndexError("a"), IndexError("b"), None]})
    _library._report_bad_indices(bindings, os.getpid() + 1)
    assert not bindings.check_indices.called
    _library._report_bad_indices(bindings, os.getpid())
    assert capsys.readouterr().err == "".join(f"paddle-safeops: IndexError: {x}\n" for x in "ab")
