"""Translates the keywords of PyTorch, which Paddle's newer versions take too, into ours."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

#: Each with the parameters that it may stand for, of which a function has at most one.
_ALIASES = {
    "input": ("x", "arr"),
    "dim": ("axis",),
    "dims": ("axis",),
    "dimension": ("axis",),
    "dim1": ("axis1",),
    "dim2": ("axis2",),
    "other": ("src", "y"),
    "source": ("value",),
    "non_blocking": ("blocking",),
}
#: PyTorch's functions of these names do something else, which a call with its keywords would mean.
_UNLIKE_PYTORCH = ("gather", "scatter", "scatter_")


def translated(op: str, options: dict[str, Any], parameters: Collection[str]) -> dict[str, Any]:
    """A keyword that is neither a parameter nor an alias of one stays as it is."""
    if op in _UNLIKE_PYTORCH:
        return options
    result = {}
    for keyword, value in options.items():
        meanings = (keyword, *_ALIASES.get(keyword, ()))
        name = next((each for each in meanings if each in parameters), keyword)
        if name != keyword and (name in options or name in result):
            raise TypeError(f"{op}: give either {name} or its alias {keyword}, got both")
        result[name] = not value if (keyword, name) == ("non_blocking", "blocking") else value
    return result
