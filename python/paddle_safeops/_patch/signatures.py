"""Says which of a family's functions a newer Paddle has changed beyond the reach of the patch."""

from __future__ import annotations

import inspect
from collections.abc import Iterator

import paddle

from .._native.records import records
from . import lookup
from .families import FAMILIES, Op


def changes(family: str) -> Iterator[str]:
    for op in FAMILIES[family]:
        is_method = op.owner is paddle.Tensor
        name = lookup.method_name(op) if is_method else op.builder or op.name
        if change := _change(op, name):
            owner = "paddle._C_ops" if op.owner is paddle._C_ops else op.owner.__name__
            yield f"{'paddle.Tensor' if is_method else owner}.{name} {change}"
    if family == "gather_scatter":
        yield from (f"paddle.tensor.{name} is missing" for name in _left_out())


def _change(op: Op, name: str) -> str | None:
    if not hasattr(op.owner, name):
        return "is missing"
    if op.gate or op.owner is paddle.Tensor:  # these are replaced by name, whatever they are
        return None
    function = lookup.function_of(op, op.owner)
    if op.builder and lookup.is_moved(function):
        return "is built in"
    if lookup.is_python(function) and function.__closure__:
        return "is behind a wrapper that hides its body"
    if not (lookup.is_python(function) or lookup.is_built_in(function)):
        return None  # the script's own
    try:
        stock = inspect.signature(function)
    except ValueError:  # built-in functions seldom have one
        return None
    if lookup.is_moved(function) and lookup.is_variadic(stock):
        return None
    found, known = _parameters(stock), _parameters(lookup.our_signature(op))
    # Ours may have keywords of its own, and a default where stock has none.
    names = {parameter.name for parameter in found}
    known = [ours for ours in known if ours.name in names or ours.kind != ours.KEYWORD_ONLY]
    if len(found) == len(known) and all(
        theirs in (ours, ours.replace(default=ours.empty)) for theirs, ours in zip(found, known)
    ):
        return None
    return f"takes {inspect.Signature(found)} instead of {inspect.Signature(known)}"


def _parameters(signature: inspect.Signature) -> list[inspect.Parameter]:
    return [each.replace(annotation=each.empty) for each in signature.parameters.values()]


def _left_out() -> list[str]:
    """The family has no row for a function that Paddle lacks, since old versions lack some."""
    names = (each.name for each in records().values() if each.family == "gather_scatter")
    return [name for name in names if not hasattr(paddle.tensor, name)]
