"""Explains a missing or too old Paddle, which pip cannot: the package does not depend on one."""

from __future__ import annotations

import importlib.util
import re

_OLDEST = (2, 6)


def require_paddle() -> None:
    if importlib.util.find_spec("paddle") is None:
        raise ImportError(
            "paddle-safeops needs PaddlePaddle: "
            "run `pip install paddlepaddle`, or `pip install paddlepaddle-gpu` for CUDA"
        )

    import paddle

    if paddle_is_before(*_OLDEST):
        raise ImportError(
            f"paddle-safeops needs PaddlePaddle 2.6 or newer, found {paddle.__version__}"
        )


def paddle_is_before(major: int, minor: int) -> bool:
    import paddle

    version = tuple(map(int, re.findall(r"\d+", paddle.__version__)[:2]))
    return (0, 0) < version < (major, minor)  # builds from source call themselves 0.0.0
