"""Runs random programs of views and writes in every way, and prints how each has ended.

Usage: alias_runs.py FIRST_SEED COUNT WAY... A crash ends only this process.
"""

import gc
import json
import os
import sys
import tempfile
import warnings
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from pathlib import Path

import numpy as np
import paddle
from paddle.static import InputSpec

import paddle_safeops as so
from patch.graphs.alias_programs import REQUESTS, SHAPE, Program
from support.static import model_files, predictor_for, run_predictor

EXPORTS = "loaded", "predictor", "patched_predictor", "onnx"


def ramp(number):
    return (np.arange(np.prod(SHAPE), dtype="float32").reshape(SHAPE) * (number + 1)) % 7


def require_equal(got, due, what):
    got = np.asarray(got)
    assert got.shape == due.shape, f"{what} has shape {got.shape}, due {due.shape}"
    np.testing.assert_allclose(got, due, rtol=1e-5, err_msg=what)


def require_results(results, due):
    assert len(results) == len(due), f"{len(results)} results, due {len(due)}"
    for number, pair in enumerate(zip(results, due)):
        require_equal(*pair, f"result {number}")


def check_values(program, function):
    """Also what the program leaves in its input."""
    for number, (i, n) in enumerate(REQUESTS):
        array, x = ramp(number), paddle.to_tensor(ramp(number))
        due = program.in_numpy(array, i, n)
        results = function(x, paddle.to_tensor(i), paddle.to_tensor(n))
        require_results([y.numpy() for y in (*results, x)], [*due, array])


def gradient(function, number):
    leaf = paddle.to_tensor(ramp(number), stop_gradient=False)
    x = leaf * 1
    loss = function(x, *map(paddle.to_tensor, REQUESTS[number]))[-1]
    (loss.sum() + (x * 3).sum()).backward()
    return leaf.grad.numpy()


def check_gradients(forward, function):
    for number in range(len(REQUESTS)):
        try:
            due = gradient(forward, number)
        except (RuntimeError, ValueError):  # eager mode refuses the program
            return
        require_equal(gradient(function, number), due, "the gradient")


def served(way, prefix):
    if way == "loaded":
        model = paddle.jit.load(str(prefix))
        return lambda inputs: [y.numpy() for y in model(*map(paddle.to_tensor, inputs))]
    if way == "onnx":
        import onnxruntime
        import paddle2onnx

        model = paddle2onnx.export(*model_files(prefix), opset_version=17, optimize_tool="None")
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(model, settings)
        return lambda inputs: session.run(None, dict(zip("xin", inputs)))
    predictor = predictor_for(prefix, onednn=None if way == "patched_predictor" else False)
    return lambda inputs: run_predictor(predictor, inputs)


def check_export(program, way, prefix):
    if way != "patched_predictor":
        so.unpatch()
    try:
        serve = served(way, prefix)
        for number, (i, n) in enumerate(REQUESTS):
            due = program.in_numpy(ramp(number), i, n)
            require_results(serve([ramp(number), np.array(i), np.array(n)]), due)
    finally:
        so.patch()


def check_static(program, folder, is_saved):
    """Python's own branches and loops are unrolled, so each request has a graph of its own."""
    paddle.enable_static()
    try:
        for number, (i, n) in enumerate(REQUESTS):
            graph, executor = paddle.static.Program(), paddle.static.Executor()
            with paddle.static.program_guard(graph):
                x = paddle.static.data("x", SHAPE)
                results = list(program.in_paddle(folder)(x, i, Count(n)))
            if is_saved:
                prefix = str(folder / "static")
                paddle.static.save_inference_model(prefix, [x], results, executor, program=graph)
                graph, _, results = paddle.static.load_inference_model(prefix, executor)
            got = executor.run(graph, {"x": ramp(number)}, results)
            require_results(got, program.in_numpy(ramp(number), i, n))
    finally:
        paddle.disable_static()


class Count(int):
    def __radd__(self, other):
        return paddle.full([], other + int(self), "int64")


def check(seed, program, way, folder):
    if way.startswith("static"):
        return check_static(program, folder, way == "static_saved")
    forward, prefix = program.in_paddle(folder), folder / f"model_{seed}"
    if way in EXPORTS:
        if not os.path.exists(model_files(prefix)[0]):
            shape = [None, *SHAPE[1:]] if seed % 2 and "unbind" not in program.source() else SHAPE
            specs = [InputSpec(shape, name="x"), *(InputSpec([], "int64", name) for name in "in")]
            paddle.jit.save(paddle.jit.to_static(forward, specs, full_graph=True), str(prefix))
        return check_export(program, way, prefix)
    mode, _, gradients = way.partition("_")
    function = paddle.jit.to_static(forward, full_graph=mode == "full")
    if gradients:
        return check_gradients(forward, function)
    return check_values(program, forward if mode == "eager" else function)


def kind_of(error):
    if type(error) is AssertionError and "In transformed code" not in str(error):
        return "wrong"
    if isinstance(error, NotImplementedError) and "aliases_" in str(error):
        return "refused"
    return "failed"


def main(first, count, *ways):
    warnings.simplefilter("ignore")
    os.environ["MIN_GRAPH_SIZE"] = "0"  # or the bytecode tracer runs small graphs eagerly
    so.patch()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(int(first), int(first) + int(count)):
            for way in ways:
                try:
                    check(seed, Program(seed), way, Path(folder))
                    outcome = "right", ""
                except Exception as error:
                    outcome = kind_of(error), f"{type(error).__name__}: {error}"
                print("\noutcome", json.dumps([seed, way, *outcome]), flush=True)
    gc.collect()  # since a broken graph shows only as it is freed


if __name__ == "__main__":
    main(*sys.argv[1:])
