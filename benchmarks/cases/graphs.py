"""Exported models in the default Predictor, patched beside unpatched.

Most were exported by stock Paddle for both contenders. In those called "rebuilt", ours was exported
under the patch, which builds other ops for that Python than stock does.
"""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import paddle

import paddle_safeops as so
from harness import OURS, Case
from paddle_safeops._patch import kernel_table
from paddle_safeops._patch.families import FAMILIES
from support import rpn
from support.static import predictor_for, run_predictor

RNG = np.random.default_rng(0)


def _floats(*shape: int) -> Any:
    return RNG.random(shape, "float32")


class _Model(paddle.nn.Layer):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], layers: list[Any]) -> None:
        super().__init__()
        self.function, self.layers = function, paddle.nn.LayerList(layers)
        self.unused = self.create_parameter([1])  # so that the export has a file of parameters

    def forward(self, inputs: list[Any]) -> Any:
        return [self.function(*self.layers, *inputs), self.unused * 1]


@contextmanager
def _our_kernels() -> Iterator[None]:
    """The one part of the patch that a Predictor meets.

    Calling ``patch`` slows the next milliseconds by up to a tenth, even if it is undone at once.
    """
    kernel_table.switch_on(FAMILIES)
    yield
    kernel_table.switch_on([])


def _case(
    name: str, function: Callable[..., Any], *inputs: Any, layers: Any = (), rebuilt: bool = False
) -> Case:
    specs = [paddle.static.InputSpec(x.shape, x.dtype, f"x{i}") for i, x in enumerate(inputs)]

    def served(is_ours: bool) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            prefix = Path(folder, "model")
            with so.patch() if is_ours and rebuilt else nullcontext():
                model = _Model(function, list(layers))
                paddle.jit.save(paddle.jit.to_static(model, [specs], full_graph=True), str(prefix))
            with so.patch() if is_ours else nullcontext():
                predictor = predictor_for(prefix)
                run_predictor(predictor, inputs)
        return predictor

    def contender(predictor: Any) -> Callable[[], Any]:
        result = predictor.get_output_handle(predictor.get_output_names()[0])

        def run() -> Any:  # on the inputs that it holds already
            predictor.run()
            return result.copy_to_cpu()

        return run

    contenders = {OURS: contender(served(True)), "Paddle": contender(served(False))}
    return Case(f"{name}, rebuilt" if rebuilt else name, contenders, 1e-3, _our_kernels)


def _write(x: Any, index: Any, value: Any) -> Any:
    return paddle.static.setitem(paddle.assign(x), index, value)


def _between_convolutions(name: str, channels: int, index: Any) -> Case:
    layers = [paddle.nn.Conv2D(n, 64, 1) for n in (64, channels)]
    return _case(
        f"{name} between two convolutions, [1, 64, 56, 56]",
        lambda first, second, x: second(first(x)[index]),
        _floats(1, 64, 56, 56),
        layers=layers,
    )


def graphs() -> Iterator[Case]:
    small, large = _floats(16, 4), _floats(1024, 1024)
    rows = RNG.permutation(1024)[:256]
    yield _case("x[1:9], [16, 4]", lambda x: x[1:9], small)
    yield _case("x[:, 1:-1], [1024, 1024]", lambda x: x[:, 1:-1], large)
    yield _case("x[::2, ::2], [1024, 1024]", lambda x: x[::2, ::2], large)
    yield _between_convolutions("x[:, :32]", 32, np.s_[:, :32])
    yield _between_convolutions("x[:, :, ::2, ::2]", 64, np.s_[:, :, ::2, ::2])
    yield _case("gather of 4 rows, [16, 4]", paddle.gather, small, rows[:4] % 16)
    yield _case("gather of 256 rows, [1024, 1024]", paddle.gather, large, rows)
    yield _case("x[:, columns], [1024, 1024]", lambda x, i: x[:, i], large, rows)
    yield _case("x[x > 0.5], [1024, 1024]", lambda x: x[x > 0.5], large)
    yield _case("x[:, 0] = 0, [16, 4]", lambda x: _write(x, np.s_[:, 0], 0.0), small)
    yield _case("x[rows] = v, [1024, 1024]", _write, large, rows, _floats(256, 1024))
    yield _case(
        "generate_proposals, 50,400 anchors",
        lambda *maps: paddle.vision.ops.generate_proposals(*maps, return_rois_num=True)[0],
        *rpn.level(1, 3, 100, 168),
    )
    yield _case("nms, 2,000 boxes", paddle.vision.ops.nms, rpn.detections(2000, per_object=10)[0])
    yield from _rebuilt()


def _rebuilt() -> Iterator[Case]:
    """Python for which the patch builds its own ops, though stock's are right for these inputs."""
    case = functools.partial(_case, rebuilt=True)
    x, position, columns = _floats(512, 512), np.array(3), RNG.permutation(512)[:128]
    yield case("x[i, 1:-1], [512, 512]", lambda x, i: x[i, 1:-1], x, position)
    yield case(
        "x[:, i] = v, [512, 512]",
        lambda x, i, v: _write(x, np.s_[:, i], v),
        *(x, position, _floats(512)),
    )
    yield case(
        "x[i, columns] = v, [512, 512]",
        lambda x, i, c, v: _write(x, np.s_[i, c], v),
        *(x, position, columns, _floats(128)),
    )
    pixels, mask = _floats(256, 128, 8), _floats(256, 128) > 0.5
    yield case("x[mask, :], [256, 128, 8]", lambda x, m: x[m, :], pixels, mask)
    yield case(
        "x[mask, :] = 0, [256, 128, 8]", lambda x, m: _write(x, np.s_[m, :], 0.0), pixels, mask
    )
    for count in 100, 2000:
        boxes, scores = rpn.detections(count, per_object=10)[0], RNG.permutation(count) / count
        yield case(
            f"nms with scores, {count:,} boxes",
            lambda b, s: paddle.vision.ops.nms(b, 0.5, s),
            *(boxes, scores.astype("float32")),
        )
