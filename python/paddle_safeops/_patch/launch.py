"""Runs a script that knows nothing of this package, patched."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import NoReturn

from .._build.compiler import PATCH_VARIABLE
from .._runtime.library import load


def run(arguments: list[str], families: list[str], report: bool) -> NoReturn:
    """Become ``python *arguments``, with a sitecustomize that patches Paddle once it is imported.

    A new interpreter, because this one has imported Paddle already: scripts choose their GPUs and
    set FLAGS_ variables before they do so. The Python processes that the script starts inherit it.
    """
    load()
    environment = _initial_environment()
    paths = str(Path(__file__).with_name("startup")), environment.get("PYTHONPATH")
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    environment[PATCH_VARIABLE] = json.dumps({"families": families, "report": report})
    os.execve(sys.executable, [sys.executable, *_interpreter_options(), *arguments], environment)


def _initial_environment() -> dict[str, str]:
    """Without what importing Paddle has set, such as OMP_NUM_THREADS=1."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return {name: value for name, _, value in (e.partition("=") for e in entries) if name}


def _interpreter_options() -> list[str]:
    """Those before `-m paddle_safeops`, such as -u. Python 3.9 has no sys.orig_argv."""
    words = os.fsdecode(Path("/proc/self/cmdline").read_bytes()).split("\0")[:-1]
    options = words[1 : 1 - len(sys.argv)]
    if options[-1] == "paddle_safeops":
        options.pop()
    # -m may end a group of options, as in -um, and may have its argument attached.
    last = options.pop().removesuffix("paddle_safeops").removesuffix("m")
    return options if last == "-" else [*options, last]
