"""Sends calls in Paddle's own spelling through these kernels.

The modules that use Paddle's internals are imported late, so that a Paddle in which those have
moved gets a refusal that says so.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, ExitStack

from .._launch import FAMILY_NAMES
from .._native.library import require_grad_node
from .._versions import is_newer
from . import kernel_table, obstacles

_patched: dict[str, ExitStack] = {}  # each family's way back
_changing = threading.RLock()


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
              In-place writes to views, such as ``add_`` and ``set_value``, belong here too,
              as do ``out=``, initializers, and views that leave Paddle.
            - "gather_scatter": ``gather``, ``scatter``, ``index_put``, ``put_along_axis`` and their
              kin, and ``unfold``, ``diagonal``, ``split``, ``flip`` and ``roll``.
            - "proposals": ``generate_proposals``, ``distribute_fpn_proposals`` and ``nms`` of
              ``paddle.vision.ops``.
            - "heads": ``roi_align`` and ``roi_pool`` of ``paddle.vision.ops``, and the
              ``multiclass_nms3`` op.
            - "guards": checks before stock's other kernels, of empty inputs and of labels,
              positions, lengths and coordinates.

    Returns:
        A context manager, which may be ignored. In a ``with`` statement, the end of the block
        undoes what this call added.

    Raises:
        TypeError: ``families`` is neither a str nor an iterable.
        ValueError: A name is unknown.
        BuildError: The kernels could not be compiled or loaded. Nothing is patched then.
        UnsupportedPaddleError: Paddle is newer than this package, and has changed what one of
            these families rests on, or our grad node has failed its check on this build of Paddle.
            Nothing is patched then either.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(12).reshape([3, 4])
        >>> with so.patch("indexing"):
        ...     x[::-1, [0, 1]].tolist()
        [[8, 9], [4, 5], [0, 1]]
    """
    chosen = choose(families)
    require_grad_node("patch")  # first, so that a failed build changes nothing
    with _changing:
        added = [family for family in chosen if family not in _patched]
        require_patchable(added)
        add(added)
    return _Scope(added)


def require_patchable(families: Collection[str]) -> None:
    if families and is_newer():
        obstacles.require_none(families, _patched)


def add(families: list[str]) -> None:
    """Patches all of these or none, without a look at the obstacles."""
    from . import hooks, views
    from .families import FAMILIES
    from .graphs import recorded_calls, retracing, second_order
    from .graphs.functional import tracing
    from .other_ops import above_kernels, empties, exits, labels, reads, unused_results, write_back

    with _changing, ExitStack() as on_failure:
        kernel_table.switch_on([*_patched, *families])  # first, since it may refuse a setting
        on_failure.callback(_restore, families)
        for family in families:
            undo = _patched[family] = ExitStack()
            for op in FAMILIES[family]:
                hooks.install(op, undo)
            if family == "indexing":
                views.install(undo)
                write_back.install(undo)
                reads.install(undo)
                exits.install(undo)
                empties.install(undo)
                unused_results.install(undo)
                tracing.install(undo)
                second_order.install(undo)
                recorded_calls.install(undo)
            if family == "gather_scatter":
                labels.install(undo)
            if family == "guards":
                above_kernels.install(undo)
            retracing.install(family, undo)
        on_failure.pop_all()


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
    _restore(FAMILY_NAMES)


def choose(families: str | Iterable[str] | None) -> list[str]:
    if families is None:
        return list(FAMILY_NAMES)
    if not isinstance(families, Iterable):
        raise TypeError(f"patch: families must be names, got {type(families).__name__}")
    names = [families] if isinstance(families, str) else list(families)
    for name in names:
        if not (isinstance(name, str) and name in FAMILY_NAMES):
            known = ", ".join(FAMILY_NAMES)
            raise ValueError(f"patch: families must be among {known}, got {name!r}")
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

    def __repr__(self) -> str:
        if not _patched:
            return "paddle-safeops has patched nothing."
        return f"paddle-safeops has patched {', '.join(_patched)}. so.unpatch() undoes that."

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _restore(self._families)
