"""Makes a call with the patch and without, and says what stock did wrong."""

from __future__ import annotations

import contextlib
import math
import resource
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from ..._patch import kernel_table, patch
from ..._tensors import has_gradients
from .. import calls
from ..calls import Array, Call, Unchecked, Verdict, View, as_numbers, map_leaves, op_of
from . import tolerance
from .comparison import Values, compare_gradient, compare_results, differing, largest, summary
from .replica import MARGIN, Replica, values_of

_MOST_ELEMENTS = 2**27
_SPARE_BYTES = 2**28

_Memory = dict[int, Array]


def judge(call: Call, begin: Callable[[str], None], is_padded: bool) -> Verdict:
    """``begin`` is told each step before it starts.

    On padded replicas only the forward pass runs, and "out of bounds" always means a stray write.
    """
    paddle.set_device(call.device)
    paddle.set_default_dtype(call.default_dtype)
    paddle.set_flags(call.flags)
    verdict = _Trial(call, begin, is_padded).verdict()
    if verdict.kind in (calls.WRONG_VALUE, calls.WRONG_SHAPE):
        for varied in tolerance.without_close_calls(call):
            if not _Trial(varied, begin, is_padded).verdict().kind:
                return Verdict()
    if call.is_made_up and verdict.first_difference:
        return verdict._replace(detail=f"{verdict.detail}, with made-up values in x")
    if call.is_made_up and any(view.needs_gradient for view in call.views):
        return verdict._replace(unchecked_gradient="the tensor is too large to copy")
    return verdict


class _Side:
    """One implementation's run on inputs of its own."""

    def __init__(self, call: Call, is_padded: bool) -> None:
        self.replica = Replica(call, is_padded)
        self.results: list[Any] = []
        self.error: Exception | None = None

    def forward(self) -> None:
        try:
            map_leaves(self.results.append, self.replica.run())
        except MemoryError:
            raise Unchecked("they would take too much memory") from None
        except Exception as error:
            self.error = error
        self.results = [result for result in self.results if result is not None]

    def values(self) -> list[Values]:
        return [
            values_of(x) if isinstance(x, Tensor) else Values(np.asarray(x), "float64")
            for x in self.results
        ]

    def gradients(self) -> list[Values] | str:
        """Or the class of the error. That is no finding: the script may never ask for these."""
        try:
            return self._gradients() if self.replica.leaves and not self.error else []
        except Exception as error:
            return type(error).__name__

    def _gradients(self) -> list[Values]:
        tensors = [x for x in self.results if isinstance(x, Tensor) and 0 not in x.shape]
        if outputs := [x for x in tensors if has_gradients(x) and not x.stop_gradient]:
            paddle.autograd.backward(outputs, list(map(_weights, outputs)))
        return [
            Values(np.zeros(leaf.shape), "float64") if leaf.grad is None else values_of(leaf.grad)
            for leaf in self.replica.leaves
        ]


