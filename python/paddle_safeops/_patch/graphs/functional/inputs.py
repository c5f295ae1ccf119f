"""Gives a traced function its arguments in the containers that the caller has passed."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from paddle.jit.dy2static import function_spec
from paddle.utils import flatten, pack_sequence_as

from .. import replacing


def install(undo: ExitStack) -> None:
    """Stock makes a list of a named tuple, so MultiHeadAttention does not recognise its cache."""

    def named(name: Callable[..., Any], prefix: str, specs: Any) -> Any:
        return _like(specs, name(prefix, specs))

    def converted(convert: Callable[..., Any], inputs: Any, specs: Any) -> Any:
        return _like(inputs, convert(inputs, specs))

    replacing.wrap(function_spec, "_replace_spec_name", named, undo)
    replacing.wrap(function_spec, "convert_to_input_spec", converted, undo)


def _like(given: Any, entries: Any) -> Any:
    is_named = isinstance(given, tuple) and hasattr(given, "_fields")
    return type(given)(*entries) if is_named and isinstance(entries, list) else entries


def remember_first(func_spec: Any, undo: ExitStack) -> list[Any]:
    """Gets copies of the arguments' containers, which the function may reorder or empty.

    The older kind of graph would then be fed in that order.
    """
    copies: list[Any] = []

    def make(inputs_for: Callable[..., Any], *arguments: Any) -> Any:
        inputs = inputs_for(*arguments)
        copies.append(pack_sequence_as(inputs, flatten(inputs)))
        return inputs

    replacing.wrap(func_spec, "to_static_inputs_with_spec", make, undo)
    return copies
