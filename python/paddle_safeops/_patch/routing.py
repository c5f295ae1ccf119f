"""Decides, call by call, between these kernels and stock's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import paddle
from paddle import Tensor

from . import report
from .conventions import StockOnly
from .families import Op

_FLOATS = (paddle.float16, paddle.bfloat16, paddle.float32, paddle.float64)


def route(op: Op, stock: Callable[..., Any]) -> Callable[..., Any]:
    """A function that counts each call, and serves it or passes it on."""
    ours, counts, is_eager = op.ours, report.counts[op.name], paddle.in_dynamic_mode
    has_accelerators = _has_accelerators()

    def routed(*arguments: Any, **options: Any) -> Any:
        reason = None if is_eager() else "static graph"
        if has_accelerators and not reason:
            reason = _device_reason(list(_tensors([*arguments, *options.values()])))
        if not reason:
            # Trying first keeps the usual call quick. An op that refuses has written nothing.
            try:
                result = ours(*arguments, **options)
            except (StockOnly, TypeError, ValueError, RuntimeError) as error:
                reason = _refusal_reason(error, _tensors([*arguments, *options.values()]))
                if not reason:
                    raise
            else:
                counts.served += 1
                return result
        counts.passed[reason] += 1
        return stock(*arguments, **options)

    return routed


def _has_accelerators() -> bool:
    return bool(
        paddle.is_compiled_with_cuda()
        or paddle.is_compiled_with_xpu()
        or paddle.device.is_compiled_with_ipu()
        or paddle.device.get_all_custom_device_type()
    )


def _tensors(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple):  # an index
            yield from _tensors(value)


def _device_reason(tensors: list[Tensor]) -> str | None:
    # A tensor without storage, as an empty one may be, has no place.
    places = [tensor.place for tensor in tensors if tensor._is_initialized()]
    if all(place.is_cpu_place() for place in places):
        return None  # where AMP casts nothing either
    if paddle.is_compiled_with_rocm() or not all(
        place.is_cpu_place() or place.is_gpu_place() for place in places
    ):
        return "another device"
    return "cast by AMP" if _amp_casts(tensors) else None


def _amp_casts(tensors: list[Tensor]) -> bool:
    """These ops are on none of AMP's lists, so it usually just brings their inputs to one dtype."""
    tracer, levels = paddle.base.framework._dygraph_tracer(), paddle.base.core.AmpLevel
    level = tracer._amp_level
    if level == levels.O0:
        return False
    dtypes = {tensor.dtype for tensor in tensors if tensor.dtype in _FLOATS}
    casts_always = level == levels.OD or (level == levels.O2 and not tracer._use_promote)
    return len(dtypes) > (0 if casts_always else 1)


def _refusal_reason(error: Exception, arguments: Iterable[Tensor]) -> str | None:
    """None if the call is at fault. Stock must not get that one: it might crash."""
    tensors = list(arguments)
    for tensor in tensors:
        if tensor.is_dist():
            return "distributed tensor"
        if tensor.is_sparse() or tensor.is_selected_rows():
            return "sparse tensor"
        if not tensor._is_initialized() and 0 not in tensor.shape:
            return "uninitialised tensor"
    if isinstance(error, RuntimeError) and "built without CUDA" in str(error):
        return "built without CUDA"
    if isinstance(error, ValueError) and "must be on the device of" in str(error):
        return "tensors on different devices"
    return str(error) if isinstance(error, StockOnly) else None
