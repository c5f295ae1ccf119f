"""Threads, forks and long runs. test_concurrency.py runs each of these in a child process."""

import contextlib
import ctypes
import gc
import os
import sys
import threading
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle

import paddle_safeops as so
from records import RECORDS, REPEATABLE
from support import rpn
from support.arguments import flattened
from support.paddle_backend import to_tensors

T = paddle.to_tensor
RNG = np.random.default_rng(0)


def large_calls():
    """Calls that are large enough to start threads, with every tensor that they read."""
    x = T(RNG.integers(0, 2, (600, 600)).astype("float32"))
    mask, rows = x > 0, T(RNG.integers(0, 600, 900))
    maps = to_tensors(rpn.fpn_levels(2, 256, 320, levels=3))
    boxes = T(rpn.objects(3000, 800, 800, RNG).astype("float32"))
    scores, labels, counts = T(RNG.random(3000, "float32")), T(np.arange(3000) % 3), T([900, 2100])
    calls = [
        lambda: so.nonzero(x),
        lambda: so.nonzero_static(mask, 1000),
        lambda: so.contiguous(so.getitem(x, slice(None, None, -1))),
        lambda: so.reduce_read(x, 0),
        lambda: so.getitem(x, rows),
        lambda: so.getitem(x, (mask, True)),
        lambda: so.masked_select(x, mask),
        lambda: so.setitem(paddle.zeros([600, 600]), rows, so.broadcast_read(x[0], [900, 600])),
        lambda: so.setitem(paddle.zeros([600, 600]), mask, 1),
        lambda: so.generate_fpn_proposals(*maps, pre_nms_top_n=300, post_nms_top_n=200),
        lambda: so.nms(boxes, 0.5, scores, labels),
        lambda: so.distribute_fpn_proposals(boxes, 2, 5, 4, 224, rois_num=counts),
        lambda: so.collect_fpn_proposals([boxes], [scores], [counts], 500),
    ]
    return calls, [x, mask, rows, *flattened(maps), boxes, scores, labels, counts]


def digest(call):
    return [result.numpy().tobytes() for result in flattened(call())]


def threads_and_fork():
    calls, _ = large_calls()
    so.set_num_threads(1)
    expected = list(map(digest, calls))
    so.set_num_threads(4)
    with ThreadPoolExecutor(8) as pool:
        work = pool.map(digest, calls * 16)
        for _ in range(4):  # while the other threads are inside the kernels
            if os.fork() == 0:
                os._exit(list(map(digest, calls)) != expected)
            assert os.wait()[1] == 0
        assert list(work) == expected * 16


def while_another_thread(disturb, calls, rounds):
    done = threading.Event()

    def keep_disturbing():
        while not done.is_set():
            disturb()

    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(1) as pool:
        disturbing = pool.submit(keep_disturbing)
        answered = 0
        try:
            for call in calls * rounds:
                with contextlib.suppress(IndexError, ValueError):
                    call()
                    answered += 1
        finally:
            done.set()
        disturbing.result()
    assert answered >= rounds


def changing_values():
    """An overrun shows as a crash, or as damage that malloc finds."""
    calls, inputs = large_calls()
    states = [(tensor, tensor.clone()) for tensor in inputs]

    def disturb():
        for tensor, original in states:
            wild = [0, 2**31 - 1, -1, float("nan") if tensor.is_floating_point() else 599]
            so.setitem(tensor, ..., wild[RNG.integers(4)])
            so.setitem(tensor, ..., original)

    while_another_thread(disturb, calls, 25)


def changing_storage():
    """The old storage is large enough to be unmapped when it is freed."""
    ones = paddle.ones([9 << 20])
    x = ones.clone()

    def call():
        assert so.reduce_read(x, op="min").item() == 1
        assert so.getitem(x, True).shape == [1, 9 << 20]

    while_another_thread(
        lambda: so.broadcast_read(ones, ones.shape)._share_buffer_to(x), [call], 15
    )


class MallocInfo(ctypes.Structure):
    _fields_ = (("sizes", ctypes.c_size_t * 10),)


def memory_in_use():
    """Bytes from malloc and blocks from Python. Resident size also moves with their spare room."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    sizes = mallinfo().sizes
    return np.array([sizes[4] + sizes[7], sys.getallocatedblocks()])  # mapped, and on the heap


def many_calls(count):
    steps = [(getattr(so, op), each.example) for op, each in REPEATABLE.items()]
    steps = [(op, {k: to_tensors(v) for k, v in arguments.items()}) for op, arguments in steps]
    weight = T(RECORDS["nonzero"].example["x"], stop_gradient=False)

    def one_round():
        x, outputs = weight * 1, []
        for op, arguments in steps:
            names = [name for name in ("x", "input", "arr") if name in arguments]
            own = {name: x + 0 for name in names if arguments[name].shape == x.shape}
            outputs += flattened(op(**arguments | own))
        with contextlib.suppress(IndexError):
            so.getitem(x, [9])
        paddle.autograd.backward([output for output in outputs if not output.stop_gradient])
        gradient = weight.grad.tolist()
        weight.clear_gradient()
        return gradient

    expected = one_round()
    for _ in range(200):
        one_round()
    before = memory_in_use()
    assert all(one_round() == expected for _ in range(int(count) // len(steps)))
    more_bytes, more_blocks = memory_in_use() - before
    print(f"grew by {more_bytes} bytes and {more_blocks} blocks")
    # Less than one op would leak in the shortest run, at one smallest allocation per call.
    assert more_bytes < 48 << 10
    assert more_blocks < 1000


if __name__ == "__main__":
    paddle.set_device("cpu")
    globals()[sys.argv[1]](*sys.argv[2:])
