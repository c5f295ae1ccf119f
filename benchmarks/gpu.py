"""Times the CUDA kernels beside PyTorch, without Paddle. tests/gpu/run.py starts it.

Name families to time only those. --profile adds each contender's kernels and their times.

With --rehearse the emulator and PyTorch's CPU ops stand in on tiny inputs. That checks the results
and this script, and its times mean nothing.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import math
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import numpy as np
import torch
import torchvision

from cases import model_gathers
from harness import COPY, OURS, Case, check, measure_warm
from native import gathers
from native.backend import Array, Given, open_backend
from support import heads, rpn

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

    # The launch holds only addresses, so the default argument keeps their memory alive.
    def run(_inputs: list[torch.Tensor] = tensors) -> Results:
        return Results(launch())

    return run


def random(*shape: int, dtype: Any = torch.float32, density: float = 0.5) -> torch.Tensor:
    sizes = [min(size, 40) for size in shape] if REHEARSAL else shape
    return (torch.rand(sizes, device=DEVICE) < density).to(dtype)


def copy_case(name: str, x: torch.Tensor) -> Case:
    dense = x.contiguous()
    contenders = {OURS: ours("contiguous", [x]), "PyTorch": x.contiguous, COPY: dense.clone}
    return Case(name, contenders)


def copies() -> Iterator[Case]:
    """Views made dense, beside a plain copy of as many bytes."""
    for dtype in (torch.uint8, torch.float16, torch.float32):
        yield copy_case(f"transpose 8192 x 8192, {dtype}", random(8192, 8192, dtype=dtype).T)
    yield copy_case("transpose 8191 x 8193", random(8191, 8193).T)
    yield copy_case("NCHW to NHWC", random(64, 256, 3136).permute(0, 2, 1))
    yield copy_case("HWC to CHW", random(8192, 8192, 3, dtype=torch.uint8).permute(2, 0, 1))
    yield copy_case("CHW to HWC", random(3, 8192, 8192, dtype=torch.uint8).permute(1, 2, 0))
    yield copy_case("CHW to HWC, float32", random(64, 3, 512, 512).permute(0, 2, 3, 1))
    yield copy_case("every other column", random(8192, 8192)[:, ::2])
    yield copy_case("three columns of seven", random(1 << 23, 7)[:, 1:4])
    yield copy_case("aligned crop", random(8192, 8192)[4:-4, 4:-4])
    yield copy_case("misaligned crop", random(8192, 8192)[1:-1, 1:-2])
    yield copy_case("broadcast row", random(1, 8192).expand(40 if REHEARSAL else 8192, -1))
    yield copy_case("broadcast column", random(8192, 1).expand(-1, 40 if REHEARSAL else 8192))


def reduction_case(name: str, x: torch.Tensor, axes: list[int], op: str) -> Case:
    theirs = functools.partial(x.sum if op == "sum" else x.amax, axes)
    reduce = ours("reduce_read", [x], Given(axes), op, False)
    return Case(f"{op} {name}", {OURS: reduce, "PyTorch": theirs})


def reductions() -> Iterator[Case]:
    """Ours add float32 in float64."""
    square = random(8192, 8192, density=0.1)
    for op in "sum", "max":
        yield reduction_case("of all", square, [0, 1], op)
        yield reduction_case("of rows", square, [1], op)
        yield reduction_case("of columns", square, [0], op)
    yield reduction_case("of short rows", random(1 << 20, 16), [1], "sum")
    yield reduction_case("of channels", random(64, 256, 3136), [0, 2], "sum")
    yield reduction_case("of columns, float16", square.half(), [0], "sum")
    yield reduction_case("of a crop", square[1:-1, 1:-2], [0, 1], "sum")


def nonzero_case(shape: tuple[int, ...], dtype: Any, density: float) -> Case:
    x = random(*shape, dtype=dtype, density=density)
    name = f"{list(shape)}, {dtype}, {density:.0%} set"
    return Case(name, {OURS: ours("nonzero", [x]), "PyTorch": x.nonzero})


def nonzero() -> Iterator[Case]:
    """Both sides wait for the size of the result."""
    for shape in ((1000,), (512, 512), (4096, 4096), (64, 1024, 1024)):
        for dtype, density in ((torch.bool, 0.01), (torch.float32, 0.01), (torch.float32, 0.5)):
            yield nonzero_case(shape, dtype, density)


def indices(x: torch.Tensor) -> Iterator[tuple[str, tuple[Any, ...], str]]:
    """A name, an index into a square matrix, and its text.

    No place is picked twice, because PyTorch does not say which of two writes to one place lasts.
    """
    rows = torch.randperm(len(x), device=DEVICE)[: len(x) // 2]
    places = torch.randperm(x.numel(), device=DEVICE)[: x.numel() // 16].clone()
    yield "16 rows", (rows[:16],), "?"
    yield "rows", (rows,), "?"
    yield "columns", (slice(None), rows), ":,?"
    yield "elements", (places // len(x), places % len(x)), "?,?"
    yield "mask", (x > 0,), "mask"


def tensors_of(index: tuple[Any, ...]) -> list[torch.Tensor]:
    return [entry for entry in index if isinstance(entry, torch.Tensor)]


def gather_case(name: str, x: torch.Tensor, index: tuple[Any, ...], text: str) -> Case:
    arrays = tensors_of(index)
    gather = ours("getitem", [x, *arrays], text, len(arrays))
    return Case(f"gather {name}", {OURS: gather, "PyTorch": lambda: x[index]})


def scatter_case(name: str, x: torch.Tensor, index: tuple[Any, ...], text: str) -> Case:
    """Each contender writes to a copy of its own, and returns it to be compared."""
    arrays, value = tensors_of(index), torch.rand_like(x[index])
    our_target, their_target = x.clone(), x.clone()
    scatter = ours("setitem", [our_target, value, *arrays], text, len(arrays))

    def run_ours() -> torch.Tensor:
        scatter()
        return our_target

    def run_theirs() -> torch.Tensor:
        their_target[index] = value
        return their_target

    return Case(f"scatter {name}", {OURS: run_ours, "PyTorch": run_theirs})


def indexing_cases() -> Iterator[Case]:
    x = random(8192, 8192)
    for name, index, text in indices(x):
        yield gather_case(name, x, index, text)
        yield scatter_case(name, x, index, text)


def indexing() -> Iterator[Case]:
    """Each call waits to learn whether its indices were in range, which PyTorch's does not."""
    yield from indexing_cases()


