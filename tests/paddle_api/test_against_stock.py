"""Where stock Paddle is right, the results are stock's."""

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support import rpn
from support.arrays import assert_same


@pytest.mark.parametrize("pixel_offset", [False, True])
@pytest.mark.parametrize(
    "options", [(6000, 1000, 0.5, 0.1, 1.0), (500, 50, 0.9, 40.0, 0.9), (0, 0, 0.7, 1e4, 1.0)]
)
def test_generate_proposals(options, pixel_offset):
    arrays = rpn.level(2, 3, 40, 56, clustered=True)
    ours = so.generate_proposals(*map(paddle.to_tensor, arrays), *options, pixel_offset, True)
    paddle.set_device("cpu")  # stock has no eta on a GPU
    stock = paddle.vision.ops.generate_proposals(
        *map(paddle.to_tensor, arrays), *options, pixel_offset, True
    )
    assert_same(ours[2].numpy(), stock[2].numpy())
    assert_same(ours[1].numpy(), stock[1].numpy())
    np.testing.assert_allclose(ours[0].numpy(), stock[0].numpy(), rtol=0, atol=1e-4)
