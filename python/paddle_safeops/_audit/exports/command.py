"""The audit-model command: whether stock's default Predictor gives the answers of an export."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import paddle

from ..._native.library import load
from ..._versions import paddle_is_before
from ..calls import Verdict
from ..text import MADE_UP, REAL, WITHHELD
from . import blame, graph, report, requests, samples
from .errors import BadInput
from .files import ModelFiles
from .predict import Setup
from .trial import Fault, Trial


def main(model: ModelFiles, inputs: list[str], json_file: Path | None, real_values: bool) -> int:
    """The exit status is 1 if stock differs from the reference."""
    contents = graph.read(model)
    _require_loadable(model, contents)
    given = [samples.read(file, contents.inputs) for file in inputs]
    load()
    comparison: dict[str, Any] | None
    if given:
        comparison, not_run = _on_given(model, given, real_values), None
    else:
        comparison, not_run = _on_made_up(model, contents.inputs)
    result = {
        "model": str(model.graph),
        "paddle_version": paddle.__version__,
        "ops": sum(contents.ops.values()),
        "replaced": graph.replaced(contents.ops),
        "comparison": comparison,
        "not_run": not_run,
    }
    print(report.render(result))
    if json_file:
        json_file.write_text(json.dumps(result, indent=2) + "\n")
    return int(bool(comparison and comparison["differs"]))


def _require_loadable(model: ModelFiles, contents: graph.Graph) -> None:
    name = repr(str(model.graph))
    # Paddle 3 would go on without them, and crash in the first request.
    if contents.has_parameters and not (model.parameters and model.parameters.stat().st_size):
        due = model.parameters or model.graph.with_suffix(".pdiparams")
        raise BadInput(f"the parameters of {name} are missing: they belong in {str(due)!r}")
    if model.is_json and paddle_is_before(3, 0):
        raise BadInput(f"{name} needs Paddle 3, and this is {paddle.__version__}")


def _on_made_up(
    model: ModelFiles, inputs: list[graph.Input]
) -> tuple[dict[str, Any] | None, str | None]:
    """The comparison, or the reason why there is none."""
    refusal = None
    for series in requests.from_shapes(inputs):
        trial = Trial(model, series)
        if trial.requests:
            return _comparison(trial, trial.fault(Setup()), MADE_UP), None
        refusal = refusal or trial.refusal
    # Only sizes, positions and flags can be made up badly.
    if refusal and all("float" in each.dtype and -1 not in each.shape for each in inputs):
        raise BadInput(f"{str(model.graph)!r} does not run, even under the patch: {refusal}")
    return None, refusal or "they would be too large"


def _on_given(model: ModelFiles, given: list[samples.Request], real_values: bool) -> dict[str, Any]:
    made_up = requests.like(given[0])
    # The first one comes again, to meet whatever the others have left behind.
    series = [*given, *made_up, given[0]]
    trial = Trial(model, series, kept=range(len(given)))
    fault = trial.fault(Setup())
    if not fault:
        trial.require_answers(real_values)
    if real_values or not fault:
        return _comparison(trial, fault, REAL if real_values else WITHHELD)
    withheld = _comparison(trial, fault._replace(verdict=fault.verdict.redacted()), WITHHELD)
    # In a Predictor that has never seen the user's values, since the fault may be a leak of them.
    trial = Trial(model, made_up)
    shown = _comparison(trial, trial.fault(Setup()), MADE_UP)
    is_same = all(shown[key] == withheld[key] for key in ("kind", *blame.Blame._fields))
    return shown if is_same else withheld


def _comparison(trial: Trial, fault: Fault | None, values: str) -> dict[str, Any]:
    verdict = fault.verdict if fault else Verdict()
    cause = blame.find(trial, fault) if fault else blame.Blame(False, [], None)
    return {
        "differs": fault is not None,
        "kind": verdict.kind,
        "detail": verdict.detail,
        "first_difference": verdict.first_difference,
        "kernel_runs": trial.reference.kernels,
        "requests": len(trial.requests),
        "request": fault and fault.request + 1,
        "values": fault and values,
        **cause._asdict(),
        "right_under_patch": fault and not trial.fault(Setup(is_patched=True)),
    }
