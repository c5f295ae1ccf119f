"""Turns the recipe into a library file."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from . import cuda
from . import recipe

#: Asks sitecustomize to patch Paddle, which in a build would wait for that same build.
PATCH_VARIABLE = "_PADDLE_SAFEOPS_PATCH"


class BuildError(RuntimeError):
    """The native library could not be compiled or loaded.

    It comes from ``load``, or from the first call that needs the library. The message says what to
    install or set, or holds the compiler's output.

    Example:
        >>> import paddle_safeops as so
        >>> try:
        ...     so.load()
        ... except so.BuildError as error:
        ...     print(f"going on with stock Paddle: {error}")
    """


def require_tools() -> None:
    missing = recipe.missing_compiler()
    if missing:
        raise BuildError(
            f"paddle-safeops needs a C++17 compiler, and '{missing}' was not found. "
            "Install g++, or set CC and CXX."
        )


def child_environment() -> dict[str, str]:
    """For a Python process that the build starts."""
    return {name: value for name, value in os.environ.items() if name != PATCH_VARIABLE}


def compile_library(scratch: Path) -> Path:
    """Compile in the empty directory ``scratch`` and return the library's path."""
    options = {"sources": recipe.sources(), **recipe.load_options()}
    toolkit = cuda.find_toolkit()
    script = Path(__file__).with_name("run_setuptools.py")
    environment = child_environment()
    finished = subprocess.run(
        [sys.executable, "-W", "ignore", str(script), json.dumps(options)],
        cwd=scratch,
        env={**environment, "CUDA_HOME": str(toolkit)} if toolkit else environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if finished.returncode != 0:
        message = f"paddle-safeops could not compile its kernels:\n{finished.stdout}"
        if "Python.h" in finished.stdout:
            message += "Install Python's headers, from a package such as python3-dev."
        raise BuildError(message)
    return scratch / recipe.LIBRARY
