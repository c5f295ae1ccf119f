"""Forward and backward passes in Paddle's own spellings, patched beside unpatched.

Both contenders run the same function, and must give the same gradients.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle

import paddle_safeops as so
from harness import OURS, Case

RNG = np.random.default_rng(0)


def _floats(shape: list[int], scale: float = 1) -> Any:
    return RNG.normal(0, scale, shape).astype("float32")


def _case(name: str, forward: Callable[..., Any], *weights: Any) -> Case:
    """``forward`` takes the weights as leaves, of which each contender has its own."""
    # Not all ones, under which a gradient in the wrong place would pass the check.
    shape = forward(*(paddle.to_tensor(w, stop_gradient=False) for w in weights)).shape
    upstream = paddle.to_tensor(_floats(shape))

    def contender() -> Callable[[], Any]:
        leaves = [paddle.to_tensor(w, stop_gradient=False) for w in weights]

        def step() -> list[Any]:
            for leaf in leaves:
                leaf.clear_gradient(False)
            forward(*leaves).backward(upstream)
            return [leaf.grad for leaf in leaves]

        return step

    return Case(name, {OURS: contender(), "Paddle": contender()}, 1e-4, so.patch)


def _read(name: str, shape: list[int], index: Any) -> Case:
    return _case(f"{name}, {shape}", lambda w: w[index], _floats(shape))


def _write(name: str, shape: list[int], index: Any, value_shape: list[int] | None = None) -> Case:
    def forward(w: Any, value: Any = 0.0) -> Any:
        y = w.clone()
        y[index] = value
        return y

    values = [] if value_shape is None else [_floats(value_shape)]
    return _case(f"{name}, {shape}", forward, _floats(shape), *values)


def _pool(reduce: str, cells: int, points: int) -> Case:
    index = paddle.to_tensor(RNG.integers(0, cells, points))

    def forward(w: Any, value: Any) -> Any:
        return paddle.put_along_axis(w, index, value, 0, reduce, broadcast=False)

    # Distinct and not zero, since stock's gradients go wrong at ties and zeros.
    both = (0.5 + RNG.permutation(cells + points) / (cells + points)).astype("float32")
    name = f"{reduce} of {points} points in {cells} cells: put_along_axis"
    return _case(name, forward, both[:cells], both[cells:])


def _each_step(shape: list[int]) -> Case:
    def forward(w: Any) -> Any:
        return paddle.stack([w[:, t] for t in range(shape[1])])

    return _case(f"w[:, t] for each t, {shape}", forward, _floats(shape))


def _each_row(shape: list[int]) -> Case:
    def forward(w: Any, value: Any) -> Any:
        y = w.clone()
        for row in range(shape[0]):
            y[row, : row + 1] = value
        return y

    return _case(f"y[i, :i + 1] = v for each i, {shape}", forward, _floats(shape), _floats([1]))


def _fill(shape: list[int], reads_previous: bool = False) -> Case:
    batch, steps, width = shape

    def forward(first: Any, weight: Any) -> Any:
        buffer, state = paddle.zeros(shape), first
        for t in range(steps):
            if reads_previous and t:
                state = buffer[:, t - 1].clone()  # matmul saves it, and the buffer changes
            state = paddle.tanh(paddle.matmul(state, weight))
            buffer[:, t] = state
        return buffer

    name = f"fill {shape} step by step{', reading the last step' if reads_previous else ''}"
    return _case(name, forward, _floats([batch, width]), _floats([width, width], width**-0.5))


def _physics_informed(points: int, width: int) -> Case:
    """The residual of steady flow in two dimensions: the network maps (x, y) to (u, v, p)."""
    coordinates = _floats([points, 2])

    def forward(first: Any, second: Any, last: Any) -> Any:
        xy = paddle.to_tensor(coordinates, stop_gradient=False)

        def slopes(field: Any) -> Any:
            (both,) = paddle.grad(field, xy, create_graph=True)
            return both[:, 0:1], both[:, 1:2]

        fields = paddle.tanh(paddle.tanh(xy @ first) @ second) @ last
        u, v, p = fields[:, 0:1], fields[:, 1:2], fields[:, 2:3]
        (u_x, u_y), (v_x, v_y), (p_x, p_y) = map(slopes, (u, v, p))
        residuals = [
            u_x + v_y,
            u * u_x + v * u_y + p_x - 0.01 * (slopes(u_x)[0] + slopes(u_y)[1]),
            u * v_x + v * v_y + p_y - 0.01 * (slopes(v_x)[0] + slopes(v_y)[1]),
        ]
        return paddle.add_n([r * r for r in residuals]).mean()

    shapes = [2, width], [width, width], [width, 3]
    weights = [_floats(shape, shape[0] ** -0.5) for shape in shapes]
    return _case(f"physics-informed network, {points} points, width {width}", forward, *weights)


def training() -> Iterator[Case]:
    small = [64, 64]
    rows = paddle.to_tensor(RNG.permutation(64)[:16])  # no repeats, which stock's write gets wrong
    yield _read("w[1:9]", small, slice(1, 9))
    yield _read("w[3]", small, 3)
    yield _read("w[rows]", small, rows)
    yield _read("w[mask]", small, paddle.to_tensor(_floats(small) > 0))
    yield _read("w[3]", [2048, 1024], 3)
    yield _each_step([8, 32, 32])
    yield _write("y[1:9] = 0", small, slice(1, 9))
    yield _write("y[1:9] = v", small, slice(1, 9), [8, 64])
    yield _write("y[rows] = v", small, rows, [16, 64])
    yield _each_row(small)
    for reduce in "mean", "amax", "mul":
        yield _pool(reduce, 20000, 100000)
    yield _fill([8, 32, 32])
    yield _fill([32, 128, 128])
    yield _fill([16, 64, 64], reads_previous=True)
    yield _physics_informed(128, 16)
