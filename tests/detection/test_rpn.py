"""generate_proposals on the tensors of a real detector. Run with `make test-detection`."""

from unittest import mock

import numpy as np
import paddle

import paddle_safeops as so
from detection import models
from support.arrays import assert_same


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
