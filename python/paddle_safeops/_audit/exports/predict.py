"""Runs an export once in the Predictor, in a process of its own, since stock may crash or hang."""

from __future__ import annotations

import multiprocessing
import os
import resource
import signal
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle

from ..._patch import patch, patch_report, unpatch
from ..calls import Array, as_numbers
from ..checking.comparison import Values, summary


class Prediction(NamedTuple):
    outputs: list[Values] | None = None
    #: What happened instead: "unreadable", "bad inputs", "raised", "crashed" or "hung".
    failure: str | None = None
    detail: str = ""
    #: Runs of our kernels, and the time of it all.
    kernels: dict[str, int] | None = None
    seconds: float = 0


def predict(graph: Path, inputs: dict[str, Array], is_patched: bool, seconds: int) -> Prediction:
    """``seconds`` is the limit on processor time, or 0 for none."""
    context = multiprocessing.get_context("fork")  # the Predictor stays on the CPU
    receiver, sender = context.Pipe(duplex=False)
    arguments = graph, inputs, is_patched, seconds, sender
    child = context.Process(target=_in_child, args=arguments, daemon=True)
    child.start()
    sender.close()
    try:
        prediction: Prediction = receiver.recv()
        return prediction
    except EOFError:
        child.join()
        status = child.exitcode or 0
        if status == -signal.SIGPROF:
            return Prediction(failure="hung", detail=f"no result after {seconds} seconds")
        cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        return Prediction(failure="crashed", detail=cause)
    finally:
        child.kill()
        child.join()


def _in_child(
    graph: Path, inputs: dict[str, Array], is_patched: bool, seconds: int, sender: Connection
) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(nowhere, stream)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    paddle.disable_signal_handler()
    signal.setitimer(signal.ITIMER_PROF, seconds)
    if is_patched:
        patch()
    else:
        unpatch()
    paddle.seed(0)
    prediction = _predict(graph, inputs)
    sender.send(prediction._replace(kernels=patch_report().kernels, seconds=time.process_time()))


def _predict(graph: Path, inputs: dict[str, Array]) -> Prediction:
    parameters = graph.with_suffix(".pdiparams")
    # A model without parameters has no such file. Only the older format minds being given its name.
    is_named = parameters.exists() or graph.suffix == ".json"
    try:
        config = paddle.inference.Config(str(graph), str(parameters) * is_named)
        config.disable_glog_info()
        predictor = paddle.inference.create_predictor(config)
    except Exception as error:
        return Prediction(failure="unreadable", detail=summary(error))
    names = predictor.get_input_names()
    if list(inputs) == [f"arr_{n}" for n in range(len(names))]:  # as np.savez names them
        inputs = dict(zip(names, inputs.values()))
    if set(inputs) != set(names):
        detail = f"the model takes {names}, and the file holds {list(inputs)}"
        return Prediction(failure="bad inputs", detail=detail)
    try:
        for name in names:
            predictor.get_input_handle(name).copy_from_cpu(np.require(inputs[name], None, "C"))
        predictor.run()
        handles = map(predictor.get_output_handle, predictor.get_output_names())
        return Prediction(list(map(_values, handles)))
    except Exception as error:
        return Prediction(failure="raised", detail=summary(error))


def _values(handle: Any) -> Values:
    elements = handle.copy_to_cpu()
    dtype = "bfloat16" if elements.dtype == "uint16" else elements.dtype.name
    return Values(as_numbers(elements, dtype), dtype)
