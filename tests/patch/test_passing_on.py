"""Calls that stay stock's. tests/gpu has those that do so on account of a device."""

import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._patch import routing
from paddle_safeops._patch.families import Op
from support.processes import run_python

T = paddle.to_tensor


def test_sparse_tensor():
    sparse = T([[0.0, 1.0]]).to_sparse_coo(2)
    with so.patch():
        assert sparse.contiguous() is sparse
    assert so.patch_report().passed == {"contiguous": {"sparse tensor": 1}}
    # Stock 2.6 aborts on these, so a stand-in takes them.
    for arguments in (sparse, 0, 1), (T([1.0]), (sparse,), 1), (T([1.0]), 0, sparse):
        assert reason_for(*arguments) == "sparse tensor"


def test_distributed_tensor():
    run_python("""
        import zlib, paddle, paddle.distributed as dist, paddle_safeops as so
        mesh = dist.ProcessMesh([0], dim_names=["x"])
        x = dist.shard_tensor(paddle.to_tensor([[1.0, 2.0]]), mesh, [dist.Replicate()])
        so.patch()
        part = x[:, 1:]
        assert part.is_dist() and part.numpy().tolist() == [[2]]
        assert so.patch_report().passed == {"getitem": {"distributed tensor": 1}}
    """)


@pytest.mark.usefixtures("patched")
def test_uninitialised_tensor():
    x = paddle.ones([2])
    x._clear_data()
    assert x.contiguous() is x
    assert so.patch_report().passed == {"contiguous": {"uninitialised tensor": 1}}


@pytest.mark.usefixtures("patched")
def test_nms_with_integer_scores():
    boxes = T([[0, 0, 9, 9], [0, 0, 9, 8]], "float32")
    assert paddle.vision.ops.nms(boxes, scores=T([1, 5])).tolist() == [1]
    assert not so.patch_report().passed


def reason_for(*arguments):
    routed = routing.route(Op(paddle.Tensor, "setitem", so.setitem, True), lambda *_: "stock")
    assert routed(*arguments) == "stock"
    (reason,) = so.patch_report(reset=True).passed["setitem"]
    return reason


@pytest.mark.filterwarnings("ignore:amp_guard")
def test_amp_stays_off_without_accelerators():
    if routing._has_accelerators():
        pytest.skip("this Paddle has some")
    with paddle.amp.auto_cast(dtype="bfloat16", level="O2"):
        assert paddle.ones([3]).astype("bfloat16")[1:].dtype == paddle.bfloat16
