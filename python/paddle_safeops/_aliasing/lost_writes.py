"""Warns of a write that eager mode passes on to another tensor, and a graph does not."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import paddle

from .._tensors import is_tensor
from . import producers, source_lines

_warned: set[tuple[str, int]] = set()


def warn_if_lost(x: Any, reaches_caller: bool) -> None:
    """``reaches_caller`` is whether this write, if to an input or a buffer, outlasts the graph."""
    # Without to_static there is no eager mode to compare with.
    if not paddle.base.dygraph.base.in_to_static_mode():
        return
    bases, is_outside = list(producers.bases(x)), producers.comes_from_outside(x)
    if not (bases or (is_outside and not reaches_caller)):
        return
    place = source_lines.current()
    if bases and _is_base_in_use(x, bases, place):
        warn(
            place,
            "this writes through a view. In eager mode that also changes the tensor that the view "
            "was taken from, but in a static graph it does not. If that matters, index that tensor "
            "once, as in x[0, 1] = v for x[0][1] = v",
        )
    elif is_outside and not place.is_traced:  # the bytecode tracer copies such writes back
        warn(
            place,
            "this writes to an input, a parameter or a buffer. In a static graph the write lasts "
            "only for the rest of the call. If that matters, return the tensor",
        )


def _is_base_in_use(x: Any, bases: list[Any], place: source_lines.Place) -> bool:
    """Writing to a reshaped temporary is common and harmless, since nothing else can see it."""
    if producers.comes_from_outside(bases[-1]):
        return True
    if place.is_traced:
        return producers.is_sliced(x)
    held = [each for each in _flattened(place.variables) if _is_static(each)]
    return any(producers.is_same(base, each) for base in bases for each in held)


def warn(place: source_lines.Place, message: str) -> None:
    """Once for each line, since to_static builds a graph several times and resets filters."""
    file, line = place.file, place.line
    if (file, line) not in _warned:
        warnings.warn_explicit(f"setitem: {message}", UserWarning, file, line)
        _warned.add((file, line))


def _is_static(value: Any) -> bool:
    return is_tensor(value) and not isinstance(value, paddle.Tensor)


def _flattened(variables: list[Any]) -> Iterator[Any]:
    for each in variables:
        if type(each) is dict:
            yield from each.values()
        else:
            yield from each if type(each) in (list, tuple) else [each]
