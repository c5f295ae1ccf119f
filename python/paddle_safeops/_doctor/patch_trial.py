"""Tries the small probes in stock's spelling under the patch. _patch/obstacles.py starts it."""

from __future__ import annotations

import json
import signal

from .._build import verdicts
from .._launch import FAMILY_NAMES
from .._native.library import load
from .._patch import signatures
from .probes import PROBES
from .trials import Trial, run_all


def main() -> None:
    """Fails with a line of JSON: the family and the reason of each probe that is not right."""
    load()
    families = [family for family in FAMILY_NAMES if not any(signatures.changes(family))]
    probes = [probe for probe in PROBES if probe.family in families and not probe.gibibytes]
    trials = [Trial(probe, "patched", "cpu") for probe in probes]
    outcomes = run_all(trials)
    failed = {trial.probe: outcomes[trial] for trial in trials if outcomes[trial].status != "right"}
    # A machine that is busy or short of memory must not leave a lasting verdict.
    from_outside = {signal.Signals(number).name for number in verdicts.INTERRUPTIONS}
    if not any(
        o.status in ("hung", "skipped") or o.detail in from_outside for o in failed.values()
    ):
        print(verdicts.STARTED, flush=True)
    if failed:
        reasons = [
            (
                probe.family,
                f"under the patch, the probe `{probe.tried}` ends as {o.status}: {o.detail}",
            )
            for probe, o in failed.items()
        ]
        raise SystemExit(json.dumps(reasons))
    print(verdicts.PASSED)
