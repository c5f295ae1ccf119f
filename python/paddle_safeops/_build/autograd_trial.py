"""Uses everything that glue/autograd/paddle_abi.h declares. autograd_check.py runs it as a script."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

import paddle


def require(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise SystemExit(f"{what} is {actual}, not {expected}")


def try_node(ops: Any) -> None:
    w = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
    with paddle.no_grad():
        require("stop_gradient under no_grad", ops.getitem(w, 0).stop_gradient, True)
    require("stop_gradient of a constant", ops.getitem(w.detach(), 0).stop_gradient, True)

    # Two edges, a history that is replaced, a view that follows it, and a hook.
    y = w * 1
    tail = ops.getitem(y, slice(1, None))
    ops.setitem(y, 1, ops.getitem(w, 0) * 2)
    tail.register_hook(lambda grad: 5 * grad)
    tail.sum().backward()
    require("a gradient", w.grad.tolist(), [10, 0, 5])

    buffer = ops.setitem(paddle.zeros([3]), ..., w)
    require("stop_gradient after a write", buffer.stop_gradient, False)

    # Looking for freed nodes, among stock's.
    ops.setitem(ops.getitem(buffer := paddle.zeros([3]), slice(None)), ..., w * 1)
    ops.forget_spent_histories()
    require("stop_gradient before the backward pass", buffer.stop_gradient, False)
    buffer.sum().backward()
    ops.forget_spent_histories()
    require("stop_gradient after the backward pass", buffer.stop_gradient, True)

    # The second slice adds to the gradient of the first, and gives the engine none.
    first, second = (ops.getitem(w, position) for position in (0, 2))
    engine, stock = paddle.base.core.eager, paddle.base.core.eager.run_backward
    engine.run_backward = ops.running_backward("run_backward", stock)
    (first + 2 * second).backward()
    engine.run_backward = stock
    require("a sum of gradients", w.grad.tolist(), [12, 1, 8])

    # paddle.grad copies the nodes.
    (slope,) = paddle.grad((ops.getitem(w, slice(2)) ** 3).sum(), w, create_graph=True)
    require("a second derivative", paddle.grad(slope.sum(), w)[0].tolist(), [6, 12, 0])


def main(library: str) -> None:
    paddle.set_device("cpu")
    paddle.disable_signal_handler()
    spec = importlib.util.spec_from_file_location("safeops", library)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    ops = module._eager
    ops.connect(None, None)  # nothing here needs our exceptions or an unusual index
    print("started", flush=True)
    ops.check_autograd_abi()
    ops.define_eager_ops(ops)
    try_node(ops)
    print("passed")


if __name__ == "__main__":
    main(sys.argv[1])
