"""What stock does on account of devices and AMP, and which calls must therefore stay stock's."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import paddle
from paddle import Tensor

from .._runtime.errors import CudaNotBuiltError, KernelUnavailableError
from .._runtime.library import native

# The bits of native.survey's answer, which describes all tensors of a call at once.
ON_GPU, PINNED, STARTS_PINNED, ON_FOREIGN_DEVICE, ON_UNUSABLE_GPU = 1, 2, 4, 8, 16
FLOAT16, BFLOAT16, FLOAT32, FLOAT64 = 32, 64, 128, 256

_HALVES = FLOAT16 | BFLOAT16
_FLOATS = _HALVES | FLOAT32 | FLOAT64
_IS_ROCM = paddle.is_compiled_with_rocm()
_LEVELS = paddle.base.core.AmpLevel
_AMP_OFF = _LEVELS.O0
_tracer = paddle.base.framework._dygraph_tracer


def has_accelerators() -> bool:
    """Without any, nothing in this module applies, since AMP cannot be turned on either."""
    return bool(
        paddle.is_compiled_with_cuda()
        or paddle.is_compiled_with_xpu()
        or paddle.device.is_compiled_with_ipu()
        or paddle.device.get_all_custom_device_type()
    )


def tensors_in(arguments: Iterable[Any]) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, Tensor):
            yield argument
        elif isinstance(argument, tuple):  # an index
            yield from tensors_in(argument)


def reason_to_pass(
    traits: int, arguments: tuple[Any, ...], follows_amp: bool = False
) -> str | None:
    """Why a call with these traits goes to stock, if it does."""
    if traits & ON_FOREIGN_DEVICE or (_IS_ROCM and traits & (ON_GPU | PINNED)):
        return "another device"
    if traits & (ON_UNUSABLE_GPU | STARTS_PINNED):
        places = [x.place for x in tensors_in(arguments) if x._is_initialized()]
        if traits & STARTS_PINNED:
            places.append(_current_gpu())
        gpus = (place.gpu_device_id() for place in places if place.is_gpu_place())
        if reason := next(filter(None, map(_gpu_refusal, gpus)), None):
            return reason
    if traits & _FLOATS and not follows_amp and (level := _tracer()._amp_level) != _AMP_OFF:
        return "cast by AMP" if _amp_casts(traits, level) else None
    return None


def amp_is_on() -> bool:
    return bool(_tracer()._amp_level != _AMP_OFF)


def to_current_gpu(x: Tensor) -> Tensor:
    """Stock computes on the GPU for a tensor in pinned memory, such as a DataLoader's batch."""
    return x._copy_to(_current_gpu(), True) if x.stop_gradient else paddle.assign(x)


def _current_gpu() -> Any:
    place = paddle.base.core.Place()
    expected = paddle.framework._current_expected_place()
    place.set_place(expected)
    if not place.is_gpu_place():
        place.set_place(paddle.CUDAPlace(0))
    return place


@functools.cache
def _gpu_refusal(index: int) -> str | None:
    """Warns once for each GPU that the kernels cannot run on."""
    try:
        native.require_gpu(index)
    except KernelUnavailableError as error:
        message = str(error).partition(": ")[2]
        warnings.warn(f"patch: stock Paddle serves GPU {index}, because {message}", stacklevel=4)
        is_missing = isinstance(error, CudaNotBuiltError)
        return "built without CUDA" if is_missing else "no machine code for the GPU"
    return None


def _amp_casts(traits: int, level: Any) -> bool:
    """These ops are on none of AMP's lists, so it usually just brings their inputs to one dtype."""
    floats = traits & _FLOATS
    if not traits & (ON_GPU | PINNED):  # where it computes in float32 whatever the level
        return bool(floats & _HALVES)
    casts_always = level == _LEVELS.OD or (level == _LEVELS.O2 and not _tracer()._use_promote)
    return casts_always or floats & (floats - 1) != 0
