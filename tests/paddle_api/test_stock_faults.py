"""Inputs on which a released Paddle crashes, refuses or is wrong, with their right values."""

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support import rpn
from support.arrays import arange, assert_same, values

pytestmark = pytest.mark.usefixtures("route")
T = paddle.to_tensor


def A(*shape):
    return T(arange(*shape))


def test_nonzero_of_a_misaligned_row():
    mask = values((8, 1635), "int64", 0.5)
    row = T(mask)[1]
    assert row.data_ptr() % 16 == 8
    assert_same(so.nonzero(row).numpy(), np.argwhere(mask[1]))


@pytest.mark.parametrize("dtype", ["float16", "int8", "uint8"])
def test_nonzero_of_narrow_dtypes(dtype):
    assert so.nonzero(T(np.array([0, 3, 0, 1], dtype))).tolist() == [[1], [3]]


def test_nonzero_of_a_scalar():
    assert so.nonzero(T(2.0)).shape == [1, 0]
    assert so.argwhere(T(0.0)).shape == [0, 0]


def test_empty_tuple_form():
    (indices,) = so.nonzero(T([False]), as_tuple=True)
    assert (indices.shape, indices.dtype) == ([0], paddle.int64)


def test_slice_that_starts_past_the_end():
    assert so.strided_slice(A(3, 4, 5), [0], [4], [5], [1]).shape == [0, 4, 5]


def test_negative_step_reaches_element_zero():
    assert so.strided_slice(A(5), [0], [3], [-6], [-1]).tolist() == [3, 2, 1, 0]


def test_largest_step():
    assert so.strided_slice(A(5), [0], [0], [5], [2**63 - 1]).tolist() == [0]


def test_slices_past_two_gibibytes():
    size = 2**31 + 64
    x = so.broadcast_read(T(np.uint8(7)), [size])
    assert so.slice(x, [0], [-4], [size]).tolist() == [7] * 4
    assert so.slice(x, [0], [1], [size]).shape == [size - 1]


def test_slice_at_rank_seven_and_on_a_negative_axis():
    x = arange(*[2] * 7)
    assert_same(so.slice(T(x), [6], [1], [2]).numpy(), x[..., 1:])
    assert_same(so.strided_slice(T(x), [-1], [0], [2], [2]).numpy(), x[..., ::2])


@pytest.mark.parametrize("slices", [([1, 1], [1, 2], [4, 4]), ([5], [0], [1])])
def test_bad_slice_axes(slices):
    with pytest.raises(ValueError, match="slice: axes must"):
        so.slice(A(3, 4), *slices)


def test_gradient_of_overlapping_reads():
    x = A(5)
    x.stop_gradient = False
    so.strided_read(x, [3, 3], [1, 1]).sum().backward()
    assert x.grad.tolist() == [1, 2, 3, 2, 1]


def test_window_outside_the_tensor():
    with pytest.raises(ValueError, match="must stay inside"):
        so.strided_read(A(16), [64, 64], [64, 1])


def propose(inputs, **options):
    return so.generate_proposals(*map(T, inputs), return_rois_num=True, **options)


@pytest.mark.parametrize("empty", ["img_size", "deltas", "anchors_per_cell"])
def test_proposals_from_empty_inputs(empty):
    inputs = rpn.level(2, 0 if empty == "anchors_per_cell" else 3, 4, 5)
    if empty == "img_size":
        inputs[2] = inputs[2][:, :0]
    if empty == "deltas":
        inputs[1] = inputs[1][:0]
    rois, scores, counts = propose(inputs)
    assert (rois.shape, scores.shape, counts.tolist()) == ([0, 4], [0, 1], [0, 0])


def test_proposals_with_deltas_for_too_few_images():
    inputs = rpn.level(2, 3, 4, 5)
    inputs[1] = inputs[1][:1]
    with pytest.raises(ValueError, match="bbox_deltas must have shape"):
        propose(inputs)


def test_nan_scores_do_not_push_out_finite_ones():
    inputs = rpn.level(1, 3, 4, 5)
    inputs[0][:, :2] = np.nan
    scores = propose(inputs, pre_nms_top_n=5, nms_thresh=0.0)[1]
    assert scores.numpy()[:, 0].tolist() == sorted(inputs[0][0, 2].flat, reverse=True)[:5]
