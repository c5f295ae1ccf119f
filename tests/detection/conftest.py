import paddle
import pytest


@pytest.fixture(autouse=True)
def _concat_scalars(monkeypatch):
    """paddledet 2.6.0 is older than 0-D tensors, and concatenates them."""
    stock = paddle.concat

    def concat(x, *arguments, **options):
        parts = [part.reshape([1]) if part.ndim == 0 else part for part in x]
        return stock(parts, *arguments, **options)

    monkeypatch.setattr(paddle, "concat", concat)
