"""Sends calls in Paddle's own spelling through these kernels."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack

from .._runtime import source_lines
from .._runtime.library import load
from . import hooks, kernel_table, views
from .families import FAMILIES
from .report import patch_report

__all__ = ["patch", "patch_report", "unpatch"]

_patched: dict[str, ExitStack] = {}  # each family's way back
_changing = threading.Lock()


def patch(families: str | Iterable[str] | None = None) -> AbstractContextManager[None]:
    """Make Paddle's own functions, methods and ``x[...]`` use these kernels, in every thread.

    The patch takes effect at once, for eager calls, for the graphs that are built under it, and in
    Paddle's kernel table. Calls that it cannot serve go to stock Paddle, and ``patch_report``
    counts both kinds. Families that are patched already stay as they are.

    Args:
        families: One name or an iterable of them; by default all.

            - "nonzero": ``nonzero``, ``argwhere`` and ``where(condition)``.
            - "slices": ``slice``, ``strided_slice``, ``as_strided`` and ``Tensor.contiguous``.
            - "indexing": ``x[...]``, ``x[...] = v`` and ``masked_select``. Gradients then also
              follow writes through the views that ``reshape``, ``transpose`` and the like make.
              In-place writes to views, such as ``add_`` and ``set_value``, belong here too.
            - "gather_scatter": ``gather``, ``scatter``, ``index_put``, ``put_along_axis`` and their
              kin, and ``unfold``, ``diagonal``, ``split``, ``flip`` and ``roll``.
            - "proposals": ``generate_proposals``, ``distribute_fpn_proposals`` and ``nms`` of
              ``paddle.vision.ops``.
            - "heads": ``roi_align`` and ``roi_pool`` of ``paddle.vision.ops``, and the
              ``multiclass_nms3`` op.

    Returns:
        A context manager, which may be ignored. In a ``with`` statement, the end of the block
        undoes what this call added.

    Raises:
        TypeError: ``families`` is neither a str nor an iterable.
        ValueError: A name is unknown.
        BuildError: The kernels could not be compiled or loaded. Nothing is patched then.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(12).reshape([3, 4])
        >>> with so.patch("indexing"):
        ...     x[::-1, [0, 1]].tolist()
        [[8, 9], [4, 5], [0, 1]]
    """
    chosen = choose(families)
    load()  # so that a failed build changes nothing
    with _changing:
        added = [family for family in chosen if family not in _patched]
        kernel_table.switch_on([*_patched, *added])  # first, since it may refuse a setting
        for family in added:
            with ExitStack() as undo:
                for op in FAMILIES[family]:
                    hooks.install(op, undo)
                if family == "indexing":
                    views.install(undo)
                    source_lines.mark_traced_writes(undo)
                _patched[family] = undo.pop_all()
    return _Scope(added)


def unpatch() -> None:
    """Restore all that ``patch`` changed, if anything. The counts of ``patch_report`` stay.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> _ = so.patch()
        >>> so.unpatch()
        >>> before = so.patch_report()
        >>> _ = paddle.nonzero(paddle.ones([2]))  # stock's again, and so not counted
        >>> so.patch_report() == before
        True
    """
    _restore(FAMILIES)


def choose(families: str | Iterable[str] | None) -> list[str]:
    if families is None:
        return list(FAMILIES)
    if not isinstance(families, Iterable):
        raise TypeError(f"patch: families must be names, got {type(families).__name__}")
    names = [families] if isinstance(families, str) else list(families)
    for name in names:
        if not (isinstance(name, str) and name in FAMILIES):
            raise ValueError(f"patch: families must be among {', '.join(FAMILIES)}, got {name!r}")
    return list(dict.fromkeys(names))


def _restore(families: Iterable[str]) -> None:
    with _changing:
        for family in families:
            if family in _patched:
                _patched.pop(family).close()
        kernel_table.switch_on(_patched)


class _Scope(AbstractContextManager[None]):
    def __init__(self, families: list[str]) -> None:
        self._families = families

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _restore(self._families)
