"""Turns times into Markdown tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from statistics import geometric_mean
from typing import TypedDict

from harness import COLD, COPY, DENSE, ORDINARY, OURS, READ, WARM, WRITE, YARDSTICKS
from suites import SUITES

FIXED, RANDOM = "fixed", "random"
#: Cold, with an allocator that never gives memory back to the system.
REUSED = "reused"
PEERS = ("Paddle", "NumPy", "PyTorch", ORDINARY)


class Timed(TypedDict):
    name: str
    #: Per call, by method and contender.
    seconds: dict[str, dict[str, float]]


#: A suite's cases, in the same order on each set of shapes.
Runs = dict[str, list[Timed]]


class Bandwidth(TypedDict):
    name: str
    #: By the size of the buffer.
    bytes_per_second: dict[str, float]


class Growth(TypedDict):
    name: str
    #: Each at the two sizes, and this one by method.
    seconds: dict[str, list[float]]
    peak_bytes: list[int]
    operand_bytes: list[int]
    result_bytes: list[int]


class Results(TypedDict):
    machine: str
    suites: dict[str, Runs]
    bandwidths: list[Bandwidth]
    scaling: list[Growth]


def no_results(machine: str) -> Results:
    return Results(machine=machine, suites={}, bandwidths=[], scaling=[])


def _best_peer(seconds: dict[str, float]) -> float:
    return min(seconds[peer] for peer in PEERS if peer in seconds)


def speedups(cases: list[Timed], method: str = COLD) -> list[float]:
    return [_best_peer(case["seconds"][method]) / case["seconds"][method][OURS] for case in cases]


def headline(runs: Runs) -> list[Timed]:
    return runs.get(RANDOM, runs[FIXED])


def in_order(results: Results) -> Iterator[tuple[str, Runs]]:
    return ((name, results["suites"][name]) for name in SUITES if name in results["suites"])


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _ratio(value: float) -> str:
    return f"{value:.0f}x" if value >= 20 else f"{value:.{1 if value >= 3 else 2}f}x"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], texts: int = 1) -> str:
    """The first ``texts`` columns hold words, and the others numbers."""
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * texts + "|--:" * (len(header) - texts) + "|", *lines[1:]])


def suite_section(suite: str, runs: Runs) -> str:
    cases = headline(runs)
    times = [case["seconds"][COLD] for case in cases]
    shown = [who for who in (OURS, *PEERS, *YARDSTICKS) if any(who in each for each in times)]
    ratios = {"Speed-up": speedups(cases), "Warm": speedups(cases, WARM)}
    if RANDOM in runs:
        ratios["Fixed shape, cold"] = speedups(runs[FIXED])
    rows = [
        [
            case["name"],
            *(_number(1e6 * seconds[who]) if who in seconds else "" for who in shown),
            *map(_ratio, values),
        ]
        for case, seconds, *values in zip(cases, times, *ratios.values())
    ]
    return f"### {suite}\n\n{_table(['Case, cold, in us', *shown, *ratios], rows)}"


def summary_table(results: Results) -> str:
    rows = []
    for name, runs in in_order(results):
        cold, warm = (speedups(headline(runs), method) for method in (COLD, WARM))
        ratios = map(_ratio, (geometric_mean(cold), min(cold), geometric_mean(warm), min(warm)))
        rows.append([SUITES[name].title, SUITES[name].peers, *ratios])
    header = ["Suite", "Against the fastest of", "Mean", "Worst", "Mean, warm", "Worst, warm"]
    return _table(header, rows, texts=2)


def method_table(results: Results) -> str:
    rows = []
    for name, runs in in_order(results):
        if RANDOM not in runs:
            continue
        fixed_warm, fixed_cold, random_warm, random_cold = means = [
            geometric_mean(speedups(runs[shapes], method))
            for shapes in (FIXED, RANDOM)
            for method in (WARM, COLD)
        ]
        # Each effect is averaged over both states of the other, so their product is the whole.
        of_shapes = geometric_mean([random_warm / fixed_warm, random_cold / fixed_cold])
        of_method = geometric_mean([fixed_cold / fixed_warm, random_cold / random_warm])
        effects = (f"{effect - 1:+.0%}" for effect in (of_shapes, of_method))
        rows.append([SUITES[name].title, *map(_ratio, means), *effects])
    header = ["Mean speed-up", "Fixed, warm", "Fixed, cold", "Random, warm", "Random, cold"]
    return _table([*header, "Due to shapes", "Due to method"], rows)


def copy_table(runs: Runs) -> str:
    rows = []
    for method in COLD, WARM:
        times = [case["seconds"][method] for case in headline(runs)]
        ours = ([each[OURS] / each[plain] for each in times] for plain in (COPY, DENSE))
        figures = [figure(ratios) for ratios in ours for figure in (geometric_mean, max)]
        ceiling = geometric_mean([_best_peer(each) / each[DENSE] for each in times])
        rows.append([method.capitalize(), *map(_ratio, [*figures, ceiling])])
    header = ["Copies of views", f"Our time / {COPY}", "Worst", f"Our time / {DENSE}", "Worst"]
    return _table([*header, f"Best peer / {DENSE}"], rows)


def nonzero_table(runs: Runs) -> str:
    rows = []
    for method in COLD, WARM:
        times = [case["seconds"][method] for case in headline(runs)]
        both = [each[READ] + each[WRITE] for each in times]
        longer = [max(each[READ], each[WRITE]) for each in times]
        ours, peers = [each[OURS] for each in times], list(map(_best_peer, times))
        pairs = (ours, both), (peers, both), (peers, longer)
        means = (geometric_mean(above) / geometric_mean(below) for above, below in pairs)
        rows.append([method.capitalize(), *map(_ratio, means)])
    header = ["`nonzero`", "Our time / both", "Best peer / both", "Best peer / the longer"]
    return _table(header, rows)


def bandwidth_table(bandwidths: list[Bandwidth]) -> str:
    rows = [
        [each["name"], *(f"{rate / 1e9:.1f}" for rate in each["bytes_per_second"].values())]
        for each in bandwidths
    ]
    return _table(["Cold, in GB/s", *bandwidths[0]["bytes_per_second"]], rows)


def _growth_row(growth: Growth) -> list[str]:
    peaks = growth["peak_bytes"]
    sizes = zip(peaks, growth["operand_bytes"], growth["result_bytes"])
    scratch = max(max(peak - result, 0) / (operand + result) for peak, operand, result in sizes)
    return [
        growth["name"],
        ", ".join(_number(1e3 * seconds) for seconds in growth["seconds"][COLD]),
        *(
            _ratio(big / small)
            for small, big in map(growth["seconds"].__getitem__, (WARM, COLD, REUSED))
        ),
        ", ".join(f"{peak / 1e6:.1f}" for peak in peaks),
        f"{scratch:.1%}",
    ]


def scaling_table(scaling: list[Growth]) -> str:
    header = ["Case", "Cold times, ms", "Growth, warm", "Cold", "Cold, no fresh pages"]
    return _table(
        [*header, "Peak memory, MB", "Scratch / (input + output)"], map(_growth_row, scaling)
    )


def summaries(results: Results) -> dict[str, str]:
    """The tables about whole suites, by their names in the page."""
    suites, tables = results["suites"], {}
    if suites:
        tables["summary"] = summary_table(results)
    if any(RANDOM in runs for runs in suites.values()):
        tables["methods"] = method_table(results)
    if "nonzero" in suites:
        tables["nonzero"] = nonzero_table(suites["nonzero"])
    if "copies" in suites:
        tables["copies"] = copy_table(suites["copies"])
    return tables


def print_summaries(results: Results) -> None:
    """The table for the README comes last."""
    for table in reversed(summaries(results).values()):
        print(f"\n{table}")
