"""What the traces of both kinds of graph share: the buffers that a layer assigns to."""

from __future__ import annotations

from typing import Any, NamedTuple

import paddle

from ...._tensors import dtype_name
from .results import Results
from .views import Copy, Subscript, View


class _Rebound(NamedTuple):
    buffers: dict[str, Any]
    name: str
    tensor: Any
    #: The graph's value for that tensor.
    value: Any


class Recording:
    def __init__(self) -> None:
        self._rebound: dict[tuple[int, str], _Rebound] = {}
        #: Whether the graph is to be changed further, for training and for inference apart.
        self.needs_preparing = False
        #: Whether it changes the shape or dtype of an input, which only an eager call can pass on.
        self.retargets_outside = False

    def note_subscript(self, result: Any, x: Any, index: Any) -> None:
        entries = index if isinstance(index, tuple) else (index,)
        if result is not x:
            self.note_view(
                result, x, Subscript(entries) if all(map(_is_basic, entries)) else Copy()
            )

    def note_view(self, result: Any, x: Any, view: View) -> None:
        """``result`` is a new tensor, which in eager mode would be this view of ``x``."""
        raise NotImplementedError

    def write(self, x: Any, new: Any) -> Any:
        raise NotImplementedError

    def replace(self, x: Any, new: Any) -> None:
        """As ``write``, but the views that have been taken of ``x`` keep their elements."""
        raise NotImplementedError

    def retarget(self, x: Any, new: Any) -> None:
        """From here on ``x`` is the tensor ``new``, which has another shape or dtype."""
        raise NotImplementedError

    def is_at_top(self) -> bool:
        """False inside a branch or loop on a tensor."""
        raise NotImplementedError

    def finish(self, built: Any, keeps_strides: bool) -> tuple[Any, Results]:
        """Completes to_static's ConcreteProgram. Also returns the graph to run from eager mode."""
        raise NotImplementedError

    def assign_buffer(self, layer: Any, name: str, value: Any) -> None:
        """In eager mode ``self.state = y`` leaves the old tensor alone. Stock overwrites that."""
        old = getattr(layer, name)
        if old is value:
            return
        if not self.is_at_top():
            self.replace(old, paddle.assign(value))
            return
        buffers = layer._buffers
        self._rebound.setdefault((id(buffers), name), _Rebound(buffers, name, buffers[name], old))
        buffers[name] = paddle.assign(value)

    def restore_buffers(self) -> list[tuple[Any, Any]]:
        """The graph's value for each buffer that was assigned to, with what it is to hold."""
        pairs = [(each.value, each.buffers[each.name]) for each in self._rebound.values()]
        for each in self._rebound.values():
            each.buffers[each.name] = each.tensor
        self._rebound.clear()
        return pairs


def in_graph(x: Any) -> Any:
    """to_static makes a parameter of an eager tensor that the code uses."""
    return paddle.base.dygraph.base._convert_into_variable(x) if isinstance(x, paddle.Tensor) else x


def _is_basic(entry: Any) -> bool:
    if isinstance(entry, (list, tuple, range, bool)):
        return False
    return not hasattr(entry, "dtype") or (entry.ndim == 0 and dtype_name(entry) != "bool")
