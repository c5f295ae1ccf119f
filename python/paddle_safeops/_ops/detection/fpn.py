"""Moving rois to and from the levels of a feature pyramid network (FPN)."""

from __future__ import annotations

from collections.abc import Sequence

from paddle import Tensor

from ..._calls import graph
from ..._calls.graph import Integer, public_op
from ..._calls.registered import ops
from ..strided import reduce_read, slice


@public_op
def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: Integer,
    max_level: Integer,
    refer_level: Integer,
    refer_scale: float,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    """Send each roi to the level of a feature pyramid that suits its size.

    The level is floor(log2(sqrt(area) / refer_scale + 1e-6) + refer_level), clamped to the range.
    An inverted box has area 0. A NaN area goes to the lowest level, and an infinite one to the
    highest. The host waits for a GPU, since the results' sizes depend on the data.

    Args:
        fpn_rois: [R, 4] float16, bfloat16, float32 or float64, as (x1, y1, x2, y2), grouped by
            image.
        min_level: The lowest level. All three levels must lie in [-2^20, 2^20].
        max_level: The highest level. The range may span 1 to 256 levels.
        refer_level: The level of a square roi whose side is ``refer_scale``.
        refer_scale: That side, positive and finite.
        pixel_offset: Whether a box's width is x2 - x1 + 1, and likewise its height.
        rois_num: [N] integers that count each image's rois, on any device.
        name: Ignored; stock Paddle's function has it.

    Returns:
        A tuple of three:

        - A list of each level's rois [n, 4], in input order. They are float64 if the input is, and
          otherwise float32.
        - The int32 positions [R, 1] of the input rois in the joined levels.
        - A list of each level's int32 counts [N], or ``None`` without ``rois_num``.

    Raises:
        TypeError: An argument has the wrong type or dtype, or an option is not constant in a
            static graph.
        ValueError: A shape is wrong, an option is out of range, or the counts are negative or do
            not add up to R.
        RuntimeError: A CUDA graph is being captured.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> rois = paddle.to_tensor([[0.0, 0, 500, 500], [0, 0, 50, 50]])
        >>> levels, positions, counts = so.distribute_fpn_proposals(
        ...     rois, 3, 5, 4, 224, rois_num=paddle.to_tensor([0, 2])
        ... )
        >>> [level.shape[0] for level in levels], positions.tolist()
        ([1, 0, 1], [[1], [0]])
        >>> [level.tolist() for level in counts]
        [[0, 1], [0, 0], [0, 1]]
    """
    results = ops().distribute_fpn_proposals(
        fpn_rois, min_level, max_level, refer_level, refer_scale, pixel_offset, rois_num
    )
    if graph.is_eager():
        positions, *parts = results
        if rois_num is None:
            return parts, positions, None
        return parts[: len(parts) // 2], positions, parts[len(parts) // 2 :]

    # A registered op has a fixed number of results, so it gives the levels joined.
    positions, joined, counts, bounds = results
    levels = range(counts.shape[0])
    edges = [_row(bounds, i) for i in range(len(levels) + 1)]
    rois = [slice(joined, [0], [edges[i]], [edges[i + 1]]) for i in levels]
    return rois, positions, None if rois_num is None else [_row(counts, i) for i in levels]


@public_op
def collect_fpn_proposals(
    multi_rois: Sequence[Tensor],
    multi_scores: Sequence[Tensor],
    rois_num_per_level: Sequence[Tensor],
    post_nms_top_n: Integer,
) -> tuple[Tensor, Tensor]:
    """Return the best ``post_nms_top_n`` rois of all levels and of the whole batch.

    Args:
        multi_rois: [R, 4] floats for each level, grouped by image. The float tensors are either all
            float64, or any mix of float32, float16 and bfloat16.
        multi_scores: [R] or [R, 1] floats for each level. NaN ranks last, and ties go in input
            order.
        rois_num_per_level: [N] integers for each level that count each image's rois. They may be on
            any device; the host waits for those on a GPU.
        post_nms_top_n: The most rois to keep. 0 keeps none.

    Returns:
        The rois [kept, 4], grouped by image with scores falling within each, and their int32 counts
        [N]. Rois are float64 if the inputs are, and otherwise float32.

    Raises:
        TypeError: An argument has the wrong type or dtype, or ``post_nms_top_n`` is not constant in
            a static graph.
        ValueError: There are no levels; levels, shapes or devices do not match; ``post_nms_top_n``
            is negative; or a level's counts are negative or do not add up to its R.
        RuntimeError: A CUDA graph is being captured, and the counts are on a GPU.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> rois = [paddle.to_tensor([[0.0, 0, 1, 1], [0, 0, 2, 2]]), paddle.full([1, 4], 3.0)]
        >>> scores = [paddle.to_tensor([0.1, 0.9]), paddle.to_tensor([0.5])]
        >>> counts = [paddle.to_tensor([1, 1]), paddle.to_tensor([1, 0])]
        >>> best, best_counts = so.collect_fpn_proposals(rois, scores, counts, 2)
        >>> best.tolist(), best_counts.tolist()
        ([[3.0, 3.0, 3.0, 3.0], [0.0, 0.0, 2.0, 2.0]], [1, 1])
    """
    rois, counts = ops().collect_fpn_proposals(
        multi_rois, multi_scores, rois_num_per_level, post_nms_top_n
    )
    return rois, counts


def _row(table: Tensor, index: int) -> Tensor:
    # The maximum over an axis of size 1 drops it. Stock's ways refuse empty tensors on 2.6.
    return reduce_read(slice(table, [0], [index], [index + 1]), 0, "max")
