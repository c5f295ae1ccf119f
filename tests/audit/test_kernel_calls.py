"""Calls that only the kernel table serves are checked too, on the user's line."""

import contextlib

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from audit.apart import outputs_of
from audit.test_findings import A, T

pytestmark = pytest.mark.usefixtures("on_cpu")


def chunk():
    A(2, 6).astype("complex64").chunk(2, 1)


def split():
    paddle.split(A(2, 6).astype("int16"), 3, 1)


def binding():
    paddle._C_ops.flip(A(3).astype("float16"), [0])


def bad_position():
    paddle.geometric.send_uv(A(3, 2), A(3, 2), T([0, 3]), T([0, 1]))


def no_rows():
    paddle.geometric.segment_sum(paddle.zeros([0, 2]), paddle.zeros([0], "int64"))


FAULTS = {
    chunk: "split_with_num",
    split: "split_with_num",
    binding: "flip",
    bad_position: "send_uv",
}
if paddle.__version__.startswith("3.3"):
    FAULTS[no_rows] = "segment_pool"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_on_its_line(fault):
    expected = pytest.raises(ValueError, match="src_index must lie in")
    with so.audit() as report, expected if fault is bad_position else contextlib.nullcontext():
        fault()
    (finding,) = report.findings
    assert (finding.at.file, finding.at.line) == (__file__, fault.__code__.co_firstlineno + 1)
    assert (finding.op, finding.calls, report.unchecked_kernels) == (FAULTS[fault], 1, {})


def test_the_reproduction_keeps_the_sizes_and_shows_the_fault(tmp_path):
    with so.audit() as report:
        split()
    (finding,) = report.findings
    assert (finding.call, finding.values) == ("paddle._C_ops.split_with_num(x, 3, 1)", "made up")
    scripts = [
        finding.reproduction,
        f"import paddle_safeops as s; s.patch()\n{finding.reproduction}",
    ]
    stock, patched = outputs_of(scripts, tmp_path)
    assert (stock, patched[:8]) == ("RuntimeError\n", "[Tensor(")


def test_right_calls_are_checked_with_their_gradients():
    x = A(2, 6, trainable=True)
    with so.audit() as report:
        first, second = x.chunk(2, 1)
        (first + 2 * second).sum().backward()
        paddle.split(x, [1, -1], 1)
    assert x.grad.tolist() == [[1, 1, 1, 2, 2, 2]] * 2
    assert (report.findings, report.checked, report.calls) == ([], 2, 2)
    assert report.unchecked_gradients == {}


@pytest.mark.skipif(not hasattr(paddle._C_ops, "collect_fpn_proposals"), reason="needs Paddle 3")
def test_equal_scores_on_several_levels_are_no_fault():
    rois, counts = [A(300, 4), A(300, 4) + 0.5], [T([300], "int32")] * 2
    scores = [T(np.arange(300).reshape(300, 1) % n, "float32") for n in (7, 8)]
    stock, _ = paddle._C_ops.collect_fpn_proposals(rois, scores, counts, 50)
    with so.audit() as report:
        ours, _ = paddle._C_ops.collect_fpn_proposals(rois, scores, counts, 50)
    assert ours.tolist() != stock.tolist()
    assert (report.findings, report.checked) == ([], 1)


def test_kernels_that_change_no_answer_are_not_watched():
    with so.audit() as report:
        paddle.nn.functional.embedding(T([1]), A(3, 2))
        paddle.argsort(A(3, 2))
    assert report.calls == 0


def test_stock_is_not_compared_with_itself():
    with so.audit() as report:
        paddle._C_ops.gather_nd(A(3), T([[0]]))
        paddle._C_ops.concat([A(0, 2), A(1, 2)], 0)  # whose guard only minds an empty result
    assert (report.checked, report.calls) == (1, 2)
    assert list(report.unchecked) == ["stock's kernel answers them under the patch too"]


def test_the_bindings_are_stock_s_afterwards():
    before = dict(vars(paddle._C_ops))
    with so.audit():
        assert paddle._C_ops.split is not before["split"]
    assert vars(paddle._C_ops) == before


def test_arithmetic_in_place_is_compared_with_the_patch():
    x = A(60)
    with so.audit() as report:
        x[1:].add_(x[:-1])
    assert [(f.kind, f.call) for f in report.findings] == [
        ("wrong value", "paddle._C_ops.add_(x, x1)")
    ]
