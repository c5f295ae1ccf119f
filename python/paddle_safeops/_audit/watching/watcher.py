"""Sees each call that the patch serves, has some of them checked, and keeps this process's page."""

from __future__ import annotations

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
from typing import Any

import paddle
from paddle import Tensor

from ..._patch import kernel_table
from ..._patch.conventions import StockOnly
from ..._patch.families import Op
from ..._patch.routing import refusal_reason
from .. import ledger
from ..calls import HANG, Call, Unchecked, Verdict, View
from ..findings import Finding
from . import lines, snapshot
from .sampling import Line, Pattern, Sampler, pattern_of
from .spelling import Spelling
from .worker_client import worker

_Key = tuple[lines.Site, str]

#: Code that is generated as the script runs can have any number of lines.
_MOST_LINES = 20_000
_OTHER_LINES: lines.Site = ("<other lines>", 0, "", 0)
#: For a write through a view, a base of up to this many elements is always worth copying.
_SMALL_BASE = 2**20
_RUN = uuid.uuid4().hex


class _Thread(threading.local):
    #: Calls that an op or a check makes are not the script's.
    is_busy = False
    #: The last subscript: its site, its result and its x as weak references, and the indices.
    last_read: tuple[lines.Site, Any, Any, tuple[Any, ...]] | None = None


