"""Sees each call that the patch serves, has some of them checked, and keeps this process's log."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import threading
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import paddle
from paddle import Tensor

from ..._errors import EarlierIndexError, KernelUnavailableError
from ..._patch import kernel_table
from ..._patch.families import Op
from .. import process_logs
from ..calls import HANG, Call, Unchecked, Verdict, View
from ..findings import Finding
from ..text import GRAPH, MADE_UP, REAL, WITHHELD
from . import lines, made_up, snapshot
from .sampling import Line, Pattern, Sampler, pattern_of
from .spelling import Spelling
from .worker_client import worker

_Key = tuple[lines.Site, str]

#: Code that is generated as the script runs can have any number of lines.
_MOST_LINES = 20_000
_OTHER_LINES: lines.Site = ("<other lines>", 0, "", 0)
#: For a write through a view, a base of up to this many elements is always worth copying.
_SMALL_BASE = 2**20
_NOT_REACHED = "stock's is faulty, but no backward pass went through it"
_RUN = uuid.uuid4().hex

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _untraced(function: _Function) -> _Function:
    """Between its graphs, to_static's bytecode tracer would try to translate what a check calls."""

    def call(*arguments: Any) -> Any:
        tracer = paddle.base.core.set_eval_frame(None)
        try:
            return function(*arguments)
        finally:
            paddle.base.core.set_eval_frame(tracer)

    return cast(_Function, call)


class _Thread(threading.local):
    #: Calls that an op or a check makes are not the script's.
    is_busy = False
    #: The last subscript: its site, its result and its x as weak references, and the indices.
    last_read: tuple[lines.Site, Any, Any, tuple[Any, ...]] | None = None


