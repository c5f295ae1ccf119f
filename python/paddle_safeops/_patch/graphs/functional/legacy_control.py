"""Carries writes out of the branches and loops of the older kind of graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle
from paddle.static.nn import control_flow
from paddle.utils import flatten, pack_sequence_as

from ...._aliasing import trace
from .. import stock
from ..stock import is_differentiable
from .legacy_trace import LegacyTrace, Scope
from .versions import Node, Versions, common_base, link, linked, refusal


def cond(
    build: Callable[..., Any],
    pred: Any,
    true_fn: Any = None,
    false_fn: Any = None,
    *rest: Any,
    **options: Any,
) -> Any:
    tracing = trace.current()
    if not isinstance(tracing, LegacyTrace):
        return build(pred, true_fn, false_fn, *rest, **options)
    pred, parent = tracing.latest(pred), paddle.static.default_main_program().current_block()
    given: list[list[Any]] = []
    merges: list[tuple[bool, Node, Any, Scope]] = []

    def side(function: Callable[[], Any], is_true: bool) -> Any:
        scope = _enter(tracing)
        results = function()
        given.append([tracing.node(x) if stock.is_dense(x) else None for x in flatten(results)])

        def final(x: Any) -> Any:
            """Stock reads it after the block has ended, when its name means the old value again."""
            is_written = tracing.node(x).root in scope.versions.changed
            return paddle.assign(x) if is_written else tracing.latest(x)

        results = _mapped(results, final)
        for root in _outer(scope.versions.changed, scope):
            node = common_base(each for each in scope.entries if each.root is root)
            value = tracing.read(node)
            copy = parent.create_var(dtype=value.dtype, shape=value.shape)
            with trace.using(None):
                merges.append((is_true, node, paddle.assign(value, copy), scope))
        _leave(tracing)
        return results

    results = build(
        pred,
        true_fn and (lambda: side(true_fn, True)),
        false_fn and (lambda: side(false_fn, False)),
        *rest,
        **options,
    )
    for is_true, node, value, scope in merges:
        old = tracing.read(node)
        with trace.using(None):
            merged = _merged(pred if is_true else paddle.logical_not(pred), value, old)
            tracing.scopes[-1].versions.write(node, merged, scope.versions.changed[node.root])
    flat = flatten(results)
    if len(given) < 2 or {len(each) for each in given} != {len(flat)}:
        return results
    for slot, (one, other) in enumerate(zip(*given)):
        if one and one is other:
            flat[slot] = one.value
        elif stock.is_dense(flat[slot]):
            for node in filter(None, (one, other)):
                link(tracing.node(flat[slot]), node)
    return pack_sequence_as(results, flat)


def _merged(condition: Any, new: Any, old: Any) -> Any:
    """``select_input`` has the right gradient only for what a branch has given."""
    parent = paddle.static.default_main_program().current_block()
    kept = parent.create_var(dtype=old.dtype, shape=old.shape)
    with control_flow.ConditionalBlock([paddle.logical_not(condition)], True).block():
        paddle.assign(old, kept)
    merged = control_flow.select_input([kept, new], paddle.cast(condition, "int32"))
    merged.stop_gradient = old.stop_gradient and new.stop_gradient
    return merged


def while_loop(
    build: Callable[..., Any], cond: Any, body: Any, loop_vars: Any, *rest: Any, **options: Any
) -> Any:
    tracing = trace.current()
    if not isinstance(tracing, LegacyTrace):
        return build(cond, body, loop_vars, *rest, **options)
    loop = _Loop(tracing, cond, body, loop_vars)
    return loop.results(build(loop.cond, loop.body, loop.variables, *rest, **options))


class _Loop:
    """Stock overwrites a loop's variables at the end of each pass, so it is given copies."""

    def __init__(self, tracing: LegacyTrace, cond: Any, body: Any, given: Any) -> None:
        self._tracing, self._cond, self._body = tracing, cond, body
        self._originals: dict[Node, Node] = {}
        self._scope: Scope | None = None
        #: For the copy of each variable, what the body gives for it.
        self._lasts: dict[Node, Node] = {}
        self.variables = _mapped(given, self._copy)
        #: What the loop has written, each with the variable that holds it afterwards.
        self._carried: list[tuple[Node, Any, Node]] = []

    def _copy(self, x: Any) -> Any:
        if x.name.startswith(("__undefined_var", "__no_value_return")) or (
            x.op is None and not (x.is_data or x.persistable)
        ):
            return x
        copy = paddle.assign(x)
        copy.stop_gradient = self._tracing.latest(x).stop_gradient
        self._originals[self._tracing.node(copy)] = self._tracing.node(x)
        return copy

    def body(self, *variables: Any) -> Any:
        tracing = self._tracing
        self._scope = _enter(tracing)
        results = self._body(*variables)
        results = results if isinstance(results, (list, tuple)) else [results]
        for variable, last in zip(variables, results):
            for pair in zip(flatten(variable), flatten(last)):
                if all(map(stock.is_dense, pair)):
                    self._lasts[tracing.node(pair[0])] = tracing.node(pair[1])
        # A copy, in case it is another of the variables, which stock overwrites one by one.
        return _mapped(results, paddle.assign)

    def cond(self, *variables: Any) -> Any:
        """Stock calls it once before the loop, and once at the end of the body."""
        result = self._cond(*variables)
        if not stock.is_dense(result):
            return result
        result = paddle.assign(result)
        if self._scope:
            self._close(self._scope)
        return result

    def _close(self, scope: Scope) -> None:
        tracing, changed = self._tracing, scope.versions.changed
        used = {node.root for node in scope.entries}
        for written, place in changed.items():
            if written.position >= scope.block and not self._is_linked_outside(written, scope):
                continue  # each pass makes it anew
            storages = self._storages(written)
            if any(root is not written and storages & self._storages(root) for root in used):
                raise refusal(place)
        for root in _outer(scope.versions.lost, scope):
            if root in used:
                raise refusal(scope.versions.lost[root])
        block = paddle.static.default_main_program().current_block()
        for root in _outer(changed, scope):
            node, *others = (each for each in scope.entries if each.root is root)
            if others:
                raise refusal(changed[root])
            if root not in self._originals:
                last = tracing.read(node)
                self._carried.append((node, _carry(scope.entries[node], last, block), root))
        for copy, last in self._lasts.items():
            if copy in changed and is_differentiable(copy.value):
                _need_gradient(copy.value, tracing.read(last), block)
        _leave(tracing)

    def _is_linked_outside(self, root: Node, scope: Scope) -> bool:
        others = linked(root, 0, 0, avoiding=filter(None, [self._tracing.lists]))
        return any(each.position < scope.block for each in others)

    def _storages(self, root: Node) -> set[Node]:
        """The roots that it may show, in the first pass or in a later one."""
        shown = (each.get(root) for each in (self._originals, self._lasts))
        roots = (root, *(node.root for node in shown if node))
        return {other for each in roots for other in linked(each, 0, 0)}

    def results(self, variables: Any) -> Any:
        assert self._scope
        tracing, changed = self._tracing, self._scope.versions.changed
        versions = tracing.scopes[-1].versions
        for node, value, root in self._carried:
            tracing.read(node)
            with trace.using(None):
                versions.write(node, value, changed[root])
        flat = flatten(variables)
        for slot, x in enumerate(flat):
            copy = tracing.node(x) if stock.is_dense(x) else None
            if copy is None or (original := self._originals.get(copy)) is None:
                continue
            last = self._lasts.get(copy)
            if last is copy:
                flat[slot] = original.value
                if copy in changed:
                    tracing.read(original)
                    with trace.using(None):
                        versions.write(original, x, changed[copy])
                continue
            if copy in changed:
                versions.lost[original.root] = changed[copy]
            link(copy, original)
            if last:
                link(copy, last)
        return pack_sequence_as(variables, flat)


