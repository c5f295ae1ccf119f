"""The gathers and scatters of real models, as calls that the CPU and GPU benchmarks share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

RNG = np.random.default_rng(0)


class Call(NamedTuple):
    name: str
    #: Paddle's function, and its arguments with NumPy arrays for the tensors.
    op: str
    arguments: tuple[Any, ...]
    #: The same in PyTorch, from those arguments.
    in_torch: Callable[..., Any]


def calls(size: Callable[[int], int] = int) -> Iterator[Call]:
    """``size`` gives the length to use for each one that is named here."""

    def floats(*shape: int) -> Any:
        """Small integers, whose sums are the same in any order."""
        return RNG.integers(-8, 8, [*map(size, shape)], "int8").astype("float32")

    def ids(limit: int, *shape: int) -> Any:
        return RNG.integers(0, size(limit), [*map(size, shape)])

    def distinct(limit: int, count: int) -> Any:
        return RNG.permutation(size(limit))[: size(count)]

    def select(x: Any, index: Any, axis: int) -> Any:
        return x.index_select(axis, index)

    def add(x: Any, index: Any, axis: int, value: Any) -> Any:
        return x.index_add(axis, index, value)

    def take(x: Any, index: Any, axis: int) -> Any:
        return (
            x.take_along_dim(index, axis) if 1 in index.shape[axis + 1 :] else x.gather(axis, index)
        )

    def put(x: Any, index: Any, value: Any, axis: int, reduce: str) -> Any:
        if reduce == "assign":
            return x.scatter(axis, index, value)
        return x.scatter_reduce(axis, index, value, reduce.replace("add", "sum"))

    tokens, nodes, edges = floats(4096, 1024), floats(20000, 64), floats(200000, 64)
    logits = floats(2048, 8192)
    chosen = np.argsort(RNG.random(floats(16384, 64).shape), 1)[:, :4].copy()
    yield Call("embedding rows", "gather", (floats(32000, 768), ids(32000, 4096), 0), select)
    yield Call(
        "route tokens to an expert", "index_select", (tokens, distinct(4096, 1024), 0), select
    )
    yield Call(
        "add an expert's tokens back",
        "index_add",
        (tokens, distinct(4096, 1024), 0, floats(1024, 1024)),
        add,
    )
    yield Call(
        "replace routed tokens",
        "scatter",
        (tokens, distinct(4096, 1024), floats(1024, 1024)),
        lambda x, index, value: x.index_copy(0, index, value),
    )
    yield Call(
        "weights of the top experts", "take_along_axis", (floats(16384, 64), chosen, 1), take
    )
    yield Call(
        "gates of the top experts",
        "put_along_axis",
        (floats(16384, 64), chosen, floats(16384, 4), 1, "assign"),
        put,
    )
    yield Call(
        "count tokens per expert",
        "put_along_axis",
        (ids(1, 64), ids(64, 65536), ids(1, 65536) + 1, 0, "add"),
        put,
    )
    yield Call("messages from nodes", "gather", (nodes, ids(20000, 200000), 0), select)
    yield Call("sum of messages", "index_add", (nodes, ids(20000, 200000), 0, edges), add)
    for reduce in "amax", "mean":
        arguments = nodes, ids(20000, 200000, 1).repeat(edges.shape[1], 1), edges, 0, reduce
        yield Call(f"{reduce} of messages", "put_along_axis", arguments, put)
    yield Call(
        "highest point of each cell",
        "put_along_axis",
        (floats(65536), ids(65536, 500000), floats(500000), 0, "amax"),
        put,
    )
    yield Call(
        "mean point of each cell",
        "put_along_axis",
        (floats(65536), ids(65536, 500000), floats(500000), 0, "mean"),
        put,
    )
    yield Call(
        "log-probabilities of labels", "take_along_axis", (logits, ids(8192, 2048, 1), 1), take
    )
    yield Call(
        "logits of candidates",
        "index_sample",
        (logits, ids(8192, 2048, 64)),
        lambda x, index: x.gather(1, index),
    )
    yield Call(
        "kept patches of each image",
        "take_along_axis",
        (floats(64, 196, 384), ids(196, 64, 49, 1), 1),
        take,
    )
    yield Call("columns", "index_select", (tokens, ids(1024, 256), 1), select)
    yield Call("add to columns", "index_add", (tokens, ids(1024, 256), 1, floats(4096, 256)), add)
    yield Call("beams of a cache", "index_select", (floats(12, 8, 256, 64), ids(8, 8), 1), select)
    yield Call(
        "features of points",
        "gather_nd",
        (floats(8, 4096, 64), np.stack([ids(8, 32768), ids(4096, 32768)], 1)),
        lambda x, rows: x[rows[:, 0], rows[:, 1]],
    )
    yield Call(
        "attention mask",
        "masked_fill",
        (floats(4, 12, 256, 256), floats(4, 1, 256, 256) > 0, -1e4),
        lambda x, mask, value: x.masked_fill(mask, value),
    )
    yield Call(
        "shifted windows",
        "roll",
        (floats(8, 56, 56, 96), [-3, -3], [1, 2]),
        lambda x, shifts, axes: x.roll(shifts, axes),
    )
    yield Call(
        "mirrored images", "flip", (floats(16, 3, 224, 224), [3]), lambda x, axes: x.flip(axes)
    )
