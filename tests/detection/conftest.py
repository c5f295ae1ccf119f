import pytest

from detection import models


@pytest.fixture(autouse=True)
def _concat_scalars():
    with models.concatenating_scalars():
        yield