@contextlib.contextmanager
def deferred_checks() -> Iterator[None]:
    BACKEND.library.safeops_defer_index_checks(1)
    yield
    BACKEND.library.safeops_defer_index_checks(0)


def deferred_indexing() -> Iterator[Case]:
    """Index checks are deferred, like PyTorch's."""
    with deferred_checks():
        yield from indexing_cases()


def model_case(call: model_gathers.Call) -> Case:
    arguments = [
        torch.tensor(each, device=DEVICE) if isinstance(each, np.ndarray) else each
        for each in call.arguments
    ]
    tensors, *others = gathers.CALLS[call.op](*arguments)
    tensors = [torch.as_tensor(each, device=DEVICE) for each in tensors]
    contenders = {
        OURS: ours(call.op, tensors, *others),
        "PyTorch": lambda: call.in_torch(*arguments),
    }
    return Case(f"{call.name}: {call.op}", contenders, 1e-6)


def view_update_case(name: str, view: Callable[[torch.Tensor], torch.Tensor], fills: bool) -> Case:
    x = random(8192, 8192)
    our_target, their_target = view(x), view(x.clone())
    value = torch.ones(() if fills else our_target.shape, device=DEVICE)
    arguments = ("...", 0) if fills else ("add",)
    write = ours("setitem" if fills else "update", [our_target, value], *arguments)

    def run_ours() -> torch.Tensor:
        write()
        return our_target

    theirs = functools.partial(their_target.fill_ if fills else their_target.add_, value)
    return Case(name, {OURS: run_ours, "PyTorch": theirs})


def embedding_gradient_case(dtype: Any, padded: bool) -> Case:
    table, rows = random(32000, 768, dtype=dtype), random(16384, 768, dtype=dtype, density=0.1)
    tokens = torch.randint(len(table), (len(rows),), device=DEVICE)
    if padded:
        tokens[::2] = 0
    contenders = {
        OURS: ours("gather.x.gradient", [rows, table, tokens], 0),
        "PyTorch": lambda: torch.zeros_like(table).index_add_(0, tokens, rows),
    }
    return Case(f"gradient of embedding rows, {dtype}{', half padding' * padded}", contenders)


