"""Hands a result over in the two ways that Paddle's signatures ask for: `out=` and in place."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

import paddle
from paddle import Tensor

from .._native.library import native
from . import graph

_Function = TypeVar("_Function", bound=Callable[..., Any])


def into(op: str, out: Tensor | None, result: Tensor) -> Tensor:
    if out is None:
        return result
    if not graph.tensor(op, "out", out).stop_gradient:
        raise ValueError(f"{op}: out must not need a gradient, got stop_gradient=False")
    if not paddle.in_dynamic_mode():
        return paddle.assign(result, out)
    is_alike = out.shape == result.shape and out.dtype == result.dtype
    if is_alike and not result.stop_gradient and not native.is_whole(out):
        return native.setitem(out, ..., result)
    native.assign_result(result, out)
    if not result.stop_gradient:
        native.take_history(out, result)
    return out


def in_place_form_of(original: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Marks ``original``'s namesake with an underscore, and derives its docstring."""

    def mark(function: _Function) -> _Function:
        name = original.__name__
        sections = (original.__doc__ or "").partition("    Args:")[2]
        sections = re.sub(r"^ +out: .*\n", "", sections, flags=re.MULTILINE)
        sections = re.sub(r"(?<=Returns:\n)(.+\n)+", "        The first argument.\n", sections)
        function.__doc__ = (
            f"Do ``{name}`` in place. Gradients, views and graphs are as for ``setitem``.\n\n"
            f"    Args:{sections.replace(f'so.{name}(', f'so.{name}_(')}"
        )
        return graph.in_place_op(function)

    return mark