class Watcher:
    def __init__(self, folder: Path, real_values: bool) -> None:
        self.folder, self._real_values = folder, real_values
        self._lines: dict[_Key, Line] = {}
        self._kernel_lines: set[_Key] = set()
        #: The sites that write through a subscript's result, where each read must be remembered.
        self._chains: set[lines.Site] = set()
        self._sampler = Sampler()
        self._thread = _Thread()
        self.start_log()

    def start_log(self) -> None:
        """Starts the counts from zero, as a forked child must."""
        for line in self._lines.values():
            line.calls = line.checked = 0
        self._path = process_logs.new_path(self.folder)
        self._lock = threading.RLock()
        self._findings: dict[tuple[_Key, str], Finding] = {}
        self._passed: dict[str, int] = {}
        self._unchecked: Counter[str] = Counter()
        self._unchecked_gradients: Counter[str] = Counter()
        self._kernels: Counter[str] = Counter()
        self._guarded: Counter[str] = Counter()
        self._next_save = 0.0
        self.resume()

    def resume(self) -> None:
        """Leaves the kernels' runs until now to another log."""
        self._kernels_seen = _kernel_runs()
        self._guarded_seen = kernel_table.guarded_calls()

    def serve(
        self, op: Op, ours: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        thread = self._thread
        if thread.is_busy:
            return ours(*arguments, **options)
        site = lines.current_site()
        key = site, op.name
        line = self._lines.get(key)
        if line is None:
            key = key if len(self._lines) < _MOST_LINES else (_OTHER_LINES, op.name)
            line = self._lines.setdefault(key, Line())
            if snapshot.is_kernel(op):
                self._kernel_lines.add(key)
        if op.name == "getitem" and line.is_routine(*arguments) and site not in self._chains:
            try:
                result = ours(*arguments)
            except EarlierIndexError:
                raise
            except (IndexError, TypeError, ValueError):
                pass  # it is raised again below, and checked
            else:
                line.calls += 1
                return result
        form = pattern_of(arguments)
        pattern = line.pattern((form, *options, pattern_of(options.values())) if options else form)

        thread.is_busy = True
        try:
            call, seconds = None, 0.0
            if self._sampler.wants(pattern):
                call, seconds = self._snapshot(op, arguments, options, site)
            try:
                result = ours(*arguments, **options)
            except (KernelUnavailableError, EarlierIndexError):
                if call:
                    self._sampler.charge(pattern, seconds)
                raise
            except (IndexError, TypeError, ValueError) as error:
                line.calls += 1
                # A refused call has written nothing, so its inputs can still be copied.
                pattern = line.pattern((form, type(error)))
                if self._sampler.wants(pattern) or call:
                    call = call or self._snapshot(op, arguments, options, site)[0]
                    self._check(call, key, pattern, seconds, error)
                raise
            line.calls += 1
            if call:
                is_write = snapshot.writes(op) and arguments
                written = self._origin(arguments[0], site)[0] if is_write else None
                self._check(call, key, pattern, seconds, result if written is None else written)
        finally:
            thread.is_busy = False
        if op.name == "getitem":
            base, before = self._origin(arguments[0], site)
            thread.last_read = site, weakref.ref(result), weakref.ref(base), (*before, arguments[1])
        return result

    def pass_on(self, reason: str) -> None:
        """Counts a call that no op of ours answers at once."""
        if not self._thread.is_busy:
            self._passed[reason] = self._passed.get(reason, 0) + 1

    @_untraced
    def apart(self, trial: Callable[[], Verdict]) -> Verdict:
        """The script goes on whatever becomes of a trial."""
        try:
            return trial()
        except (MemoryError, OSError) as error:
            return Verdict(unchecked=f"{type(error).__name__} while a graph was tried")

    def count_graph(self, site: lines.Site, name: str, verdict: Verdict | None) -> None:
        """A call of a to_static function, with the verdict on its graph if that was tried."""
        key = site, GRAPH
        with self._lock:
            line = self._lines.setdefault(key, Line())
            line.calls += 1
            if verdict is None:
                return
            if verdict.unchecked:
                self._unchecked[verdict.unchecked] += 1
                return
            line.checked += 1
            if not verdict.kind:
                return
            shown = verdict if self._real_values else verdict.redacted()
            finding = Finding(
                *lines.frames(site),
                op=GRAPH,
                kind=verdict.kind,
                detail=shown.detail,
                call=f"{name}(...)",
                inputs=[],
                first_difference=shown.first_difference,
                reproduction=None,
                values=REAL if self._real_values else WITHHELD,
                count=0,
            )
            self._findings.setdefault((key, verdict.kind), finding).count += 1
            self.save()

    def logs(self) -> list[process_logs.Log]:
        """This process's, which does not depend on the disk, and those of the others."""
        self._count_kernels()
        self._path.unlink(missing_ok=True)
        return [self._log(), *process_logs.read(self.folder)]

    def save(self) -> None:
        self._count_kernels()
        self._write()

    def _origin(self, x: Any, site: lines.Site) -> tuple[Any, tuple[Any, ...]]:
        """For the ``y[0]`` of ``y[0][1] = v``, y and the index. For any other x, x itself."""
        read = self._thread.last_read
        if read and read[1]() is x and read[0] == site and (base := read[2]()) is not None:
            return base, read[3]
        return x, ()

    @_untraced
    def _snapshot(
        self, op: Op, arguments: tuple[Any, ...], options: dict[str, Any], site: lines.Site
    ) -> tuple[Call | Unchecked, float]:
        started = time.monotonic()
        call: Call | Unchecked
        try:
            subscripts: tuple[Any, ...] = ()
            if snapshot.writes(op) and arguments:
                base, before = self._origin(arguments[0], site)
                if before:
                    self._chains.add(site)
                if before and (base.size <= _SMALL_BASE or _needs_gradient(base, *arguments)):
                    arguments, subscripts = (base, *arguments[1:]), before
            call = snapshot.take(op, arguments, options, list(subscripts))
        except Unchecked as reason:
            call = Unchecked(str(reason))  # without the traceback, which holds the tensors
        except (MemoryError, RuntimeError, TypeError, ValueError) as error:
            call = Unchecked(f"{type(error).__name__} while the inputs were copied")
        return call, time.monotonic() - started

    @_untraced
    def _check(
        self, call: Call | Unchecked, key: _Key, pattern: Pattern, spent: float, outcome: Any
    ) -> None:
        started = time.monotonic()
        if isinstance(call, Unchecked):
            verdict = Verdict(unchecked=str(call))
        else:
            call.raised = type(outcome).__name__ if isinstance(outcome, Exception) else None
            call.gives_list = isinstance(outcome, (list, tuple))
            verdict = worker.check(call)
            if verdict.kind and (key, verdict.kind) not in self._findings:
                # Outside the lock, since it asks the worker again.
                finding = self._describe(call, key[0], verdict)
                with self._lock:
                    self._findings.setdefault((key, verdict.kind), finding)
        with self._lock:
            if verdict.unchecked:
                self._unchecked[verdict.unchecked] += 1
            else:
                assert isinstance(call, Call)
                self._lines[key].checked += 1
                if why := verdict.unchecked_gradient or _base_left_out(call):
                    self._unchecked_gradients[why] += 1
                if verdict.kind and verdict.in_backward:
                    self._count_if_reached(self._findings[key, verdict.kind], outcome)
                elif verdict.kind:
                    self._findings[key, verdict.kind].count += 1
            if verdict.kind == HANG:
                pattern.owed = 0
            if verdict.kind or time.monotonic() >= self._next_save:
                self.save()
        self._sampler.charge(pattern, spent + time.monotonic() - started)

    def _describe(self, call: Call, site: lines.Site, verdict: Verdict) -> Finding:
        values = REAL
        if not self._real_values:
            call, verdict, values = _without_real_values(call, verdict)
        assert verdict.kind
        spelling = Spelling(call)
        return Finding(
            *lines.frames(site),
            op=call.op,
            kind=verdict.kind,
            detail=verdict.detail,
            call=spelling.line(),
            inputs=spelling.inputs(),
            first_difference=verdict.first_difference,
            reproduction=None if values == WITHHELD else spelling.script(verdict.in_backward),
            values=values,
            count=0,
        )

    def _count_if_reached(self, finding: Finding, outcome: Any) -> None:
        """A faulty gradient does no harm in evaluation, or in a buffer that no loss depends on."""
        self._unchecked_gradients[_NOT_REACHED] += 1
        log, is_counted = self._path, False

        @_untraced
        def count(_: Tensor) -> None:
            nonlocal is_counted
            with self._lock:
                if not is_counted and log is self._path:  # which a fork has replaced
                    is_counted = True
                    finding.count += 1
                    self._unchecked_gradients[_NOT_REACHED] -= 1
                    self._write()

        for y in outcome if isinstance(outcome, (list, tuple)) else [outcome]:
            if isinstance(y, Tensor) and not (y.stop_gradient or y.is_leaf):
                y.register_hook(count)

    def _count_kernels(self) -> None:
        with self._lock:
            runs, seen = _kernel_runs(), self._kernels_seen
            for name, count in runs.items():  # which start again at a reset of the patch's report
                self._kernels[name] += count - seen[name] if count >= seen[name] else count
            guarded = kernel_table.guarded_calls()
            self._guarded += guarded - self._guarded_seen
            self._kernels_seen, self._guarded_seen = runs, guarded

    def _watched_runs(self) -> Counter[str]:
        """Of the kernels whose bindings are watched, so that no run is counted twice."""
        calls: Counter[str] = Counter()
        for key in self._kernel_lines.copy():
            calls[key[1]] += self._lines[key].calls
        return calls

    def _log(self) -> process_logs.Log:
        with self._lock:
            return process_logs.Log(
                process=f"{_RUN}-{os.getpid()}",
                paddle_version=paddle.__version__,
                lines=[
                    [*site, op, line.calls, line.checked]
                    for (site, op), line in self._lines.copy().items()
                    if line.calls
                ],
                findings=[dataclasses.asdict(f) for f in self._findings.values() if f.count],
                passed=dict(self._passed),
                unchecked=dict(self._unchecked),
                unchecked_gradients=dict(self._unchecked_gradients),
                unchecked_kernels=dict(self._kernels - self._watched_runs()),
                guarded=dict(self._guarded),
            )

    def _write(self) -> None:
        with self._lock:
            started = time.monotonic()
            try:
                process_logs.write(self._log(), self._path)
            except FileNotFoundError:
                pass  # this process has outlived the audit
            except OSError as error:
                print(f"paddle-safeops: the audit will be incomplete: {error}", file=sys.stderr)
            self._next_save = started + 10 * (time.monotonic() - started)


def _without_real_values(call: Call, verdict: Verdict) -> tuple[Call, Verdict, str]:
    with contextlib.suppress(MemoryError):  # the copies must not end the script
        for variant in made_up.variants(call):
            again = worker.check(variant)
            if (again.kind, again.in_backward) == (verdict.kind, verdict.in_backward):
                return variant, again, MADE_UP
            if again.kind == HANG:  # the next would probably take as long
                break
    return made_up.blanked(call), verdict.redacted(), WITHHELD


def _kernel_runs() -> Counter[str]:
    served, passed = kernel_table.calls(reset=False)
    return served + passed


def _needs_gradient(*values: Any) -> bool:
    tensors = (value for value in values if isinstance(value, Tensor))
    return paddle.is_grad_enabled() and any(not x.stop_gradient for x in tensors)


def _base_left_out(call: Call) -> str | None:
    """Whether stock's neglect of the base matters depends on what the script does with it later."""
    if not (call.writes and call.arguments) or call.subscripts or call.op == "contiguous":
        return None
    x = call.arguments[0]
    is_view = isinstance(x, View) and (x.offset or not x.is_dense)
    if is_view and any(view.needs_gradient for view in call.views):
        return "that of the base, after a write through a view from another line"
    return None
