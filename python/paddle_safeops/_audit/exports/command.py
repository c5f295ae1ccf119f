"""The audit-model command: what the patch replaces in an export, and whether that changes it."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from ..._runtime.library import load
from ..._table import table
from .. import calls
from ..calls import Array, Verdict
from ..checking.comparison import compare_results
from ..text import plural, printable
from . import graph
from .predict import Prediction, predict

#: Stock hangs if it computes for this long, plus a multiple of the patched model's time.
HANG_SECONDS, _SLOWDOWN = 30, 100
_KINDS = {"crashed": calls.CRASH, "hung": calls.HANG}


class BadInput(Exception):
    """The model or the inputs cannot be used. The text is one line for the user."""


def main(model: str, inputs: str | None, json_file: Path | None) -> int:
    """The exit status is 1 if the two runs differ."""
    path = _find_graph(model)
    try:
        ops = graph.count_ops(path)
    except (OSError, RecursionError, ValueError) as error:
        raise BadInput(f"{str(path)!r} is not an exported model: {error}") from None
    arrays = None if inputs is None else _read_arrays(inputs)
    load()
    comparison = None if arrays is None else _compare(path, arrays)
    report = {
        "model": str(path),
        "paddle_version": paddle.__version__,
        "ops": sum(ops.values()),
        "replaced": graph.replaced(ops),
        "comparison": comparison,
    }
    print("\n".join(map(printable, _as_lines(report))))
    if json_file:
        json_file.write_text(json.dumps(report, indent=2) + "\n")
    return int(bool(comparison and comparison["differs"]))


def files_of(model: str) -> list[str]:
    """Its graph and its parameters."""
    path = _find_graph(model)
    return [str(path), str(path.with_suffix(".pdiparams"))]


def _find_graph(model: str) -> Path:
    candidates = [Path(model + suffix) for suffix in ("", *graph.SUFFIXES)]
    for path in candidates:
        if path.suffix in graph.SUFFIXES and os.path.isfile(path):
            return path
    raise BadInput(f"there is no model {model!r}: give its .json or .pdmodel file")


def _read_arrays(file: str) -> dict[str, Array]:
    try:
        with open(file, "rb") as stream:
            if not zipfile.is_zipfile(stream):
                raise ValueError("it is not what numpy.savez writes")
            stream.seek(0)
            return dict(np.load(stream, allow_pickle=False))
    except (EOFError, OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(f"cannot read the inputs {file!r}: {error}") from None


def _compare(path: Path, inputs: dict[str, Array]) -> dict[str, Any]:
    ours = predict(path, inputs, is_patched=True, seconds=0)
    if ours.failure == "unreadable":
        raise BadInput(f"Paddle {paddle.__version__} cannot load {str(path)!r}: {ours.detail}")
    if ours.failure == "bad inputs":
        raise BadInput(ours.detail)
    limit = HANG_SECONDS + int(_SLOWDOWN * ours.seconds)
    verdict = _verdict(ours, predict(path, inputs, is_patched=False, seconds=limit))
    return {
        "differs": verdict.kind is not None,
        "kind": verdict.kind,
        "detail": verdict.detail,
        "first_difference": verdict.first_difference,
        "kernel_runs": ours.kernels or {},
    }


def _verdict(ours: Prediction, stock: Prediction) -> Verdict:
    if ours.outputs is not None and stock.outputs is not None:
        return compare_results(ours.outputs, stock.outputs, scale=0)
    if ours.failure and (stock.failure == "raised" or ours.failure != "raised"):
        raise BadInput(f"the patched model {ours.failure} on these inputs: {ours.detail}")
    if stock.failure:
        kind = _KINDS.get(stock.failure, calls.REFUSAL)
        return Verdict(kind, f"stock {stock.failure}: {stock.detail}")
    kind = calls.OUT_OF_BOUNDS if ours.detail.startswith("IndexError") else calls.NO_ERROR
    return Verdict(kind, f"stock goes on, where it should raise {ours.detail}")


def _as_lines(report: dict[str, Any]) -> list[str]:
    replaced, comparison = report["replaced"], report["comparison"]
    ops = plural(report["ops"], "op")
    lines = [f"{report['model']} has {ops}, of which the patch replaces {sum(replaced.values())}."]
    if replaced:
        rows = [("Op", "Count"), *((printable(op), str(n)) for op, n in replaced.items())]
        lines += ["", *table(rows).split("\n")]
    if comparison is None:
        return [*lines, "", "It was not run. Give --inputs to compare its outputs with stock's."]
    runs = plural(sum(comparison["kernel_runs"].values()), "time")
    if comparison["differs"]:
        return [*lines, "", f"The runs differ ({comparison['kind']}): {comparison['detail']}"]
    return [
        *lines,
        "",
        f"The outputs agree on these inputs, for which our kernels ran {runs}.",
        "Not checked: faults that stock's Python built into the graph, which both runs share.",
    ]
