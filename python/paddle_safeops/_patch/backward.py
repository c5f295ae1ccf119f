"""Runs stock's backward pass, and names the write that is to blame where it fails for one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .._native.library import native
from .._ops import loading


def running(name: str, stock: Callable[..., Any]) -> Callable[..., Any]:
    """See glue/autograd/backward_pass.h, and `watch_adopted` in glue/eager/view_group.h."""
    engine = native.running_backward(name, stock)

    @functools.wraps(stock)
    def run(roots: Any, *arguments: Any) -> Any:
        if name == "run_partial_grad":
            native.require_no_dropped_path(roots, arguments[0])
        try:
            result = engine(roots, *arguments)
        except (RuntimeError, SystemError) as error:
            if cause := _cause(str(error), roots):
                raise RuntimeError(cause) from error
            raise
        if loading.lines:
            loading.forget()
        return result

    return run


def _cause(message: str, roots: Any) -> str | None:
    if "retain_graph" in message and (line := native.origin_of_freed_history(roots)):
        return (
            f"backward: the write at {line} gave a buffer the history of its value, which an "
            "earlier backward pass has freed. Write value.detach() there, or give that pass "
            "retain_graph=True"
        )
    if "retain_graph" in message and (line := native.last_spent_origin()):
        return (
            f"backward: an earlier pass has freed this graph, perhaps through the buffer that the "
            f"write at {line} gave the history of its value. Write value.detach() there, or give "
            f"that pass retain_graph=True"
        )
    if loading.lines and ("inplace operation" in message or "changed in place" in message):
        return (
            "backward: a tensor that the gradient needs has been overwritten, perhaps by copy_ or "
            f"set_value at {', '.join(loading.lines)}. Load it after the backward pass, or let the "
            "forward pass use a clone"
        )
    return None
