"""Loads the native library, once."""

from __future__ import annotations

import atexit
import contextlib
import importlib.util
import math
import os
import sys
import threading
from pathlib import Path
from typing import Any

from paddle.utils import cpp_extension

from .._build import autograd_check, recipe, store
from .._build.compiler import BuildError
from . import errors

AUTOGRAD_VARIABLE = "PADDLE_SAFEOPS_AUTOGRAD"


class _Native:
    """The eager bindings. The first use loads them; later ones are plain attribute reads."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools that inspect objects must not start a build
            raise AttributeError(name)
        load()
        return object.__getattribute__(self, name)


native = _Native()
_loading = threading.Lock()


def load() -> None:
    """Register the ops with Paddle, compiling them first if that has not been done.

    Every op does this by itself, and further calls do nothing. Call it before loading a saved model
    that holds the ops.

    Raises:
        BuildError: The kernels could not be compiled or loaded.
        ValueError: A ``PADDLE_SAFEOPS_*`` environment variable has a bad value.

    Example:
        >>> import paddle_safeops as so
        >>> so.load()  # and then paddle.jit.load, or paddle.inference.create_predictor
    """
    if not vars(native):
        with _loading:
            if not vars(native):
                _open(store.ensure_library())


def load_if_built() -> None:
    library = store.find_library()
    if library:
        with contextlib.suppress(BuildError):  # the first use will say so
            _open(library)


def _open(library: Path) -> None:
    spec = importlib.util.spec_from_file_location(recipe.MODULE, library)
    assert spec is not None
    assert spec.loader is not None
    try:
        module = importlib.util.module_from_spec(spec)
    except ImportError as error:
        raise BuildError(
            f"paddle-safeops could not load its kernels: {error}. Delete {library.parent} to "
            "compile them again, or set PADDLE_SAFEOPS_CACHE to a directory that allows execution."
        ) from error
    spec.loader.exec_module(module)
    cpp_extension.load_op_meta_info_and_register_op(str(library))

    bindings = module._eager
    _connect(bindings, library)
    _apply_environment(bindings)
    atexit.register(_report_bad_indices, bindings, os.getpid())
    vars(native).update({k: v for k, v in vars(bindings).items() if not k.startswith("_")})


def native_autograd_problem(library: Path) -> str | None:
    """Why gradients take the slower route through hooks, if they do."""
    route = os.environ.get(AUTOGRAD_VARIABLE) or "native"
    if route not in ("native", "hooks"):
        raise ValueError(f"{AUTOGRAD_VARIABLE} must be 'native' or 'hooks', got {route!r}")
    return f"{AUTOGRAD_VARIABLE} is set" if route == "hooks" else autograd_check.problem(library)


def _connect(bindings: Any, library: Path) -> None:
    from . import hook_autograd, index_forms  # which import this module

    bindings.connect(errors.BY_KIND, index_forms)
    if native_autograd_problem(library):
        bindings.use_hook_autograd(hook_autograd)
    else:
        bindings.use_native_autograd()


def _apply_environment(bindings: Any) -> None:
    for variable, apply, default in (
        ("PADDLE_SAFEOPS_NUM_THREADS", lambda n: bindings.set_num_threads(int(n)), _usable_cores()),
        ("PADDLE_SAFEOPS_ISA", bindings.set_instruction_set, bindings.get_instruction_set()),
        ("PADDLE_SAFEOPS_INDEX_CHECKS", bindings.set_index_checks, bindings.get_index_checks()),
    ):
        try:
            apply(os.environ.get(variable) or default)
        except ValueError as error:
            raise ValueError(f"{variable} is not valid: {error}") from None


def _report_bad_indices(bindings: Any, owner: int) -> None:
    """Prints what deferred checks have found and no later call has raised, for each GPU."""
    while os.getpid() == owner:  # a forked child cannot use its parent's GPUs
        try:
            bindings.check_indices()
            return
        except IndexError as error:
            print(f"paddle-safeops: IndexError: {error}", file=sys.stderr)


def _usable_cores() -> int:
    """The cores that this process may run on, or its container's CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no cgroup, or a quota of "max"
        return cores
