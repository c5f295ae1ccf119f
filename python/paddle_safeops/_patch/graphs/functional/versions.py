"""The latest value of every tensor, while the ops of a graph are visited in order."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import paddle

from ...._aliasing.graph_writes import comes_from_outside
from ...._aliasing.source_lines import Place
from ...._tensors import dtype_name
from .. import stock, tensors
from . import layouts
from .views import Contiguous, Reshape, Strided, View


class Node:
    """A tensor as eager mode knows it, which a graph holds as one value for each version.

    A *root* has storage of its own. Every other node is a view of its base.
    """

    def __init__(self, value: Any, position: int, base: Node | None = None, view: Any = None):
        #: Its first version.
        self.value = value
        #: Where the graph makes it, on the scale of ``Versions.now``.
        self.position = position
        self.base = base
        self.view: View = view
        self.root: Node = base.root if base else self
        #: Whether no gradient flows from it to its base.
        self.is_detached = False
        self.is_outside = base is None and comes_from_outside(value)
        self.known_layout: layouts.Layout | None = None
        self.links: list[Link] = []
        #: For a root, the position after which nothing reads its storage.
        self.last_use = math.inf

    @classmethod
    def viewing(cls, base: Node, view: View, value: Any, position: int) -> Node:
        """It is a root if eager mode would copy."""
        if isinstance(view, Strided) and (base.base or base.is_outside):
            raise misplaced(
                "as_strided reads the storage behind a view, an input or a buffer, which a graph "
                "does not know",
                view.place,
                "Call it on a clone()",
            )
        layout = view.layout(base.layout, base.value.shape)
        node = cls(value, position) if layout is None else cls(value, position, base, view)
        node.known_layout = layout
        return node

    @property
    def layout(self) -> layouts.Layout:
        return layouts.dense(self.value.shape) if self.known_layout is None else self.known_layout

    def is_whole(self) -> bool:
        """Whether it shows all of its storage in order. An unknown size counts as more than 1."""
        shapes = self.value.shape, self.root.value.shape
        if min((*shapes[0], *shapes[1], 0)) < 0:
            return all(type(each.view) in (View, Reshape, Contiguous) for each in self.chain()[1:])
        return layouts.is_dense(self.layout) and math.prod(shapes[0]) == math.prod(shapes[1])

    def chain(self) -> list[Node]:
        """From its root to itself."""
        nodes = [self]
        while base := nodes[-1].base:
            nodes.append(base)
        return nodes[::-1]


def common_base(nodes: Iterable[Node]) -> Node:
    """The smallest view that shows all of these, which have one root."""
    shared: list[Node] = [
        level[0] for level in zip(*map(Node.chain, nodes)) if len(set(level)) == 1
    ]
    return shared[-1]


class Link(NamedTuple):
    """Two nodes that are one tensor in some runs, as after ``if c: y = y + 1``."""

    near: Node
    far: Node
    #: Builds its first argument for those runs, and its second for the others. None if the graph
    #: cannot tell them apart.
    choose: Callable[[Any, Any], Any] | None
    #: The positions between which both exist.
    start: float
    end: float


def link(
    one: Node,
    other: Node,
    choose: Callable[[Any, Any], Any] | None = None,
    start: float = -1,
    end: float = math.inf,
) -> None:
    if one.root is not other.root:
        one.root.links.append(Link(one, other, choose, start, end))
        other.root.links.append(Link(other, one, choose, start, end))


def linked(
    root: Node, start: float, end: float, avoiding: Iterable[Node] = (), only_known: bool = False
) -> Iterator[Node]:
    """The root, and the others that may share its storage between these positions."""
    seen, pending = {root, *avoiding}, [root]
    while pending:
        yield (each := pending.pop())
        for _, far, choose, first, last in each.links:
            if (
                first <= end
                and start < last
                and far.root not in seen
                and (choose or not only_known)
            ):
                seen.add(far.root)
                pending.append(far.root)


def misplaced(what: str, place: Place, remedy: str) -> NotImplementedError:
    return NotImplementedError(f"to_static: at {place}, {what}. {remedy}")


def refusal(place: Place | None) -> NotImplementedError:
    where = f"the write at {place}" if place else "a write"
    return NotImplementedError(
        f"to_static: {where} changes a tensor that, through a branch or loop on a tensor, may "
        f"share its storage with another that is still in use, and this graph cannot follow that. "
        f"Write to a clone() of the tensor, or use to_static with full_graph=False"
    )


@dataclass
class _Storage:
    """A write reaches the bases of its view only when something else of the storage is read."""

    #: From the root to the node that was written last. Each lacks the changes of the next.
    path: dict[Node, Any]
    #: Other nodes, as far as they are up to date.
    fresh: dict[Node, Any] = field(default_factory=dict)
    #: For a detached node, the last value that has a gradient of its own.
    histories: dict[Node, Any] = field(default_factory=dict)

    @property
    def written(self) -> Node:
        return next(reversed(self.path))


class Versions:
    """Builds the ops that it needs where the graph is being built."""

    def __init__(self, outer: Versions | None = None) -> None:
        """``outer`` is that of the block around this one, and stays as it is."""
        self._outer = outer
        self._storages: dict[Node, _Storage] = {}
        #: The roots that this block has written to, each with the place of its last write.
        self.changed: dict[Node, Place | None] = {}
        #: Those that it may have written to, and that can therefore not be read any more.
        self.lost: dict[Node, Place | None] = {}
        self.now: float = 0

    def read(self, node: Node) -> Any:
        if losing := self._losing(node.root):
            raise refusal(losing.lost[node.root])
        storage = self._storage(node.root)
        if storage is None:
            return node.value
        if node not in storage.fresh:
            chain = self._settle(storage, node)
            value = storage.path[storage.written]
            for each in chain[chain.index(storage.written) + 1 :]:
                if each not in storage.fresh:
                    storage.fresh[each] = _replayed(each, value, storage.histories.get(each))
                value = storage.fresh[each]
            return value
        return storage.fresh[node]

    def is_readable(self, node: Node) -> bool:
        return self._losing(node.root) is None

    def note_view(self, node: Node) -> None:
        """It has just been taken, and so has missed no write."""
        if storage := self._storage(node.root):
            storage.fresh[node] = node.value

    def write(self, node: Node, value: Any, place: Place | None) -> None:
        self.store(node, value, place)
        self._spread(node.root, {node.root}, place)

    def store(self, node: Node, value: Any, place: Place | None = None) -> None:
        """As ``write``, but without regard to links."""
        if storage := self._storage(node.root):
            chain = self._settle(storage, node)
            between = chain[chain.index(storage.written) + 1 : -1]
            storage.path.update({each: self.read(each) for each in between})
        else:
            storage = _Storage({each: each.value for each in node.chain()})
            self._storages[node.root] = storage
        storage.path[node] = _typed(value, node)
        storage.fresh = {}
        self.changed[node.root] = place

    def set_history(self, node: Node, value: Any) -> None:
        """Gradients of a detached node, whose storage has been written, go to ``value``."""
        storage = self._storage(node.root)
        assert storage
        storage.histories[node] = value

    def finals(self) -> dict[Node, Any]:
        """The last values of the inputs, parameters and buffers that have been written to."""
        return {root: self.read(root) for root in (*self.changed, *self.lost) if root.is_outside}

    def apart_from(self, roots: set[Node], nodes: list[Node]) -> list[Node]:
        """With copies in the place of those that show one of the roots."""
        return [Node(paddle.assign(self.read(n)), -1) if n.root in roots else n for n in nodes]

    def _losing(self, root: Node) -> Versions | None:
        if root in self.lost:
            return self
        return self._outer and self._outer._losing(root)

    def _storage(self, root: Node) -> _Storage | None:
        if root not in self._storages and self._outer and (outer := self._outer._storage(root)):
            parts = outer.path, outer.fresh, outer.histories
            self._storages[root] = _Storage(*map(dict, parts))
        return self._storages.get(root)

    def _settle(self, storage: _Storage, node: Node) -> list[Node]:
        """Passes the last write on as far as a base of ``node``, and returns the node's chain."""
        chain = node.chain()
        while storage.written not in chain:
            view, value = storage.path.popitem()
            storage.fresh[view] = value
            base, old = storage.path.popitem()
            if view.is_detached:
                storage.histories[view] = value
                value = with_gradient_of(None if old.stop_gradient else view.view.read(old), value)
            storage.path[base] = _typed(view.view.write(old, value), base)
        return chain

    def _spread(self, root: Node, route: set[Node], place: Place | None) -> None:
        for near, far, choose, start, end in root.links:
            if not start <= self.now < end or far.root in route or self._losing(far.root):
                continue
            if all(
                each.last_use <= self.now for each in linked(far.root, self.now, self.now, route)
            ):
                continue
            if choose and not self._losing(root):
                self.store(far, choose(self.read(near), self.read(far)), place)
            else:
                self.lost[far.root] = place
            self._spread(far.root, route | {far.root}, place)


def with_gradient_of(old: Any, new: Any) -> Any:
    """The elements of ``new``, whose gradient goes to ``old``, as after a write under no_grad."""
    new = new if new.stop_gradient else detached(new)
    if old is None or old.stop_gradient:
        return new
    wide = tensors.widened(old)
    zeros = wide - detached(wide)
    if "complex" not in dtype_name(old):  # an infinity less itself is NaN
        zeros = paddle.where(paddle.isnan(zeros), paddle.zeros_like(zeros), zeros)
    return new + tensors.cast(zeros, dtype_name(old))


def detached(x: Any) -> Any:
    if not isinstance(x, paddle.static.Variable):
        return x.detach()
    copy = paddle.assign(x)  # its own ignores which block is being built, and may be overwritten
    copy.stop_gradient = True
    return copy


def _replayed(node: Node, base: Any, history: Any) -> Any:
    value = node.view.read(base)
    if node.is_detached:
        value = with_gradient_of(history, detached(value))
    return _typed(value, node)


def _typed(value: Any, node: Node) -> Any:
    """Shape inference may know less of a later version than of the first."""
    if list(value.shape) != list(node.value.shape):
        stock.set_shape(value, node.value.shape)
    return value
