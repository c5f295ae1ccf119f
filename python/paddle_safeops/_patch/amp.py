"""The casts that Paddle's automatic mixed precision makes before one of stock's ops."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import paddle
from paddle import Tensor

from .._native.library import native

_core = paddle.base.core
_tracer = paddle.base.framework._dygraph_tracer
_LEVELS = _core.AmpLevel
_OFF = _LEVELS.O0
_CAST = (paddle.float32, paddle.float16, paddle.bfloat16)


def is_on() -> bool:
    return bool(_tracer()._amp_level != _OFF)


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """``auto_cast(False)`` would also change what a GradScaler reads."""
    tracer = _tracer()
    level, tracer._amp_level = tracer._amp_level, _OFF
    try:
        yield
    finally:
        tracer._amp_level = level


def cast_inputs(
    op: str, arguments: tuple[Any, ...], options: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """``op`` is the name under which AMP's lists know stock's op."""
    named: list[tuple[int | str, Any]] = [*enumerate(arguments), *options.items()]
    inputs = [x for name, x in named if _is_input(name, x)]
    if op.startswith("set_value"):  # whose callers first give the value the dtype of x
        inputs = inputs[:1]
    if not any(x.dtype in _CAST for x in inputs):
        return arguments, options
    dtype = _dtype_for(op, inputs)

    def cast(name: int | str, x: Any) -> Any:
        is_cast = _is_input(name, x) and x.dtype in _CAST and x.dtype != dtype
        # Stock's cast misreads some views.
        return _dense(x).astype(dtype) if is_cast else x

    return (
        tuple(cast(*each) for each in enumerate(arguments)),
        {name: cast(name, x) for name, x in options.items()},
    )


def op_of_subscript(x: Tensor, index: Any) -> str | None:
    """The op that stock runs for ``x[index]``. None where it gives x itself."""
    entries = _basic_entries(index)
    if entries is None:
        return "gather_nd"
    cuts = [entry for entry in entries if entry is not None]
    dots = next((n for n, entry in enumerate(cuts) if entry is ...), len(cuts))
    sized = [*zip(cuts[:dots], x.shape), *zip(reversed(cuts[dots + 1 :]), reversed(x.shape))]
    ranges = [(cut.indices(size), size) for cut, size in sized if isinstance(cut, slice)]
    if any(step != 1 for (_, _, step), _ in ranges):
        return "strided_slice"
    if len(ranges) < len(sized) or any(bounds != (0, size, 1) for bounds, size in ranges):
        return "slice"
    return "unsqueeze2" if len(cuts) < len(entries) else None


def write(setitem: Callable[[Tensor, Any, Any], Any], x: Tensor, index: Any, value: Any) -> None:
    """In ``x[index] = value`` with a basic index and another dtype, stock casts x itself.

    A tensor with views keeps its dtype instead, since they would miss the write.
    """
    is_mixed = _is_input(0, x) and _is_input(0, value) and value.dtype != x.dtype
    if is_mixed and x.dtype in _CAST and _basic_entries(index) is not None:
        is_parameter = x.is_leaf and (x.persistable or not x.stop_gradient)
        dtype = _dtype_for("set_value", [x, value])
        if dtype != x.dtype and not is_parameter and not native.has_aliases(x):
            cast = _dense(x).astype(dtype)
            setitem(cast, index, value)
            native.rebind(x, cast)
            return
    setitem(x, index, value)


def _basic_entries(index: Any) -> tuple[Any, ...] | None:
    """None for an index with arrays or bools."""

    def is_basic(entry: Any) -> bool:
        if isinstance(entry, Tensor):
            return bool(entry.ndim == 0 and entry.dtype != paddle.bool)
        is_integer = isinstance(entry, Integral) and not isinstance(entry, bool)
        return is_integer or entry is None or entry is ... or isinstance(entry, slice)

    entries = index if isinstance(index, tuple) else (index,)
    return entries if all(map(is_basic, entries)) else None


def _is_input(name: int | str, x: Any) -> bool:
    return isinstance(x, Tensor) and name != "out" and x.is_dense() and not x.is_dist()


def _dense(x: Tensor) -> Tensor:
    return x if native.is_contiguous(x) else native.contiguous(x)


def _dtype_for(op: str, inputs: list[Tensor]) -> Any:
    tracer = _tracer()
    half = getattr(paddle, tracer._amp_dtype)
    allowed, blocked = tracer._get_amp_op_list()
    if op in _unsupported(tracer._amp_dtype) or all(x.place.is_cpu_place() for x in inputs):
        return paddle.float32
    if tracer._amp_level == _LEVELS.O2 and not tracer._use_promote:
        return paddle.float32 if op in blocked else half
    if op in allowed:
        return half
    if op in blocked or tracer._amp_level == _LEVELS.OD:
        return paddle.float32
    return paddle.float32 if any(x.dtype == paddle.float32 for x in inputs) else half


@functools.cache
def _unsupported(dtype: str) -> set[str]:
    """The ops that have no GPU kernel for this dtype."""
    kind = _core.VarDesc.VarType.BF16 if dtype == "bfloat16" else _core.VarDesc.VarType.FP16
    return set(_core.op_supported_infos("GPU", kind)[2])
