"""The chart of docs/performance.md: a row of dots for each suite."""

from __future__ import annotations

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
    # Text stays text, and equal figures give an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "safeops"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
