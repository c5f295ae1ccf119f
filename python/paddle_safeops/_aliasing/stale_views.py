"""Warns of a view that is used after a write to its base.

In eager mode the view shows the write. In a graph it is a copy, and does not. Only the finished
graph says whether a view is used again, so writes are noted as they come and judged at the end.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

import paddle

from .._tensors import is_tensor
from . import graph_ops, lost_writes, producers, source_lines

#: These read only the shape and dtype of their input.
_BLIND = {"shape", "shape64", "numel", "size", "full_like", "fill_any_like", "empty_like"}
#: Taken for an unknown size, so that positions from the start and from the end do not meet.
_ANY_SIZE = 2**30

#: What is taken of each axis. An axis that is left out may be taken anywhere.
_Region = dict[int, slice]


class _Write(NamedTuple):
    shape: list[int]
    region: _Region
    place: source_lines.Place


class _Alias(NamedTuple):
    """How a tensor would lie in the storage of its base, in eager mode."""

    base: Hashable
    region: _Region
    has_same_axes: bool = True
    #: Whether a reshape of it is a view too, rather than a copy.
    is_dense: bool = True


#: By the key of their target, for the graph that is being built.
_writes: ContextVar[dict[Hashable, _Write] | None] = ContextVar("writes", default=None)


def watch_graphs(undo: ExitStack) -> None:
    """Both forms of to_static, and jit.save, build each graph in one of these two functions."""
    owner = getattr(
        sys.modules.get("paddle.jit.dy2static.program_translator"), "ConcreteProgram", None
    )
    for name in "from_func_spec", "pir_from_func_spec":
        if owner and isinstance(stock := vars(owner).get(name), staticmethod):
            setattr(owner, name, staticmethod(_watching(stock.__func__)))
            undo.callback(setattr, owner, name, stock)


def note_write(x: Any, cuts: Sequence[Any]) -> None:
    """``cuts`` has an integer, a tensor or a slice for each axis."""
    writes = _writes.get()
    if writes is None or any(True for _ in producers.bases(x)):  # which lost_writes sees to
        return
    region = {}
    for axis, cut in enumerate(cuts):
        if isinstance(cut, int):
            region[axis] = slice(cut, cut + 1 or None)
        elif isinstance(cut, slice) and not any(map(is_tensor, (cut.start, cut.stop, cut.step))):
            region[axis] = cut
    place = source_lines.current()._replace(variables=[])
    writes[graph_ops.key_of(x)] = _Write(list(x.shape), region, place)


def _watching(build: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(build)
    def watched(*arguments: Any, **options: Any) -> Any:
        writes: dict[Hashable, _Write] = {}
        token = _writes.set(writes)
        try:
            built = build(*arguments, **options)
        finally:
            _writes.reset(token)
        places = []
        # Where Paddle's graphs are not as expected, only the warning is lost.
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            places = list(_missed_writes(built, writes)) if writes else []
        for place in places:
            lost_writes.warn(
                place,
                "a view that was taken before this write is used after it. In eager mode the view "
                "shows the write, but in a static graph it keeps the old values. Take the view "
                "after the write, or clone it if the old values are meant",
            )
        return built

    return watched


def _missed_writes(built: Any, writes: dict[Hashable, _Write]) -> Iterator[source_lines.Place]:
    aliases: dict[Hashable, _Alias] = {}
    fresh: dict[Hashable, list[Hashable]] = {}  # each base's views that have missed no write
    stale: dict[Hashable, source_lines.Place] = {}
    for op in graph_ops.ops_of(built.main_program.global_block()):
        if op.name not in _BLIND:
            yield from (stale[key] for key in op.inputs if key in stale)
        if not (op.inputs and op.outputs):
            continue
        source, result = op.inputs[0], op.outputs[0]
        alias = aliases.get(source) or _Alias(source, {})
        if op.name.startswith("set_value") and (write := writes.get(source)):
            aliases[result] = alias
            views = fresh.get(alias.base, [])
            stale |= {view: write.place for view in views if _may_meet(write, aliases[view].region)}
            fresh[alias.base] = [view for view in views if view not in stale]
        elif view := _view_by(op, alias):
            aliases[result] = view
            fresh.setdefault(view.base, []).append(result)
    results = (x for x in paddle.utils.flatten(built.outputs) if is_tensor(x))
    keys = (graph_ops.key_of(x) for x in results if not isinstance(x, paddle.Tensor))
    yield from (stale[key] for key in keys if key in stale)


def _view_by(op: graph_ops.GraphOp, source: _Alias) -> _Alias | None:
    if op.name not in producers.VIEWS:
        return None
    if op.name in producers.SLICES:
        region = graph_ops.cuts_of(op) if source.has_same_axes else source.region
        return _Alias(source.base, region, has_same_axes=False, is_dense=False)
    if op.name.startswith(("reshape", "flatten")) and not source.is_dense:
        return None
    is_dense = source.is_dense and not op.name.startswith("transpose")
    return source._replace(has_same_axes=False, is_dense=is_dense)


def _may_meet(write: _Write, region: _Region) -> bool:
    for axis, size in enumerate(write.shape):
        whole = range(size if size >= 0 else _ANY_SIZE)
        one, other = (whole[each.get(axis, slice(None))] for each in (write.region, region))
        if not (one and other):
            return False
        (low, high), (first, last) = (sorted((each[0], each[-1])) for each in (one, other))
        period = math.gcd(*(each.step for each in (one, other) if len(each) > 1))
        if high < first or last < low or (period and (low - first) % period):
            return False
    return True
