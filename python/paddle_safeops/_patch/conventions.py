"""These ops under the conventions of the installed Paddle, on which working scripts rely."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from .._calls import index_inputs
from .._native import index_forms
from .._native.library import native
from .._ops import nonzero as _nonzero
from .._ops.detection import fpn, proposals, roi
from .._ops.detection import nms as _nms
from .._tensors import dtype_name, has_gradients
from .._versions import paddle_is_before

TUPLES_HOLD_COLUMNS = paddle_is_before(3, 1)
_IS_2_6 = paddle_is_before(3, 0)
_BEFORE_THE_START = -(2**63)
#: Reasons in the report.
ANOTHER_DTYPE, ONLY_STOCK_TAKES = "another dtype", "arguments that only stock takes"


class StockOnly(Exception):
    """Leaves the building of this part of a graph to stock."""


def nonzero(x: Tensor, as_tuple: bool = False, **options: Any) -> Any:
    result = _nonzero.nonzero(x, as_tuple, **options)
    if as_tuple and TUPLES_HOLD_COLUMNS:
        return tuple(native.getitem(indices, (..., None)) for indices in result)
    return result


def slice_(input: Tensor, axes: Any, starts: Any, ends: Any) -> Tensor:
    if _IS_2_6:
        starts, ends = _truncated(starts), _truncated(ends)
    return native.slice(input, axes, listed(starts), listed(ends))


def strided_slice(
    x: Tensor, axes: Any, starts: Any, ends: Any, strides: Any, name: str | None = None
) -> Tensor:
    axes, starts, ends, strides = map(listed, (axes, starts, ends, strides))
    if _IS_2_6:
        ends = native.integers("strided_slice", "ends", ends)
        strides = native.integers("strided_slice", "strides", strides)
        ends[: len(strides)] = map(_end_on_2_6, ends, strides)
    return native.strided_slice(x, axes, starts, ends, strides)


def narrow(input: Tensor, dim: int, start: Any, length: int) -> Tensor:
    """Stock's counts from the start of the storage, and not from that of a view."""
    if not isinstance(input, Tensor):
        raise TypeError(f"narrow: input must be a Tensor, got {type(input).__name__}")
    dim, start, length = (
        native.integer("narrow", *pair)
        for pair in (("dim", dim), ("start", start), ("length", length))
    )
    if not -input.ndim <= dim < input.ndim:
        raise IndexError(f"narrow: dim must be an axis of the shape {input.shape}, got {dim}")
    size = input.shape[dim]
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise ValueError(f"narrow: start {start} and length {length} must fit the size {size}")
    return native.slice(input, [dim], [first], [first + length])


def contiguous(x: Tensor, memory_format: Any = None) -> Tensor:
    """Stock's method makes its receiver dense, in any format, and leaves its history as it is."""
    if not native.is_contiguous(x):
        native.make_contiguous(x)
    return x


def _getitem_on_2_6(x: Tensor, index: Any) -> Tensor:
    return native.subscript(x, _index_on_2_6(index))


def _setitem_on_2_6(x: Tensor, index: Any, value: Any) -> None:
    if _spreads_over(x, value) and _is_mask_for(x, index):
        # There the value lines up with x, as in `where`, rather than with the selected elements.
        value = value if isinstance(value, Tensor) else paddle.to_tensor(value, x.dtype, x.place)
        value = native.getitem(native.broadcast_read(value, x.shape), index)
    native.setitem(x, _index_on_2_6(index), value)


def _setitem(x: Tensor, index: Any, value: Any) -> None:
    native.setitem(x, index, value)


getitem = _getitem_on_2_6 if _IS_2_6 else None
setitem = _setitem_on_2_6 if _IS_2_6 else _setitem


def generate_proposals(
    scores: Tensor, bbox_deltas: Tensor, img_size: Tensor, *arguments: Any, **options: Any
) -> Any:
    # Stock reads two numbers per image, and so also takes rows of (height, width, scale).
    if isinstance(img_size, Tensor) and img_size.ndim in (1, 2) and img_size.shape[-1] in (2, 3):
        img_size = native.getitem(img_size, (*[None] * (2 - img_size.ndim), ..., slice(2)))
    return proposals.generate_proposals(scores, bbox_deltas, img_size, *arguments, **options)


