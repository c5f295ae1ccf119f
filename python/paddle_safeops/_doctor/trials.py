"""Runs each probe in a process of its own, since stock may crash, hang or corrupt its memory."""

from __future__ import annotations

import multiprocessing
import os
import resource
import signal
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import paddle

import paddle_safeops

from .._runtime.errors import KernelUnavailableError, UnsupportedDeviceError
from .probes import Probe, Stock

SECONDS = 15
_SECONDS_PER_GIBIBYTE = 30
_MAX_CHILDREN = 8
_SPARE_BYTES = 512 << 20


@dataclass(frozen=True)
class Trial:
    probe: Probe
    #: stock or ours
    side: str
    device: str


@dataclass(frozen=True)
class Outcome:
    #: right, wrong, refused, crashed, hung or skipped
    status: str
    detail: str


def run_all(trials: list[Trial]) -> dict[Trial, Outcome]:
    small = [trial for trial in trials if not trial.probe.gibibytes]
    large = [trial for trial in trials if trial.probe.gibibytes]
    # At least two, so that a hang does not hold up the rest.
    return _run(small, min(len(os.sched_getaffinity(0)) + 1, _MAX_CHILDREN)) | _run(large, 1)


def _run(trials: list[Trial], at_once: int) -> dict[Trial, Outcome]:
    waiting, outcomes = trials[::-1], {}
    running: dict[Any, tuple[Trial, Any]] = {}
    while waiting or running:
        while waiting and len(running) < at_once:
            trial = waiting.pop()
            # A fork saves importing Paddle again, but cannot use a device's driver.
            context: Any = multiprocessing.get_context("fork" if trial.device == "cpu" else "spawn")
            receiver, sender = context.Pipe(duplex=False)
            child = context.Process(target=_in_child, args=(trial, sender), daemon=True)
            child.start()
            sender.close()
            running[receiver] = trial, child
        ready: list[Any] = wait(running)
        for receiver in ready:
            trial, child = running.pop(receiver)
            outcomes[trial] = _collect(receiver, child)
    return outcomes


def _collect(receiver: Connection, child: Any) -> Outcome:
    try:
        outcome: Outcome = receiver.recv()
        return outcome
    except EOFError:
        child.join()
        if child.exitcode == -signal.SIGALRM:
            return Outcome("hung", "stopped at the time limit")
        if child.exitcode < 0:
            return Outcome("crashed", signal.Signals(-child.exitcode).name)
        return Outcome("crashed", f"exit status {child.exitcode}")
    finally:
        receiver.close()
        child.kill()
        child.join()


def _in_child(trial: Trial, sender: Connection) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(nowhere, stream)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    paddle.disable_signal_handler()
    # The default action ends the process even inside a kernel, and even if the doctor is gone.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(SECONDS + _SECONDS_PER_GIBIBYTE * trial.probe.gibibytes)
    paddle_safeops.unpatch()  # in case the doctor was started from a patched script
    if (trial.side, trial.device, trial.probe.gibibytes) == ("stock", "cpu", 0):
        _limit_memory()
    sender.send(_attempt(trial))


def _limit_memory() -> None:
    """Stock's roi_align allocates while it hangs, and would fill the machine's memory."""
    pages = int(Path("/proc/self/statm").read_text().split()[5])  # data and stack
    limit = pages * resource.getpagesize() + _SPARE_BYTES
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def _attempt(trial: Trial) -> Outcome:
    try:
        paddle.set_device(trial.device)
        paddle.to_tensor([0]).numpy()
    except Exception as error:
        return Outcome("skipped", f"the device does not work: {_summary(error)}")
    expected = trial.probe.expected
    try:
        got = _plain(trial.probe.run(paddle_safeops if trial.side == "ours" else Stock))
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
