"""The cases of nonzero, the copies and reduce_read.

Families are generators, so that only one case's tensors exist at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import paddle
import torch

import paddle_safeops as so
from harness import COPY, OURS, Case

#: Makes a view of a NumPy array. Every contender gets the same strides over the same values.
View = Callable[[Any], Any]

RNG = np.random.default_rng(0)


def sparse(shape: list[int], dtype: str, density: float) -> Any:
    return (RNG.integers(0, 10_000, shape, "uint16") < 10_000 * density).astype(dtype)


def small_integers(shape: list[int], dtype: str) -> Any:
    return RNG.integers(-50, 50, shape, "int8").astype(dtype)


def _whole(x: Any) -> Any:
    return x


def permuted(*axes: int) -> View:
    return lambda x: x.transpose(axes)


def _broadcast(*shape: int) -> View:
    return lambda x: np.broadcast_to(x, shape)


class Operand:
    """One view in each library, over storage that the library has allocated itself."""

    def __init__(self, base: Any, view: View = _whole) -> None:
        self.array = view(base)
        shape = self.array.shape
        strides = [step // base.itemsize for step in self.array.strides]
        offset = self.array.ctypes.data - base.ctypes.data
        storage = paddle.to_tensor(base)
        #: A new tensor each time, since stock's `contiguous` makes its receiver dense.
        self.new_paddle = partial(paddle.as_strided, storage, shape, strides, offset)
        self.paddle = storage if self.array is base else self.new_paddle()
        # PyTorch has no negative strides, so it gets those axes forwards, to flip.
        self.reversed_axes = [axis for axis, stride in enumerate(strides) if stride < 0]
        lowest = offset // base.itemsize + sum(
            (shape[a] - 1) * strides[a] for a in self.reversed_axes
        )
        self.torch = torch.tensor(base).as_strided(shape, [*map(abs, strides)], lowest)


def nonzero_case(
    shape: list[int], dtype: str, density: float, name: str = "", view: View = _whole
) -> Case:
    x = Operand(sparse(shape, dtype, density), view)

    def numpy() -> Any:
        mask = x.array if dtype == "bool" else x.array != 0
        return np.flatnonzero(mask)[:, None] if mask.ndim == 1 else np.argwhere(mask)

    contenders = {
        OURS: lambda: so.nonzero(x.paddle),
        "Paddle": lambda: paddle.nonzero(x.paddle),
        "NumPy": numpy,
        "PyTorch": x.torch.nonzero,
    }
    if dtype == "float16":  # Paddle has no such CPU kernel
        del contenders["Paddle"]
    return Case(f"{dtype} {shape}{name and ', '}{name}, {100 * density:g}% set", contenders)


def nonzero() -> Iterator[Case]:
    yield nonzero_case([1000], "float32", 0.1)
    yield nonzero_case([100, 100], "bool", 0.5)
    yield nonzero_case([268_569], "bool", 0.001)
    yield nonzero_case([1000, 81], "float32", 0.05)
    yield nonzero_case([1_000_000], "int64", 0.5)
    yield nonzero_case([2**24], "bool", 0.001)
    yield nonzero_case([2**22], "bool", 0.9)
    yield nonzero_case([4096, 4096], "float32", 0.01)
    yield nonzero_case([2048, 2048], "bool", 0.5)
    yield nonzero_case([1_000_000, 4], "bool", 0.9)
    yield nonzero_case([8, 512, 1024], "float16", 0.1)
    yield nonzero_case([64, 256, 256], "float32", 0.9)
    yield nonzero_case([16, 64, 64, 64], "int64", 0.1)
    yield nonzero_case([8, 200, 336, 3], "float16", 0.5)
    yield nonzero_case([10_000, 10_000], "bool", 0.001)
    yield nonzero_case([100_000_000], "float32", 0.01)
    yield nonzero_case([2000, 1635], "int64", 0.05, "misaligned rows", lambda x: x[1:, 1:])
    yield nonzero_case([3000, 3000], "float32", 0.01, "transposed", permuted(1, 0))
    yield nonzero_case([4096, 4096], "bool", 0.01, "step 2", lambda x: x[:, ::2])


def copy_case(name: str, shape: list[int], dtype: str, view: View) -> Case:
    x = Operand(small_integers(shape, dtype), view)
    flipped = x.reversed_axes
    return Case(
        f"{name}, {dtype} {shape}",
        {
            OURS: lambda: so.contiguous(x.new_paddle()),
            "Paddle": lambda: x.new_paddle().contiguous(),
            "NumPy": lambda: np.ascontiguousarray(x.array),
            "PyTorch": (lambda: x.torch.flip(flipped)) if flipped else x.torch.contiguous,
            COPY: x.array.copy().copy,
        },
    )


def copies() -> Iterator[Case]:
    transposed = permuted(1, 0)
    yield copy_case("transpose", [4096, 4096], "float32", transposed)
    yield copy_case("transpose", [4099, 4097], "float32", transposed)
    yield copy_case("transpose", [1024, 1024], "float32", transposed)
    yield copy_case("transpose", [1501, 1777], "float64", transposed)
    yield copy_case("transpose", [2048, 4096], "float16", transposed)
    yield copy_case("transpose", [5001, 3001], "uint8", transposed)
    yield copy_case("NCHW to NHWC", [32, 64, 56, 56], "float32", permuted(0, 2, 3, 1))
    yield copy_case("NHWC to NCHW", [32, 56, 56, 64], "float32", permuted(0, 3, 1, 2))
    yield copy_case("HWC to CHW", [2160, 3840, 3], "uint8", permuted(2, 0, 1))
    yield copy_case("CHW to HWC", [3, 2160, 3840], "uint8", permuted(1, 2, 0))
    yield copy_case("head swap", [16, 512, 12, 64], "float32", permuted(0, 2, 1, 3))
    yield copy_case("head swap", [8, 16, 1024, 64], "float16", permuted(0, 2, 1, 3))
    yield copy_case("crop", [4096, 4096], "float32", lambda x: x[100:-100, 100:-100])
    yield copy_case("crop", [32, 3, 256, 256], "float32", lambda x: x[..., 16:-16, 16:-16])
    yield copy_case("step 2", [4096, 4096], "float32", lambda x: x[:, ::2])
    yield copy_case("step 2 twice", [2160, 3840, 3], "uint8", lambda x: x[::2, ::2])
    yield copy_case("reversed rows", [2048, 2048], "float32", lambda x: x[::-1])
    yield copy_case("reversed columns", [2048, 2048], "float32", lambda x: x[:, ::-1])
    yield copy_case("reversed channels", [1080, 1920, 3], "uint8", lambda x: x[..., ::-1])
    yield copy_case("4 columns", [1_000_000, 6], "float32", lambda x: x[:, 2:])
    yield copy_case("3 columns", [250_000, 64], "float32", lambda x: x[:, 5:8])
    yield copy_case("broadcast to 2048 rows", [1, 2048], "float32", _broadcast(2048, 2048))
    yield copy_case("broadcast to 2048 columns", [2048, 1], "float32", _broadcast(2048, 2048))
    yield copy_case("broadcast to 3 columns", [10**6, 1], "float32", _broadcast(10**6, 3))


def reduce_case(
    op: str, shape: list[int], dtype: str, axes: list[int], name: str = "", view: View = _whole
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


def reduce_read() -> Iterator[Case]:
    yield reduce_case("sum", [2**24], "float32", [0])
    yield reduce_case("sum", [4096, 4096], "float32", [1])
    yield reduce_case("sum", [4096, 4096], "float32", [0])
    yield reduce_case("sum", [512, 512], "float32", [1])
    yield reduce_case("sum", [512, 512], "float32", [0])
    yield reduce_case("sum", [64, 256, 1024], "float32", [1])
    yield reduce_case("sum", [32, 64, 56, 56], "float32", [0, 2, 3])
    yield reduce_case("sum", [4_000_000, 4], "float32", [0])
    yield reduce_case("sum", [4_000_000, 4], "float32", [1])
    yield reduce_case("sum", [4096, 4096], "float16", [1])
    yield reduce_case("sum", [2048, 2048], "int64", [0])
    yield reduce_case("max", [4096, 4096], "float32", [1])
    yield reduce_case("max", [4096, 4096], "float32", [0])
    yield reduce_case("max", [100_000, 81], "float32", [1])
    yield reduce_case("min", [256, 128, 128], "int32", [1])
    yield reduce_case("sum", [4096, 4096], "float32", [1], "transposed", permuted(1, 0))
    yield reduce_case("sum", [4096, 4096], "float32", [1], "step 2", lambda x: x[:, ::2])
    yield reduce_case("max", [4096, 4096], "float32", [0], "cropped", lambda x: x[9:-9, 9:-9])


FAMILIES = {"nonzero": nonzero, "copies": copies, "reduce_read": reduce_read}
