"""The report on an export, for people."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..._table import table
from ..text import MADE_UP, NOTES_ON_VALUES, WITHHELD, plural, printable


def render(report: dict[str, Any]) -> str:
    return "\n".join(map(printable, _lines(report)))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    replaced, comparison = report["replaced"], report["comparison"]
    ops = plural(report["ops"], "op")
    yield f"{report['model']} has {ops}, of which the patch replaces {sum(replaced.values())}."
    if replaced:
        rows = [("Op", "Count"), *((printable(op), str(n)) for op, n in replaced.items())]
        yield from ["", *table(rows).split("\n")]
    yield ""
    if comparison is None:
        yield f"Nothing was compared, since it did not run on made-up inputs: {report['not_run']}"
        yield "Give --inputs to compare its outputs."
    elif comparison["differs"]:
        yield from _difference(comparison)
    else:
        requests = plural(comparison["requests"], "request")
        runs = plural(sum(comparison["kernel_runs"].values()), "time")
        yield f"The outputs agree in {requests}, for which our kernels ran {runs}."
        yield "Not checked: faults that stock's Python built into the graph, which both runs share."


def _difference(comparison: dict[str, Any]) -> Iterator[str]:
    request = f"request {comparison['request']} of {comparison['requests']}"
    yield f"The runs differ in {request} ({comparison['kind']}): {comparison['detail']}"
    if comparison["values"] == MADE_UP:
        yield "The inputs were made up."
    elif comparison["values"] == WITHHELD:
        yield f"{NOTES_ON_VALUES[WITHHELD].capitalize()}."
    passes, op = comparison["passes"], comparison["op"]
    if comparison["in_kernel"]:
        yield f"At fault: stock's kernel of {op or 'an op above'}, even without passes."
    elif passes:
        yield f"At fault: {' and '.join(passes)}." + f" It first shows in {op}." * bool(op)
        deletions = "; ".join(f"config.delete_pass({name!r})" for name in passes)
        yield f"Stock gets this request right after {deletions}."
    else:
        yield "At fault: oneDNN, or a step of the Predictor that cannot be deleted."
    outcome = "right" if comparison["right_under_patch"] else "wrong too"
    yield f"Under the patch, the default Predictor is {outcome}."
