"""python -m paddle_safeops doctor."""

import json
import os
import re
import signal
import sys
import time
import types
from unittest import mock

import paddle
import pytest

import paddle_safeops as so
from paddle_safeops import _doctor
from paddle_safeops._doctor import gpus, probes, trials
from paddle_safeops._errors import CudaNotBuiltError
from paddle_safeops._native.library import native
from patch import planted_probes
from support.paddle_backend import PLACES
from support.processes import run

DOCTOR = sys.executable, "-m", "paddle_safeops", "doctor"
#: Paddle takes it for the CPU, and the doctor for a device on which it cannot fork.
DEVICE = "gpu:0" if "gpu" in PLACES else "CPU"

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
    findings = json.loads(run(*DOCTOR, "--json", "--device", "cpu").stdout)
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


def planted_probe(expected, run, gibibytes=0):
    return probes.Probe("planted", expected, run, gibibytes, "indexing")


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

        return planted_probe(1, run)

    status, rows = examine(monkeypatch, capsys, *map(failing, FAILURES.values()))
    assert (status, len(rows)) == (side == "ours", len(FAILURES))
    for row, expected in zip(rows, FAILURES):
        failed, other = row if side == "stock" else row[::-1]
        assert (failed.startswith(expected), other) == (True, "right")


def test_ours_must_raise_the_documented_error(monkeypatch, capsys):
    other_error = planted_probe(IndexError, lambda ops: {}[0])
    no_error = planted_probe(IndexError, lambda ops: 0)
    rows = [["right", "refused: KeyError"], ["wrong: no error"] * 2]
    assert examine(monkeypatch, capsys, other_error, no_error) == (1, rows)


def test_large_probes_run_on_request_and_within_memory(monkeypatch, capsys):
    monkeypatch.setattr(_doctor, "free_gibibytes", lambda: 2)
    planted = [planted_probe(1, lambda ops: 1, size) for size in (0, 1, 3)]
    right, skipped = ["right"] * 2, ["skipped: needs 3 GiB"] * 2
    assert examine(monkeypatch, capsys, *planted) == (0, [right])
    assert examine(monkeypatch, capsys, *planted, large=True) == (0, [right, right, skipped])


def test_stock_is_examined_even_if_the_build_fails(monkeypatch, capsys):
    def fail():
        raise so.BuildError("no compiler")

    monkeypatch.setattr(_doctor, "load", fail)
    planted = planted_probe(1, lambda ops: 1)
    assert examine(monkeypatch, capsys, planted) == (1, [["right", "skipped: not built"]])


def test_a_device_that_does_not_work_is_skipped():
    tried = [trials.Trial(probe, "ours", "gpu:99") for probe in probes.PROBES[:3]]
    outcomes = [(o.status, o.detail[:24]) for o in trials.run_all(tried).values()]
    assert outcomes == [("skipped", "the device does not work")] * 3


@pytest.mark.skipif("gpu" not in PLACES, reason="needs a GPU")
def test_ours_pass_on_a_gpu():
    tried = [trials.Trial(probe, "ours", "gpu:0") for probe in probes.PROBES if not probe.gibibytes]
    outcomes = trials.run_all(tried)
    assert {t.probe.name: outcomes[t] for t in tried if outcomes[t].status != "right"} == {}


def in_one_batch(monkeypatch, *planted):
    monkeypatch.setattr(trials, "_MAX_CHILDREN", 1)
    tried = [trials.Trial(planted_probe(*probe), "stock", DEVICE) for probe in planted]
    outcomes = trials.run_all(tried)
    return [outcomes[trial] for trial in tried]


def test_a_process_serves_many_probes_but_one_side():
    tried = [
        trials.Trial(probes.Probe(name, KeyError, planted_probes.process, 0, ""), side, DEVICE)
        for name, side in zip("abcd", ["ours", "ours", "ours", "stock"])
    ]
    outcomes = trials.run_all(tried)
    *ours, stock = (outcomes[trial].detail for trial in tried)
    assert ours == [ours[0]] * 3
    assert stock not in ours


@pytest.mark.parametrize(
    "victim", [planted_probes.crashes_if_damaged, planted_probes.is_wrong_if_damaged]
)
def test_no_probe_is_blamed_for_the_damage_of_another(victim, monkeypatch):
    outcomes = in_one_batch(monkeypatch, (1, planted_probes.corrupts), (1, victim))
    assert [outcome.status for outcome in outcomes] == ["right"] * 2


def test_the_probes_go_on_after_a_crash(monkeypatch):
    planted = (1, planted_probes.corrupts), (1, planted_probes.crashes)
    outcomes = in_one_batch(monkeypatch, *planted, (1, planted_probes.crashes_if_damaged))
    assert [outcome.status for outcome in outcomes] == ["right", "crashed", "right"]


def test_a_lost_device_does_not_pass_for_a_refusal(monkeypatch):
    planted = (IndexError, planted_probes.loses_the_device), (IndexError, planted_probes.accepts)
    lost, later = in_one_batch(monkeypatch, *planted)
    assert (lost.status, lost.detail[:18]) == ("crashed", "the device is lost")
    assert later == trials.Outcome("wrong", "no error")


@pytest.mark.parametrize(
    ("arguments", "probed"),
    [([], ["cpu", "gpu:0", "gpu:2"]), (["--device=gpu:1", "--device=gpu:1"], ["gpu:1"])],
)
def test_one_gpu_of_each_card_is_probed_unless_others_are_named(arguments, probed, monkeypatch):
    from paddle_safeops.__main__ import main

    cards = [types.SimpleNamespace(name=name, major=8, minor=0) for name in "AAB"]
    examine = mock.Mock(return_value=[])
    monkeypatch.setattr(paddle.device.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(paddle.device.cuda, "get_device_properties", cards.__getitem__)
    monkeypatch.setattr(paddle.device, "get_available_device", list)
    monkeypatch.setattr(gpus, "advice", lambda _: [])
    monkeypatch.setattr(_doctor, "_examine", examine)
    monkeypatch.setattr(sys, "argv", ["paddle_safeops", "doctor", *arguments])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert [call.args[0] for call in examine.call_args_list] == probed


def test_every_gpu_is_available():
    count = paddle.device.cuda.device_count()
    assert _doctor.available_devices() == ["cpu", *(f"gpu:{index}" for index in range(count))]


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