def gather_scatter() -> Iterator[Case]:
    """The calls of real models, with deferred index checks."""
    with deferred_checks():
        yield from map(
            model_case, model_gathers.calls(functools.partial(min, 40) if REHEARSAL else int)
        )
    for dtype, padded in itertools.product((torch.float32, torch.float16), (False, True)):
        yield embedding_gradient_case(dtype, padded)
    audio = random(16, 160000)
    size, step = (10, 4) if REHEARSAL else (400, 160)
    frames = ours("unfold", [audio], [1, size, step])
    yield Case(
        "audio frames", {OURS: frames, "PyTorch": lambda: audio.unfold(1, size, step).contiguous()}
    )
    yield view_update_case("add_ to every other column", lambda x: x[:, ::2], fills=False)
    yield view_update_case("fill_ a crop", lambda x: x[8:-8, 8:-8], fills=True)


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
    """201,600 anchors per image."""
    for images, (pre, post) in itertools.product(
        (1, 8), ((1000, 1000), (6000, 1000), (12000, 2000))
    ):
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
    arrays = rpn.fpn_levels(images, *size, clustered=clustered)
    arrays[2] = [arrays[2]]
    lists = [[torch.from_numpy(array).to(DEVICE) for array in entry] for entry in arrays]
    levels = [[s, d, lists[2][0], a, v] for s, d, a, v in zip(*lists[:2], *lists[3:])]
    tensors = [tensor for entry in lists for tensor in entry]
    counts = len(levels), len(levels), len(levels), True, len(levels)  # variances are optional
    options = pre, post, 0.7, 0.1, 1.0, False, True, False
    return Case(
        f"batch {images}, {pre}/{post}, {'clustered' if clustered else 'random'}",
        {
            OURS: ours("generate_fpn_proposals", tensors, *counts, *options),
            "PyTorch": lambda: torch_stage(levels, pre, post),
        },
        tolerance=1e-3,
    )


def fused_stage() -> Iterator[Case]:
    """Five levels."""
    for images, (pre, clustered) in itertools.product((1, 8), ((1000, False), (2000, True))):
        yield stage_case(images, pre, clustered)


def nms_case(count: int, per_object: int) -> Case:
    arrays = rpn.detections(min(count, 200) if REHEARSAL else count, per_object=per_object)
    boxes, scores = (torch.from_numpy(array).to(DEVICE) for array in arrays)
    return Case(
        f"{count} boxes, {per_object} per object",
        {
            OURS: ours("nms", [boxes, scores], True, False, 0.5, count, False),
            "PyTorch": lambda: torchvision.ops.nms(boxes, scores, 0.5),
        },
    )


def nms() -> Iterator[Case]:
    """The peer is torchvision."""
    for count, per_object in ((1000, 10), (10_000, 10), (50_000, 1), (50_000, 100)):
        yield nms_case(count, per_object)


