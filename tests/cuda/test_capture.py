"""Ops during CUDA graph capture, where the emulator ends the process on any wait."""

import numpy as np
import pytest

from support import heads, rpn
from support.arrays import arange, assert_same, values
from support.index_backends import NativeIndexing


@pytest.fixture(autouse=True)
def _capturing(machine):
    machine.capturing = 1


def test_index_checks_are_deferred_by_themselves(ops, machine):
    machine.gpu = 1  # which has no log yet, so that it is allocated during capture
    x, indexing = arange(5) + 1, NativeIndexing(ops)
    assert indexing.getitem(x, np.array([1, 8])).tolist() == [2, 0]
    assert indexing.setitem(x, np.array([9, 0]), arange(2)).tolist() == [1, 2, 3, 4, 5]
    machine.capturing = 0
    with pytest.raises(IndexError, match="getitem on GPU 1 skipped index 8"):  # the first
        ops.contiguous(x)


def test_ops_of_a_fixed_shape(ops):
    x = values((30, 400), "float32", 0.5)
    assert_same(ops.nonzero_static(x, 9, -1), np.argwhere(x)[:9])
    assert_same(ops.contiguous(x.T), x.T)
    assert_same(ops.reduce_read(x, [1], "sum", False), x.sum(1))
    rows, zero = x[:, 0] > 0, np.zeros((), "float32")
    assert_same(NativeIndexing(ops).setitem(x, rows, zero), np.where(rows[:, None], zero, x))


def test_long_host_arrays_travel_inside_the_graph(ops):
    text = "".join(chr(n % 127) for n in range(9001))
    assert ops.run("upload", [], text).tobytes() == text.encode()


def test_sizes_that_depend_on_the_data_are_refused(ops):
    x, indexing = arange(5), NativeIndexing(ops)
    boxes, scores = rpn.detections(9)
    for fixed_shape_form, op, arguments in [
        ("nonzero_static", ops.nonzero, [x]),
        ("nonzero_static", indexing.masked_select, [x, x > 0]),
        ("nonzero_static", indexing.getitem, [x, x > 0]),
        ("nms_static", ops.nms, [boxes, 0.5, scores]),
        ("multiclass_nms_static", ops.multiclass_nms, [*heads.one_stage(1, 2, 9), 0.1, -1, 5]),
        ("generate_proposals_static", ops.generate_proposals, rpn.level(1, 3, 4, 5)),
        ("generate_fpn_proposals_static", ops.generate_fpn_proposals, rpn.fpn_levels(1, 20, 24)),
    ]:
        with pytest.raises(RuntimeError, match=f"cannot be captured .* {fixed_shape_form}"):
            op(*arguments)


def test_values_that_the_host_needs_are_refused(ops):
    with pytest.raises(RuntimeError, match=r"cannot be captured .* 0-D index"):
        NativeIndexing(ops).getitem(arange(5), np.array(1))
    with pytest.raises(RuntimeError, match="cannot be captured"):
        ops.distribute_fpn_proposals(rpn.detections(9)[0], 2, 5, 4, 224)
