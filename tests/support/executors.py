"""Runs a function of stock ops on NumPy arrays, in each of the ways that Paddle calls a kernel."""

import contextlib

import numpy as np
import paddle


def _listed(results):
    return list(results) if isinstance(results, (list, tuple)) else [results]


def eagerly(function, arrays, upstream=None):
    """The results, or with `upstream` the gradients of the float inputs."""
    inputs = [
        paddle.to_tensor(a, stop_gradient=upstream is None or a.dtype.kind != "f") for a in arrays
    ]
    results = function(*inputs)
    if upstream is not None:
        wanted = [x for x in inputs if not x.stop_gradient]
        results = paddle.grad(results, wanted, paddle.to_tensor(upstream))
    return [np.array(x.numpy()) for x in _listed(results)]


@contextlib.contextmanager
def static_mode():
    device = paddle.get_device()
    paddle.enable_static()
    paddle.set_device(device)  # which Paddle has just forgotten
    try:
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            yield
    finally:
        paddle.disable_static()


def in_a_graph(function, arrays, upstream=None):
    """The same. Sizes are unknown to the graph, so that shape inference leaves them to kernels."""
    with static_mode():
        feed = {f"x{i}": array for i, array in enumerate(arrays)}
        inputs = [
            paddle.static.data(
                name, [-1] * a.ndim if a.dtype.kind == "f" else a.shape, a.dtype.name
            )
            for name, a in feed.items()
        ]
        wanted = [x for x, a in zip(inputs, arrays) if upstream is not None and a.dtype.kind == "f"]
        for x in wanted:
            x.stop_gradient = False
        results = function(*inputs)
        if upstream is not None:
            feed["upstream"] = upstream
            weights = paddle.static.data("upstream", results.shape, upstream.dtype.name)
            results = paddle.static.gradients([results], wanted, [weights])
        fetched = paddle.static.Executor().run(
            feed=feed, fetch_list=_listed(results), scope=paddle.static.Scope(), return_numpy=False
        )
        return [np.array(x) for x in fetched]


def with_known_sizes(execute):
    """For ops whose shape inference refuses unknown ones."""

    def run(function, arrays, upstream=None):
        def shaped(*inputs):
            pairs = zip(inputs, arrays)
            return function(*(x.reshape(a.shape) if a.size else x for x, a in pairs))

        return execute(shaped, arrays, upstream)

    return run


EXECUTORS = {"eager": eagerly, "graph": in_a_graph}
