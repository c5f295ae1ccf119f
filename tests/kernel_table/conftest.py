import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)

import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._patch import kernel_table
from paddle_safeops._patch.families import FAMILIES
from support.executors import EXECUTORS, with_known_sizes


@pytest.fixture(autouse=True)
def _fresh_counts():
    so.patch_report(reset=True)
    yield
    so.unpatch()


@pytest.fixture
def table():
    """Our kernels below stock's own Python, so that stock's spellings reach them in eager mode."""
    kernel_table.switch_on(FAMILIES)


@pytest.fixture
def guarded_on_the_cpu():
    paddle.set_device("cpu")
    so.patch("guards")


@pytest.fixture(params=EXECUTORS)
def execute(request):
    return with_known_sizes(EXECUTORS[request.param])
