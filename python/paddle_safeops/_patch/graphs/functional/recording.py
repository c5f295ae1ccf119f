"""What the traces of both kinds of graph share: the buffers that a layer reads and assigns to."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import paddle

from ...._aliasing import source_lines, trace
from ...._tensors import dtype_name
from .. import stock
from ..buffers import Buffer
from .results import Results
from .versions import misplaced
from .views import Copy, Subscript, View


class Assigned(NamedTuple):
    buffer: Buffer
    #: The graph's values for what it held before the call, and for what it is to hold.
    old: Any
    new: Any


class Recording:
    def __init__(self) -> None:
        self.buffers: dict[tuple[int, str], Buffer] = {}
        self._first_values: dict[tuple[int, str], Any] = {}
        #: The buffers that are assigned to in a branch or loop on a tensor, each as its layer and
        #: name. Only a second trace can make variables of them, with ``cond`` and ``while_loop``.
        self.carried: dict[tuple[int, str], tuple[Any, str]] = {}
        self.is_second = False
        self._carrying: list[Any] = []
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

    def write(self, x: Any, new: Any, is_load: bool = False) -> Any:
        """The gradient passes straight through a load of a whole tensor, as in eager mode."""
        raise NotImplementedError

    def retarget(self, x: Any, new: Any) -> None:
        """From here on ``x`` is the tensor ``new``, which has another shape or dtype."""
        raise NotImplementedError

    def is_at_top(self) -> bool:
        """False inside a branch or loop on a tensor."""
        raise NotImplementedError

    def block(self) -> Any:
        """The one that is being built."""
        raise NotImplementedError

    def finish(
        self, built: Any, assigned: list[Assigned], keeps_strides: bool
    ) -> tuple[Any, Results]:
        """Completes to_static's ConcreteProgram. Also returns the graph to run from eager mode."""
        raise NotImplementedError

    def read_attribute(self, read: Callable[..., Any], layer: Any, name: str) -> Any:
        buffers = vars(layer).get("_buffers", {})
        x, key = buffers.get(name), (id(buffers), name)
        if isinstance(x, paddle.Tensor) and key not in self.buffers:
            self.buffers[key] = Buffer(buffers, name, x, x.stop_gradient or not x.is_leaf)
            value = self._first_values[key] = read(layer, name)
            if not x.is_leaf:  # a graph cannot reach its history, so this call will run eagerly
                with trace.using(None):
                    value.stop_gradient = True
        return read(layer, name)

    def assign_buffer(self, layer: Any, name: str, value: Any) -> None:
        """In eager mode ``self.state = y`` leaves the old tensor alone. Stock overwrites that."""
        old = getattr(layer, name)
        if old is value:
            return
        if not (self.is_at_top() or self.is_second):
            self.carried[id(layer), name] = layer, name
        elif self.is_at_top() or self._carrying[-1:] == [self.block()]:
            layer._buffers[name] = value
        else:
            raise misplaced(
                f"the buffer {name} is assigned to inside a block that cannot pass it on",
                source_lines.current(),
                f"Write to it instead, as in self.{name}[...] = value",
            )

    def cond(
        self,
        build: Callable[..., Any],
        pred: Any,
        true_fn: Any = None,
        false_fn: Any = None,
        name: str | None = None,
        return_names: Any = None,
    ) -> Any:
        before = self._values()

        def side(function: Callable[[], Any] | None) -> Any:
            return lambda: self._inside(before, function or (lambda: None))

        results, after = build(pred, side(true_fn), side(false_fn), name)
        self._take(after)
        return results

    def while_loop(
        self, build: Callable[..., Any], cond: Any, body: Any, loop_vars: Any, **options: Any
    ) -> Any:
        count = len(loop_vars)

        def test(*variables: Any) -> Any:
            self._take(variables[count:])
            return cond(*variables[:count])

        def step(*variables: Any) -> Any:
            results, after = self._inside(variables[count:], lambda: body(*variables[:count]))
            return [*(results if isinstance(results, (list, tuple)) else [results]), *after]

        results = build(test, step, [*loop_vars, *self._values()], **options)
        self._take(results[count:])
        return results[:count]

    def _inside(self, values: Iterable[Any], function: Callable[[], Any]) -> tuple[Any, list[Any]]:
        self._take(values)
        self._carrying.append(self.block())
        results = function()
        self._carrying.pop()
        return results, self._values()

    def _values(self) -> list[Any]:
        return [getattr(layer, name) for layer, name in self.carried.values()]

    def _take(self, values: Iterable[Any]) -> None:
        for (layer, name), value in zip(self.carried.values(), values):
            layer._buffers[name] = value

    def assigned(self) -> list[Assigned]:
        return [
            Assigned(each, self._first_values[key], new)
            for key, each in self.buffers.items()
            if stock.is_dense(new := each.buffers.get(each.name))
        ]

    def restore_buffers(self) -> None:
        for each in self.buffers.values():
            each.buffers[each.name] = each.traced


def in_graph(x: Any) -> Any:
    """to_static makes a parameter of an eager tensor that the code uses."""
    return paddle.base.dygraph.base._convert_into_variable(x) if isinstance(x, paddle.Tensor) else x


def _is_basic(entry: Any) -> bool:
    if isinstance(entry, (list, tuple, range, bool)):
        return False
    return not hasattr(entry, "dtype") or (entry.ndim == 0 and dtype_name(entry) != "bool")