class _Trial:
    def __init__(self, call: Call, begin: Callable[[str], None], is_padded: bool = False) -> None:
        self._call, self._begin, self._is_padded = call, begin, is_padded
        self._rounds = tolerance.has_trait(call, "rounds")

    def verdict(self) -> Verdict:
        self._begin(calls.OURS)
        ours, stock = _Side(self._call, self._is_padded), _Side(self._call, self._is_padded)
        before = {key: memory.copy() for key, memory in stock.replica.memory().items()}
        with patch():
            runs = self._call.is_kernel and _runs_of(self._call)
            ours.forward()
            # The patch gives the error a subclass that is also stock's.
            classes = [each.__name__ for each in type(ours.error).__mro__] if ours.error else [None]
            if self._call.raised not in classes:
                raise Unchecked("the call depends on more than its inputs")
            if sum(math.prod(getattr(x, "shape", [])) for x in ours.results) > _MOST_ELEMENTS:
                raise Unchecked("a result too large to compare")
            right = ours.values()
            gradients = [] if self._is_padded else ours.gradients()
        if self._call.is_kernel and not ours.error and runs == _runs_of(self._call):
            raise Unchecked("stock's kernel answers them under the patch too")
        after = ours.replica.memory()

        self._begin(calls.STOCK)
        with _without_room_to_copy() if self._call.is_made_up else contextlib.nullcontext():
            stock.forward()
        if ours.error:
            return self._on_bad_call(ours.error, stock.error)
        if stock.error and self._call.is_under_amp:
            raise Unchecked("stock takes these dtypes only as AMP casts them, if at all")
        if stock.error:
            return Verdict.quoting(calls.REFUSAL, "stock raises", summary(stock.error))
        verdict = self._on_results(right, stock)
        if not verdict.kind:
            verdict = self._on_memory(before, after, stock.replica.memory()) or verdict
        if verdict.kind or verdict.unchecked or not gradients:
            return verdict
        self._begin(calls.STOCK_BACKWARD)
        return self._on_gradients(gradients, stock)

    def _on_bad_call(self, ours: Exception, stock: Exception | None) -> Verdict:
        if stock:
            return Verdict()
        leaves_bounds = isinstance(ours, IndexError) or "storage" in str(ours)
        kind = calls.OUT_OF_BOUNDS if leaves_bounds else calls.NO_ERROR
        return Verdict.quoting(kind, "stock goes on, where it should raise", summary(ours))

    def _on_results(self, right: list[Values], stock: _Side) -> Verdict:
        # Shapes first, since a wrong one may be too large to read.
        shapes = [Values(np.broadcast_to(0, _shape(x)), "int64") for x in stock.results]
        if [x.elements.shape for x in shapes] != [x.elements.shape for x in right]:
            hollow = [Values(np.broadcast_to(0, x.elements.shape), "int64") for x in right]
            return compare_results(hollow, shapes, None)
        try:
            given = stock.values()
        except ValueError as error:
            kind = calls.WRONG_VALUE if self._is_padded else calls.OUT_OF_BOUNDS
            return Verdict.quoting(kind, "stock's result cannot be read:", str(error))
        verdict = compare_results(right, given, self._scale())
        if verdict.kind and self._may_be_a_race(right[0], given[0]):
            return Verdict(unchecked="a write whose positions may repeat, on a GPU")
        return verdict

    def _scale(self) -> float | None:
        if not self._rounds:
            return None
        return max(map(largest, self._inputs(self._call.views, "fc")), default=0.0)

    def _inputs(self, views: list[View], kinds: str) -> list[Array]:
        arrays = (
            as_numbers(view.over(view.storage.elements), view.storage.dtype)
            for view in views
            if view.storage.elements is not None
        )
        return [array for array in arrays if array.dtype.kind in kinds]

    def _may_be_a_race(self, right: Values, given: Values) -> bool:
        """Whether the two differ only in which of the written values they hold."""
        target, *others = self._call.views
        if not tolerance.has_trait(self._call, "races") or target.storage.device == "cpu":
            return False
        wrong = differing(right, given, None)
        held = np.concatenate([right.elements[wrong], given.elements[wrong]])
        return any(np.isin(held, values).all() for values in self._inputs(others, "biufc"))

    def _on_memory(self, before: _Memory, ours: _Memory, stock: _Memory) -> Verdict | None:
        """The results are right. But stock may have written elsewhere too, or to a copy."""
        call = self._call
        for storage in call.storages:
            if id(storage) not in before:
                continue
            old, right, given = (m[id(storage)] for m in (before, ours, stock))
            if np.array_equal(right, given):
                continue
            width = storage.array_dtype.itemsize
            stray = ((given != old) & (right == old)).reshape(-1, width).any(axis=1)
            target = call.views[0]
            is_written = call.writes and target.storage is storage
            if is_written:
                target.over(stray[MARGIN // width :])[...] = False
            if stray.any():
                position = int(stray.argmax()) - MARGIN // width + storage.start
                name = self._name(next(view for view in call.views if view.storage is storage))
                detail = f"stock also writes to element {position} of the storage of {name}"
                return Verdict(calls.OUT_OF_BOUNDS, detail)
            if is_written and (target.offset or not target.is_dense) and (given == old).all():
                detail = "stock writes to a copy of the view x, so its base keeps the old values"
                return Verdict(calls.WRONG_VALUE, detail)
        return None

    def _on_gradients(self, right: list[Values] | str, stock: _Side) -> Verdict:
        if isinstance(right, str):
            return Verdict(unchecked_gradient=f"{right} in the patched backward pass")
        given = stock.gradients()
        if isinstance(given, str):
            return Verdict(unchecked_gradient=f"{given} in stock's backward pass")
        views = [view for view in self._call.views if view.needs_gradient]
        for view, ours, theirs in zip(views, right, given):
            verdict = compare_gradient(self._name(view), ours, theirs, self._rounds)
            if verdict.kind:
                return verdict
        return Verdict()

    def _name(self, view: View) -> str:
        return self._call.names()[id(view)][0]


@contextlib.contextmanager
def _without_room_to_copy() -> Iterator[None]:
    """A made-up tensor takes no memory, but stock's copy of it would take gigabytes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    status = Path("/proc/self/status").read_text()
    limit = 1024 * int(status.partition("VmData:")[2].split()[0]) + _SPARE_BYTES
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def _runs_of(call: Call) -> int:
    """How often ours or a guard has answered for this kernel, in any of its forms."""
    runs = kernel_table.calls(reset=False)[0] + kernel_table.guarded_calls()
    return sum(count for name, count in runs.items() if name.startswith(op_of(call.op)))


def _shape(result: Any) -> tuple[int, ...]:
    return tuple(result.shape) if isinstance(result, Tensor) else np.shape(result)


def _weights(result: Tensor) -> Tensor:
    period = np.arange(1, calls.WEIGHT_PERIOD + 1, dtype="float32")
    weights = np.resize(period, math.prod(result.shape)).reshape(result.shape)
    return paddle.to_tensor(weights, place=result.place).astype(result.dtype)
