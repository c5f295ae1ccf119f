"""What a finished graph leaves to its caller: writes to pass on, and views to take again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import stock
from ..buffers import Buffer
from . import layouts
from .versions import Node
from .views import Operand, View


class WriteBack(NamedTuple):
    """An input, a parameter or a buffer gets the elements of a result."""

    target: Any
    result: int
    #: Whether the graph took the target for dense when it chose between a view and a copy.
    needs_dense: bool


class Step(NamedTuple):
    #: Its operands are among the results.
    view: View
    is_detached: bool
    #: For a detached view that a write has given a gradient of its own, the result that has it.
    history: int | None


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
    #: The buffers that the code assigns to, each with the number of its new value.
    assigned: list[tuple[Buffer, int]] = field(default_factory=list)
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
            steps = [results._step(each, read) for each in node.chain()[1:]]
            source = None if root.is_outside else results.add(read(root))
            results.outputs.append(Retake(source, root.value, steps))
        return results

    def _step(self, node: Node, read: Callable[[Node], Any]) -> Step:
        view = node.view.with_operands(lambda x: Operand(self.add(x)))
        has_history = node.is_detached and not read(node).stop_gradient
        return Step(view, node.is_detached, self.add(read(node)) if has_history else None)

    @property
    def is_plain(self) -> bool:
        are_values = all(isinstance(each, int) for each in self.outputs)
        return are_values and not (self.write_backs or self.assigned or self.runs_eagerly)

    def add(self, value: Any) -> int:
        number = self._numbers.setdefault(stock.key_of(value), len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number
