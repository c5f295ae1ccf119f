"""Paddle's gathers, scatters and in-place writes under the patch, beside stock and PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import paddle
import torch

import paddle_safeops as so
from harness import OURS, Case
from shapes import Shapes

from .model_gathers import RNG, Call, calls


def _as_tensors(convert: Callable[[Any], Any], arguments: tuple[Any, ...]) -> list[Any]:
    return [convert(each) if isinstance(each, np.ndarray) else each for each in arguments]


def _of_call(call: Call) -> Case:
    def in_paddle() -> Callable[[], Any]:
        return partial(getattr(paddle, call.op), *_as_tensors(paddle.to_tensor, call.arguments))

    in_torch = partial(call.in_torch, *_as_tensors(torch.tensor, call.arguments))
    name = f"{call.name}: {call.op}, {list(call.arguments[0].shape)}"
    return Case(
        name, {OURS: in_paddle(), "Paddle": in_paddle(), "PyTorch": in_torch}, 1e-6, so.patch
    )


def _of_methods(name: str, run: Callable[..., Any], *shapes: list[int]) -> Case:
    """For what both libraries spell alike. Each contender has tensors of its own."""
    arrays = tuple(RNG.integers(-8, 8, shape).astype("float32") for shape in shapes)
    converters = {OURS: paddle.to_tensor, "Paddle": paddle.to_tensor, "PyTorch": torch.tensor}
    contenders = {who: partial(run, *_as_tensors(to, arrays)) for who, to in converters.items()}
    return Case(f"{name}, {shapes[0]}", dict(contenders), 0, so.patch)


def _frames_gradient(x: Any, upstream: Any) -> Any:
    leaf = x.detach()
    if isinstance(leaf, torch.Tensor):
        return torch.autograd.grad(leaf.requires_grad_().unfold(1, 400, 160), leaf, upstream)
    leaf.stop_gradient = False
    return paddle.grad(leaf.unfold(1, 400, 160), leaf, upstream)


def gather_scatter(shapes: Shapes) -> Iterator[Case]:
    yield from map(_of_call, calls(shapes.size))
    clips, samples = audio = shapes.vary([16, 160000])
    yield _of_methods("audio frames", lambda x: x.unfold(1, 400, 160).contiguous(), audio)
    frames = [clips, (samples - 400) // 160 + 1, 400]
    gradient = _of_methods("gradient of audio frames", _frames_gradient, audio, frames)
    del gradient.contenders["Paddle"]  # whose answer is wrong
    yield gradient
    rows, half = shapes.vary([2048, 1024])
    matrix = [rows, 2 * half]
    yield _of_methods(
        "add_ to half of the columns", lambda x, y: x[:, :half].add_(y), matrix, [rows, half]
    )
    yield _of_methods("add_ to every other column", lambda x, y: x[:, ::2].add_(y), matrix, [half])
    yield _of_methods("fill_ a crop", lambda x: x[8:-8, 8:-8].fill_(1.0), matrix)
    yield _of_methods("zero_ one column", lambda x: x[:, 5].zero_(), matrix)
