"""Gathers all that keeps the patch from a newer Paddle, before anything is changed."""

from __future__ import annotations

import functools
import importlib
import json
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from .. import __version__
from .._build import store, verdicts
from .._build.children import trial_environment
from .._environment import variable
from .._launch import FAMILY_NAMES
from .._native.library import native
from .._versions import moved_internal, refusal

_TABLE_VARIABLE = "PADDLE_SAFEOPS_KERNEL_TABLE"
_SECONDS = 600
_BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from paddle_safeops._doctor.patch_trial import main; main()"
)


class Obstacle(NamedTuple):
    families: tuple[str, ...]
    reason: str


def require_none(wanted: Collection[str], patched: Collection[str]) -> None:
    """Raises UnsupportedPaddleError if any of the wanted families cannot be patched."""
    found = list(_in_imports())
    if not found:
        from . import signatures

        others = [family for family in FAMILY_NAMES if family not in patched]
        found = [Obstacle((f,), change) for f in others for change in signatures.changes(f)]
        found += _in_probes()
    found += _in_kernels()
    if reasons := [reason for families, reason in found if set(families) & set(wanted)]:
        blocked = {family for obstacle in found for family in obstacle.families}
        usable = [family for family in FAMILY_NAMES if family not in blocked]
        raise refusal("patch", dict.fromkeys(reasons), usable)


def _in_imports() -> Iterator[Obstacle]:
    others = (f"other_ops.{name}" for name in ("write_back", "reads", "exits", "empties"))
    graphs = "graphs.retracing", "graphs.functional.tracing"
    for module in "families", "hooks", "views", *others, *graphs:
        try:
            importlib.import_module(f".{module}", __package__)
        except (AttributeError, ImportError) as error:
            yield Obstacle(FAMILY_NAMES, moved_internal(error))


def _in_kernels() -> Iterator[Obstacle]:
    if variable(_TABLE_VARIABLE).lower() != "off":
        for name, reason, *_, families in native.kernel_statuses(False):
            if "signature" in reason:
                yield Obstacle(tuple(families), f"the kernel {name} has another signature")


def _in_probes() -> list[Obstacle]:
    trial = ["-c", _BOOTSTRAP, json.dumps(list(map(str, sys.path)))]
    failure = verdicts.failure(_record(), trial, trial_environment(), _SECONDS)
    if failure is None:
        return []
    cause = failure.cause
    try:
        return [Obstacle((family,), reason) for family, reason in json.loads(cause)]
    except (TypeError, ValueError):  # it ended before it could list them
        again = f"; delete {_record()} to try again" if _record().exists() else ""
        return [Obstacle(FAMILY_NAMES, f"the trial of the patch failed ({cause}){again}")]


@functools.cache
def _record() -> Path:
    """A library can outlast a release of the Python code."""
    return store.ensure_library().with_suffix(f".patch-{__version__}")
