"""Top-k on each of its paths, through the ops that use it: whole, short and long lists."""

import ctypes

import numpy as np
import pytest

from support import reference, rpn
from support.arrays import assert_same

# As in safeops/kernels/topk/select_cuda.cuh.
LONGEST_SHORT_LIST, MOST_TIED = 32768, 8192
LONG = 3 * 111 * 113

#: Makers of `count` scores, each of which puts the cut in another kind of place.
SCORES = {
    "uniform": lambda rng, count: rng.random(count),
    "both_signs": lambda rng, count: rng.normal(0, 1, count) * 10.0 ** rng.integers(-30, 30, count),
    "rising": lambda _, count: np.arange(count) / count,
    "some_ties": lambda rng, count: rng.integers(0, 97, count) / 97,
    "all_equal": lambda _, count: np.full(count, 0.25),
    "zeros": lambda rng, count: np.where(
        rng.random(count) < 0.002, np.inf, rng.choice([0.0, -0.0, -np.inf], count)
    ),
    "last_digit": lambda rng, count: 1 + rng.integers(0, 1000, count) * 2.0**-23,
    "mostly_nan": lambda rng, count: np.where(rng.random(count) < 0.997, np.nan, rng.random(count)),
}


def made(kind, shape, dtype, seed=0):
    count = int(np.prod(shape))
    return SCORES[kind](np.random.default_rng(seed), count).astype(dtype).reshape(shape)


def collect_inputs(scores):
    """Each box holds its own index, so the result shows which of equal scores were taken."""
    boxes = np.repeat(np.arange(len(scores), dtype=scores.dtype)[:, None], 4, 1)
    return [boxes], [scores], [np.array([len(scores)])]


def check_collect(ops, scores, wanted):
    inputs = collect_inputs(scores)
    best, _ = ops.collect_fpn_proposals(*inputs, wanted)
    assert_same(best, reference.collect_fpn_proposals(*inputs, wanted)[0])


def check_proposals(ops, op, inputs, wanted):
    """Without NMS, and with boxes that are their anchors, the result is the top-k itself."""
    options = {"pre_nms_top_n": wanted, "post_nms_top_n": 0, "nms_thresh": 0.0}
    expected = getattr(reference, op)(*inputs, **options)
    for actual, right in zip(getattr(ops, op)(*inputs, **options), expected):
        assert_same(actual, right)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", SCORES)
def test_one_long_list(ops, kind, dtype):
    check_collect(ops, made(kind, LONG, dtype), 300)


@pytest.mark.parametrize("count", [2047, 2048, 2049, LONGEST_SHORT_LIST, LONGEST_SHORT_LIST + 1])
def test_cuts_at_either_end_of_a_list(ops, count):
    scores = made("uniform", count, "float32")
    for wanted in (1, count - 1, count):
        check_collect(ops, scores, wanted)


@pytest.mark.parametrize("tied", [MOST_TIED, MOST_TIED + 1])
def test_as_many_ties_as_are_kept_and_one_more(ops, tied):
    scores = np.repeat(np.float32([3, 2, 1]), [100, tied, LONG - 100 - tied])
    np.random.default_rng(0).shuffle(scores)
    for wanted in (100, 101, 99 + tied, 100 + tied):
        check_collect(ops, scores, wanted)


@pytest.mark.parametrize("kind", ["some_ties", "all_equal", "mostly_nan"])
def test_ties_between_planes_go_by_anchor_number(ops, kind):
    inputs = rpn.level(2, 3, 111, 113)
    inputs[:2] = made(kind, inputs[0].shape, "float32"), 0 * inputs[1]
    check_proposals(ops, "generate_proposals", inputs, 300)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_lists_of_unequal_length(ops, dtype):
    """One level is long, three are short, and the last has fewer scores than are wanted."""
    scores, deltas, *rest = rpn.fpn_levels(2, 444, 452, dtype)
    scores = [made("some_ties", level.shape, dtype, seed) for seed, level in enumerate(scores)]
    check_proposals(ops, "generate_fpn_proposals", [scores, [0 * d for d in deltas], *rest], 200)


def test_whole_lists_of_unequal_length(ops):
    scores, deltas, *rest = rpn.fpn_levels(1, 100, 112, levels=3)
    check_proposals(ops, "generate_fpn_proposals", [scores, [0 * d for d in deltas], *rest], 0)


@pytest.mark.parametrize("seed", range(4))
def test_scores_that_change_between_kernels_give_real_boxes(ops, seed):
    if not ops.emulated:
        pytest.skip("only the emulator stops between kernels")
    scores, deltas, *rest = rpn.level(1, 3, 111, 113)
    every_box = reference.generate_proposals(
        scores, 0 * deltas, *rest, pre_nms_top_n=0, nms_thresh=0.0
    )[0]
    on_device, rng = ops.upload(scores), np.random.default_rng(seed)

    @ctypes.CFUNCTYPE(None)
    def overwrite():
        others = made(rng.choice(list(SCORES)), scores.shape, "float32", rng.integers(100))
        ctypes.memmove(on_device.data, others.ctypes.data, others.nbytes)

    ops.library.safeops_before_each_kernel(overwrite)
    try:
        boxes, _, _ = ops.generate_proposals(
            on_device, 0 * deltas, *rest, pre_nms_top_n=300, nms_thresh=0.0
        )
    finally:
        ops.library.safeops_before_each_kernel(None)
    assert len(boxes) <= 300
    assert {*map(bytes, boxes)} <= {*map(bytes, every_box), bytes(16)}


def test_only_long_lists_take_more_launches(ops, cost):
    def collect(count, wanted):
        scores = made("uniform", count, "float32")
        return cost(ops.collect_fpn_proposals, *collect_inputs(scores), wanted)

    launches, waits = collect(100, 10)
    assert collect(LONGEST_SHORT_LIST, 10) == collect(LONG, LONG) == (launches, waits)
    assert collect(LONG, 10) == collect(3 * LONG, 10) == (launches + 4, waits)


def test_long_lists_cost_the_same_for_any_batch_and_any_levels(ops, cost):
    def stage(images, side, levels):
        inputs = rpn.fpn_levels(images, side, side, levels=levels)
        return cost(ops.generate_fpn_proposals, *inputs, pre_nms_top_n=20)

    launches, waits = stage(1, 40, 1)
    assert stage(1, 444, 1) == stage(2, 444, 3) == (launches + 4, waits)
