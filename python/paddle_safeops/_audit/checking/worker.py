"""The worker: a server that has imported Paddle once, and forks a checker for each connection.

A checker serves calls until stock goes wrong in it. Its parent only waits, to tell how it ended.
"""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import paddle

from ..._native.library import load
from ..calls import OURS, STOCK, Call, Unchecked, Verdict
from . import trial
from .comparison import summary

#: Stock may take this many times as long as our op before it counts as hanging.
_SLOWDOWN = 100
#: The limit is on processor time, so that a busy machine causes no finding. A deadlock uses none.
_WALL_CLOCK_FACTOR = 10


def main() -> None:
    """The socket is the standard input."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    paddle.disable_signal_handler()
    with contextlib.suppress(OSError):  # if memory runs out, the script must not be the one to go
        Path("/proc/self/oom_score_adj").write_text("1000")
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for timer in signal.SIGALRM, signal.SIGPROF:
        signal.signal(timer, signal.SIG_DFL)  # which ends the process even inside a kernel
    load()
    channel = socket.socket(fileno=0)
    channel.setblocking(True)
    if channel.type == socket.SOCK_SEQPACKET:
        _serve(channel)
    else:
        _check_calls(channel)


def _serve(server: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (request := socket.recv_fds(server, 1, 1))[0]:
        (uses_gpu,), (descriptor,) = request[:2]
        with socket.socket(fileno=descriptor) as connection:
            connection.setblocking(True)
            _fork(_supervise, connection, uses_gpu)


def _fork(function: Callable[..., None], *arguments: Any) -> int:
    if child := os.fork():
        return child
    try:
        function(*arguments)
        os._exit(0)
    finally:
        os._exit(1)


def _supervise(connection: socket.socket, uses_gpu: bool) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(connection.fileno(), 0)
    checker = _fork(_start_afresh) if uses_gpu else _fork(_check_calls, connection)
    _send(connection, status=os.waitstatus_to_exitcode(os.waitpid(checker, 0)[1]))


def _start_afresh() -> None:
    """A fork cannot use the driver that its parent has opened."""
    command = Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1]
    os.execv(sys.executable, command)


def _check_calls(connection: socket.socket) -> None:
    requests = connection.makefile("rb")
    _send(connection, ready=True)
    while size := int.from_bytes(requests.read(8), "little"):
        verdict = _check(connection, *pickle.loads(requests.read(size)))
        _send(connection, verdict=verdict, is_spent=_has_lost_its_gpu())


def _has_lost_its_gpu() -> bool:
    """A kernel's error stays with the process, and would leave every later call unchecked."""
    try:
        if paddle.get_device().startswith("gpu"):
            paddle.device.synchronize()
    except Exception:
        return True
    return False


def _check(connection: socket.socket, call: Call, is_padded: bool, hang_seconds: float) -> Verdict:
    started = limit = 0.0

    def begin(step: str) -> None:
        nonlocal limit
        if step == STOCK and not limit:
            limit = hang_seconds + _SLOWDOWN * (time.process_time() - started)
        _send(connection, step=step)
        _set_timers(_SLOWDOWN * hang_seconds if step == OURS else limit)

    try:
        # A GPU's context takes seconds to make, which must not count as the time of our op.
        paddle.to_tensor([0], place=call.device)
        started = time.process_time()
        return trial.judge(call, begin, is_padded)
    except Unchecked as reason:
        return Verdict(unchecked=str(reason))
    except Exception as error:
        return Verdict(unchecked=f"{summary(error).partition(':')[0]} in the worker process")
    finally:
        _set_timers(0)


def _set_timers(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, _WALL_CLOCK_FACTOR * seconds)


def _send(connection: socket.socket, **message: Any) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")
