"""Makes tensors fit for those of stock's ops that we build on."""

from __future__ import annotations

import paddle
from paddle import Tensor

from .._runtime import index_forms
from .._runtime.library import native


def for_stock(x: Tensor) -> Tensor:
    """A checked, dense copy. Stock's ops misread some views, and may save what is overwritten."""
    return native.contiguous(x) if paddle.in_dynamic_mode() else x


def widened(x: Tensor) -> Tensor:
    """For Paddle's arithmetic, which has no half-precision kernels on the CPU."""
    return x.astype("float32") if index_forms.dtype_name(x) in ("float16", "bfloat16") else x
