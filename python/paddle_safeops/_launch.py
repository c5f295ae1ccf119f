"""Runs a script that knows nothing of this package, patched.

Nothing here imports Paddle. The script must be the one to do that, since scripts choose their GPUs
and set FLAGS_ variables first, and a second import would double the time to start.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from ._build.children import PATCH_VARIABLE

#: Those of ops/families.h. The command line needs them where there is no library to ask.
FAMILY_NAMES = ("nonzero", "slices", "indexing", "gather_scatter", "proposals", "heads", "guards")


class Request(NamedTuple):
    """What _patch/startup/sitecustomize.py does once Paddle is imported."""

    #: None for all.
    families: list[str] | None
    report: bool
    audit_folder: str | None = None


def environment(request: Request) -> dict[str, str]:
    """The Python processes that the script starts inherit it, and so are patched too."""
    paths = str(Path(__file__).with_name("_patch") / "startup"), os.environ.get("PYTHONPATH")
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        PATCH_VARIABLE: json.dumps(request._asdict()),
    }


def interpreter_options() -> list[str]:
    """Those before `-m paddle_safeops`, such as -u."""
    if not _words_for_python()[-1].endswith("paddle_safeops"):
        return []
    options = _words_for_python()[1:]
    if options[-1] == "paddle_safeops":
        options.pop()
    # -m may end a group of options, as in -um, and may have its argument attached.
    last = options.pop().removesuffix("paddle_safeops").removesuffix("m")
    return options if last == "-" else [*options, last]


def has_module(name: str) -> bool:
    """Whether `python -m` will find it. Its packages are not imported, since that runs them."""
    first, *rest = name.split(".")
    # Unlike `python -m`, the installed command does not have the current folder on its path.
    here = importlib.machinery.PathFinder.find_spec(first, [os.getcwd()]) if first else None
    spec = (importlib.util.find_spec(first) if first else None) or here
    for part in rest:
        folders = spec and spec.submodule_search_locations
        if not folders:
            return False
        spec = importlib.machinery.PathFinder.find_spec(part, list(folders))
    return spec is not None


def _words_for_python() -> list[str]:
    """The command line without the arguments in sys.argv. Python 3.9 has no sys.orig_argv."""
    words = os.fsdecode(Path("/proc/self/cmdline").read_bytes()).split("\0")[:-1]
    return words[: max(1, len(words) + 1 - len(sys.argv))]
