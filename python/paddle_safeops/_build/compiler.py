"""Turns the recipe into a library file."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from . import cuda, recipe


class BuildError(RuntimeError):
    """The native library could not be compiled."""


def compile_library(scratch: Path) -> Path:
    """Compile in the empty directory ``scratch`` and return the library's path."""
    for command in recipe.compiler_commands():
        if not shutil.which(shlex.split(command)[0]):
            raise BuildError(
                f"paddle-safeops needs a C++17 compiler, and '{command}' was not found. "
                "Install g++, or set CC and CXX."
            )
    options = {"sources": recipe.sources(), **recipe.load_options()}
    toolkit = cuda.find_toolkit()
    script = Path(__file__).with_name("run_setuptools.py")
    finished = subprocess.run(
        [sys.executable, "-W", "ignore", str(script), json.dumps(options)],
        cwd=scratch,
        env={**os.environ, "CUDA_HOME": str(toolkit)} if toolkit else None,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if finished.returncode != 0:
        raise BuildError(f"paddle-safeops could not compile its kernels:\n{finished.stdout}")
    return scratch / recipe.LIBRARY
