"""Moving rois to and from the levels of a feature pyramid network (FPN)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from paddle import Tensor

from ..._runtime import graph
from ..._runtime.graph import Integer, integer_option, public_op
from ..._runtime.library import native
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
    """Send each of the [R, 4] rois to level floor(log2(sqrt(area) / refer_scale) + refer_level).

    Returns each level's rois in input order, the int32 [R, 1] position of each input roi in the
    joined levels and, if ``rois_num`` counts each image's rois, each level's int32 counts.
    """
    op = "distribute_fpn_proposals"
    if graph.is_eager():
        positions, *parts = native.distribute_fpn_proposals(
            fpn_rois, rois_num, min_level, max_level, refer_level, refer_scale, bool(pixel_offset)
        )
        if rois_num is None:
            return parts, positions, None
        return parts[: len(parts) // 2], positions, parts[len(parts) // 2 :]

    lowest = integer_option(op, "min_level", min_level)
    highest = integer_option(op, "max_level", max_level)
    positions, joined, counts, bounds = graph.call(
        op,
        graph.constant(op, "fpn_rois", fpn_rois),
        graph.constant(op, "rois_num", fpn_rois if rois_num is None else rois_num),
        lowest,
        highest,
        integer_option(op, "refer_level", refer_level),
        native.real(op, "refer_scale", refer_scale),
        bool(pixel_offset),
        rois_num is not None,
    )
    levels = range(highest - lowest + 1)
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
    """Return the best ``post_nms_top_n`` rois of the whole batch, and each image's int32 count.

    Takes per level [R, 4] rois, [R] or [R, 1] scores and [N] counts. The result is grouped by
    image, with scores falling within each.
    """
    op = "collect_fpn_proposals"
    if graph.is_eager():
        rois, counts = native.collect_fpn_proposals(
            multi_rois, multi_scores, rois_num_per_level, post_nms_top_n
        )
    else:
        lists = level_lists(
            op,
            multi_rois=multi_rois,
            multi_scores=multi_scores,
            rois_num_per_level=rois_num_per_level,
        )
        rois, counts = graph.call(op, *lists, integer_option(op, "post_nms_top_n", post_nms_top_n))
    return rois, counts


def level_lists(op: str, **lists: Any) -> list[list[Any]]:
    """Lists with one tensor per level, for a registered op. Paddle cannot take an empty one."""
    first = next(iter(lists))
    for argument, levels in lists.items():
        if not isinstance(levels, (list, tuple)):
            raise TypeError(
                f"{op}: {argument} must be a list of Tensors, got {type(levels).__name__}"
            )
        if not lists[first]:
            raise ValueError(f"{op}: {first} must have at least one level, got none")
        if len(levels) != len(lists[first]):
            raise ValueError(
                f"{op}: {argument} must have {len(lists[first])} levels like {first}, "
                f"got {len(levels)}"
            )
    return [[graph.constant(op, name, x) for x in levels] for name, levels in lists.items()]


def _row(table: Tensor, index: int) -> Tensor:
    # The maximum over an axis of size 1 drops it. Stock's ways refuse empty tensors on 2.6.
    return reduce_read(slice(table, [0], [index], [index + 1]), 0, "max")