def roi_case(op: str, channels: int, stride: int, count: int, size: int, backward: bool) -> Case:
    shape = (2, 9, 10, 12) if REHEARSAL else (2, channels, 800 // stride, 1344 // stride)
    count = 4 if REHEARSAL else count
    corners = rpn.objects(count, *shape[2:], np.random.default_rng(0)).astype("float32")
    x, boxes = (torch.from_numpy(a).to(DEVICE) for a in (heads.feature_map(*shape), corners))
    counts = torch.tensor([count // 2] * 2, device=DEVICE)
    rois = torch.cat([torch.arange(2, device=DEVICE).repeat_interleave(counts)[:, None], boxes], 1)
    options = ([size, size], 1.0, -1, True) if op == "roi_align" else ([size, size], 1.0)
    forward = ours(op, [x, boxes, counts], *options)
    name = f"{op}{' with backward' * backward}, {list(shape)}, {count} boxes to {size} x {size}"
    theirs = functools.partial(getattr(torchvision.ops, op), x, rois, *options)
    if not backward:
        return Case(name, {OURS: forward, "PyTorch": theirs}, tolerance=1e-3)
    grad = torch.rand_like(theirs())
    gradient = ours(f"{op}.x.gradient", [grad, x, boxes, counts], *options)
    x.requires_grad_()
    contenders = {
        OURS: lambda: (forward(), gradient())[1],
        "PyTorch": lambda: torch.autograd.grad(theirs(), x, grad),
    }
    return Case(name, contenders, tolerance=1e-3)


def multiclass_case(images: int) -> Case:
    size = (3, 50) if REHEARSAL else (80, 8400)
    bboxes, scores = (torch.from_numpy(a).to(DEVICE) for a in heads.one_stage(images, *size))

    def detect(boxes: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
        labels, rows = (table > 0.05).nonzero(as_tuple=True)
        merits = table[labels, rows]
        kept = torchvision.ops.batched_nms(boxes[rows], merits, labels, 0.7)[:300]
        kept = kept[labels[kept].argsort(stable=True)]
        return torch.cat([labels[kept, None], merits[kept, None], boxes[rows[kept]]], 1)

    options = False, 0.05, 1000, 300, 0.7, True, 1.0, -1
    contenders = {
        OURS: ours("multiclass_nms", [bboxes, scores], *options),
        "PyTorch": lambda: torch.cat(list(map(detect, bboxes, scores))),
    }
    return Case(f"multiclass_nms, batch {images}", contenders)


def detection_heads() -> Iterator[Case]:
    """The peer is torchvision. Ours wait to check counts that lie on the GPU."""
    for op, backward in itertools.product(("roi_align", "roi_pool"), (False, True)):
        yield roi_case(op, 256, 8, 1000, 7, backward)
        yield roi_case(op, 1024, 16, 200, 14, backward)
    yield from map(multiclass_case, (1, 8))


def headline() -> Iterator[Case]:
    """The calls that this project exists to get right."""
    row = (torch.rand(8, 1635, device=DEVICE) < 0.5).long()[1]
    assert row.data_ptr() % 16 == 8
    contenders = {OURS: ours("nonzero", [row]), "PyTorch": row.nonzero}
    yield Case("nonzero of a row that is not 16-byte aligned", contenders)

    # 4.5 GiB, of which only the rows that are read are filled. All of those lie past 4 GiB.
    height, width, tail = (40, 40, 8) if REHEARSAL else (18_432, 65_536, 1024)
    x = torch.empty(height, width, device=DEVICE)
    x[-tail:].uniform_()
    crop = x[-tail:, 1:-1]
    sliced = ours("strided_slice", [x], [0, 1], [-tail, 1], [height, -1], [1, 1])
    contenders = {OURS: sliced, "PyTorch": crop.contiguous, COPY: crop.contiguous().clone}
    yield Case("slice past 4 GiB", contenders)
    yield gather_case("past 4 GiB", x, (height - 1 - torch.randperm(tail, device=DEVICE),), "?")

    # PyTorch has no such op, so it only makes the three results.
    inputs = [torch.from_numpy(array).to(DEVICE) for array in rpn.level(2, 3, 0, 12)]
    contenders = {
        OURS: ours("generate_proposals", inputs, 6000, 1000, 0.7, 0.1, 1.0, False, True),
        "PyTorch": lambda: [
            torch.empty(0, 4, device=DEVICE),
            torch.empty(0, 1, device=DEVICE),
            torch.zeros(2, dtype=torch.int32, device=DEVICE),
        ],
    }
    yield Case("proposals from an empty feature map", contenders)

    yield copy_case("contiguous of a permuted view", random(32, 512, 16, 64).permute(0, 2, 1, 3))


def kernel_times(run: Callable[[], Any]) -> str:
    """What one call runs on the GPU, in microseconds."""
    calls = 3
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(calls):
            run()
        torch.cuda.synchronize()
    events = [event for event in profile.key_averages() if event.device_time_total]
    events.sort(key=lambda event: -event.device_time_total)
    parts = [
        f"{re.sub(_QUALIFIERS, '', event.key)[:30]} {event.count / calls:.0f}x "
        f"{event.device_time_total / calls:.1f}"
        for event in events[:8]
    ]
    return f"{sum(event.device_time_total for event in events) / calls:.1f} = {', '.join(parts)}"


_QUALIFIERS = r"void |(\(anonymous namespace\)|\w+)::|<.*|\(.*"
FAMILIES = {
    family.__name__: family
    for family in (
        *(headline, copies, reductions, nonzero, indexing, deferred_indexing, gather_scatter),
        *(proposals, fused_stage, nms, detection_heads),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of: {', '.join(FAMILIES)}")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    BACKEND.select("forward" if REHEARSAL else "timed")
    print("Rehearsal: these are not GPU times" if REHEARSAL else torch.cuda.get_device_name())
    wait = (lambda: None) if REHEARSAL else torch.cuda.synchronize
    disagreements = []
    for family in map(FAMILIES.__getitem__, options.only or FAMILIES):
        print(f"\n{family.__name__}. {family.__doc__}\n")
        print("| Case | ours, us | PyTorch / ours | copy / ours |\n|---|--:|--:|--:|")
        for case in family():
            try:
                check(case)
            except AssertionError as error:
                # Timed all the same. PyTorch rounds exp and IoU differently, which can flip a box.
                disagreements.append(str(error))
            times = measure_warm(case, wait)
            ratios = [
                f"{times[n] / times[OURS]:.2f}" if n in times else "" for n in ("PyTorch", COPY)
            ]
            print(f"| {case.name} | {1e6 * times[OURS]:.1f} | {' | '.join(ratios)} |", flush=True)
            for name in (OURS, "PyTorch") if options.profile else ():
                print(f"    {name}: {kernel_times(case.contenders[name])}")
    sys.exit("\n".join(disagreements) or None)


if __name__ == "__main__":
    main()
