"""The fixed-shape detection ops never wait for the device, as counted by the emulator."""

import numpy as np
import pytest

from support import heads, rpn


@pytest.mark.parametrize("nms_thresh", [0.0, 0.7])
def test_proposals_never_wait_and_cost_the_same_for_any_batch(ops, cost, nms_thresh):
    one, many = (
        cost(ops.generate_proposals_static, *rpn.level(n, 3, 5, 6), nms_thresh=nms_thresh)
        for n in (1, 6)
    )
    assert one == many
    assert one[1] == 0


def test_the_fused_stage_never_waits_for_any_batch_or_levels(ops, cost):
    costs = {
        cost(ops.generate_fpn_proposals_static, *rpn.fpn_levels(images, 20, 24, levels=levels))
        for images, levels in [(1, 1), (1, 5), (6, 3)]
    }
    assert costs == {(9, 0)}  # the variable form's launches, and a memset each for rois and scores


def test_several_rounds_of_nms_do_not_wait(ops, cost):
    inputs = rpn.fpn_levels(1, 80, 80, levels=2)
    assert cost(ops.generate_fpn_proposals_static, *inputs, post_nms_top_n=5)[1] == 0


def test_a_list_long_enough_for_the_device_wide_sort_does_not_wait(ops, cost):
    inputs, options = rpn.level(1, 3, 75, 75), {"pre_nms_top_n": 0, "post_nms_top_n": 5}
    assert cost(ops.generate_proposals_static, *inputs, **options)[1] == 0


def test_a_long_table_of_levels_does_not_wait(ops, cost):
    inputs = [x * 40 if isinstance(x, list) else x for x in rpn.fpn_levels(1, 4, 4, levels=1)]
    assert cost(ops.generate_fpn_proposals_static, *inputs)[1] == 0


@pytest.mark.parametrize("categories", [None, [], [0, 2], list(range(1000))], ids=np.size)
def test_nms_never_waits(ops, cost, categories):
    boxes, scores = rpn.detections(30)
    assert cost(ops.nms_static, boxes, 50, 0.5, scores, np.arange(30) % 3, categories)[1] == 0


def test_padding_costs_nms_no_launch(ops, cost):
    boxes, scores = rpn.detections(30)
    assert cost(ops.nms_static, boxes, 50, 0.5, scores)[0] == cost(ops.nms, boxes, 0.5, scores)[0]


@pytest.mark.parametrize("keep_top_k", [0, 9])
def test_multiclass_nms_never_waits_for_any_batch_or_classes(ops, cost, keep_top_k):
    one, many = (
        cost(ops.multiclass_nms_static, *heads.one_stage(*size, 20), 0.001, 9, keep_top_k)
        for size in [(1, 2), (3, 4)]
    )
    assert one == many
    assert one[1] == 0


def test_empty_inputs_do_not_wait(ops, cost):
    scores, *others = rpn.level(2, 3, 5, 6)
    assert cost(ops.generate_proposals_static, scores[:, :0], *others)[1] == 0
    scores, *others = rpn.fpn_levels(2, 8, 8, levels=1)
    assert cost(ops.generate_fpn_proposals_static, [scores[0][:, :0]], *others)[1] == 0
    assert cost(ops.nms_static, np.zeros((0, 4), "float32"), 5000)[1] == 0
