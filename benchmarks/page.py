"""Keeps results in build/benchmark.json, and writes them into docs/performance.md.

As a script, it redoes the page from the saved results and prints the table for the README.
"""

from __future__ import annotations

import json
import re
from pathlib import Path

import report
from suites import SUITES

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "performance.md"
SAVED = ROOT / "build" / "benchmark.json"


def saved_results(machine: str) -> report.Results:
    """What earlier runs have left, unless it is from another machine or other versions."""
    if SAVED.exists():
        saved: report.Results = json.loads(SAVED.read_text())
        if saved.keys() == report.Results.__required_keys__ and saved["machine"] == machine:
            return saved
    return report.no_results(machine)


def save(results: report.Results) -> None:
    SAVED.parent.mkdir(exist_ok=True)
    SAVED.write_text(json.dumps(results, indent=1))


def publish(results: report.Results) -> None:
    """Rewrites the chart, and the parts of the page between `<!-- name -->` and `<!-- end -->`.

    The page shows the saved results and no others, so it never mixes two machines.
    """
    import chart  # only this needs Matplotlib

    parts = {"machine": results["machine"]} | report.summaries(results)

    def rewritten(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{parts.get(match[1]) or 'Not measured.'}\n<!-- end -->"

    PAGE.write_text(re.sub(r"(?s)<!-- (\w+) -->.*?<!-- end -->", rewritten, PAGE.read_text()))
    speedups = {name: report.speedups(report.headline(r)) for name, r in report.in_order(results)}
    if speedups:
        chart.draw(speedups, PAGE.with_suffix(".svg"))
    absent = [name for name in SUITES if name not in speedups]
    absent += [] if results["scaling"] else ["scaling"]
    if absent:
        print(f"\nThe page has no figures from this machine yet for: {' '.join(absent)}")


if __name__ == "__main__":
    last = json.loads(SAVED.read_text())
    report.print_summaries(last)
    publish(last)
