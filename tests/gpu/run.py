"""Builds, tests, sanitizes and benchmarks the CUDA kernels on a GPU, without Paddle or a network.

Needs nvcc, ninja, compute-sanitizer, NumPy, ml_dtypes, pytest, Hypothesis, PyTorch and torchvision.
Every step has a time limit, and together they stay under eight minutes.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from native import build
from native.run import folders, pytest_command

# The sanitizers slow each launch down, so they get the cases that reach every kernel in few.
MEMCHECK_CASES = (
    "many_blocks or alignment or channels or threads or long_axes or options or late_candidates "
    "or one_block or test_reductions and not huge or tiles or pads_or_cuts or overlapping_half "
    "or batches_and_threads or row_lengths or last_write or repeated_reads or test_casts and tie"
)
RACECHECK_CASES = (
    "between_vectors or pads_or_cuts or test_views and transposed or late_candidates "
    "or where_a_sample_looks or test_large_enough and transposed or every_permutation and uint8"
)


def steps(rehearse):
    """Each step's command and its limit in seconds."""
    backend = "emulator" if rehearse else "gpu"
    tests = pytest_command(backend, "--maxfail=5", "--tb=short", *folders(backend))
    variant = build.BUILDS[backend].variants[0]

    def sanitized(tool, cases):
        # Failed allocations are part of the cases, so API errors are not findings.
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
        sanitizer += ["--report-api-errors", "no"]
        return [*([] if rehearse else sanitizer), *tests, "-k", f"{variant} and ({cases})"]

    return {
        "build": ([sys.executable, "tests/native/build.py", backend], 90),
        "cases": ([*tests, "-k", variant], 110),
        "benchmark": ([sys.executable, "benchmarks/gpu.py", *["--rehearse"] * rehearse], 80),
        "memcheck": (sanitized("memcheck", MEMCHECK_CASES), 90),
        "racecheck": (sanitized("racecheck", RACECHECK_CASES), 90),
    }


def run_logged(command, seconds, log, environment):
    """Interrupts before it kills, so that pytest still reports the failures that it has seen."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as output:
        status = subprocess.run(
            ["timeout", "--signal=INT", "--kill-after=3", str(seconds), *command],
            cwd=build.ROOT,
            env=os.environ | environment | {"PYTHONUNBUFFERED": "1"},
            stdout=output,
            stderr=subprocess.STDOUT,
        ).returncode
    print(log.read_text()[-5000:], flush=True)
    return status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of: {', '.join(steps(False))}")
    parser.add_argument("--rehearse", action="store_true", help="use the emulator, not a GPU")
    parser.add_argument("--logs", type=Path, default=build.OUTPUT, help="where to keep the output")
    options = parser.parse_args()
    if set(options.only) - set(steps(False)):
        parser.error(f"unknown step in {options.only}")

    outcomes = {}
    for name, (command, limit) in steps(options.rehearse).items():
        if options.only and name not in ("build", *options.only):
            continue
        print(f"\n== {name}", flush=True)
        extra = build.environment("emulator") if options.rehearse and name != "build" else {}
        start = time.monotonic()
        seconds = limit * (10 if options.rehearse else 1)
        status = run_logged(command, seconds, options.logs / f"{name}.log", extra)
        outcomes[name] = status, time.monotonic() - start
        if status and name == "build":
            break

    print()
    for name, (status, seconds) in outcomes.items():
        verdict = {0: "passed", 124: "TIMED OUT"}.get(status, "FAILED")
        print(f"{name}: {verdict} in {seconds:.0f} s")
    return any(status for status, _ in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
