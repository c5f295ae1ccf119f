"""The proposal ops on the tensors of a real detector. Run with `make test-detection`."""

import re
from unittest import mock

import numpy as np
import paddle
import pytest
from ppdet import modeling

import paddle_safeops as so
from detection import models
from support.arrays import assert_same
from support.processes import ROOT


def test_generate_proposals_gives_the_boxes_of_stock():
    stock = paddle.vision.ops.generate_proposals
    model = models.faster_rcnn()
    model.eval()
    with (
        mock.patch.object(paddle.vision.ops, "generate_proposals", wraps=stock) as spy,
        paddle.no_grad(),
    ):
        inputs = models.batch()
        model.rpn_head(model.neck(model.backbone(inputs)), inputs)

    assert spy.call_count == 10  # two images, five levels
    for call in spy.call_args_list:
        rois, scores, counts = so.generate_proposals(*call.args, **call.kwargs)
        stock_rois, stock_scores, stock_counts = stock(*call.args, **call.kwargs)
        assert_same(counts.numpy(), stock_counts.numpy())
        assert_same(scores.numpy(), stock_scores.numpy())
        # Stock leaves the order of equal scores open.
        ours, theirs = (
            boxes[np.lexsort([*boxes.round(1).T, scores.numpy()[:, 0]])]
            for boxes in (rois.numpy(), stock_rois.numpy())
        )
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


def use_fused_proposals(head):
    """The recipe, from the manual's own text."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/detection.md").read_text(), re.S)
    (recipe,) = (block for block in blocks if "def use_fused_proposals" in block)
    names = {}
    exec(recipe, names)
    names["use_fused_proposals"](head)


def assert_same_rois(ours, theirs):
    """Row by row, except that stock may swap neighbours that have equal scores."""
    assert ours.shape == theirs.shape
    ours, theirs = ours.numpy(), theirs.numpy()
    misplaced = np.flatnonzero(np.abs(ours - theirs).max(1) > 1e-3)
    for row in misplaced[::2]:
        np.testing.assert_allclose(ours[[row + 1, row]], theirs[[row, row + 1]], rtol=0, atol=1e-3)
    assert len(misplaced) % 2 == 0
    assert len(misplaced) <= len(ours) / 100


def one_level_head():
    proposals = {"pre_nms_top_n": 600, "post_nms_top_n": 50, "nms_thresh": 0.7}
    return modeling.RPNHead(
        anchor_generator={"anchor_sizes": [16, 32], "strides": [4]},
        rpn_target_assign={},
        train_proposal={**proposals, "topk_after_collect": True},
        test_proposal=proposals,
        in_channel=256,
    )


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("make_head", "levels", "size"),
    [(models.rpn_head, 5, 192), (models.rpn_head, 5, 64), (one_level_head, 1, 64)],
)
def test_recipe_gives_the_rois_of_rpn_head(make_head, levels, size, training):
    paddle.seed(0)
    head = make_head()
    head.train() if training else head.eval()
    features = [9 * paddle.randn([3, 256, size >> i + 2, size >> i + 2]) for i in range(levels)]
    inputs = {
        # The last image is too small for any box.
        "im_shape": paddle.to_tensor([[size, size], [size - 9, size / 2], [0.5, 0.5]]),
        "gt_bbox": [paddle.to_tensor([[4.0, 4, 40, 50]])] * 3,
    }
    expected, expected_counts, _ = head(features, inputs)
    use_fused_proposals(head)
    with mock.patch.object(paddle.vision.ops, "generate_proposals", side_effect=AssertionError):
        rois, counts, losses = head(features, inputs)

    assert counts.tolist() == expected_counts.tolist()
    assert counts[0] >= 50
    assert counts[2] == levels
    assert (losses is not None) == training
    for pair in zip(rois, expected):
        assert_same_rois(*pair)


def test_recipe_leaves_the_detections_unchanged():
    model, inputs = models.faster_rcnn(), models.batch(1, 64, 96)
    model.eval()
    with paddle.no_grad():
        expected = model(inputs)["bbox"].numpy()
        use_fused_proposals(model.rpn_head)
        found = model(inputs)["bbox"].numpy()
    assert len(expected) > 1
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)
