"""Rewrites the table of docs/coverage.md, or with --print only prints it.

Each public op is called once in every way, and its row says what that call reached.
"""

from __future__ import annotations

import inspect
import itertools
import operator
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from string import digits
from typing import Any

import numpy as np
import paddle

import paddle_safeops as so
from paddle_safeops._native.library import native
from paddle_safeops._native.records import records
from paddle_safeops._patch import kernel_table
from records import RECORDS
from support.arguments import flattened
from support.processes import ROOT

#: Other versions lack some of stock's functions, or build them out of other kernels.
PADDLE = "3.3.1"
PAGE = ROOT / "docs/coverage.md"
TABLE = re.compile(r"(?<=<!-- coverage -->\n).*(?=<!-- end -->)", re.DOTALL)
GUARDS = re.compile(r"(?<=<!-- guards -->\n).*(?=<!-- end of guards -->)", re.DOTALL)
HEADINGS = "Op", "Eager", "Graph", "Kernel table", "CPU", "CUDA"

Function = Callable[..., Any]


def public_ops() -> list[str]:
    """By the module that defines them, which keeps related ones together."""
    modules = {name: inspect.unwrap(getattr(so, name)).__module__ for name in so.__all__}
    return sorted((name for name in modules if "._ops." in modules[name]), key=modules.__getitem__)


def sample(op: str) -> dict[str, Any]:
    """The arguments of the tests' sample call, in a form that stock takes too."""
    given = dict(RECORDS[op].example)
    if "output_size" in given:
        given["output_size"] = tuple(given["output_size"])
    if "src" in given:
        given["src"] = np.broadcast_to(given["src"], given["x"].shape)
    return given


def call(function: Function, op: str, to_tensor: Function) -> list[Any]:
    """Returns the results of the sample call, or the tensor that it wrote to."""

    def converted(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return type(value)(map(converted, value))
        return to_tensor(value) if isinstance(value, np.ndarray) else value

    given = {name: converted(value) for name, value in sample(op).items()}
    # Stock's arguments have the order of ours, but not always their names.
    parameters = inspect.signature(getattr(so, op)).parameters.values()
    names = [each.name for each in parameters if each.kind != each.KEYWORD_ONLY]
    leading = [given.pop(name) for name in itertools.takewhile(given.__contains__, names)]
    return flattened(function(*leading, **given)) or leading[:1]


def as_view(array: Any) -> Any:
    """The patch leaves in-place writes to a dense tensor to stock."""
    return so.getitem(paddle.to_tensor(np.stack([array, array], -1)), (..., 0))


def run_in_graph(function: Function, op: str) -> Any:
    """Builds a program that holds the call, runs it, and returns it."""
    feed: dict[str, Any] = {}

    def as_input(array: Any) -> Any:
        feed[name := f"input_{len(feed)}"] = np.ascontiguousarray(array)
        return paddle.static.data(name, array.shape, array.dtype.name).clone()

    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            results = call(function, op, as_input)
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(program, feed, results, scope=paddle.static.Scope(), return_numpy=False)
    finally:
        paddle.disable_static()
    return program


def stock_spelling(op: str, tensor_class: type) -> Function | None:
    """Looked up when it is needed, since the patch replaces some methods."""
    is_subscript = op in ("getitem", "setitem")
    owners: list[Any] = [operator] if is_subscript else [paddle.vision.ops, paddle, tensor_class]
    return next((getattr(owner, op) for owner in owners if hasattr(owner, op)), None)


def is_served_eagerly(op: str) -> bool:
    """Whether the patch takes stock's spelling."""
    with so.patch():
        so.patch_report(reset=True)
        if stock := stock_spelling(op, paddle.Tensor):
            call(stock, op, as_view)
    return bool(so.patch_report().served)


def registered_ops(op: str) -> list[str]:
    """Without the op that only brings a number or a list into the graph."""
    ops = run_in_graph(getattr(so, op), op).global_block().ops
    names = {x.name().partition(".")[2] if hasattr(x, "name") else x.type for x in ops}
    ours = (name for name in names - {"safeops_literal"} if name.startswith("safeops_"))
    return [name.removeprefix("safeops_") for name in ours]


def table_kernels(op: str) -> list[str]:
    """Those that stock's spelling runs in a graph. Some kernels have no spelling but their name."""
    if not stock_spelling(op, paddle.Tensor):
        return [name for name, *_ in native.kernel_statuses(False) if name.rstrip(digits) == op]
    with so.patch():
        so.patch_report(reset=True)
        if stock := stock_spelling(op, paddle.pir.Value):
            try:
                run_in_graph(stock, op)
            except AssertionError as error:
                if "in dynamic graph mode" not in str(error):
                    raise
    return list(so.patch_report().kernels)


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(set(names))) or "no"


def row(op: str) -> list[str]:
    eager = f"`{records()[op].family}`" if is_served_eagerly(op) else "by name"
    ways = eager, listed(registered_ops(op)), listed(table_kernels(op))
    # Every op takes a Device, and tests/kernels runs every record of the tests in the emulator.
    return [f"`{op}`", *ways, "yes", "emulated" if op in RECORDS else "untested"]


def table() -> str:
    so.load()
    paddle.set_device("cpu")
    rows = [list(HEADINGS), *map(row, public_ops())]
    lines = [f"| {' | '.join(cells)} |\n" for cells in rows]
    return "".join([lines[0], "|---" * len(HEADINGS) + "|\n", *lines[1:]])


def guard_table() -> str:
    """From the guards' records, which are the same on every Paddle."""
    kernels = defaultdict(list)
    for guard in kernel_table.guards():
        kernels[guard.rule, guard.scope or "Everywhere"].append(guard.kernel)
    rows = (f"| {listed(names)} | {' | '.join(key)} |\n" for key, names in kernels.items())
    return "".join(["| Stock's kernels | The guard | Where |\n|---|---|---|\n", *rows])


def main() -> None:
    if paddle.__version__ != PADDLE:
        raise SystemExit(f"the table describes Paddle {PADDLE}, and this is {paddle.__version__}")
    if sys.argv[1:] == ["--print"]:
        print(table(), end="")
    elif sys.argv[1:]:
        raise SystemExit(__doc__)
    else:
        PAGE.write_text(GUARDS.sub(guard_table(), TABLE.sub(table(), PAGE.read_text())))


if __name__ == "__main__":
    main()
