"""Arrays and views that several suites share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle

#: Makes a view of a NumPy array. Every contender gets the same strides over the same values.
View = Callable[[Any], Any]

RNG = np.random.default_rng(0)


def sparse(shape: list[int], dtype: str, density: float) -> Any:
    return (RNG.integers(0, 10_000, shape, "uint16") < 10_000 * density).astype(dtype)


def small_integers(shape: list[int], dtype: str) -> Any:
    return RNG.integers(-50, 50, shape, "int8").astype(dtype)


def whole(x: Any) -> Any:
    return x


def permuted(*axes: int) -> View:
    return lambda x: x.transpose(axes)


class Operand:
    """One view in each library, over storage that the library has allocated itself."""

    def __init__(self, base: Any, view: View = whole) -> None:
        import torch  # which some users of this module do without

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