def _enter(tracing: LegacyTrace) -> Scope:
    block = paddle.static.default_main_program().current_block_idx
    tracing.scopes.append(Scope(block, Versions(tracing.scopes[-1].versions)))
    return tracing.scopes[-1]


def _leave(tracing: LegacyTrace) -> None:
    scope = tracing.scopes.pop()
    lost = scope.versions.lost
    tracing.scopes[-1].versions.lost |= {root: lost[root] for root in _outer(lost, scope)}


def _outer(roots: dict[Node, Any], scope: Scope) -> list[Node]:
    return [root for root in roots if root.position < scope.block]


def _mapped(structure: Any, change: Callable[[Any], Any]) -> Any:
    return paddle.utils.map_structure(lambda x: change(x) if stock.is_dense(x) else x, structure)


def _carry(first: Any, last: Any, body: Any) -> Any:
    """Makes a variable of the loop out of a tensor that its body has read as ``first``."""
    program = body.program
    with trace.using(None):
        program.current_block_idx = body.parent_idx
        variable = paddle.assign(first)
        program.current_block_idx = body.idx
        for block in program.blocks[body.idx :]:
            for op in block.ops:
                op._rename_input(first.name, variable.name)
        paddle.assign(last, variable)
    if is_differentiable(variable):
        _need_gradient(variable, last, body)
    return variable


def _need_gradient(variable: Any, last: Any, body: Any) -> None:
    """From the second pass on it has the gradient of ``last``, as has all that follows from it."""
    if last.stop_gradient:
        return
    variable.stop_gradient, names = False, {variable.name}
    for op in body.ops:
        if op.type != "share_data" and not names.isdisjoint(op.input_arg_names):
            for x in filter(is_differentiable, map(body._find_var_recursive, op.output_arg_names)):
                x.stop_gradient = False
                names.add(x.name)