class Watcher:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lines: dict[_Key, Line] = {}
        self._sampler = Sampler()
        self._thread = _Thread()
        self.start_page()

    def start_page(self) -> None:
        """Starts the counts from zero, as a forked child must."""
        for line in self._lines.values():
            line.calls = line.checked = 0
        self._path = ledger.new_path(self.folder)
        self._lock = threading.RLock()
        self._findings: dict[tuple[_Key, str], Finding] = {}
        #: Faults of a backward pass, which count only once the script runs one.
        self._held: dict[tuple[_Key, str], Finding] = {}
        self._passed: Counter[str] = Counter()
        self._unchecked: Counter[str] = Counter()
        self._unchecked_gradients: Counter[str] = Counter()
        self._kernels: Counter[str] = Counter()
        self._next_save = 0.0
        self.resume()

    def resume(self) -> None:
        """Leaves the kernels' runs until now to another page."""
        self._kernels_seen = _kernel_runs()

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
        form = pattern_of(arguments)
        pattern = line.pattern((form, *options, pattern_of(options.values())) if options else form)

        thread.is_busy = True
        try:
            call, seconds = None, 0.0
            if self._sampler.wants(pattern):
                call, seconds = self._snapshot(op, arguments, options, site)
            try:
                result = ours(*arguments, **options)
            except StockOnly:
                if call:
                    self._sampler.charge(pattern, seconds)
                raise
            except (IndexError, TypeError, ValueError) as error:
                if not _goes_to_stock(error, arguments, options):
                    line.calls += 1
                    # A refused call has written nothing, so its inputs can still be copied.
                    pattern = line.pattern((form, type(error)))
                    if self._sampler.wants(pattern) or call:
                        call = call or self._snapshot(op, arguments, options, site)[0]
                        self._check(call, key, pattern, seconds, error)
                raise
            line.calls += 1
            if call:
                self._check(call, key, pattern, seconds, result)
        finally:
            thread.is_busy = False
        if op.name == "getitem":
            base, before = self._origin(arguments[0], site)
            thread.last_read = site, weakref.ref(result), weakref.ref(base), (*before, arguments[1])
        return result

    def pass_on(self, reason: str) -> None:
        """Counts a call that no op of ours answers at once."""
        if not self._thread.is_busy:
            self._passed[reason] += 1

    def release_gradient_findings(self) -> None:
        if self._held:
            with self._lock:
                for name, finding in self._held.items():
                    first = self._findings.setdefault(name, finding)
                    if first is not finding:
                        first.count += finding.count
                self._held.clear()
                self._write()

    def pages(self) -> list[ledger.Page]:
        """This process's, which does not depend on the disk, and those of the others."""
        self._count_kernels()
        self._path.unlink(missing_ok=True)
        return [self._page(), *ledger.read(self.folder)]

    def save(self) -> None:
        self._count_kernels()
        self._write()

    def _origin(self, x: Any, site: lines.Site) -> tuple[Any, tuple[Any, ...]]:
        """For the ``y[0]`` of ``y[0][1] = v``, y and the index. For any other x, x itself."""
        read = self._thread.last_read
        if read and read[1]() is x and read[0] == site and (base := read[2]()) is not None:
            return base, read[3]
        return x, ()

    def _snapshot(
        self, op: Op, arguments: tuple[Any, ...], options: dict[str, Any], site: lines.Site
    ) -> tuple[Call | Unchecked, float]:
        started = time.monotonic()
        call: Call | Unchecked
        try:
            subscripts: tuple[Any, ...] = ()
            if snapshot.writes(op) and arguments:
                base, before = self._origin(arguments[0], site)
                if before and (base.size <= _SMALL_BASE or _needs_gradient(base, *arguments)):
                    arguments, subscripts = (base, *arguments[1:]), before
            call = snapshot.take(op, arguments, options, list(subscripts))
        except Unchecked as reason:
            call = Unchecked(str(reason))  # without the traceback, which holds the tensors
        except (MemoryError, RuntimeError, TypeError, ValueError) as error:
            call = Unchecked(f"{type(error).__name__} while the inputs were copied")
        return call, time.monotonic() - started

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
        with self._lock:
            is_news = False
            if verdict.unchecked:
                self._unchecked[verdict.unchecked] += 1
            else:
                assert isinstance(call, Call)
                self._lines[key].checked += 1
                if why := verdict.unchecked_gradient or _base_left_out(call):
                    self._unchecked_gradients[why] += 1
                is_news = self._note(call, key, verdict)
            if verdict.kind == HANG:
                pattern.owed = 0
            if is_news or time.monotonic() >= self._next_save:
                self.save()
        self._sampler.charge(pattern, spent + time.monotonic() - started)

    def _note(self, call: Call, key: _Key, verdict: Verdict) -> bool:
        """Whether it is a fault of a new kind on this line."""
        if not verdict.kind:
            return False
        findings = self._held if verdict.in_backward else self._findings
        if first := findings.get((key, verdict.kind)):
            first.count += 1
            return False
        spelling = Spelling(call)
        findings[key, verdict.kind] = Finding(
            *lines.frames(key[0]),
            op=call.op,
            kind=verdict.kind,
            detail=verdict.detail,
            call=spelling.line(),
            inputs=spelling.inputs(),
            first_difference=verdict.first_difference,
            reproduction=spelling.script(verdict.in_backward),
        )
        return True

    def _count_kernels(self) -> None:
        with self._lock:
            runs, seen = _kernel_runs(), self._kernels_seen
            for name, count in runs.items():  # which start again at a reset of the patch's report
                self._kernels[name] += count - seen[name] if count >= seen[name] else count
            self._kernels_seen = runs

    def _page(self) -> ledger.Page:
        with self._lock:
            gradients = self._unchecked_gradients.copy()
            for finding in self._held.values():
                gradients["stock's is faulty, but no backward pass followed"] += finding.count
            return ledger.Page(
                process=f"{_RUN}-{os.getpid()}",
                paddle_version=paddle.__version__,
                lines=[
                    [*site, op, line.calls, line.checked]
                    for (site, op), line in self._lines.copy().items()
                    if line.calls
                ],
                findings=list(map(dataclasses.asdict, self._findings.values())),
                passed=dict(self._passed),
                unchecked=dict(self._unchecked),
                unchecked_gradients=dict(gradients),
                unchecked_kernels=dict(self._kernels),
            )

    def _write(self) -> None:
        with self._lock:
            started = time.monotonic()
            try:
                ledger.write(self._page(), self._path)
            except FileNotFoundError:
                pass  # this process has outlived the audit
            except OSError as error:
                print(f"paddle-safeops: the audit will be incomplete: {error}", file=sys.stderr)
            self._next_save = started + 10 * (time.monotonic() - started)


def _kernel_runs() -> Counter[str]:
    served, passed = kernel_table.calls(reset=False)
    return served + passed


def _goes_to_stock(error: Exception, arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    return not isinstance(error, IndexError) and bool(refusal_reason(error, arguments, options))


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
