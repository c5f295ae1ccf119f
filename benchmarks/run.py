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
from pathlib import Path

# Importing Paddle would otherwise limit every OpenMP runtime, PyTorch's too, to one thread.
os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
os.environ["KMP_BLOCKTIME"] = "5"  # milliseconds of spinning, which the next contender waits out
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # for support.rpn

import numpy as np
import paddle
import torch
import torchvision

import indexing_cases
import paddle_safeops as so
import proposal_cases
import report
import scaling
import settings
import tiny_cases
import workloads
from harness import Case, check, measure

FAMILIES = {
    **workloads.FAMILIES,
    **indexing_cases.FAMILIES,
    **proposal_cases.FAMILIES,
    "tiny": tiny_cases.tiny,
}
del FAMILIES["tiny_proposals"]  # which are among the tiny cases
SCALING = "scaling"
ATTEMPTS = 3  # at a case, while other processes take CPU time


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    mode = re.search(r"\[(\w+)\]", huge_pages.read_text()) if huge_pages.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {so.get_num_threads()} cores, "
        f"our `{so.get_instruction_set()}` path, transparent huge pages set to "
        f"`{mode[1] if mode else 'never'}`. Python {platform.python_version()}, "
        f"Paddle {paddle.__version__}, NumPy {np.__version__}, PyTorch {torch.__version__}, "
        f"torchvision {torchvision.__version__}."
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
    paddle.set_device("cpu")
    settings.use_threads(so.get_num_threads())
    results = report.Results(machine=_machine(), families={}, scaling=[])
    print(results["machine"])
    for family in chosen or known:
        if family == SCALING:
            results["scaling"] = list(scaling.measure_all())
            print(f"\n{report.scaling_table(results['scaling'])}")
            continue
        cases = {case.name: _time(case, family != "tiny") for case in FAMILIES[family]()}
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
