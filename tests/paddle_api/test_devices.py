"""What needs a GPU under Paddle."""

import paddle
import pytest

import paddle_safeops as so
from support import rpn


@pytest.fixture(autouse=True)
def _on_gpu(place):
    if place != "gpu":
        pytest.skip("needs a GPU")


def test_results_stay_on_the_device_of_their_input(door):
    for index in range(paddle.device.cuda.device_count()):
        x = paddle.to_tensor([0.0, 1.0], place=paddle.CUDAPlace(index))
        for result in (so.nonzero(x), so.reduce_read(x), so.slice(x, [0], [0], [1])):
            assert result.place.gpu_device_id() == index


def test_inputs_on_different_devices():
    inputs = [paddle.to_tensor(array) for array in rpn.level(1, 3, 4, 5)]
    inputs[2] = inputs[2].cpu()
    with pytest.raises(ValueError, match="img_size must be on the device of scores"):
        so.generate_proposals(*inputs)


def test_work_follows_the_current_stream(door):
    with paddle.device.stream_guard(paddle.device.Stream()):
        x = paddle.ones([4096, 4096])
        for _ in range(20):  # still running when our op is queued
            x = x @ x / 4096
        assert so.reduce_read(x).item() == 4096**2
