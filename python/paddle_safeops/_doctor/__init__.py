"""Measures which known faults this Paddle has, and checks these ops on the same inputs."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Iterator
from typing import Any

import paddle

from .._build.compiler import BuildError
from .._native.library import load
from .._table import table
from . import gpus
from .environment import describe, free_gibibytes
from .probes import PROBES, Probe
from .trials import Outcome, Trial, run_all

_SIDES = ("stock", "ours")
_FAULTS = ("wrong", "refused", "crashed", "hung")
_SHOWN_CHARACTERS = 32


def available_devices() -> list[str]:
    # Paddle's own list of devices leaves out CUDA's on some versions.
    cuda = [f"gpu:{index}" for index in range(paddle.device.cuda.device_count())]
    return list(dict.fromkeys(["cpu", *cuda, *paddle.device.get_available_device()]))


def _distinct_devices() -> Iterator[str]:
    """The first of each kind. It looks at no GPU until the CPU has had its turn."""
    seen = set()
    for device in available_devices():
        kind = _card(int(device[4:])) if device.startswith("gpu:") else device
        if kind not in seen:
            seen.add(kind)
            yield device


def _card(index: int) -> str:
    card = paddle.device.cuda.get_device_properties(index)
    return f"{card.name} {card.major}.{card.minor}"


def main(devices: list[str] | None, large: bool, as_json: bool) -> int:
    """Print the findings. The exit status is 1 if ours failed a probe, or could not be built."""
    try:
        load()
        built = True
    except BuildError as error:
        print(error, file=sys.stderr)
        built = False
    probes = [probe for probe in PROBES if large or not probe.gibibytes]
    chosen = dict.fromkeys(devices) if devices else _distinct_devices()
    by_device = {device: _examine(device, probes, built) for device in chosen}
    devices = list(by_device)
    results = [result for device in devices for result in by_device[device]]
    ok = built and not _count_faults(results, "ours")
    # Only now, since looking at a GPU rules out forking for the CPU's probes.
    advice = gpus.advice(devices) if built else []
    findings = {"environment": describe(built), "probes": results, "advice": advice, "ok": ok}
    print(json.dumps(findings, indent=2) if as_json else _as_text(findings, devices))
    return 0 if ok else 1


def _examine(device: str, probes: list[Probe], built: bool) -> list[dict[str, Any]]:
    trials = [Trial(probe, side, device) for probe in probes for side in _SIDES]
    outcomes = {}
    for trial in trials:
        if trial.side == "ours" and not built:
            outcomes[trial] = Outcome("skipped", "not built")
        elif trial.probe.gibibytes and trial.probe.gibibytes > free_gibibytes():
            outcomes[trial] = Outcome("skipped", f"needs {trial.probe.gibibytes} GiB")
    outcomes |= run_all([trial for trial in trials if trial not in outcomes])
    return [
        {
            "name": probe.name,
            "device": device,
            "tried": probe.tried,
            "expected": probe.expected_text,
            **{side: dataclasses.asdict(outcomes[Trial(probe, side, device)]) for side in _SIDES},
        }
        for probe in probes
    ]


def _count_faults(results: list[dict[str, Any]], side: str) -> int:
    return sum(result[side]["status"] in _FAULTS for result in results)


def _as_text(findings: dict[str, Any], devices: list[str]) -> str:
    facts = findings["environment"].items()
    parts = [table([(name.replace("_", " "), str(value)) for name, value in facts])]
    for device in devices:
        results = [result for result in findings["probes"] if result["device"] == device]
        rows = [(r["tried"], _cell(r["stock"]), _cell(r["ours"])) for r in results]
        parts.append(table([(f"Tried on {device}", "Stock", "Ours"), *rows]))
        stock, ours = (_score(results, side) for side in _SIDES)
        parts.append(f"Of the probes run on {device}, stock fails {stock}, and ours {ours}.")
    parts.append("A(3, 4) is a float32 arange of that shape, and T is paddle.to_tensor.")
    parts += findings["advice"]
    if not findings["environment"]["library"]:
        parts.append("The kernels could not be built. The message at the top says why.")
    elif not findings["ok"]:
        parts.append(
            "paddle-safeops does not work here. Please report this, with all of the above."
        )
    elif _count_faults(findings["probes"], "stock"):
        parts.append("To run a script with ours: paddle-safeops run script.py")
    return "\n\n".join(parts)


def _score(results: list[dict[str, Any]], side: str) -> str:
    tried = sum(result[side]["status"] != "skipped" for result in results)
    return f"{_count_faults(results, side)} of {tried}"


def _cell(outcome: dict[str, str]) -> str:
    if outcome["status"] == "right":
        return "right"
    text = f"{outcome['status']}: {outcome['detail'].partition(':')[0]}"  # of an error, its class
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "..."
