"""The cases of the copies and reduce_read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle

import paddle_safeops as so
from cases.operands import Operand, View, permuted, small_integers, whole
from harness import COPY, DENSE, OURS, Case
from shapes import Shapes


def _repeated(times: int) -> View:
    """Broadcasts the axis of size 1."""
    return lambda x: np.broadcast_to(x, [times if size == 1 else size for size in x.shape])


def copy_case(name: str, shape: list[int], dtype: str, view: View) -> Case:
    x = Operand(small_integers(shape, dtype), view)
    flipped, dense = x.reversed_axes, paddle.to_tensor(x.array.copy())
    return Case(
        f"{name}, {dtype} {shape}",
        {
            OURS: lambda: so.contiguous(x.new_paddle()),
            "Paddle": lambda: x.new_paddle().contiguous(),
            "NumPy": lambda: np.ascontiguousarray(x.array),
            "PyTorch": (lambda: x.torch.flip(flipped)) if flipped else x.torch.contiguous,
            COPY: x.array.copy().copy,
            DENSE: lambda: so.broadcast_read(dense, x.array.shape),
        },
    )


def copies(shapes: Shapes) -> Iterator[Case]:
    def case(name: str, shape: list[int], dtype: str, view: View) -> Case:
        return copy_case(name, shapes.vary(shape), dtype, view)

    transposed = permuted(1, 0)
    yield case("transpose", [4096, 4096], "float32", transposed)
    yield case("transpose", [1024, 1024], "float32", transposed)
    yield case("transpose", [1501, 1777], "float64", transposed)
    yield case("transpose", [2048, 4096], "float16", transposed)
    yield case("transpose", [5001, 3001], "uint8", transposed)
    yield case("NCHW to NHWC", [32, 64, 56, 56], "float32", permuted(0, 2, 3, 1))
    yield case("NHWC to NCHW", [32, 56, 56, 64], "float32", permuted(0, 3, 1, 2))
    yield case("HWC to CHW", [2160, 3840, 3], "uint8", permuted(2, 0, 1))
    yield case("CHW to HWC", [3, 2160, 3840], "uint8", permuted(1, 2, 0))
    yield case("head swap", [16, 512, 12, 64], "float32", permuted(0, 2, 1, 3))
    yield case("head swap", [8, 16, 1024, 64], "float16", permuted(0, 2, 1, 3))
    yield case("crop", [4096, 4096], "float32", lambda x: x[100:-100, 100:-100])
    yield case("crop", [32, 3, 256, 256], "float32", lambda x: x[..., 16:-16, 16:-16])
    yield case("step 2", [4096, 4096], "float32", lambda x: x[:, ::2])
    yield case("step 2 twice", [2160, 3840, 3], "uint8", lambda x: x[::2, ::2])
    yield case("reversed rows", [2048, 2048], "float32", lambda x: x[::-1])
    yield case("reversed columns", [2048, 2048], "float32", lambda x: x[:, ::-1])
    yield case("reversed channels", [1080, 1920, 3], "uint8", lambda x: x[..., ::-1])
    yield case("4 columns", [1_000_000, 6], "float32", lambda x: x[:, 2:])
    yield case("3 columns", [250_000, 64], "float32", lambda x: x[:, 5:8])
    yield case("broadcast to 2048 rows", [1, 2048], "float32", _repeated(2048))
    yield case("broadcast to 2048 columns", [2048, 1], "float32", _repeated(2048))
    yield case("broadcast to 3 columns", [10**6, 1], "float32", _repeated(3))


def reduce_case(
    op: str, shape: list[int], dtype: str, axes: list[int], name: str = "", view: View = whole
) -> Case:
    x = Operand(small_integers(shape, dtype), view)
    in_paddle, in_numpy = getattr(paddle, op), getattr(x.array, op)
    in_torch = getattr(x.torch, op if op == "sum" else f"a{op}")
    contenders = {
        OURS: lambda: so.reduce_read(x.paddle, axes, op),  # type: ignore[arg-type]
        "Paddle": lambda: in_paddle(x.paddle, axes),
        "NumPy": lambda: in_numpy(tuple(axes)),
        "PyTorch": lambda: in_torch(axes),
    }
    if dtype == "float16":  # Paddle has no such CPU kernel, and NumPy rounds every partial sum
        del contenders["Paddle"], contenders["NumPy"]
    return Case(f"{op} over {axes}, {dtype} {shape}{name and ', '}{name}", contenders, 1e-3)


def reduce_read(shapes: Shapes) -> Iterator[Case]:
    def case(op: str, shape: list[int], *rest: Any) -> Case:
        return reduce_case(op, shapes.vary(shape), *rest)

    yield case("sum", [2**24], "float32", [0])
    yield case("sum", [4096, 4096], "float32", [1])
    yield case("sum", [4096, 4096], "float32", [0])
    yield case("sum", [512, 512], "float32", [1])
    yield case("sum", [512, 512], "float32", [0])
    yield case("sum", [64, 256, 1024], "float32", [1])
    yield case("sum", [32, 64, 56, 56], "float32", [0, 2, 3])
    yield case("sum", [4_000_000, 4], "float32", [0])
    yield case("sum", [4_000_000, 4], "float32", [1])
    yield case("sum", [4096, 4096], "float16", [1])
    yield case("sum", [2048, 2048], "int64", [0])
    yield case("max", [4096, 4096], "float32", [1])
    yield case("max", [4096, 4096], "float32", [0])
    yield case("max", [100_000, 81], "float32", [1])
    yield case("min", [256, 128, 128], "int32", [1])
    yield case("sum", [4096, 4096], "float32", [1], "transposed", permuted(1, 0))
    yield case("sum", [4096, 4096], "float32", [1], "step 2", lambda x: x[:, ::2])
    yield case("max", [4096, 4096], "float32", [0], "cropped", lambda x: x[9:-9, 9:-9])
