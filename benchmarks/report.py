"""Turns times into the tables of docs/performance.md. As a script, redoes that for the last run."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import TypedDict

from harness import COPY, ORDINARY, OURS

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "performance.md"
SAVED = ROOT / "build" / "benchmark.json"

DEFAULT, ONE_THREAD, SMALL_PAGES = "default", "one thread", "no huge pages"
PEERS = ("Paddle", "NumPy", "PyTorch", ORDINARY)

#: Seconds per call, by setting and contender.
Times = dict[str, dict[str, float]]
Cases = dict[str, Times]


class Growth(TypedDict):
    name: str
    #: Each at the two sizes.
    seconds: list[float]
    peak_bytes: list[int]
    operand_bytes: list[int]
    result_bytes: list[int]


class Results(TypedDict):
    machine: str
    families: dict[str, Cases]
    scaling: list[Growth]


@dataclass(frozen=True)
class Target:
    """Speed-ups over the best peer: of a family's geometric mean, and of each of its cases."""

    mean: float | None
    each: float = 0.9


TARGETS = {
    "nonzero": Target(4),
    "copies": Target(2),
    "reduce_read": Target(1),
    "indexing": Target(2),
    "gather_scatter": Target(1.5),
    "generate_proposals": Target(15),
    "generate_fpn_proposals": Target(None, each=15),
    "nms": Target(None, each=5),
    "nms_layouts": Target(None, each=1 / 3),
    "heads": Target(8, each=4),
    "roi_pool": Target(None, each=1),
    "tiny": Target(None, each=1 / 1.2),
    "training": Target(1.5, each=1),
    "graphs": Target(None, each=0.95),
}
#: What the patch costs a script. These are timed beside Paddle alone, in the default setting.
CALL_COSTS = {"tiny", "training", "graphs"}
#: For the copies, the most that ours may take, as a multiple of a plain copy's time.
COPY_TARGET = 1.25


def speedup(times: Times, setting: str = DEFAULT) -> float:
    seconds = times[setting]
    return min(seconds[peer] for peer in PEERS if peer in seconds) / seconds[OURS]


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def _ratio(value: float) -> str:
    return f"{value:.0f}x" if value >= 20 else f"{value:.{1 if value >= 3 else 2}f}x"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" + "|--:" * (len(header) - 1) + "|", *lines[1:]])


def _judged(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}, missed**"


def family_section(family: str, cases: Cases) -> str:
    unit, per_second = ("us", 1e6) if family in CALL_COSTS else ("ms", 1e3)
    wanted = [(DEFAULT, OURS), (ONE_THREAD, OURS), *((DEFAULT, who) for who in (*PEERS, COPY))]
    columns = [(s, who) for s, who in wanted if any(who in t.get(s, ()) for t in cases.values())]
    names = [who if setting == DEFAULT else f"{who}, {setting}" for setting, who in columns]
    rows = [
        [
            name,
            *(_number(per_second * times[s][who]) if who in times[s] else "" for s, who in columns),
            _judged(_ratio(speedup(times)), speedup(times) >= TARGETS[family].each),
        ]
        for name, times in cases.items()
    ]
    return f"### {family}\n\n{_table([f'Case, in {unit}', *names, 'Speed-up'], rows)}"


def _target_row(family: str, cases: Cases) -> list[str]:
    target, speedups = TARGETS[family], list(map(speedup, cases.values()))
    mean, slow = geometric_mean(speedups), sum(value < target.each for value in speedups)
    return [
        family,
        _judged(_ratio(mean), mean >= (target.mean or 0)),
        f"{target.mean:g}x" if target.mean else "",
        _ratio(min(speedups)),
        f"{target.each:.2g}x",
        _judged(f"{len(cases) - slow} of {len(cases)}", slow == 0),
    ]


def _settings_table(families: dict[str, Cases]) -> str:
    varied = {name: list(families[name].values()) for name in families if name not in CALL_COSTS}
    settings = list(next(iter(varied.values()))[0])
    rows = []
    for family, cases in varied.items():
        means = {s: geometric_mean([speedup(times, s) for times in cases]) for s in settings}
        gains = [times[SMALL_PAGES][OURS] / times[DEFAULT][OURS] for times in cases]
        rows.append([family, *map(_ratio, [*means.values(), geometric_mean(gains), max(gains)])])
    return _table(["Mean speed-up", *settings, "Gain from huge pages: mean", "most"], rows)


def _copy_table(cases: Cases) -> str:
    rows = []
    for setting in (DEFAULT, ONE_THREAD):
        ratios = [times[setting][OURS] / times[setting][COPY] for times in cases.values()]
        mean, near = geometric_mean(ratios), sum(ratio <= COPY_TARGET for ratio in ratios)
        counted = _judged(f"{near} of {len(ratios)}", near == len(ratios))
        rows.append(
            [setting, _judged(_ratio(mean), mean <= COPY_TARGET), _ratio(max(ratios)), counted]
        )
    header = ["Our copies' time / a plain copy's", "Mean", "Worst", f"Cases within {COPY_TARGET}x"]
    return _table(header, rows)


def summary(families: dict[str, Cases]) -> str:
    header = [
        "Speed-up over the best peer",
        "Mean",
        "Target",
        "Worst",
        "Target",
        "Cases that meet it",
    ]
    tables = [_table(header, [_target_row(*family) for family in families.items()])]
    if set(families) - CALL_COSTS:
        tables.append(_settings_table(families))
    if "copies" in families:
        tables.append(_copy_table(families["copies"]))
    return "\n\n".join(tables)


def _growth_row(growth: Growth) -> list[str]:
    small, large = growth["seconds"]
    peaks = growth["peak_bytes"]
    sizes = zip(peaks, growth["operand_bytes"], growth["result_bytes"])
    scratch = max(max(peak - result, 0) / (operand + result) for peak, operand, result in sizes)
    return [
        growth["name"],
        f"{_number(1e3 * small)}, {_number(1e3 * large)}",
        _ratio(large / small),
        ", ".join(f"{peak / 1e6:.1f}" for peak in peaks),
        _judged(f"{scratch:.1%}", scratch < 0.25),
    ]


def scaling_table(scaling: list[Growth]) -> str:
    header = ["Case", "Times, ms", "Growth", "Peak memory, MB", "Scratch / (input + output)"]
    return _table(header, map(_growth_row, scaling))


def publish(results: Results) -> None:
    """Rewrites the chart, and the parts of the page between `<!-- name -->` and `<!-- end -->`."""
    import chart  # only this needs Matplotlib

    families = results["families"]
    parts = {
        "machine": results["machine"],
        "summary": summary(families),
        "scaling": scaling_table(results["scaling"]),
        "cases": "\n\n".join(family_section(*family) for family in families.items()),
    }
    text = PAGE.read_text()
    for name, part in parts.items():
        before, after = re.split(rf"(?s)<!-- {name} -->.*?<!-- end -->", text)
        text = f"{before}<!-- {name} -->\n{part}\n<!-- end -->{after}"
    PAGE.write_text(text)
    speedups = {name: list(map(speedup, cases.values())) for name, cases in families.items()}
    chart.draw(speedups, PAGE.with_suffix(".svg"))


if __name__ == "__main__":
    publish(json.loads(SAVED.read_text()))
