"""Makes each sample call inside both modes of to_static, and holds it to eager mode."""

import dataclasses
import functools
import os

import paddle

import paddle_safeops as so

from .calls import Sample, apply
from .cases import GRAPH, difference
from .catalogue import samples_of


def _in_a_graph(full_graph, function, given, named):
    return paddle.jit.to_static(apply, full_graph=full_graph)(function, given, named)


def cases_of(name, function):
    os.environ["MIN_GRAPH_SIZE"] = "0"  # or the bytecode tracer runs small graphs eagerly
    for number, text in enumerate(samples_of(name)):
        sample = Sample(function, text, name.endswith("_") or name.startswith("initializer."))
        for mode in "full", "bytecode":
            yield GRAPH, f"{name}#{number} {mode}", functools.partial(_compare, sample, mode)


def _compare(sample, mode):
    """A graph may fail where stock's does. What draws random numbers is held to its shapes."""
    eager = sample.run()
    compiled = dataclasses.replace(sample, call=functools.partial(_in_a_graph, mode == "full"))
    ours = compiled.run()
    if eager.error or (not ours.error and not difference(eager, ours)):
        return None
    if ours.error:
        so.unpatch()
        stock = compiled.run()
        so.patch()
        is_stocks = stock.error or difference(eager, stock)
        return None if is_stocks else f"only the patch fails, with {ours.error[-170:]}"
    if difference(eager, dataclasses.replace(sample, seed=2).run()) is None:
        return difference(eager, ours)
    shapes = ([getattr(x, "shape", None) for x in each.seen["results"]] for each in (eager, ours))
    return None if next(shapes) == next(shapes) else "other shapes"
