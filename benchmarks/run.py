"""Times our CPU kernels beside their peers: run.py [FAMILY...]

A run of everything rewrites the figures in docs/performance.md. Naming families only prints theirs.
"""

from __future__ import annotations

import json
import os
import platform
import re
import sys
import time
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

# Importing Paddle would otherwise limit every OpenMP runtime, PyTorch's too, to one thread.
os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
os.environ["KMP_BLOCKTIME"] = "5"  # milliseconds of spinning, which the next contender waits out
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # for support.rpn

import numpy as np
import paddle

import paddle_safeops as so
import report
import scaling
import settings
from harness import Case, check, measure

#: Each family's module in cases/, which is imported only if the family is asked for.
FAMILIES = {
    "nonzero": "nonzero",
    "copies": "strided",
    "reduce_read": "strided",
    "indexing": "indexing",
    "gather_scatter": "gather_scatter",
    "generate_proposals": "detection",
    "generate_fpn_proposals": "detection",
    "nms": "detection",
    "nms_layouts": "detection",
    "heads": "heads",
    "roi_pool": "heads",
    "tiny": "tiny",
    "training": "training",
    "graphs": "graphs",
}
SCALING = "scaling"
ATTEMPTS = 3  # at a case, while other processes take CPU time


def _cases(family: str) -> Iterator[Case]:
    yield from getattr(import_module(f"cases.{FAMILIES[family]}"), family)()


def _machine(peers: dict[str, str]) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    mode = re.search(r"\[(\w+)\]", huge_pages.read_text()) if huge_pages.exists() else None
    versions = {"Paddle": paddle.__version__, "NumPy": np.__version__, **peers}
    return (
        f"{model[1] if model else platform.machine()}, {so.get_num_threads()} cores, "
        f"our `{so.get_instruction_set()}` path, transparent huge pages set to "
        f"`{mode[1] if mode else 'never'}`. Python {platform.python_version()}, "
        f"{', '.join(f'{name} {version}' for name, version in versions.items())}."
    )


def _seconds_of_other_processes() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - time.process_time()


def _time(case: Case, in_all_settings: bool) -> report.Times:
    check(case)
    for _ in range(ATTEMPTS):
        start, others = time.perf_counter(), _seconds_of_other_processes()
        times = settings.time_in_all(case) if in_all_settings else {report.DEFAULT: measure(case)}
        # The allowance is for the coarse ticks in which the system counts.
        if _seconds_of_other_processes() - others < 0.04 + 0.1 * (time.perf_counter() - start):
            break
    else:
        print(f"other processes disturbed every attempt at: {case.name}", file=sys.stderr)
    return times


def main(chosen: list[str]) -> None:
    known = [*FAMILIES, SCALING]
    if not set(chosen) <= set(known):
        sys.exit(f"usage: run.py [FAMILY...], where the families are {', '.join(known)}")
    peers = {}
    if set(chosen or known) - report.CALL_COSTS:
        peers["PyTorch"] = import_module("torch").__version__
    if {"nms", "heads", "roi_pool"} & set(chosen or known):
        peers["torchvision"] = import_module("torchvision").__version__
    paddle.set_device("cpu")
    settings.use_threads(so.get_num_threads())
    results = report.Results(machine=_machine(peers), families={}, scaling=[])
    print(results["machine"])
    for family in chosen or known:
        if family == SCALING:
            results["scaling"] = list(scaling.measure_all())
            print(f"\n{report.scaling_table(results['scaling'])}")
            continue
        cases = {case.name: _time(case, family not in report.CALL_COSTS) for case in _cases(family)}
        results["families"][family] = cases
        print(f"\n{report.family_section(family, cases)}", flush=True)
    if results["families"]:
        print(f"\n{report.summary(results['families'])}")
    if not chosen:
        report.SAVED.parent.mkdir(exist_ok=True)
        report.SAVED.write_text(json.dumps(results, indent=1))
        report.publish(results)


if __name__ == "__main__":
    main(sys.argv[1:])
