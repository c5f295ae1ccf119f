import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)

import pytest

import paddle_safeops as so


@pytest.fixture(autouse=True)
def _leaves_paddle_unpatched():
    yield
    so.unpatch()
