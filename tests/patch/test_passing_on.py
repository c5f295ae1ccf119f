"""Calls that stay stock's. With no accelerator at hand, stand-ins play the devices' part."""

from types import SimpleNamespace
from unittest import mock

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
        assert reason_for(*arguments, ours=so.setitem) == "sparse tensor"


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
    assert so.patch_report().passed == {"nms": {"another dtype": 1}}


def on(device, dtype=paddle.float32):
    place = SimpleNamespace(
        is_cpu_place=lambda: device == "cpu", is_gpu_place=lambda: device == "gpu"
    )
    flags = dict.fromkeys(["is_dist", "is_sparse", "is_selected_rows"], lambda: False)
    return mock.NonCallableMock(paddle.Tensor, place=place, dtype=dtype, **flags)


def reason_for(*arguments, ours=lambda *_: "ours"):
    with mock.patch.object(routing, "_has_accelerators", return_value=True):
        routed = routing.route(Op(paddle.Tensor, "setitem", ours), lambda *_: "stock")
    answer = routed(*arguments)
    (reason,) = so.patch_report(reset=True).passed.get("setitem", [None])
    assert answer == ("stock" if reason else "ours")
    return reason


def test_devices():
    assert reason_for(on("gpu"), (0, on("cpu"))) is None
    assert reason_for(on("xpu"), 0) == reason_for(on("cpu"), (0, on("xpu"))) == "another device"
    with mock.patch.object(paddle, "is_compiled_with_rocm", return_value=True):
        assert reason_for(on("gpu"), 0) == "another device"


@pytest.mark.parametrize(
    ("error", "source", "reason"),
    [
        (RuntimeError("built without CUDA"), "gpu.cc", "built without CUDA"),
        (ValueError("must be on the device of"), "call.cc", "tensors on different devices"),
    ],
)
def test_refusals_on_a_gpu(error, source, reason):
    with open(f"{so.get_include()}/paddle/{source}") as file:
        assert str(error) in file.read().replace('", "', "").replace('",\n       "', "")
    assert reason_for(on("gpu"), ours=mock.Mock(side_effect=error)) == reason


@pytest.mark.parametrize(
    ("level", "promote", "casts_one_dtype", "casts_two"),
    [
        ("O0", True, False, False),
        ("O1", True, False, True),
        ("O2", True, False, True),
        ("O2", False, True, True),
        ("OD", True, True, True),
    ],
)
def test_amp_on_a_gpu(level, promote, casts_one_dtype, casts_two):
    tracer = paddle.base.framework._dygraph_tracer()
    before = tracer._amp_level, tracer._use_promote
    tracer._amp_level, tracer._use_promote = getattr(paddle.base.core.AmpLevel, level), promote
    try:
        half = on("gpu", paddle.float16)
        assert (reason_for(half, on("gpu", paddle.int64), half) == "cast by AMP") == casts_one_dtype
        assert (reason_for(half, 0, on("gpu")) == "cast by AMP") == casts_two
        assert reason_for(on("gpu", paddle.int64)) is None
        assert reason_for(on("cpu", paddle.float16), 0, on("cpu")) is None
    finally:
        tracer._amp_level, tracer._use_promote = before
