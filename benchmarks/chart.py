"""The manual's charts: a row of dots for each suite, and bars for whole models.

Run as a script, it draws the second from the table in docs/performance.md.
"""

from __future__ import annotations

import re
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure


def draw(speedups: dict[str, list[float]], path: Path) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.4 * len(speedups)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(speedups))
    dots = [(value, row) for row, values in enumerate(speedups.values()) for value in values]
    means = [geometric_mean(values) for values in speedups.values()]
    axes.axvline(1, color="0.4", linewidth=1)
    axes.plot(*zip(*dots), "o", color="#1f77b4", alpha=0.45, markeredgewidth=0, label="a case")
    axes.plot(means, rows, "|", color="black", markersize=18, mew=2, label="geometric mean")
    axes.set_yticks(rows, [f"{name}: {mean:.1f}x" for name, mean in zip(speedups, means)])
    axes.set_ylim(len(speedups) - 0.5, -0.5)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed-up over the fastest peer, cold")
    axes.grid(axis="x", which="both", color="0.92")
    axes.legend(loc="upper right")
    _save(figure, path)


def draw_models(page: Path) -> None:
    section = page.read_text().partition("## Whole models")[2].partition("\n## ")[0]
    names, *gains = zip(*re.findall(r"(?m)^\| ([^|]+) \| ([\d.]+)x \| ([\d.]+)x \|", section))
    figure = Figure(figsize=(8, 0.8 + 0.42 * len(names)), layout="constrained")
    axes = figure.subplots()
    for shift, label, column in zip((-0.2, 0.2), ("inference", "training"), gains):
        rows = [row + shift for row in range(len(names))]
        bars = axes.barh(rows, list(map(float, column)), 0.4, label=label)
        axes.bar_label(bars, [f"{gain}x" for gain in column], padding=3, fontsize=8)
    axes.axvline(1, color="0.4", linewidth=1)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.set_xlabel("Stock's time over that under the patch, in eager mode on one CPU thread")
    axes.legend(loc="lower right")
    _save(figure, page.with_name("models.svg"))


def _save(figure: Figure, path: Path) -> None:
    # Text stays text, and equal figures give an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "safeops"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None, "Format": None})


if __name__ == "__main__":
    draw_models(Path(__file__).parents[1] / "docs/performance.md")
