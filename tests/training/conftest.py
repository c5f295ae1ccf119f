import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)

import pytest

import paddle_safeops as so


@pytest.fixture
def patched():
    with so.patch():
        yield
