"""Runs probes in child processes, since stock may crash, hang or corrupt its memory.

On the CPU each trial gets a fork. A fork cannot use a device's driver, and a fresh process takes
seconds, so on other devices a child goes on until a trial fails. That failure counts only if the
trial was the child's first. Otherwise an earlier one may be to blame, and a new child starts there.
"""

from __future__ import annotations

import multiprocessing
import os
import resource
import signal
from collections import defaultdict
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import paddle

import paddle_safeops

from .. import _patch
from .._errors import KernelUnavailableError, UnsupportedDeviceError
from .probes import Probe, Stock

SECONDS = 15
_SECONDS_PER_GIBIBYTE = 30
#: A driver may have to compile Paddle's kernels for the card first.
_START_SECONDS = 300
_MAX_CHILDREN = 8
_SPARE_BYTES = 512 << 20
#: What a child says before and after its first use of the device, which Paddle may not survive.
_OPENING, _OPEN = "opening", "open"


@dataclass(frozen=True)
class Trial:
    probe: Probe
    #: stock, ours, or patched: stock's spelling, with the probe's family patched
    side: str
    device: str


@dataclass(frozen=True)
class Outcome:
    #: right, wrong, refused, crashed, hung or skipped
    status: str
    detail: str

    @property
    def is_fault(self) -> bool:
        return self.status not in ("right", "skipped")


def run_all(trials: list[Trial]) -> dict[Trial, Outcome]:
    small = [trial for trial in trials if not trial.probe.gibibytes]
    large = [[trial] for trial in trials if trial.probe.gibibytes]
    # At least two, so that a hang does not hold up the rest.
    at_once = min(len(os.sched_getaffinity(0)) + 1, _MAX_CHILDREN)
    return _run(_batches(small, at_once), at_once) | _run(large, 1)


def _batches(trials: list[Trial], at_once: int) -> list[list[Trial]]:
    """The sides never share a process. Stock's many failures are spread over several."""
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.device, trial.side].append(trial)
    batches = []
    for (device, side), group in groups.items():
        size = 1 if device == "cpu" else -(-len(group) // (at_once if side == "stock" else 1))
        batches += [group[start : start + size] for start in range(0, len(group), size)]
    return batches


def _run(batches: list[list[Trial]], at_once: int) -> dict[Trial, Outcome]:
    waiting = batches[::-1]
    outcomes: dict[Trial, Outcome] = {}
    running: dict[Any, _Child] = {}
    while waiting or running:
        while waiting and len(running) < at_once:
            child = _Child(waiting.pop())
            running[child.receiver] = child
        for receiver in wait(running):
            child = running[receiver]
            if not child.receive():
                running.pop(receiver).end()
                outcomes.update(zip(child.batch, child.outcomes))
                if rest := child.batch[len(child.outcomes) :]:
                    waiting.append(rest)
    return outcomes


class _Child:
    def __init__(self, batch: list[Trial]) -> None:
        self.batch = batch
        #: Those that count, from the start of the batch.
        self.outcomes: list[Outcome] = []
        self._is_opening = False
        context: Any = multiprocessing.get_context("fork" if batch[0].device == "cpu" else "spawn")
        self.receiver, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_in_child, args=(batch, sender), daemon=True)
        self._process.start()
        sender.close()

    def receive(self) -> bool:
        """Takes the next message, and says whether another will follow."""
        try:
            outcome: Outcome | str = self.receiver.recv()
        except EOFError:
            outcome = self._death()
        if isinstance(outcome, str):
            self._is_opening = outcome == _OPENING
            return True
        if self._is_opening:  # no probe has run, so none is to blame
            reason = f"the device does not work: {outcome.detail}"
            self.outcomes = [Outcome("skipped", reason)] * len(self.batch)
            return False
        if not (outcome.is_fault and self.outcomes):
            self.outcomes.append(outcome)
        return not outcome.is_fault and len(self.outcomes) < len(self.batch)

    def end(self) -> None:
        self.receiver.close()
        self._process.kill()
        self._process.join()

    def _death(self) -> Outcome:
        self._process.join()
        status = self._process.exitcode
        if status == -signal.SIGALRM:
            return Outcome("hung", "stopped at the time limit")
        cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        return Outcome("crashed", cause)


def _in_child(batch: list[Trial], sender: Connection) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(nowhere, stream)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    paddle.disable_signal_handler()
    # The default action ends the process even inside a kernel, and even if the doctor is gone.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_START_SECONDS)
    _patch.unpatch()  # in case the doctor was started from a patched script
    sender.send(_OPENING)
    if error := _device_error(batch[0].device):
        return sender.send(Outcome("refused", error))
    sender.send(_OPEN)
    for trial in batch:
        signal.alarm(SECONDS + _SECONDS_PER_GIBIBYTE * trial.probe.gibibytes)
        if trial.side != "ours" and trial.device == "cpu" and not trial.probe.gibibytes:
            _limit_memory()
        outcome = _attempt(trial)
        # A kernel's error may come late and then stays, so it would pass for every later refusal.
        if trial.device != "cpu" and (error := _device_error(trial.device)):
            outcome = Outcome("crashed", f"the device is lost: {error}")
        sender.send(outcome)
        if outcome.is_fault:
            return


def _device_error(device: str) -> str | None:
    try:
        paddle.set_device(device)
        if device.startswith("gpu"):
            paddle.device.synchronize(device)
        paddle.to_tensor([0]).numpy()
    except Exception as error:
        return _summary(error)
    return None


def _limit_memory() -> None:
    """Stock's roi_align allocates while it hangs, and would fill the machine's memory."""
    pages = int(Path("/proc/self/statm").read_text().split()[5])  # data and stack
    limit = pages * resource.getpagesize() + _SPARE_BYTES
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def _attempt(trial: Trial) -> Outcome:
    expected = trial.probe.expected
    if trial.side == "patched":
        _patch.add([trial.probe.family])
    try:
        got = _plain(trial.probe.run(paddle_safeops if trial.side == "ours" else Stock()))
    except Exception as error:
        if isinstance(error, MemoryError) and trial.probe.gibibytes:
            return Outcome("skipped", "out of memory")
        if isinstance(error, (KernelUnavailableError, UnsupportedDeviceError)):
            return Outcome("skipped", "no kernels for this device")
        # Stock's exception classes vary, so that it refuses is enough.
        right = isinstance(expected, type) and (
            trial.side == "stock" or isinstance(error, expected)
        )
        return Outcome("right" if right else "refused", _summary(error))
    if isinstance(expected, type):
        return Outcome("wrong", "no error")
    return Outcome("right" if got == expected else "wrong", str(got)[:200])


def _plain(value: Any) -> Any:
    if isinstance(value, paddle.Tensor):
        return value.numpy().tolist()
    return [_plain(entry) for entry in value] if isinstance(value, (list, tuple)) else value


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
