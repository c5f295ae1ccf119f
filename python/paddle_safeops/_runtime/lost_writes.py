"""Warns of a write that eager mode passes on to another tensor, and a graph does not."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import paddle

from . import graph, producers, source_lines


_warned: set[tuple[str, int]] = set()


def warn_if_view(x: Any) -> None:
    bases = list(producers.bases(x))
    if not bases:
        return
    place = source_lines.current()
    # Writing to a reshaped temporary is common and harmless, since nothing else can see it.
    if place.variables is None:
        is_seen = producers.is_sliced(x)
    else:
        held = [each for each in _flattened(place.variables) if _is_static(each)]
        is_seen = any(producers.is_same(base, each) for base in bases for each in held)
    if is_seen or producers.comes_from_outside(bases[-1]):
        warn(
            "this writes through a view. In eager mode that also changes the tensor that the view "
            "was taken from, but in a static graph it does not. If that matters, index that tensor "
            "once, as in x[0, 1] = v for x[0][1] = v"
        )


def warn(message: str) -> None:
    """Once for each line, since to_static builds a graph several times and resets filters."""
    file, line, _ = source_lines.current()
    if (file, line) not in _warned:
        warnings.warn_explicit(f"setitem: {message}", UserWarning, file, line)
        _warned.add((file, line))


def _is_static(value: Any) -> bool:
    return graph.is_tensor(value) and not isinstance(value, paddle.Tensor)


def _flattened(variables: list[Any]) -> Iterator[Any]:
    for each in variables:
        if type(each) is dict:
            yield from each.values()
        else:
            yield from each if type(each) in (list, tuple) else [each]
