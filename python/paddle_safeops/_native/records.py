"""The ops' records, as the library states them in ``ops/op.h`` and ``glue/registered``."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from .library import native


class Argument(NamedTuple):
    #: What users call it, and what the code that ops share does: "arr" has the role "x".
    name: str
    role: str
    kind: str
    traits: list[str]
    has_derivative: bool


class Record(NamedTuple):
    name: str
    #: The family of ``patch`` that serves stock's op of this name, if stock has one.
    family: str | None
    arguments: list[Argument]
    traits: list[str]
    #: The registered op that serves it in a graph.
    registered: str
    #: For a function that Python writes with another op, that op.
    runs_on: str | None


class Signature(NamedTuple):
    """Of a registered op, or of one of its gradient ops."""

    inputs: list[str]
    #: Each as "name: type".
    attributes: list[str]
    outputs: list[str]
    input_roles: list[str]
    attribute_roles: list[str]


@functools.cache
def records() -> dict[str, Record]:
    return {
        name: Record(name, family, [Argument(*each) for each in arguments], *rest)
        for name, family, arguments, *rest in native.op_records()
    }


@functools.cache
def signatures() -> dict[str, list[Signature]]:
    """Those of each registered op, of its gradient op, and of the gradient op of that."""
    return {name: [Signature(*each) for each in orders] for name, orders in native.registered_ops()}


def attribute_to(op: str, error: Exception) -> None:
    """Rewords the error of an op that ``op`` is written with, for the caller of ``op``."""

    def reworded(found: re.Match[str]) -> str:
        return f"{op}: {native.with_public_names(op, found[1])}"

    error.args = (
        re.sub(r"\b(?:setitem|update|index_put|slice): (.*)", reworded, str(error), count=1),
    )
