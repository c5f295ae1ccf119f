"""The cases of getitem, setitem and masked_select."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle
import torch

import paddle_safeops as so
from harness import OURS, Case
from shapes import Shapes

RNG = np.random.default_rng(0)
ALL = slice(None)
Array = np.ndarray[Any, Any]


def _converted(convert: Callable[[Array], Any], operand: Any) -> Any:
    if isinstance(operand, tuple):
        return tuple(_converted(convert, entry) for entry in operand)
    return convert(operand) if isinstance(operand, np.ndarray) else operand


def _operands(*operands: Any) -> list[Any]:
    """For each of ours, Paddle, NumPy and PyTorch, copies of its own."""
    converters = paddle.to_tensor, paddle.to_tensor, np.copy, torch.tensor
    return [_converted(convert, operands) for convert in converters]


def _read(name: str, array: Array, index: Any, take_axis: int | None = None) -> Case:
    """With ``take_axis``, peers use their one-axis gathers, which beat their own indexing."""
    (x, i), (p, pi), (n, ni), (t, ti) = _operands(array, index)
    contenders = {
        OURS: lambda: so.getitem(x, i),
        "Paddle": lambda: p[pi],
        "NumPy": lambda: n[ni],
        "PyTorch": lambda: t[ti],
    }
    if take_axis is not None:
        contenders["Paddle"] = lambda: paddle.index_select(p, pi[-1], take_axis)
        contenders["NumPy"] = lambda: n.take(ni[-1], take_axis)
        contenders["PyTorch"] = lambda: t.index_select(take_axis, ti[-1])
    return Case(f"{name}, {array.dtype} {list(array.shape)}", contenders)


def _select(array: Array, density: float) -> Case:
    (x, m), (p, pm), (n, nm), (t, tm) = _operands(array, _mask(array.shape, density))
    return Case(
        f"mask select, {density:.0%} of {array.dtype} {list(array.shape)}",
        {
            OURS: lambda: so.masked_select(x, m),
            "Paddle": lambda: paddle.masked_select(p, pm),
            "NumPy": lambda: np.compress(nm.ravel(), n),
            "PyTorch": lambda: t[tm],
        },
    )


def _write(name: str, array: Array, index: Any, value: Any) -> Case:
    def assign(target: Any, where: Any, what: Any) -> Callable[[], Any]:
        def run() -> Any:
            target[where] = what
            return target

        return run

    ours, *peers = _operands(array, index, value)
    contenders = {name: assign(*own) for name, own in zip(("Paddle", "NumPy", "PyTorch"), peers)}
    return Case(
        f"{name}, {array.dtype} {list(array.shape)}",
        {OURS: lambda: so.setitem(*ours), **contenders},
    )


def _floats(*shape: int) -> Array:
    return RNG.random(shape, np.float32)


def _mask(shape: tuple[int, ...], density: float) -> Array:
    return _floats(*shape) < density


def indexing(shapes: Shapes) -> Iterator[Case]:
    named = [100_000, 128], [2**20, 4], [2**24], [4096, 4096]
    table, boxes, flat, matrix = (_floats(*shapes.vary(shape)) for shape in named)
    height, width = matrix.shape

    def positions(size: int, count: int) -> Array:
        return RNG.integers(0, size, count)

    yield _read("gather half of the rows", table, (positions(len(table), len(table) // 2),), 0)
    yield _read("gather short rows", boxes, (positions(len(boxes), len(boxes)),), 0)
    yield _read("gather a quarter of the columns", matrix, (ALL, positions(width, width // 4)), 1)
    yield _read("gather an eighth", flat, (positions(len(flat), len(flat) // 8),), 0)
    pairs = positions(height, matrix.size // 8), positions(width, matrix.size // 8)
    yield _read("gather an eighth by pairs", matrix, pairs)
    yield _select(flat, 0.01)
    yield _select(matrix, 0.5)
    yield _write("mask assign, 1%", flat, _mask(flat.shape, 0.01), 0.0)
    mask = _mask(matrix.shape, 0.5)
    yield _write("mask assign, 50%", matrix, mask, 0.0)
    yield _write("mask assign of values, 50%", matrix, mask, _floats(int(mask.sum())))
    rows = RNG.permutation(len(table))[: len(table) // 2]
    yield _write("scatter to half of the rows", table, rows, _floats(len(rows), table.shape[1]))
    places = RNG.permutation(len(flat))[: len(flat) // 8]
    yield _write("scatter to an eighth", flat, places, _floats(len(places)))
