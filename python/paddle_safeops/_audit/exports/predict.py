"""Sends requests to one Predictor, in a process of its own, since stock may crash or hang."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import re
import resource
import signal
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle

from ..._patch import patch, unpatch
from ..._patch.report import patch_report
from ..calls import as_numbers
from ..checking.comparison import Values, summary
from .files import ModelFiles
from .samples import Request
from .traces import Step, record

#: Paddle has no list of the passes that it runs on a .json graph, but it logs them.
_LOGGED_PASS = re.compile(r"Running P?IR pass \[(\w+)\]")

_Send = Callable[[tuple[str, Any]], None]


class Setup(NamedTuple):
    """By default, stock's default Predictor."""

    is_patched: bool = False
    #: Without oneDNN, and without any pass that a graph can run without.
    is_bare: bool = False
    deleted_passes: tuple[str, ...] = ()
    #: Whether to record the ops of the last request.
    is_traced: bool = False


@dataclass
class Run:
    #: For each request up to the one that failed.
    outputs: list[list[Values]] = field(default_factory=list)
    is_loaded: bool = False
    #: "raised", "crashed" or "hung".
    failure: str | None = None
    detail: str = ""
    passes: list[str] = field(default_factory=list)
    trace: list[Step] = field(default_factory=list)
    #: Runs of our kernels, and the processor time of it all.
    kernels: dict[str, int] = field(default_factory=dict)
    seconds: float = 0


def predict(model: ModelFiles, requests: list[Request], setup: Setup, seconds: int) -> Run:
    """``seconds`` is the limit on processor time."""
    context = multiprocessing.get_context("fork")  # the Predictor stays on the CPU
    receiver, sender = context.Pipe(duplex=False)
    run = Run()
    with tempfile.TemporaryDirectory(prefix="paddle-safeops-audit-") as folder, receiver:
        log = Path(folder, "log")
        log.touch()
        arguments = model, requests, setup, seconds, log, sender.send
        child = context.Process(target=_in_child, args=arguments, daemon=True)
        child.start()
        sender.close()
        try:
            # Piece by piece, so that a crash leaves what came before it.
            with contextlib.suppress(EOFError, OSError):
                while True:
                    name, value = receiver.recv()
                    held = getattr(run, name)
                    held.append(value) if isinstance(held, list) else setattr(run, name, value)
            child.join()
        finally:
            child.kill()
            child.join()
        run.passes = [*dict.fromkeys(_LOGGED_PASS.findall(log.read_text(errors="replace")))]
    if child.exitcode == -signal.SIGPROF:
        run.failure, run.detail = "hung", f"no result after {seconds} seconds"
    elif not run.failure and (len(run.outputs) < len(requests) or not run.is_loaded):
        status = child.exitcode or 0
        run.failure = "crashed"
        run.detail = signal.Signals(-status).name if status < 0 else f"exit status {status}"
    return run


def _in_child(
    model: ModelFiles, requests: list[Request], setup: Setup, seconds: int, log: Path, send: _Send
) -> None:
    descriptor = os.open(log, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    paddle.disable_signal_handler()
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    if setup.is_patched:
        patch()
    else:
        unpatch()
    patch_report(reset=True)
    paddle.seed(0)
    try:
        predictor = paddle.inference.create_predictor(_config(model, setup, log.parent))
        send(("is_loaded", True))
        for number, request in enumerate(requests, 1):
            if setup.is_traced and number == len(requests):
                record(predictor, lambda step: send(("trace", step)))
            send(("outputs", _answer(predictor, request)))
    except Exception as error:
        send(("failure", "raised"))
        send(("detail", summary(error)))
    send(("kernels", patch_report().kernels))
    send(("seconds", time.process_time()))


def _config(model: ModelFiles, setup: Setup, folder: Path) -> Any:
    # Through links, since Paddle tells the formats apart by a suffix in lower case.
    graph = folder / ("model.json" if model.is_json else "model.pdmodel")
    graph.symlink_to(model.graph.resolve())
    parameters = graph.with_suffix(".pdiparams")
    if model.parameters:
        parameters.symlink_to(model.parameters.resolve())
    # A model without parameters has no such file. Only the older format minds being given its name.
    config = paddle.inference.Config(
        str(graph), str(parameters) if model.parameters or model.is_json else ""
    )
    if setup.is_bare:
        config.disable_mkldnn()
        config.switch_ir_optim(False)
        if model.is_json:  # where that switch leaves the passes on that fold and overwrite
            config.set_optimization_level(0)
            config.delete_pass("inplace_pass")
    for name in setup.deleted_passes:
        config.delete_pass(name)
    return config


def _answer(predictor: Any, request: Request) -> list[Values]:
    for name, array in request.items():
        predictor.get_input_handle(name).copy_from_cpu(np.require(array, None, "C"))
    predictor.run()
    arrays = [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]
    dtypes = ["bfloat16" if array.dtype == "uint16" else array.dtype.name for array in arrays]
    return [Values(as_numbers(array, dtype), dtype) for array, dtype in zip(arrays, dtypes)]
