import paddle
import pytest

from support.paddle_backend import DOORS, PLACES, through


@pytest.fixture(params=PLACES, autouse=True)
def place(request):
    paddle.set_device(request.param)
    return request.param


@pytest.fixture(params=DOORS)
def door(request):
    with through(request.param):
        yield request.param
