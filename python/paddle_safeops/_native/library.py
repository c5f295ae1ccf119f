"""Loads the native library, once."""

from __future__ import annotations

import atexit
import importlib.util
import os
import sys
import threading
from pathlib import Path
from typing import Any

from paddle.utils import cpp_extension

from .. import _errors
from .._build import autograd_check, recipe, store
from .._build.compiler import BuildError
from .._environment import choice
from .._versions import refusal
from . import index_forms
from .threads import default_threads


class _Loaded:
    """Python reads an attribute faster from an object whose class has no ``__getattr__``."""


class _Native:
    """The eager bindings. The first use loads them; later ones are plain attribute reads."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools that inspect objects must not start a build
            raise AttributeError(name)
        load()
        if name not in vars(self):
            require_grad_node("run eager ops on")
        return object.__getattribute__(self, name)


native = _Native()
_loading = threading.Lock()
#: Why the loaded library has no eager ops, if it has none. Graphs and saved models need none.
grad_node_problem: str | None = None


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


def is_loaded() -> bool:
    return bool(vars(native))


def require_grad_node(verb: str) -> None:
    load()
    if grad_node_problem:
        raise refusal(verb, [grad_node_problem])


def _open(library: Path) -> None:
    global grad_node_problem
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
    bindings.connect(_errors, index_forms)
    index_forms.max_rank = bindings.max_rank
    grad_node_problem = autograd_check.problem(library)
    if not grad_node_problem:
        bindings.define_eager_ops(bindings)
    _apply_environment(bindings)
    atexit.register(_report_bad_indices, bindings, os.getpid())
    vars(native).update({k: v for k, v in vars(bindings).items() if not k.startswith("_")})
    if not grad_node_problem:
        native.__class__ = _Loaded  # type: ignore[assignment]


def _apply_environment(bindings: Any) -> None:
    threads = default_threads()
    best, checks = bindings.get_instruction_set(), ["immediate", "deferred"]
    bindings.set_num_threads(threads)
    bindings.set_instruction_set(choice("PADDLE_SAFEOPS_ISA", bindings.instruction_sets(), best))
    bindings.set_index_checks(choice("PADDLE_SAFEOPS_INDEX_CHECKS", checks, checks[0]))
    choice("PADDLE_SAFEOPS_SELF_TEST", ["on", "off"], "on")  # which only a GPU would ask for
    choice("PADDLE_SAFEOPS_KERNEL_TABLE", ["cpu", "all", "off"], "all")  # and only the patch


def _report_bad_indices(bindings: Any, owner: int) -> None:
    """Prints what deferred checks have found and no later call has raised, for each GPU."""
    while os.getpid() == owner:  # a forked child cannot use its parent's GPUs
        try:
            bindings.check_indices()
            return
        except IndexError as error:
            print(f"paddle-safeops: IndexError: {error}", file=sys.stderr)
