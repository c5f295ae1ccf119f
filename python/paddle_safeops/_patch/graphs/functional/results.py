"""What a finished graph leaves to its caller: writes to pass on, and views to take again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import stock
from . import layouts
from .versions import Node
from .views import Operand, View


class WriteBack(NamedTuple):
    """An input, a parameter or a buffer gets the elements of a result."""

    target: Any
    result: int
    #: Whether the graph took the target for dense when it chose between a view and a copy.
    needs_dense: bool


class Buffer(NamedTuple):
    """One that the code assigns to, with the tensor that the graph knows for it."""

    buffers: dict[str, Any]
    name: str
    tensor: Any


class Step(NamedTuple):
    #: Its operands are among the results.
    view: View
    is_detached: bool


class Retake(NamedTuple):
    """An output that is a view, of a result or else of an input, a parameter or a buffer."""

    source: int | None
    outside: Any
    steps: list[Step]


@dataclass
class Results:
    #: What the graph computes, when it is run for a caller in eager mode.
    values: list[Any] = field(default_factory=list)
    #: For each of the function's outputs, the number of a value or the way to take it.
    outputs: list[int | Retake] = field(default_factory=list)
    write_backs: list[WriteBack] = field(default_factory=list)
    assigned: list[Buffer] = field(default_factory=list)
    #: Whether no graph can leave the caller's tensors as eager mode would.
    runs_eagerly: bool = False
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls, outputs: Sequence[Node], read: Callable[[Node], Any], keeps_strides: bool
    ) -> Results:
        """``keeps_strides`` is for graphs that the user does not see, between two breaks."""
        results = cls()
        sharers = Counter(node.root for node in set(outputs))
        for node in outputs:
            root = node.root
            is_strided = keeps_strides and node.base and not layouts.is_dense(node.layout)
            is_outside = root.is_outside and stock.is_dense(root.value)
            if not (is_outside or (node.base and sharers[root] > 1) or is_strided):
                results.outputs.append(results.add(read(node)))
                continue
            steps = [
                Step(each.view.with_operands(lambda x: Operand(results.add(x))), each.is_detached)
                for each in node.chain()[1:]
            ]
            source = None if root.is_outside else results.add(read(root))
            results.outputs.append(Retake(source, root.value, steps))
        return results

    @property
    def is_plain(self) -> bool:
        are_values = all(isinstance(each, int) for each in self.outputs)
        return are_values and not (self.write_backs or self.runs_eagerly)

    def add(self, value: Any) -> int:
        number = self._numbers.setdefault(stock.key_of(value), len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number
