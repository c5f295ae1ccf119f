"""python -m paddle_safeops doctor."""

import json
import os
import re
import signal
import sys
import time
from unittest import mock

import paddle
import pytest

import paddle_safeops as so
from paddle_safeops import _doctor
from paddle_safeops._doctor import gpus, probes, trials
from paddle_safeops._runtime.errors import CudaNotBuiltError
from paddle_safeops._runtime.library import native
from support.processes import run

# Seen by running each input on these releases.
KNOWN = {
    "3.3.1": {
        "read_reversed_rows": "crashed",
        "read_from_a_view": "wrong",
        "nonzero_narrow": "refused",
        "proposals_with_nan": "wrong",
        "slice_backwards": "right",
        "align_inverted_box": "crashed",  # once it has used up its memory
        "align_point_box": "wrong",
        "align_small_box_gradient": "wrong",
        "multiclass_boxes_without_area": "wrong",
    },
    "2.6.2": {
        "read_reversed_rows": "right",
        "nonzero_narrow": "refused",
        "slice_backwards": "wrong",
        "proposals_without_sizes": "crashed",
    },
}


def test_on_this_paddle():
    findings = json.loads(run(sys.executable, "-m", "paddle_safeops", "doctor", "--json").stdout)
    on_cpu = {probe["name"]: probe for probe in findings["probes"] if probe["device"] == "cpu"}
    assert findings["ok"]
    assert set(on_cpu) == {probe.name for probe in probes.PROBES if not probe.gibibytes}
    assert {probe["ours"]["status"] for probe in on_cpu.values()} == {"right"}
    for name, status in KNOWN.get(paddle.__version__, {}).items():
        assert on_cpu[name]["stock"]["status"] == status
    facts = findings["environment"]
    assert (facts["paddle"], facts["paddle_safeops"]) == (paddle.__version__, so.__version__)
    assert facts["instruction_set"] in so.instruction_sets()
    assert os.path.isfile(facts["library"])
    assert facts["compiler"]


FAILURES = {
    "wrong: 2": lambda: 2,
    "refused: KeyError": lambda: {}[0],
    "crashed: SIGSEGV": lambda: signal.raise_signal(signal.SIGSEGV),
    "crashed: exit status 3": lambda: os._exit(3),
    "hung": lambda: time.sleep(600),
}


def examine(monkeypatch, capsys, *planted, large=False):
    monkeypatch.setattr(_doctor, "PROBES", planted)
    monkeypatch.setattr(trials, "SECONDS", 1)
    status = _doctor.main(["cpu"], large, as_json=False)
    (*rows,) = (row for row in capsys.readouterr().out.splitlines() if row.startswith("planted"))
    return status, [[cell.strip() for cell in row.split("  ") if cell][1:] for row in rows]


@pytest.mark.parametrize("side", ["stock", "ours"])
def test_only_our_failures_set_the_exit_status(side, monkeypatch, capsys):
    def failing(failure):
        def run(ops):
            return failure() if (ops is so) == (side == "ours") else 1

        return probes.Probe("planted", 1, run, 0)

    status, rows = examine(monkeypatch, capsys, *map(failing, FAILURES.values()))
    assert (status, len(rows)) == (side == "ours", len(FAILURES))
    for row, expected in zip(rows, FAILURES):
        failed, other = row if side == "stock" else row[::-1]
        assert (failed.startswith(expected), other) == (True, "right")


def test_ours_must_raise_the_documented_error(monkeypatch, capsys):
    other_error = probes.Probe("planted", IndexError, lambda ops: {}[0], 0)
    no_error = probes.Probe("planted", IndexError, lambda ops: 0, 0)
    rows = [["right", "refused: KeyError"], ["wrong: no error"] * 2]
    assert examine(monkeypatch, capsys, other_error, no_error) == (1, rows)


def test_large_probes_run_on_request_and_within_memory(monkeypatch, capsys):
    monkeypatch.setattr(_doctor, "free_gibibytes", lambda: 2)
    planted = [probes.Probe("planted", 1, lambda ops: 1, size) for size in (0, 1, 3)]
    right, skipped = ["right"] * 2, ["skipped: needs 3 GiB"] * 2
    assert examine(monkeypatch, capsys, *planted) == (0, [right])
    assert examine(monkeypatch, capsys, *planted, large=True) == (0, [right, right, skipped])


def test_stock_is_examined_even_if_the_build_fails(monkeypatch, capsys):
    def fail():
        raise so.BuildError("no compiler")

    monkeypatch.setattr(_doctor, "load", fail)
    planted = probes.Probe("planted", 1, lambda ops: 1, 0)
    assert examine(monkeypatch, capsys, planted) == (1, [["right", "skipped: not built"]])


def test_devices_other_than_the_cpu_get_a_fresh_process():
    """There is no fork for them, so the trial must survive pickling."""
    trial = trials.Trial(probes.PROBES[0], "ours", "gpu:99")
    outcome = trials.run_all([trial])[trial]
    assert (outcome.status, outcome.detail[:24]) == ("skipped", "the device does not work")


@pytest.mark.parametrize(
    ("capability", "error", "toolkit", "driver", "remedy"),
    [
        ((6, 1), so.KernelUnavailableError, 11080, 12020, "need compute capability 7.0"),
        ((8, 0), CudaNotBuiltError, 0, 0, "Install the CUDA toolkit"),
        ((7, 0), so.KernelUnavailableError, 13000, 13000, "toolkit from 11.8 to 12.9"),
        ((8, 6), so.KernelUnavailableError, 13000, 12040, "CUDA 13.0, and the driver .* 12.4"),
        ((7, 5), so.KernelUnavailableError, 12040, 12040, "PADDLE_SAFEOPS_CUDA_ARCHS=75"),
    ],
)
def test_advice_for_a_gpu_without_kernels(monkeypatch, capability, error, toolkit, driver, remedy):
    so.load()
    monkeypatch.setattr(native, "require_gpu", mock.Mock(side_effect=[None, error()]))
    monkeypatch.setattr(native, "cuda_versions", lambda: (toolkit, driver))
    monkeypatch.setattr(paddle.device.cuda, "get_device_capability", lambda _: capability)
    (paragraph,) = gpus.advice(["cpu", "gpu:0", "gpu:1"])
    assert re.search(f"cannot run on GPU 1, .*{remedy}", paragraph)
