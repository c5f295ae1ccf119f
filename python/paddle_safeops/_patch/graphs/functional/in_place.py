"""Lets the writes of a functional PIR graph run in place again, wherever nothing can tell.

Paddle's own pass does that only outside loops, for known sizes, and never for an input or a buffer.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle

from ...._aliasing.graph_writes import comes_from_outside
from .. import pir_ops, stock
from ..pir_ops import IF, SET_VALUES, WHILE, name_of

#: A pass may drop these, or let their result have the storage of an operand.
_MAY_SHARE = {
    *("assign", "cast", "dropout", "share_data", "share_data_", "memcpy", "expand", "concat"),
    *("reshape", "flatten", "squeeze", "unsqueeze", "transpose", "combine", WHILE),
    *("as_complex", "as_real"),
}
#: These copy what they read. No pass fuses them with a later op, and no gradient reads it again.
_COPYING = {
    *("slice", "strided_slice", "gather", "gather_nd", "index_select"),
    *("shape", "shape64", "numel", "full_like", *SET_VALUES),
}
#: These always give new storage, which their gradients do not read.
_FRESH = {
    *("add", "subtract", "multiply", "scale", "matmul", "conv2d", "stack", "where", "tile"),
    *_COPYING,
    *("scatter", "put_along_axis", "index_put", "index_add"),
}


def may_share(op: Any) -> bool:
    if name_of(op) == "scale":
        factor = op.operand_source(1).get_defining_op()
        return name_of(factor) == "full" and (factor.attrs()["value"], op.attrs()["bias"]) == (1, 0)
    if name_of(op) == "concat":
        return bool(op.operand_source(0).get_defining_op().num_operands() == 1)
    return name_of(op) in _MAY_SHARE


def write_backs(block: Any) -> list[Any]:
    """The ops with which a functional graph ends, that change its inputs and buffers."""
    ops = (op for op in block.ops if name_of(op) == "assign_out_")
    return [op for op in ops if comes_from_outside(op.operand_source(1))]


class InPlace:
    """For a graph that Paddle runs as it is, and of which it takes no gradient."""

    def __init__(self, block: Any) -> None:
        self._block = block
        #: Each op's place in its block, after the place and the side of each op around it.
        self._paths: dict[int, tuple[int, ...]] = {}
        self._number(block, ())
        backs = write_backs(block)
        self._backs = {op.id() for op in backs}
        self._writable = {op.operand_source(1).hash() for op in backs}
        #: The values whose storage is the graph's to overwrite after their last use.
        self._owned: set[int] = set()
        #: The slots of each loop whose argument is among those.
        self._claimed: dict[int, list[int]] = {}
        #: Replaced ops live to the end, since a key is an address that Paddle would use again.
        self._replaced: list[Any] = []

    def rewrite(self) -> None:
        for op in list(pir_ops.all_in(self._block)):
            self._visit(op)
        for op in self._replaced:
            pir_ops.erase(op)

    def _visit(self, op: Any) -> None:
        name = name_of(op)
        if name in SET_VALUES and stock.is_dense(x := op.operand_source(0)):
            if self._may_overwrite(x, op) or self._gets_own_copy(op):
                paddle.pir.set_insertion_point(op)
                new = stock.set_value_like(op, in_place=True)
                self._paths[new.get_defining_op().id()] = self._paths.pop(op.id())
                op.result(0).replace_all_uses_with(new)
                self._replaced.append(op)
                self._note_owned(new, [op.operand_source(0)])
        elif name == IF and op.num_results():
            self._visit_branch(op)
        elif name == WHILE:
            self._visit_loop(op)

    def _visit_branch(self, op: Any) -> None:
        ends = [block.back() for block in op.blocks()]
        for slot, result in enumerate(op.results()):
            lasts = [end.operand_source(slot) for end in ends]
            is_written = any(x.hash() in self._owned for x in lasts)
            if is_written and all(map(self._may_overwrite, lasts, ends)):
                self._note_owned(result, lasts)

    def _visit_loop(self, op: Any) -> None:
        (body,) = op.blocks()
        for slot in self._claimed.get(op.id(), ()):
            end = body.back()
            last = end.operand_source(slot + 1)
            if not (self._is_last_use(last, end) and self._owns(last)):
                self._give_copy(end, slot + 1)
            self._note_owned(op.result(slot), [op.operand_source(slot + 1)])

    def _may_overwrite(self, x: Any, op: Any) -> bool:
        return self._is_last_use(x, op) and self._owns(x)

    def _gets_own_copy(self, op: Any) -> bool:
        """Whether a write that may not overwrite its operand has been given a copy of it."""
        return False

    def _owns(self, x: Any) -> bool:
        if x.hash() in self._owned or x.hash() in self._writable:
            return True
        maker = x.get_defining_op()
        if maker is None:
            return self._claim(x)
        return self._is_fresh(maker)

    def _is_fresh(self, op: Any) -> bool:
        if name_of(op) == "assign" or name_of(op).startswith(("full", "empty")):
            return True
        has_storage = op.name().startswith("pd_op.") and op.num_operands() and not op.num_regions()
        return bool(has_storage) and not (may_share(op) or name_of(op).endswith("_"))

    def _claim(self, argument: Any) -> bool:
        """The loop then starts from storage of its own, and each pass hands such storage on."""
        loop = argument.block.parent_op
        if name_of(loop) != WHILE or not self._can_copy(argument):
            return False
        slot = pir_ops.slot_of(argument)
        initial = loop.operand_source(slot + 1)
        is_alone = len([user for user in initial.all_used_ops() if self._counts(user)]) == 1
        if not (is_alone and self._may_overwrite(initial, loop)):
            self._give_copy(loop, slot + 1)
        self._claimed.setdefault(loop.id(), []).append(slot)
        self._note_owned(argument, [loop.operand_source(slot + 1)])
        return True

    def _note_owned(self, x: Any, sources: list[Any]) -> None:
        self._owned.add(x.hash())

    def _can_copy(self, x: Any) -> bool:
        return True

    def _copy(self, x: Any) -> Any:
        return paddle.assign(x)

    def _give_copy(self, op: Any, operand: int) -> None:
        paddle.pir.set_insertion_point(op)
        copy = self._copy(op.operand_source(operand))
        *around, place = self._paths[op.id()]
        self._paths[copy.get_defining_op().id()] = (*around, place - 1)
        op.operand(operand).set_source(copy)

    def _counts(self, user: Any) -> bool:
        """A write-back overwrites its target without reading it. Replaced ops have no path."""
        return user.id() in self._paths and user.id() not in self._backs

    def _is_last_use(self, x: Any, op: Any) -> bool:
        if sum(each.is_same(x) for each in pir_ops.sources(op)) > 1:
            return False
        if not self._is_made_in_each_pass(x, op):
            return False
        path = self._paths[op.id()]
        for user, is_direct in self._readers(x, op):
            if not (_precedes(self._paths[user.id()], path) or (is_direct and user == op)):
                return False
        return True

    def _is_made_in_each_pass(self, x: Any, op: Any) -> bool:
        block, home = op.get_parent_block(), x.block
        while block != home:
            if name_of(block.parent_op) != IF:
                return False
            block = block.parent_op.get_parent_block()
        return True

    def _readers(self, x: Any, op: Any) -> Iterator[tuple[Any, bool]]:
        """The ops that may read the storage of ``x``, and whether they do so as ``x``."""
        pending, seen = [x], {x.hash()}
        while pending:
            each = pending.pop()
            for user in each.all_used_ops():
                is_source = user.id() in self._backs and user.operand_source(0).is_same(each)
                if not (is_source or self._counts(user)):
                    continue
                yield user, each is x
                if user == op or _excludes(self._paths[user.id()], self._paths[op.id()]):
                    continue
                if name_of(user) == "yield":
                    user = user.get_parent_block().parent_op
                elif not (may_share(user) or name_of(user).endswith("_")):
                    continue
                found = [y for y in user.results() if y.initialized() and y.hash() not in seen]
                pending += found
                seen.update(y.hash() for y in found)

    def _number(self, block: Any, around: tuple[int, ...]) -> None:
        for place, op in enumerate(block.ops):
            path = self._paths[op.id()] = (*around, 2 * place)
            for side, inner in enumerate(op.blocks()):
                self._number(inner, (*path, side))


class InPlaceForExport(InPlace):
    """The Predictor folds, drops and fuses ops, and a loaded model may be trained."""

    def __init__(self, block: Any) -> None:
        super().__init__(block)
        #: The values that lie in the storage of an input or a buffer.
        self.lasting = set(self._writable)
        self._varying = varying_values(block)

    def _visit(self, op: Any) -> None:
        if name_of(op) in ("index_add", "scatter", "put_along_axis", "masked_fill"):
            x = op.operand_source(0)
            if stock.is_dense(x) and self._may_be_misjudged(x, op) and self._can_copy(x):
                self._give_copy(op, 0)
        super()._visit(op)

    def _may_be_misjudged(self, x: Any, op: Any) -> bool:
        """The Predictor makes a scatter work in place if it sees no later use of the operand.

        It sees none for a result of oneDNN, which each use gets under a new name.
        """
        maker = x.get_defining_op()
        if maker is None or comes_from_outside(x) or name_of(maker).startswith("set_value"):
            return False
        return x.hash() in self._varying and not (self._is_last_use(x, op) and not may_share(maker))

    def _gets_own_copy(self, op: Any) -> bool:
        x = op.operand_source(0)
        if not (self._may_be_misjudged(x, op) and self._can_copy(x)):
            return False
        self._give_copy(op, 0)
        return True

    def _may_overwrite(self, x: Any, op: Any) -> bool:
        is_in_loop = name_of(op) == WHILE or any(name_of(each) == WHILE for each in _around(op))
        for user, _ in self._readers(x, op):
            if user == op or name_of(user).rstrip("_") in _COPYING or name_of(user) == "yield":
                continue
            # Paddle cannot train a loop that writes in place, and says so.
            is_saved = not is_in_loop and any(not y.stop_gradient for y in user.results())
            if is_saved or not self._leads_to(user, op):
                return False
        return super()._may_overwrite(x, op)

    def _leads_to(self, earlier: Any, op: Any) -> bool:
        """Then no fusion can move it past ``op``."""
        start, pending, seen = self._paths[earlier.id()], [op], set()
        while pending:
            for x in pir_ops.sources(pending.pop()):
                maker = x.get_defining_op()
                if maker is None or maker.id() in seen:
                    continue
                if maker == earlier:
                    return True
                seen.add(maker.id())
                pending += [maker] * (self._paths.get(maker.id(), ()) > start)
        return False

    def _is_fresh(self, op: Any) -> bool:
        is_varying = op.result(0).hash() in self._varying
        return is_varying and name_of(op) in _FRESH and not may_share(op)

    def _note_owned(self, x: Any, sources: list[Any]) -> None:
        super()._note_owned(x, sources)
        self._varying.add(x.hash())
        if any(each.hash() in self.lasting for each in sources):
            self.lasting.add(x.hash())
            if x.get_defining_op() is not None:
                x.persistable = True  # or its last user may overwrite the input or buffer

    def _can_copy(self, x: Any) -> bool:
        return pir_ops.can_copy(x)

    def _copy(self, x: Any) -> Any:
        copy = pir_ops.lasting_copy(x)
        self._varying.add(copy.hash())
        return copy


def varying_values(block: Any) -> set[int]:
    """Those that the Predictor cannot fold into a constant."""
    varying: set[int] = set()
    for op in pir_ops.all_in(block):
        sources = pir_ops.sources(op)
        if (
            op.num_regions()
            or name_of(op) in ("data", "feed", "assign_value")
            or any(x.hash() in varying or x.get_defining_op() is None for x in sources)
        ):
            varying.update(x.hash() for x in op.results())
    return varying


def _around(op: Any) -> Iterator[Any]:
    while name_of(op := op.get_parent_block().parent_op) not in ("module", ""):
        yield op


def _excludes(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether they are on different sides of a branch."""
    return next((depth % 2 == 1 for depth, (a, b) in enumerate(zip(one, other)) if a != b), False)


def _precedes(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return _excludes(one, other) or (one < other and one != other[: len(one)])
