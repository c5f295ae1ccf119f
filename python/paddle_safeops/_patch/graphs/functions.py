"""The patched functions whose graphs need only their arguments or results adapted."""

from __future__ import annotations

import builtins
import numbers
from typing import Any

import paddle
from paddle.vision import ops as vision

from ..._calls import graph
from ..._native.library import native
from ..._tensors import dtype_name, is_tensor
from ..conventions import TUPLES_HOLD_COLUMNS
from . import plain, stock, subscripts, tensors
from .selection import ALL, select

_WIDE = ("int32", "int64", "float32", "float64")
_HALVES = ("float16", "bfloat16")


def nonzero(x: Any, as_tuple: bool = False, *, out: Any = None) -> Any:
    if not stock.is_dense(x):
        raise stock.is_right()
    has_kernel = _has_kernel(x, "bool", "int16")
    if has_kernel and x.ndim:
        raise stock.is_right()
    flags = x if has_kernel else _is_not_zero(x)
    rows = stock.nonzero(flags if x.ndim else tensors.insert_axes(flags, [0]))
    if x.ndim == 0:
        rows = tensors.zeros([*tensors.sizes(rows, [0]), 0], "int64")
    if out is not None:
        paddle.assign(rows, out)
    if not as_tuple:
        return rows if out is None else out
    cuts = (builtins.slice(i, i + 1) if TUPLES_HOLD_COLUMNS else i for i in range(x.ndim))
    return tuple(stock.read(rows, (ALL, cut)) for cut in cuts)


def masked_select(x: Any, mask: Any, name: str | None = None, *, out: Any = None) -> Any:
    if not stock.is_dense(x) or dtype_name(x) not in ("bool", "int8", "uint8", "int16"):
        raise stock.is_right()
    selected = stock.unpatched(paddle.masked_select)(tensors.widened(x), mask)
    result = tensors.cast(selected, dtype_name(x))
    return result if out is None else paddle.assign(result, out)


def slice_(input: Any, axes: Any, starts: Any, ends: Any) -> Any:
    return _slice("slice", input, axes, starts=starts, ends=ends)


def strided_slice(
    x: Any, axes: Any, starts: Any, ends: Any, strides: Any, name: str | None = None
) -> Any:
    return _slice("strided_slice", x, axes, starts=starts, ends=ends, strides=strides)


def generate_proposals(
    scores: Any, bbox_deltas: Any, img_size: Any, *arguments: Any, **options: Any
) -> Any:
    if not (stock.is_dense(scores) and stock.is_dense(img_size)):
        raise stock.is_right()
    dtype = "float64" if dtype_name(scores) == "float64" else "float32"
    is_usable = img_size.ndim != 1 and dtype_name(img_size) == dtype
    if is_usable and not stock.IS_2_6:
        raise stock.is_right()
    if not is_usable:
        img_size = tensors.cast(tensors.insert_axes(img_size, range(2 - img_size.ndim)), dtype)
    generate = stock.unpatched(vision.generate_proposals)
    rois, roi_scores, counts = generate(scores, bbox_deltas, img_size, *arguments, **options)
    if stock.IS_2_6 and counts is not None:  # which it takes for 0-D, so the RoI ops refuse it
        counts.desc.set_shape(list(scores.shape[:1]))
    return rois, roi_scores, counts


def distribute_fpn_proposals(
    fpn_rois: Any,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: float,
    pixel_offset: bool = False,
    rois_num: Any = None,
    name: str | None = None,
) -> Any:
    rois, counts = fpn_rois, rois_num
    if stock.is_dense(rois) and dtype_name(rois) in _HALVES:
        rois = tensors.widened(rois)
    if stock.is_dense(counts) and "int" in dtype_name(counts):
        counts = tensors.cast(counts, "int32")
        counts = tensors.drop_axes(counts, [1] if list(counts.shape[1:]) == [1] else [])
    if rois is fpn_rois and counts is rois_num:
        raise stock.is_right()
    distribute = stock.unpatched(vision.distribute_fpn_proposals)
    return distribute(rois, min_level, max_level, refer_level, refer_scale, pixel_offset, counts)


def _has_kernel(x: Any, *others: str) -> bool:
    is_on_gpu = paddle.get_device().startswith("gpu")
    return dtype_name(x) in (*_WIDE, *others, *(_HALVES if is_on_gpu else ()))


def _is_not_zero(x: Any) -> Any:
    if dtype_name(x).startswith("complex"):
        return paddle.logical_or(_is_not_zero(paddle.real(x)), _is_not_zero(paddle.imag(x)))
    return tensors.cast(x, "bool")  # not `!= 0`, which allows floats a tolerance


def _slice(op: str, x: Any, axes: Any, **lists: Any) -> Any:
    if not stock.is_dense(x):
        raise stock.is_right()
    given = [axes] if isinstance(axes, numbers.Integral) else axes
    given = native.integers(op, "axes", graph.known_now(op, "axes", given))
    if any(not -x.ndim <= axis < x.ndim for axis in given):
        raise ValueError(f"{op}: axes must be in range for rank {x.ndim}, got {given}")
    if len({axis % x.ndim for axis in given}) < len(given):
        raise ValueError(f"{op}: axes must not repeat, got {given}")

    is_understood = bool(given) and _is_list(axes) and (op == "slice" or min(given) >= 0)
    is_understood &= all(_is_list(each) or is_tensor(each) for each in lists.values())
    # Stock takes a tensor of bounds whole, so look at it only if the graph is to be ours.
    takes_tensors = x.ndim <= stock.MAX_RANK and (op == "slice" or stock.TAKES_ANY_BOUNDS)
    if is_understood and takes_tensors and any(map(is_tensor, lists.values())):
        raise stock.is_right()

    index = [ALL] * x.ndim
    columns = (_entries(op, name, each, len(given)) for name, each in lists.items())
    for axis, *bounds in zip(given, *columns):
        index[axis] = builtins.slice(*bounds)
    selection = select(op, list(x.shape), tuple(index))
    if is_understood and plain.is_plain_read(x, tuple(index), selection):
        raise stock.is_right()
    return subscripts.read(x, selection)


def _is_list(integers: Any) -> bool:
    return isinstance(integers, (list, tuple)) and all(
        type(each) is int or is_tensor(each) for each in integers
    )


def _entries(op: str, argument: str, integers: Any, count: int) -> list[Any]:
    if is_tensor(integers):
        flat = tensors.merge_leading(integers, integers.ndim)
        length = count if flat.shape[0] < 0 else flat.shape[0]
        entries = [stock.read(flat, number) for number in range(length)]
    elif isinstance(integers, (list, tuple)):
        entries = list(integers)
    else:
        is_lone = isinstance(integers, numbers.Integral)
        entries = native.integers(op, argument, [integers] if is_lone else integers)
    if len(entries) != count:
        raise ValueError(
            f"{op}: {argument} must have {count} entries like axes, got {len(entries)}"
        )
    return entries
