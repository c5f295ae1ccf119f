"""Builds one back end and runs its tests: python run.py NAME [pytest arguments]"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from native import build


def pytest_command(name, *arguments):
    # Sanitizers write to the real stderr as they kill the process, so pytest must not hold it.
    return [sys.executable, "-m", "pytest", "-q", "--capture=sys", f"--backend={name}", *arguments]


def folders(name):
    return [
        "tests/kernels",
        "tests/native",
        *(["tests/cuda"] if name in ("emulator", "gpu") else []),
    ]


if __name__ == "__main__":
    backend, *extra = sys.argv[1:]
    build.build(backend)
    os.chdir(build.ROOT)
    command = pytest_command(backend, *folders(backend), *extra)
    os.execve(command[0], command, os.environ | build.environment(backend))
