"""Times the CUDA kernels beside PyTorch, without Paddle. tests/gpu/run.py starts it.

With --rehearse the emulator and PyTorch's CPU ops stand in on tiny inputs. That checks the results
and this script, and its times mean nothing.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import torch
import torchvision

from harness import COPY, OURS, Case, check, measure
from native.backend import Array, open_backend
from support import rpn

REHEARSAL = "--rehearse" in sys.argv
DEVICE = "cpu" if REHEARSAL else "cuda"
BACKEND = open_backend("emulator" if REHEARSAL else "gpu")


class Results:
    """What one of our ops left on the device. Freed when dropped, like a tensor."""

    def __init__(self, arrays: list[Any]) -> None:
        self._arrays = arrays

    def numpy(self) -> list[Any]:
        arrays, self._arrays = self._arrays, []
        return [BACKEND.download(array) for array in arrays]

    def __del__(self) -> None:
        for array in self._arrays:
            BACKEND.library.safeops_release(array.data)


def ours(op: str, tensors: list[torch.Tensor], *arguments: Any) -> Callable[[], Results]:
    names = [str(x.dtype).removeprefix("torch.") for x in tensors]
    arrays = [Array.describe(x.data_ptr(), n, x.shape, x.stride()) for x, n in zip(tensors, names)]
    launch = BACKEND.prepare(op, arrays, *arguments)
    return lambda: Results(launch())


def random(*shape: int, dtype: Any = torch.float32, density: float = 0.5) -> torch.Tensor:
    sizes = [min(size, 40) for size in shape] if REHEARSAL else shape
    return (torch.rand(sizes, device=DEVICE) < density).to(dtype)


def copy_case(name: str, x: torch.Tensor) -> Case:
    dense = x.contiguous()
    contenders = {OURS: ours("contiguous", [x]), "PyTorch": x.contiguous, COPY: dense.clone}
    return Case(name, contenders)


def copies() -> Iterator[Case]:
    """Target: 85% of the bandwidth of a plain copy."""
    for dtype in (torch.uint8, torch.float16, torch.float32):
        yield copy_case(f"transpose 8192 x 8192, {dtype}", random(8192, 8192, dtype=dtype).T)
    yield copy_case("transpose 8191 x 8193", random(8191, 8193).T)
    yield copy_case("NCHW to NHWC", random(64, 256, 3136).permute(0, 2, 1))
    yield copy_case("HWC to CHW", random(8192, 8192, 3, dtype=torch.uint8).permute(2, 0, 1))
    yield copy_case("aligned crop", random(8192, 8192)[4:-4, 4:-4])
    yield copy_case("misaligned crop", random(8192, 8192)[1:-1, 1:-2])
    yield copy_case("broadcast row", random(1, 8192).expand(40 if REHEARSAL else 8192, -1))
    yield copy_case("broadcast column", random(8192, 1).expand(-1, 40 if REHEARSAL else 8192))


def nonzero_case(shape: tuple[int, ...], dtype: Any, density: float) -> Case:
    x = random(*shape, dtype=dtype, density=density)
    name = f"{list(shape)}, {dtype}, {density:.0%} set"
    return Case(name, {OURS: ours("nonzero", [x]), "PyTorch": x.nonzero})


def nonzero() -> Iterator[Case]:
    """Target: 1.5x PyTorch from 16M elements, and no slower below."""
    for shape in ((1000,), (512, 512), (4096, 4096), (64, 1024, 1024)):
        for dtype, density in ((torch.bool, 0.01), (torch.float32, 0.01), (torch.float32, 0.5)):
            yield nonzero_case(shape, dtype, density)


def indexing() -> Iterator[Case]:
    """Target: no slower than PyTorch."""
    x = random(8192, 8192)
    rows, pairs = (
        torch.randint(len(x), size, device=DEVICE) for size in ((4096,), (2, x.numel() // 16))
    )
    for name, index, text in (
        ("rows", (rows,), "?"),
        ("columns", (slice(None), rows), ":,?"),
        ("elements", tuple(pairs), "?,?"),
        ("mask", (x > 0,), "mask"),
    ):
        arrays = [entry for entry in index if isinstance(entry, torch.Tensor)]
        theirs = functools.partial(x.__getitem__, index)
        yield Case(
            name, {OURS: ours("getitem", [x, *arrays], text, len(arrays)), "PyTorch": theirs}
        )


def torch_level(inputs: list[torch.Tensor], pre: int, post: int) -> list[tuple[Any, Any]]:
    """Each image's boxes and scores: batched topk and decoding, and then torchvision's NMS."""
    scores, deltas, sizes, anchors, variances = inputs
    flat = scores.permute(0, 2, 3, 1).flatten(1)
    best, index = flat.topk(min(pre, flat.shape[1]))
    moves = deltas.permute(0, 2, 3, 1).reshape(len(flat), -1, 4).take_along_dim(index[..., None], 1)
    moves, corners = moves * variances.view(-1, 4)[index], anchors.view(-1, 4)[index]
    sides = corners[..., 2:] - corners[..., :2]
    centres = moves[..., :2] * sides + (corners[..., :2] + sides / 2)
    halves = moves[..., 2:].clamp(max=math.log(1000 / 16)).exp() * sides / 2
    boxes = torch.cat([centres - halves, centres + halves], 2)
    boxes = boxes.minimum(sizes.flip(1).repeat(1, 2)[:, None]).clamp(min=0)
    # A box that is too small becomes a low-scoring copy of one that is not, which NMS then drops.
    # That spares PyTorch the wait for the device that filtering would take.
    fits = (boxes[..., 2:] - boxes[..., :2] >= 1).all(2, keepdim=True)
    boxes = boxes.where(fits, boxes.take_along_dim(fits.byte().argmax(1, keepdim=True), 1))
    best = best.where(fits[..., 0], -math.inf)
    kept = [torchvision.ops.nms(b, s, 0.7)[:post] for b, s in zip(boxes, best)]
    return [(b[k], s[k, None]) for b, s, k in zip(boxes, best, kept)]


def proposal_case(images: int, pre: int, post: int, clustered: bool) -> Case:
    size = (10, 12) if REHEARSAL else (200, 336)
    arrays = rpn.level(images, 3, *size, stride=4, clustered=clustered)
    inputs = [torch.from_numpy(array).to(DEVICE) for array in arrays]
    return Case(
        f"batch {images}, {pre}/{post}, {'clustered' if clustered else 'random'}",
        {
            OURS: ours("generate_proposals", inputs, pre, post, 0.7, 0.1, 1.0, False, True),
            "PyTorch": lambda: list(map(torch.cat, zip(*torch_level(inputs, pre, post)))),
        },
        tolerance=1e-3,
    )


def proposals() -> Iterator[Case]:
    """Target: 3x PyTorch."""
    for images, pre, post in ((1, 1000, 1000), (2, 6000, 1000), (8, 2000, 1000), (2, 12000, 2000)):
        for clustered in (False, True):
            yield proposal_case(images, pre, post, clustered)


def torch_stage(levels: list[list[torch.Tensor]], pre: int, post: int) -> list[torch.Tensor]:
    """Each level for the whole batch, and then topk for each image."""
    images = []
    for parts in zip(*(torch_level(level, pre, post) for level in levels)):
        boxes, scores = map(torch.cat, zip(*parts))
        best = scores[:, 0].topk(post).indices if len(scores) > post else slice(None)
        images.append((boxes[best], scores[best]))
    return list(map(torch.cat, zip(*images)))


def stage_case(images: int, pre: int, clustered: bool) -> Case:
    size, post = ((40, 48), 50) if REHEARSAL else ((800, 1344), 1000)
    arrays = rpn.pyramid(images, *size, clustered=clustered)
    arrays[2] = [arrays[2]]
    lists = [[torch.from_numpy(array).to(DEVICE) for array in entry] for entry in arrays]
    levels = [[s, d, lists[2][0], a, v] for s, d, a, v in zip(*lists[:2], *lists[3:])]
    tensors = [tensor for entry in lists for tensor in entry]
    options = pre, post, 0.7, 0.1, 1.0, False, True, False
    return Case(
        f"batch {images}, {pre}/{post}, {'clustered' if clustered else 'random'}",
        {
            OURS: ours("generate_fpn_proposals", tensors, *map(len, lists), *options),
            "PyTorch": lambda: torch_stage(levels, pre, post),
        },
        tolerance=1e-3,
    )


def fused_stage() -> Iterator[Case]:
    """Five levels. Target: 3x PyTorch."""
    for images, pre, clustered in ((1, 1000, False), (2, 2000, True), (8, 2000, False)):
        yield stage_case(images, pre, clustered)


def nms_case(count: int, per_object: int) -> Case:
    arrays = rpn.detections(min(count, 200) if REHEARSAL else count, per_object=per_object)
    boxes, scores = (torch.from_numpy(array).to(DEVICE) for array in arrays)
    return Case(
        f"{count} boxes, {per_object} per object",
        {
            OURS: ours("nms", [boxes, scores], 1, 1, 0, 0.5, count, False),
            "PyTorch": lambda: torchvision.ops.nms(boxes, scores, 0.5),
        },
    )


def nms() -> Iterator[Case]:
    """Target: no slower than torchvision, in linear memory."""
    for count, per_object in ((1000, 10), (10_000, 10), (50_000, 1), (50_000, 100)):
        yield nms_case(count, per_object)


def main() -> None:
    BACKEND.select("forward" if REHEARSAL else "timed")
    print("Rehearsal: these are not GPU times" if REHEARSAL else torch.cuda.get_device_name())
    wait = (lambda: None) if REHEARSAL else torch.cuda.synchronize
    disagreements = []
    for family in (copies, nonzero, indexing, proposals, fused_stage, nms):
        print(f"\n{family.__name__}. {family.__doc__}\n")
        print("| Case | ours, us | PyTorch / ours | copy / ours |\n|---|--:|--:|--:|")
        for case in family():
            try:
                check(case)
            except AssertionError as error:
                # Timed all the same. PyTorch rounds exp and IoU differently, which can flip a box.
                disagreements.append(str(error))
            times = measure(case, wait)
            ratios = [
                f"{times[n] / times[OURS]:.2f}" if n in times else "" for n in ("PyTorch", COPY)
            ]
            print(f"| {case.name} | {1e6 * times[OURS]:.1f} | {' | '.join(ratios)} |", flush=True)
    sys.exit("\n".join(disagreements) or None)


if __name__ == "__main__":
    main()
