"""Times our CPU kernels beside their peers, and updates their figures in docs/performance.md."""

from __future__ import annotations

import argparse
import os
import platform
import re
import sys
import time
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from collections.abc import Iterator
from importlib import import_module, metadata
from pathlib import Path

# Importing Paddle would otherwise limit every OpenMP runtime, PyTorch's too, to one thread.
os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
os.environ["KMP_BLOCKTIME"] = "5"  # milliseconds of spinning, which the next contender waits out
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # for support.rpn

import paddle

import paddle_safeops as so
import page
import report
import scaling
from harness import Case, check, measure
from shapes import Shapes
from suites import SUITES

SCALING = "scaling"
PUBLISHED_SEED = 0


def _cases(suite: str, seed: int | None) -> Iterator[Case]:
    generate = getattr(import_module(f"cases.{SUITES[suite].module}"), suite)
    yield from generate(Shapes(seed)) if SUITES[suite].has_random_shapes else generate()


def _versions() -> Iterator[str]:
    yield f"Python {platform.python_version()}"
    yield f"Paddle {paddle.__version__}"
    for name, package in ("NumPy", "numpy"), ("PyTorch", "torch"), ("torchvision", "torchvision"):
        for found in metadata.distributions(name=package):
            yield f"{name} {found.version}"


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    mode = re.search(r"\[(\w+)\]", huge_pages.read_text()) if huge_pages.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {so.get_num_threads()} cores, "
        f"our `{so.get_instruction_set()}` path, transparent huge pages set to "
        f"`{mode[1] if mode else 'never'}`. {', '.join(_versions())}."
    )


def _share_threads(needs_torch: bool) -> None:
    torch = import_module("torch") if needs_torch else None
    paddle.base.core.set_num_threads(so.get_num_threads())
    if torch:  # last, since it may share an OpenMP runtime with Paddle
        torch.set_num_threads(so.get_num_threads())


def _seconds_of_other_processes() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - time.process_time()


def _time(case: Case, attempts: int) -> report.Timed:
    check(case)
    for _ in range(attempts):
        start, others = time.perf_counter(), _seconds_of_other_processes()
        seconds = measure(case)
        # The allowance is for the coarse ticks in which the system counts.
        if _seconds_of_other_processes() - others < 0.04 + 0.1 * (time.perf_counter() - start):
            break
    else:
        print(f"other processes disturbed every attempt at: {case.name}", file=sys.stderr)
    return report.Timed(name=case.name, seconds=seconds)


def _time_suite(suite: str, options: argparse.Namespace) -> report.Runs:
    seeds: dict[str, int | None] = {report.FIXED: None}
    if SUITES[suite].has_random_shapes:
        seeds[report.RANDOM] = options.seed
    return {
        shapes: [_time(case, options.attempts) for case in _cases(suite, seed)]
        for shapes, seed in seeds.items()
    }


def _options() -> argparse.Namespace:
    known = [*SUITES, SCALING]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(known)}; by default all")
    parser.add_argument("--print-only", action="store_true", help="leave the page as it is")
    parser.add_argument(
        "--seed",
        type=int,
        default=PUBLISHED_SEED,
        help="of the random shapes; any but the default implies --print-only",
    )
    parser.add_argument(
        "--attempts", type=int, default=3, help="at a case, while other processes take CPU time"
    )
    options = parser.parse_args()
    if not set(options.suites) <= set(known):
        parser.error(f"the suites are {', '.join(known)}")
    if options.attempts < 1:
        parser.error("--attempts must be 1 or more")
    # In this order, since scaling must come last.
    options.suites = [name for name in known if name in (options.suites or known)]
    options.print_only |= options.seed != PUBLISHED_SEED
    return options


def main() -> None:
    options = _options()
    paddle.set_device("cpu")
    _share_threads(any(f == SCALING or "PyTorch" in SUITES[f].peers for f in options.suites))
    machine = _machine()
    print(machine)
    results = report.no_results(machine) if options.print_only else page.saved_results(machine)
    for suite in options.suites:
        if suite == SCALING:
            results["bandwidths"] = list(scaling.bandwidths())
            results["scaling"] = scaling.growths()
            print(f"\n{report.bandwidth_table(results['bandwidths'])}")
            print(f"\n{report.scaling_table(results['scaling'])}", flush=True)
        else:
            runs = results["suites"][suite] = _time_suite(suite, options)
            print(f"\n{report.suite_section(suite, runs)}", flush=True)
        if not options.print_only:
            page.save(results)
    report.print_summaries(results)
    if not options.print_only:
        page.publish(results)


if __name__ == "__main__":
    main()