def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: float,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> Any:
    if isinstance(fpn_rois, Tensor) and fpn_rois.dtype in (paddle.float16, paddle.bfloat16):
        fpn_rois = fpn_rois.astype("float32")  # as AMP does for stock, which has no such kernel
    if isinstance(rois_num, Tensor) and rois_num.shape[1:] == [1]:
        rois_num = native.getitem(rois_num, (..., 0))
    return fpn.distribute_fpn_proposals(
        fpn_rois, min_level, max_level, refer_level, refer_scale, pixel_offset, rois_num
    )


def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Any = None,
    top_k: int | None = None,
) -> Tensor:
    if isinstance(top_k, int) and top_k < 0:  # for no limit, which works where stock ignores it
        top_k = None
    if category_idxs is None:
        categories = None
    if isinstance(scores, Tensor) and not has_gradients(scores):  # which stock sorts in Python
        scores = scores.astype("float64")
    return _nms.nms(boxes, iou_threshold, scores, category_idxs, categories, top_k)


def nms_declined(
    boxes: Any = None,
    iou_threshold: Any = None,
    scores: Any = None,
    category_idxs: Any = None,
    categories: Any = None,
    *_: Any,
    **__: Any,
) -> str | None:
    """Stock compares categories in Python, so floats work there."""
    if not isinstance(category_idxs, Tensor):
        return None
    labels = categories.tolist() if hasattr(categories, "tolist") else categories
    has_floats = isinstance(labels, (list, tuple)) and any(
        isinstance(label, (float, np.floating)) for label in labels
    )
    return ANOTHER_DTYPE if has_floats or "int" not in dtype_name(category_idxs) else None


def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    counts = _counts_of(x, boxes, boxes_num)
    return roi.roi_align(x, boxes, counts, output_size, spatial_scale, sampling_ratio, aligned)


def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Any,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    return roi.roi_pool(x, boxes, _counts_of(x, boxes, boxes_num), output_size, spatial_scale)


def roi_declined(x: Any = None, *_: Any, **__: Any) -> str | None:
    return ANOTHER_DTYPE if isinstance(x, Tensor) and x.dtype == paddle.int32 else None


def _counts_of(x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
    """Stock does not look at the counts of no boxes."""
    is_idle = isinstance(boxes, Tensor) and boxes.shape == [0, 4] and isinstance(x, Tensor)
    return paddle.zeros(x.shape[:1], "int32") if is_idle else boxes_num


def listed(integers: Any) -> Any:
    return [integers] if isinstance(integers, numbers.Integral) else integers


def _truncated(bounds: Any) -> Any:
    """The slice of 2.6 also takes a tensor of floats."""
    is_float = isinstance(bounds, Tensor) and bounds.is_floating_point()
    return bounds.astype("int64") if is_float else bounds


def _end_on_2_6(end: int, step: int) -> int:
    """There, going backwards to -1 runs through element 0."""
    return _BEFORE_THE_START if end == -1 and step < 0 else end


def _index_on_2_6(index: Any) -> Any:
    if isinstance(index, tuple):
        return tuple(map(_entry_on_2_6, index))
    return _entry_on_2_6(index)


def _entry_on_2_6(entry: Any) -> Any:
    if type(entry) is not slice or entry.step is None or entry.stop is None:
        return entry
    stop, step = (index_inputs.to_bound("index", bound) for bound in (entry.stop, entry.step))
    return slice(entry.start, _end_on_2_6(stop, step), step)


def _is_mask_for(x: Tensor, index: Any) -> bool:
    entries = [entry for entry in index_forms.normalize("setitem", index) if entry is not ...]
    if len(entries) != 1 or not isinstance(entries[0], (Tensor, memoryview)):
        return False
    (mask,) = entries
    is_bool = mask.format == "?" if isinstance(mask, memoryview) else mask.dtype == paddle.bool
    return is_bool and list(mask.shape or ()) == x.shape


def _spreads_over(x: Tensor, value: Any) -> bool:
    """Whether it broadcasts to the shape of x. For a single number the two rules agree."""
    shape = list(getattr(value, "shape", ()))
    fits = all(size in (1, full) for size, full in zip(shape[::-1], x.shape[::-1]))
    return fits and len(shape) <= x.ndim and any(size != 1 for size in shape)
