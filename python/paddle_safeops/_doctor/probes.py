"""Inputs on which a released Paddle fails, each with its right answer."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import paddle
from paddle import Tensor
from paddle.vision import ops as vision

from . import serving

T = paddle.to_tensor
at = np.s_


class Stock:
    """Stock Paddle under the names of this package. A probe takes either as `ops`."""

    getitem = staticmethod(operator.getitem)
    setitem = staticmethod(operator.setitem)

    def __getattr__(self, name: str) -> Any:
        """As late as this, since a Paddle may lack the function and the patch may rebind it."""
        return getattr(vision if hasattr(vision, name) else paddle, name)

    @staticmethod
    def set_value(x: Tensor, value: Any) -> None:
        x.set_value(value)

    @staticmethod
    def multiclass_nms(bboxes: Tensor, scores: Tensor, *limits: Any) -> Any:
        """The op has no public function."""
        detections, indices, counts = paddle._C_ops.multiclass_nms3(
            bboxes, scores, None, *limits, 0.3, True, 1.0, -1
        )
        return detections, counts, indices

    @staticmethod
    def collect_fpn_proposals(rois: Any, scores: Any, counts: Any, top_n: int) -> Any:
        """The op has no public function."""
        if hasattr(paddle._C_ops, "collect_fpn_proposals"):
            return paddle._C_ops.collect_fpn_proposals(rois, scores, counts, top_n)
        return paddle._legacy_C_ops.collect_fpn_proposals(
            rois, scores, counts, "post_nms_topN", top_n
        )


@dataclass(frozen=True)
class Probe:
    tried: str
    #: Nested lists, or the class of the exception.
    expected: Any = field(compare=False)
    run: Callable[[Any], Any]
    gibibytes: int
    #: The family of the patch that mends it.
    family: str

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def expected_text(self) -> str:
        return str(getattr(self.expected, "__name__", self.expected))


PROBES: list[Probe] = []


def probe(family: str, tried: str, expected: Any, gibibytes: int = 0) -> Callable[[Any], Any]:
    def register(run: Callable[[Any], Any]) -> Any:
        PROBES.append(Probe(tried, expected, run, gibibytes, family))
        return run

    return register


def A(*shape: int) -> Tensor:
    return T(np.arange(np.prod(shape), dtype="float32").reshape(shape))


@probe("nonzero", "nonzero of a row that is not 16-byte aligned", [[0], [817], [1634]])
def nonzero_misaligned(ops: Any) -> Any:
    matrix = np.zeros([8, 1635], "int64")
    matrix[1, ::817] = 1
    return ops.nonzero(T(matrix)[1])


@probe("nonzero", "nonzero of float16, int8 and uint8", [[[1]]] * 3)
def nonzero_narrow(ops: Any) -> Any:
    return [ops.nonzero(T(np.array([0, 3], dtype))) for dtype in ("float16", "int8", "uint8")]


@probe("nonzero", "shape of nonzero(T(2.0))", [1, 0])
def nonzero_scalar(ops: Any) -> Any:
    return ops.nonzero(T(2.0)).shape


@probe("nonzero", "shapes of nonzero(T([False]), as_tuple=True)", [[0]])
def nonzero_tuple(ops: Any) -> Any:
    return [column.shape for column in ops.nonzero(T([False]), as_tuple=True)]


@probe("slices", "shape of strided_slice 4:5 of A(3, 4, 5)", [0, 4, 5])
def slice_past_the_end(ops: Any) -> Any:
    return ops.strided_slice(A(3, 4, 5), [0], [4], [5], [1]).shape


@probe("slices", "strided_slice 3:-6:-1 of A(5)", [3, 2, 1, 0])
def slice_backwards(ops: Any) -> Any:
    return ops.strided_slice(A(5), [0], [3], [-6], [-1])


@probe("indexing", "A(5)[::2**63 - 1]", [0])
def slice_largest_step(ops: Any) -> Any:
    return ops.getitem(A(5), at[:: 2**63 - 1])


@probe("slices", "slice at rank 7", [1])
def slice_rank_seven(ops: Any) -> Any:
    return ops.slice(A(1, 1, 1, 1, 1, 1, 2), [6], [1], [2]).numpy().ravel().tolist()


@probe("slices", "strided_slice on axis -1", [[0, 2], [4, 6]])
def slice_negative_axis(ops: Any) -> Any:
    return ops.strided_slice(A(2, 4), [-1], [0], [4], [2])


@probe("slices", "slice of A(3, 4) on axes [1, 1]", ValueError)
def slice_repeated_axis(ops: Any) -> Any:
    return ops.slice(A(3, 4), [1, 1], [1, 2], [4, 4])


@probe("slices", "slice of A(3, 4) on axis 5", ValueError)
def slice_missing_axis(ops: Any) -> Any:
    return ops.slice(A(3, 4), [5], [0], [1])


@probe("indexing", "A(3, 4)[::-1, [0, 1]]", [[8, 9], [4, 5], [0, 1]])
def read_reversed_rows(ops: Any) -> Any:
    return ops.getitem(A(3, 4), at[::-1, [0, 1]])


@probe("indexing", "A(2, 3)[::-1, [0, 1]] = A(2, 2)", [[2, 3, 2], [0, 1, 5]])
def write_reversed_rows(ops: Any) -> Any:
    return _written(ops, A(2, 3), at[::-1, [0, 1]], A(2, 2))


@probe("indexing", "A(3, 4)[:, 1:][:, [0, 1]]", [[1, 2], [5, 6], [9, 10]])
def read_from_a_view(ops: Any) -> Any:
    return ops.getitem(ops.getitem(A(3, 4), at[:, 1:]), at[:, [0, 1]])


@probe("indexing", "A(3, 3)[:, T([True, False, False])] = -1", [[-1, 1, 2], [-1, 4, 5], [-1, 7, 8]])
def write_masked_column(ops: Any) -> Any:
    return _written(ops, A(3, 3), at[:, T([True, False, False])], -1)


@probe("indexing", "shape of A(3, 4)[None, :, T([0, 1])]", [1, 3, 2])
def read_after_new_axis(ops: Any) -> Any:
    return ops.getitem(A(3, 4), at[None, :, T([0, 1])]).shape


@probe("indexing", "A(5)[T([7])]", IndexError)
def read_out_of_range(ops: Any) -> Any:
    return ops.getitem(A(5), T([7]))


@probe("indexing", "A(5)[T([7])] = 1", IndexError)
def write_out_of_range(ops: Any) -> Any:
    return _written(ops, A(5), T([7]), 1)


@probe("indexing", "int64 x[0] = 2**53 + 1", [2**53 + 1, 0])
def write_large_integer(ops: Any) -> Any:
    return _written(ops, T([0, 0], "int64"), 0, 2**53 + 1)


@probe("slices", "gradient of as_strided(A(5), [3, 3], [1, 1])", [1, 2, 3, 2, 1])
def window_gradient(ops: Any) -> Any:
    return _gradient(lambda x: ops.as_strided(x, [3, 3], [1, 1]), A(5))


@probe("slices", "as_strided(A(16), [64, 64], [64, 1])", ValueError)
def window_out_of_range(ops: Any) -> Any:
    return ops.as_strided(A(16), [64, 64], [64, 1])


@probe("gather_scatter", "index_put(A(3), ([3],), [1.])", IndexError)
def put_past_the_end(ops: Any) -> Any:
    return ops.index_put(A(3), (T([3]),), T([1.0]))


@probe("gather_scatter", "index_put(A(3), ([10**9],), [1.])", IndexError)
def put_far_away(ops: Any) -> Any:
    return ops.index_put(A(3), (T([10**9]),), T([1.0]))


@probe("gather_scatter", "index_fill(A(2, 3), [-10**6], 0, 1.)", IndexError)
def fill_before_the_start(ops: Any) -> Any:
    return ops.index_fill(A(2, 3), T([-(10**6)]), 0, 1.0)


@probe("gather_scatter", "gradient of index_select(A(3), [-1])", [0, 0, 1])
def select_from_the_end_gradient(ops: Any) -> Any:
    return _gradient(lambda x: ops.index_select(x, T([-1])), A(3))


@probe("gather_scatter", "gradient for v of scatter(A(3), [1, 1], v)", [0, 1])
def scatter_repeats_gradient(ops: Any) -> Any:
    return _gradient(lambda v: ops.scatter(A(3), T([1, 1]), v), A(2))


@probe("gather_scatter", "gradient for v = [0.] of put_along_axis([4.], [0], v, 0, 'mul')", [4])
def product_with_zero_gradient(ops: Any) -> Any:
    return _gradient(lambda v: ops.put_along_axis(T([4.0]), T([0]), v, 0, "mul"), A(1))


@probe("gather_scatter", "gradient of unfold(A(4), 0, 2, 1)", [1, 2, 2, 1])
def unfold_gradient(ops: Any) -> Any:
    return _gradient(lambda x: ops.unfold(x, 0, 2, 1), A(4))


@probe("indexing", "A(2, 3)[:, 1].set_value([8, 9])", [[0, 8, 2], [3, 9, 5]])
def set_value_of_a_column(ops: Any) -> Any:
    x = A(2, 3)
    ops.set_value(ops.getitem(x, at[:, 1]), np.array([8, 9], "float32"))
    return x


@probe(
    "gather_scatter", "slice_scatter(A(2, 2), [[7], [8]], [-1], [0], [1], [1])", [[7, 1], [8, 3]]
)
def slice_scatter_last_axis(ops: Any) -> Any:
    return ops.slice_scatter(A(2, 2), T([[7.0], [8.0]]), [-1], [0], [1], [1])


@probe("gather_scatter", "flip of float16", [2, 1, 0])
def flip_half_precision(ops: Any) -> Any:
    return ops.flip(A(3).astype("float16"), [0])


@probe("proposals", "proposal counts, img_size [2, 0]", [0, 0])
def proposals_without_sizes(ops: Any) -> Any:
    return _propose(ops, img_size=np.zeros([2, 0]))[2]


@probe("proposals", "proposal counts, bbox_deltas [0, 4, 8, 8]", [0, 0])
def proposals_without_deltas(ops: Any) -> Any:
    return _propose(ops, bbox_deltas=np.zeros([0, 4, 8, 8]))[2]


@probe("proposals", "proposal counts, no anchors", [0, 0])
def proposals_without_anchors(ops: Any) -> Any:
    maps, boxes = np.zeros([2, 0, 8, 8]), np.zeros([0, 4])
    return _propose(ops, scores=maps, bbox_deltas=maps, anchors=boxes, variances=boxes)[2]


@probe("proposals", "proposals, deltas for one image of two", ValueError)
def proposals_short_of_deltas(ops: Any) -> Any:
    return _propose(ops, bbox_deltas=np.zeros([1, 4, 8, 8]))


@probe("proposals", "proposal scores, some NaN", [[63], [61], [127], [125]])
def proposals_with_nan(ops: Any) -> Any:
    scores = np.arange(128.0).reshape(2, 1, 8, 8)
    scores[..., ::2] = np.nan
    return _propose(ops, scores=scores)[1]


@probe("proposals", "distribute_fpn_proposals, counts [0, 1]", [[0, 1], [0, 0]])
def distribute_empty_image(ops: Any) -> Any:
    return ops.distribute_fpn_proposals(_boxes(1), 2, 3, 4, 224, rois_num=T([0, 1], "int32"))[2]


@probe("proposals", "collect_fpn_proposals, counts [1, 0, 2]", [1, 0, 2])
def collect_empty_image(ops: Any) -> Any:
    return ops.collect_fpn_proposals([_boxes(3)], [A(3, 1)], [T([1, 0, 2], "int32")], 10)[1]


@probe("proposals", "nms(boxes, scores=A(3), top_k=2)", [2, 1])
def nms_top_k(ops: Any) -> Any:
    return ops.nms(_boxes(3), scores=A(3), top_k=2)


@probe("heads", "roi_align of the inverted box [6, 6, 1, 1]", [[[[0, 0], [0, 0]]]])
def align_inverted_box(ops: Any) -> Any:
    return _align(ops, [6, 6, 1, 1])


@probe("heads", "roi_align of the box [0, 0, inf, 4]", [[[[0, 0], [0, 0]]]])
def align_infinite_box(ops: Any) -> Any:
    return _align(ops, [0, 0, np.inf, 4])


@probe("heads", "roi_align of the point box [3, 3, 3, 3]", [[[[0, 0], [0, 0]]]])
def align_point_box(ops: Any) -> Any:
    return _align(ops, [3, 3, 3, 3])


@probe("heads", "roi_align of one box, counts [5000000]", ValueError)
def align_excess_count(ops: Any) -> Any:
    return _align(ops, [0, 0, 4, 4], count=5_000_000)


@probe("heads", "16 * gradient of roi_align of [1, 1, 1.5, 1.5]", [[[[1, 3], [3, 9]]]])
def align_small_box_gradient(ops: Any) -> Any:
    x = T(A(1, 1, 2, 2), stop_gradient=False)
    ops.roi_align(x, T([[1, 1, 1.5, 1.5]]), T([1], "int32"), 1).backward()
    return x.grad * 16


@probe("heads", "gradient of roi_pool of no boxes", [[[[0, 0], [0, 0]]]])
def pool_no_boxes_gradient(ops: Any) -> Any:
    x = T(A(1, 1, 2, 2), stop_gradient=False)
    ops.roi_pool(x, paddle.zeros([0, 4]), T([0], "int32"), 2).backward()
    return x.grad


@probe("heads", "roi_pool with int64 counts", [[[[63]]]])
def pool_long_counts(ops: Any) -> Any:
    return ops.roi_pool(A(1, 1, 8, 8), _boxes(1), T([1], "int64"), 1)


@probe("heads", "multiclass_nms counts, two equal boxes without area", [2])
def multiclass_boxes_without_area(ops: Any) -> Any:
    return ops.multiclass_nms(paddle.ones([1, 2, 4]), paddle.ones([1, 1, 2]), 0.5, -1, -1)[1]


@probe("indexing", "x[-4:] and len(x[1:]) on 2^31 + 64 bytes", [[7] * 4, 2**31 + 63], gibibytes=5)
def slice_past_two_gibibytes(ops: Any) -> Any:
    x = T(np.full(2**31 + 64, 7, "uint8"))
    return [ops.getitem(x, at[-4:]), ops.getitem(x, at[1:]).shape[0]]


@probe("indexing", "x[:, T([3])] on float32 [5, 2^28]", [[0], [1], [2], [3], [4]], gibibytes=11)
def read_past_four_gibibytes(ops: Any) -> Any:
    return ops.getitem(_five_long_rows(), at[:, T([3])])


@probe("indexing", "x[:, T([3])] = 9 on float32 [5, 2^28]", [9] * 5, gibibytes=11)
def write_past_four_gibibytes(ops: Any) -> Any:
    x = _written(ops, _five_long_rows(), at[:, T([3])], 9)
    return x.numpy()[:, 3].tolist()


@probe("indexing", "a Predictor's second request to `slots = zeros(); slots[row] = 1`", [0, 0, 1])
def predictor_leaks(ops: Any) -> Any:
    return serving.last_answer(_scope(ops), serving.Slots(), [0], [2]).tolist()


@probe(
    "indexing", "shape of Upsample(scale_factor=2) of A(1, 1, 2, 2) in a Predictor", [1, 1, 4, 4]
)
def predictor_upsamples(ops: Any) -> Any:
    model = paddle.nn.Sequential(paddle.nn.Conv2D(1, 1, 1), paddle.nn.Upsample(scale_factor=2))
    return list(serving.last_answer(_scope(ops), model, A(1, 1, 2, 2).numpy()).shape)


@probe("indexing", "a column of zeros([2, 2]) after Uniform(1, 2) is positive", [[0, 1], [0, 1]])
def initializer_on_a_view(ops: Any) -> Any:
    with _scope(ops)():
        x = paddle.zeros([2, 2])
        paddle.nn.initializer.Uniform(1.0, 2.0)(x[:, 1])
        return (x > 0).astype("int32")


@probe("indexing", "shape of ones(T([[1, 5], [2, 5]])[:, 0])", [1, 2])
def shape_from_a_column(ops: Any) -> Any:
    with _scope(ops)():
        return list(paddle.ones(T([[1, 5], [2, 5]])[:, 0]).shape)


@probe("guards", "shape of segment_sum of no rows", [0, 2])
def no_segments(ops: Any) -> Any:
    with _scope(ops)():
        return list(paddle.geometric.segment_sum(A(0, 2), T(np.zeros(0, "int64"))).shape)


@probe("guards", "ctc_loss with label 4 of 4 classes", ValueError)
def ctc_label_out_of_range(ops: Any) -> Any:
    with _scope(ops)():
        return paddle.nn.functional.ctc_loss(A(5, 1, 4), T([[4]], "int32"), T([5]), T([1]))


def _scope(ops: Any) -> Callable[[], AbstractContextManager[Any]]:
    """No function of ours stands for a Predictor or a guarded op, so there ours means the patch."""
    return nullcontext if isinstance(ops, Stock) else ops.patch


def _written(ops: Any, x: Tensor, index: Any, value: Any) -> Tensor:
    ops.setitem(x, index, value)
    return x


def _gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Any:
    x.stop_gradient = False
    function(x).sum().backward()
    return x.grad


def _five_long_rows() -> Tensor:
    rows = np.zeros([5, 2**28], "float32")
    rows[:, 3] = range(5)
    return T(rows)


def _boxes(count: int) -> Tensor:
    """Far enough apart not to overlap."""
    return T([[20 * i, 0, 20 * i + 9, 9] for i in range(count)], "float32")


def _align(ops: Any, box: list[float], count: int = 1) -> Any:
    return ops.roi_align(A(1, 1, 8, 8), T([box], "float32"), T([count], "int32"), 2)


def _propose(ops: Any, **changes: Any) -> Any:
    """Two proposals for each of two images, unless the changes spoil that."""
    arrays = {
        "scores": np.arange(128).reshape(2, 1, 8, 8),
        "bbox_deltas": np.zeros([2, 4, 8, 8]),
        "img_size": np.full([2, 2], 2000),
        "anchors": _boxes(64).numpy(),
        "variances": np.ones([64, 4]),
    }
    tensors = {name: T(array.astype("float32")) for name, array in (arrays | changes).items()}
    return ops.generate_proposals(**tensors, pre_nms_top_n=2, return_rois_num=True)
