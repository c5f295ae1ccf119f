"""What needs a GPU under Paddle."""

import paddle
import pytest

import paddle_safeops as so
from support import rpn


@pytest.fixture(autouse=True)
def _on_gpu(place):
    if place != "gpu":
        pytest.skip("needs a GPU")


def test_results_stay_on_the_device_of_their_input(route):
    for index in range(paddle.device.cuda.device_count()):
        x = paddle.to_tensor([0.0, 1.0], place=paddle.CUDAPlace(index))
        for result in (so.nonzero(x), so.reduce_read(x), so.slice(x, [0], [0], [1])):
            assert result.place.gpu_device_id() == index


def test_inputs_on_different_gpus():
    if paddle.device.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    inputs = [paddle.to_tensor(array) for array in rpn.level(1, 3, 4, 5)]
    inputs[3] = inputs[3].cuda(1)
    with pytest.raises(so.DeviceMismatchError, match="anchors must be on the device of"):
        so.generate_proposals(*inputs)


@pytest.mark.parametrize("to_host", [paddle.Tensor.cpu, paddle.Tensor.pin_memory])
def test_operands_may_stay_on_the_host(to_host):
    inputs = [paddle.to_tensor(array) for array in rpn.level(1, 3, 4, 5)]
    expected = so.generate_proposals(*inputs)[0].tolist()
    inputs[0], inputs[2] = to_host(inputs[0]), to_host(inputs[2])
    assert so.generate_proposals(*inputs)[0].tolist() == expected
    rows = so.getitem(to_host(paddle.arange(4)), slice(None, None, -2))
    assert so.setitem(paddle.zeros([4]), rows, rows).tolist() == [0, 1, 0, 3]


def test_work_follows_the_current_stream(route):
    with paddle.device.stream_guard(paddle.device.Stream()):
        x = paddle.ones([4096, 4096])
        for _ in range(20):  # still running when our op is queued
            x = x @ x / 4096
        assert so.reduce_read(x).item() == 4096**2
