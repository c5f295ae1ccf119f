"""RoI align and RoI pool, which cut a grid of bins out of a feature map for each box."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from paddle import Tensor

from ..._calls.graph import Integer, Integers, public_op
from ..._calls.registered import ops


@public_op
def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Integer | Integers,
    spatial_scale: float = 1.0,
    sampling_ratio: Integer = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """Cut each box into bins, and return the mean of each bin's bilinear samples.

    Any box is valid, and the map bounds the work that it takes. One with an infinite or NaN corner
    gives zeros. So does one without samples: with ``aligned`` and a sample per pixel, that is a box
    that is inverted or has no area. The gradient flows to ``x`` alone.

    Args:
        x: [N, C, H, W] float16, bfloat16, float32 or float64, with H * W under 2^31.
        boxes: [R, 4] in any of those dtypes, as (x1, y1, x2, y2), grouped by image.
        boxes_num: [N] integers that count each image's boxes. They may be on any device; the host
            waits for those on a GPU.
        output_size: The bins as (rows, columns), or one number for both, from 1 to 32768.
        spatial_scale: What turns a box's coordinates into pixels of ``x``.
        sampling_ratio: The samples along each side of a bin, at most 32768. With 0 or less there is
            one per pixel, rounded up, and none along a side of over 2^30 pixels.
        aligned: Whether a pixel's centre lies at half-integer coordinates. If not, it lies at whole
            ones, and a box is at least one pixel wide and high.
        name: Ignored; stock Paddle's function has it.

    Returns:
        The bins [R, C, rows, columns], in the dtype of ``x``. Half precision is summed in float32.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: A shape is wrong, an option is out of range, or the counts are negative or do
            not add up to R.
        RuntimeError: A CUDA graph is being captured, and the counts are on a GPU.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(16, dtype="float32").reshape([1, 1, 4, 4])
        >>> boxes = paddle.to_tensor([[0.0, 0, 4, 4], [3, 3, 1, 1]])
        >>> so.roi_align(x, boxes, paddle.to_tensor([2]), 2).tolist()
        [[[[2.5, 4.5], [10.5, 12.5]]], [[[0.0, 0.0], [0.0, 0.0]]]]
    """
    size = _rows_and_columns(output_size)
    return ops().roi_align(x, boxes, boxes_num, size, spatial_scale, sampling_ratio, aligned)


@public_op
def fpn_roi_align(
    features: Sequence[Tensor],
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Integer | Integers,
    strides: Integers,
    *,
    min_level: Integer = 2,
    refer_level: Integer = 4,
    refer_scale: float = 224.0,
    pixel_offset: bool = False,
    sampling_ratio: Integer = -1,
    aligned: bool = True,
) -> Tensor:
    """Run ``roi_align`` for each box on the level of a feature pyramid that suits its size.

    One call gives what ``distribute_fpn_proposals``, ``roi_align`` on each level, ``concat`` and
    ``gather`` give together. The gradient flows to every level.

    Args:
        features: 1 to 9 maps [N, C, H, W], finest first, with the same N, C and float dtype.
        boxes: [R, 4] floats, as (x1, y1, x2, y2) in the pixels of the images, grouped by image.
        boxes_num: [N] integers that count each image's boxes. They may be on any device; the host
            waits for those on a GPU.
        output_size: The bins as (rows, columns), or one number for both, from 1 to 32768.
        strides: For each map, how many of the image's pixels lie along one of its own. A level's
            ``spatial_scale`` is 1 / stride.
        min_level: The level of the first map. The others follow it.
        refer_level: The level of a square box whose side is ``refer_scale``.
        refer_scale: That side, positive and finite.
        pixel_offset: Whether a box's width is x2 - x1 + 1 when its level is chosen, and likewise
            its height.
        sampling_ratio: As in ``roi_align``.
        aligned: As in ``roi_align``.

    Returns:
        The bins [R, C, rows, columns], in the order of ``boxes`` and the dtype of ``features``.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: There are no levels, levels or shapes do not match, an option is out of range,
            or the counts are negative or do not add up to R.
        RuntimeError: A CUDA graph is being captured, and the counts are on a GPU.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> features = [paddle.full([1, 1, 64, 64], 2.0), paddle.full([1, 1, 32, 32], 3.0)]
        >>> boxes = paddle.to_tensor([[0.0, 0, 128, 128], [0, 0, 32, 32]])
        >>> so.fpn_roi_align(features, boxes, paddle.to_tensor([2]), 1, [4, 8]).flatten().tolist()
        [3.0, 2.0]
    """
    size = _rows_and_columns(output_size)
    options = min_level, refer_level, refer_scale, pixel_offset, sampling_ratio, aligned
    return ops().fpn_roi_align(features, boxes, boxes_num, size, strides, *options)


@public_op
def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Integer | Integers,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Round each box to whole pixels, cut it into bins, and return each bin's maximum.

    A box includes both of its corners, and an inverted side is one pixel long. A bin outside the
    map gives 0, as do all bins of a box with an infinite or NaN corner. NaN in ``x`` is ignored.
    A bin's gradient flows to the first of its maxima, so ``x`` must not change until then.

    Args:
        x: [N, C, H, W] float16, bfloat16, float32 or float64, with H * W under 2^31.
        boxes: [R, 4] in any of those dtypes, as (x1, y1, x2, y2), grouped by image.
        boxes_num: [N] integers that count each image's boxes. They may be on any device; the host
            waits for those on a GPU.
        output_size: The bins as (rows, columns), or one number for both, from 1 to 32768.
        spatial_scale: What turns a box's coordinates into pixels of ``x``.
        name: Ignored; stock Paddle's function has it.

    Returns:
        The bins [R, C, rows, columns], in the dtype of ``x``.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: A shape is wrong, an option is out of range, or the counts are negative or do
            not add up to R.
        RuntimeError: A CUDA graph is being captured, and the counts are on a GPU.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.arange(16, dtype="float32").reshape([1, 1, 4, 4])
        >>> so.roi_pool(x, paddle.to_tensor([[0.0, 0, 3, 3]]), paddle.to_tensor([1]), 2).tolist()
        [[[[5.0, 7.0], [13.0, 15.0]]]]
    """
    return ops().roi_pool(x, boxes, boxes_num, _rows_and_columns(output_size), spatial_scale)


def _rows_and_columns(output_size: Any) -> Any:
    if type(output_size) is int:
        return output_size, output_size
    if isinstance(output_size, (list, tuple, range)):
        return output_size
    is_one = math.prod(getattr(output_size, "shape", ())) == 1
    return (output_size, output_size) if is_one else output_size
