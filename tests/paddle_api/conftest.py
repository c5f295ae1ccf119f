import paddle
import pytest

from support.paddle_backend import PLACES, ROUTES, through


@pytest.fixture(params=PLACES, autouse=True)
def place(request):
    paddle.set_device(request.param)
    return request.param


@pytest.fixture(params=ROUTES)
def route(request):
    with through(request.param):
        yield request.param


@pytest.fixture
def graph():
    paddle.enable_static()
    with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        yield paddle.static.data
    paddle.disable_static()
