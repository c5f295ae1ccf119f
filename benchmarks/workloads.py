"""The cases, by family. Generators, so that only one case's tensors exist at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle

import paddle_safeops as so
import proposal_cases
from harness import COPY, OURS, Case

RNG = np.random.default_rng(0)


def _nonzero_case(shape: list[int], dtype: str, density: float) -> Case:
    array = (RNG.random(shape, "float32") < density).astype(dtype)
    x = paddle.to_tensor(array)
    return Case(
        f"{dtype} {shape}, {density:.1%} set",
        {
            OURS: lambda: so.nonzero(x),
            "Paddle": lambda: paddle.nonzero(x),
            "NumPy": lambda: np.argwhere(array if dtype == "bool" else array != 0),
        },
    )


def nonzero() -> Iterator[Case]:
    yield _nonzero_case([2**24], "bool", 0.001)
    yield _nonzero_case([4096, 4096], "float32", 0.01)
    yield _nonzero_case([4096, 4096], "bool", 0.5)
    yield _nonzero_case([16, 64, 64, 64], "int64", 0.1)
    yield _nonzero_case([64, 256, 256], "float32", 0.9)


def _copy_case(name: str, shape: list[int], dtype: str, view: Callable[[Any], Any]) -> Case:
    array = RNG.integers(0, 100, shape, "uint8").astype(dtype)
    x = paddle.to_tensor(array)
    plain = view(array).copy()
    return Case(
        f"{name}, {dtype} {shape}",
        {
            OURS: lambda: so.contiguous(view(x)),
            "Paddle": lambda: view(x).contiguous(),
            "NumPy": lambda: np.ascontiguousarray(view(array)),
            COPY: plain.copy,
        },
    )


def contiguous() -> Iterator[Case]:
    yield _copy_case("transpose", [4096, 4096], "float32", lambda x: x.transpose([1, 0]))
    yield _copy_case(
        "NCHW to NHWC", [32, 64, 56, 56], "float32", lambda x: x.transpose([0, 2, 3, 1])
    )
    yield _copy_case("HWC to CHW", [2160, 3840, 3], "uint8", lambda x: x.transpose([2, 0, 1]))
    yield _copy_case("crop", [4096, 4096], "float32", lambda x: x[100:-100, 100:-100])
    yield _copy_case("step 2", [4096, 4096], "float32", lambda x: x[:, ::2])


FAMILIES = {"nonzero": nonzero, "contiguous": contiguous, **proposal_cases.FAMILIES}
