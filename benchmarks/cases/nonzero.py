"""The cases of nonzero."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle

import paddle_safeops as so
from cases.operands import Operand, View, permuted, sparse, whole
from harness import OURS, READ, WRITE, Case
from shapes import Shapes


def nonzero_case(
    shape: list[int], dtype: str, density: float, name: str = "", view: View = whole
) -> Case:
    x = Operand(sparse(shape, dtype, density), view)
    axes, zero = list(range(x.array.ndim)), paddle.zeros([1], "int64")
    coordinates = int(np.count_nonzero(x.array)) * len(axes)

    def numpy() -> Any:
        mask = x.array if dtype == "bool" else x.array != 0
        return np.flatnonzero(mask)[:, None] if mask.ndim == 1 else np.argwhere(mask)

    contenders = {
        OURS: lambda: so.nonzero(x.paddle),
        "Paddle": lambda: paddle.nonzero(x.paddle),
        "NumPy": numpy,
        "PyTorch": x.torch.nonzero,
        READ: lambda: so.reduce_read(x.paddle, axes, "max"),
        WRITE: lambda: so.broadcast_read(zero, [coordinates]),
    }
    if dtype == "float16":  # Paddle has no such CPU kernel
        del contenders["Paddle"]
    return Case(f"{dtype} {shape}{name and ', '}{name}, {100 * density:g}% set", contenders)


def nonzero(shapes: Shapes) -> Iterator[Case]:
    def case(shape: list[int], *rest: Any) -> Case:
        return nonzero_case(shapes.vary(shape), *rest)

    yield case([1000], "float32", 0.1)
    yield case([20_000], "bool", 0.05)
    yield case([100, 100], "bool", 0.5)
    yield case([268_569], "bool", 0.001)
    yield case([1000, 81], "float32", 0.05)
    yield case([1_000_000], "int64", 0.5)
    yield case([2**24], "bool", 0.001)
    yield case([2**22], "bool", 0.9)
    yield case([4096, 4096], "float32", 0.01)
    yield case([2048, 2048], "bool", 0.5)
    yield case([1_000_000, 4], "bool", 0.9)
    yield case([8, 512, 1024], "float16", 0.1)
    yield case([64, 256, 256], "float32", 0.9)
    yield case([16, 64, 64, 64], "int64", 0.1)
    yield case([8, 200, 336, 3], "float16", 0.5)
    yield case([2000, 1635], "int64", 0.05, "misaligned rows", lambda x: x[1:, 1:])
    yield case([3000, 3000], "float32", 0.01, "transposed", permuted(1, 0))
    yield case([4096, 4096], "bool", 0.01, "step 2", lambda x: x[:, ::2])
