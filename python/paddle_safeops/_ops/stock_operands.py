"""Makes tensors fit for those of stock's ops that we build on."""

from __future__ import annotations

import paddle
from paddle import Tensor

from .._native.library import native
from .._tensors import dtype_name


def for_stock(x: Tensor) -> Tensor:
    """A checked, dense copy. Stock's ops misread some views, and may save what is overwritten."""
    return native.contiguous(x) if paddle.in_dynamic_mode() else x


def widened(x: Tensor) -> Tensor:
    """For Paddle's arithmetic, which has no half-precision kernels on the CPU."""
    return x.astype("float32") if dtype_name(x) in ("float16", "bfloat16") else x


def scaled_for_division(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Complex numbers with the quotient x / y, whose divisor is near 1 in size.

    Before 3.1, Paddle squares the divisor, and so gives NaN for a large, small or infinite one.
    """
    parts = paddle.real(y), paddle.imag(y)
    size = paddle.maximum(*map(paddle.abs, parts))
    size = paddle.where(size > 0, size, paddle.ones_like(size))
    size.stop_gradient = True  # the quotient does not depend on it
    scaled = (paddle.where(paddle.isinf(part), paddle.sign(part), part / size) for part in parts)
    return paddle.complex(paddle.real(x) / size, paddle.imag(x) / size), paddle.complex(*scaled)
