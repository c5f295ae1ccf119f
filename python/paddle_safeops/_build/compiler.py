"""Turns the recipe into a library file."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import Any

import paddle

from .._environment import is_in_ipython
from . import cuda
from . import recipe
from .children import child_environment, run_leashed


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


def move_self_test(scratch: Path, folder: Path) -> None:
    """Puts the program, if this build has one, where its library will be."""
    if (program := scratch / recipe.SELF_TEST).exists():
        program.replace(folder / program.name)


def require_tools() -> None:
    missing = recipe.missing_compiler()
    if missing:
        raise BuildError(
            f"paddle-safeops needs a C++17 compiler, and '{missing}' was not found. "
            "Install g++, or set CC and CXX."
        )


def compile_library(scratch: Path, **changes: Any) -> Path:
    """Compile in the empty directory ``scratch`` and return the library's path.

    ``changes`` replace entries of the recipe that run_setuptools.py takes. With CUDA, the self-test's
    program is left beside the library.
    """
    options = {"sources": recipe.sources(), **recipe.load_options(), **changes}
    options["self_test"] = {"name": recipe.SELF_TEST, "sources": recipe.self_test_sources()}
    # The library for servers has the same name for its build, and so shares the cached verdicts.
    build = f"{recipe.binary_key()}-{recipe.toolchain_keys()[0]}"
    options["extra_cxx_cflags"].append(f'-DSAFEOPS_BUILD="{build}"')
    script = Path(__file__).with_name("run_setuptools.py")
    run_compiler([sys.executable, "-W", "ignore", str(script), json.dumps(options)], scratch)
    return scratch / recipe.LIBRARY


def run_compiler(command: list[str], directory: Path) -> None:
    toolkit = cuda.find_toolkit()
    environment = child_environment() | ({"CUDA_HOME": str(toolkit)} if toolkit else {})
    try:
        finished = run_leashed(command, directory, environment, _show_progress)
    finally:
        _set_status_line("")
    if finished.returncode != 0:
        raise BuildError(_explained(finished.stdout))


def _explained(output: str) -> str:
    message = f"paddle-safeops could not compile its kernels:\n{output}"
    if "Python.h" in output:
        return message + "Install Python's headers, from a package such as python3-dev."
    if not recipe.paddle_is_newer():
        return message
    # What has changed in Paddle is then the likely cause, and pages of errors would hide that.
    lines = output.strip().splitlines()
    first = next((line for line in lines if "error" in line), lines[-1] if lines else "")
    return (
        f"paddle-safeops could not compile its kernels for Paddle {paddle.__version__}, which is "
        "newer than any that it knows. Upgrade paddle-safeops, or install Paddle "
        f"{'.'.join(map(str, recipe.NEWEST_PADDLE))}. A newer Paddle needs a compiler with C++20. "
        f"The first error was: {first}"
    )


def _show_progress(line: str) -> bool:
    """Whether the line is run_setuptools.py's count of the files that are done."""
    is_count = re.fullmatch(r"compiled \d+ of \d+ files\n", line) is not None
    if is_count:
        _set_status_line(f"paddle-safeops: {line.strip()}")
    return is_count


def _set_status_line(text: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
    elif is_in_ipython():  # a notebook only overwrites
        print(f"\r{text:60}\r", end="", file=sys.stderr, flush=True)
