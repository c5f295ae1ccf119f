"""The glue on a real GPU: Paddle's streams, allocator, autograd and DataLoader.

Nothing here launches one of Paddle's own compute kernels, so a Paddle whose machine code is too old
for the GPU will do. Inputs come from NumPy, and results go back to it. Without a GPU, the tests
that make sense on a CPU run there, which checks the tests themselves.
"""

import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support import reference, rpn
from support.arrays import arange, assert_same, values
from support.paddle_backend import PLACES
from support.processes import run_python

DEVICE = PLACES[-1]
needs_gpu = pytest.mark.skipif(DEVICE != "gpu", reason="needs a GPU")
T = paddle.to_tensor


@pytest.fixture(autouse=True)
def _on_the_device():
    paddle.set_device(DEVICE)
    yield
    so.unpatch()
    so.set_index_checks("immediate")


def slow_ones():
    """A [4096, 4096] result that is still being written when this returns."""
    x = so.broadcast_read(T(np.float32(1)), [4096, 4096])
    for _ in range(30 if DEVICE == "gpu" else 1):
        x = so.contiguous(so.as_strided(x, [4096, 4096], [1, 4096]))
    return x


def test_nonzero_of_a_misaligned_row():
    matrix = values((8, 1635), "int64", 0.1)
    assert_same(so.nonzero(so.getitem(T(matrix), 1)).numpy(), reference.nonzero(matrix[1]))


@needs_gpu
def test_slices_past_four_gibibytes():
    x = so.broadcast_read(T(arange(5, 1)), [5, 2**28])
    assert so.getitem(x, (slice(None), T([3]))).numpy().ravel().tolist() == [0, 1, 2, 3, 4]
    assert so.contiguous(so.getitem(x, (4, slice(-2, None)))).numpy().tolist() == [4, 4]


def test_proposals_with_an_empty_input():
    inputs = rpn.level(2, 3, 4, 5)
    inputs[2] = inputs[2][:, :0]
    rois, _, counts = so.generate_proposals(*map(T, inputs), return_rois_num=True)
    assert (rois.shape, counts.numpy().tolist()) == ([0, 4], [0, 0])


@needs_gpu
def test_work_follows_a_side_stream():
    side = paddle.device.Stream()
    with paddle.device.stream_guard(side):
        x = slow_ones()
        assert not side.query()  # so the work went to this stream
        total = so.reduce_read(x)
    side.synchronize()  # numpy() copies on the default stream
    assert total.numpy() == 4096**2


def test_other_threads():
    x = values((300, 400), "float32", 0.5)
    tensor = T(x)
    with ThreadPoolExecutor(4) as pool:
        for rows in pool.map(lambda _: so.nonzero(tensor).numpy(), range(16)):
            assert_same(rows, reference.nonzero(x))


def test_a_refused_allocation_leaves_the_device_usable():
    x = T(arange(3))
    with pytest.raises(MemoryError):
        so.broadcast_read(x, [2**45, 3])
    assert so.reduce_read(x).numpy() == 3


def test_a_bad_index_leaves_the_device_usable():
    x = T(arange(5))
    with pytest.raises(IndexError, match="index 7 is out of range"):
        so.setitem(x, T([1, 7]), -1)
    assert_same(so.getitem(x, T([1, 4])).numpy(), np.float32([1, 4]))


@needs_gpu
def test_a_deferred_bad_index():
    so.set_index_checks("deferred")
    x = T(arange(5))
    assert so.getitem(x, T([4, 7])).numpy().tolist() == [4, 0]
    with pytest.raises(IndexError, match="earlier getitem on GPU 0 skipped index 7"):
        so.check_indices()
    assert so.getitem(x, T([4])).numpy().tolist() == [4]


@needs_gpu
def test_a_deferred_bad_index_is_reported_at_exit():
    code = "import paddle, paddle_safeops as so; so.getitem(paddle.to_tensor([1]), [7])"
    finished = run_python(code, PADDLE_SAFEOPS_INDEX_CHECKS="deferred")
    assert "skipped index 7" in finished.stderr


@needs_gpu
def test_graph_capture():
    from paddle.device.cuda.graphs import CUDAGraph

    x, rows, graph = T(arange(5, 2)), T([4, 0]), CUDAGraph()
    try:
        graph.capture_begin()
    except RuntimeError as error:  # Paddle opens cuBLAS, cuDNN and cuSOLVER first
        if "dynamic library" not in str(error):
            raise
        pytest.skip("Paddle cannot load the libraries that it needs to capture a graph")
    gathered = so.getitem(x, rows)
    with pytest.raises(RuntimeError, match="use nonzero_static"):
        so.nonzero(x)
    graph.capture_end()
    so.setitem(rows, ..., [1, 2])
    graph.replay()
    assert_same(gathered.numpy(), arange(5, 2)[1:3])
    del gathered
    graph.reset()


def test_gradients():
    x, grad = T(arange(4, 2), stop_gradient=False), arange(3, 2)
    gathered = so.getitem(so.getitem(x, slice(1, None)), T([0, 2, 0]))
    (x_grad,) = paddle.grad(gathered, x, T(grad))
    assert x_grad.numpy().tolist() == [[0, 0], [4, 6], [0, 0], [2, 3]]
    assert x_grad.place._equals(x.place)


def test_a_host_value_gets_its_gradient_on_the_host():
    value = T(arange(2), place="cpu", stop_gradient=False)
    written = so.setitem(T(arange(4)), slice(2), value)
    (grad,) = paddle.grad(written, value, T(arange(4) + 1))
    assert (grad.numpy().tolist(), grad.place.is_cpu_place()) == ([1, 2], True)


def test_host_inputs_join_the_others():
    shape, rows = T([5, 6, 7], place="cpu"), T([2, 0])
    gathered = so.getitem(shape, rows)
    assert (gathered.numpy().tolist(), gathered.place._equals(rows.place)) == ([7, 5], True)
    so.setitem(shape, rows, rows)
    assert (shape.numpy().tolist(), shape.place.is_cpu_place()) == ([0, 6, 2], True)


def test_the_patch():
    x = T(arange(3, 4))
    so.patch_report(reset=True)
    so.patch()
    x[:, T([True, False, False, False])] = -1
    assert x[::-1, [0, 1]].numpy().tolist() == [[-1, 9], [-1, 5], [-1, 1]]
    assert paddle.nonzero(x[0]).numpy().ravel().tolist() == [0, 1, 2, 3]
    assert so.patch_report().passed == {}


class Rows(paddle.io.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, row):
        return arange(4, 3)[row]


def test_batches_of_a_data_loader():
    batch = next(iter(paddle.io.DataLoader(Rows(), batch_size=4)))
    batch = batch[0] if isinstance(batch, list) else batch
    assert batch.place.is_cuda_pinned_place() == (DEVICE == "gpu")
    so.patch_report(reset=True)
    so.patch()
    batch[0, 0] = 99
    gathered = batch[::-1, [0, 1]]
    assert gathered.numpy().tolist() == [[9, 10], [6, 7], [3, 4], [99, 1]]
    assert gathered.place.is_gpu_place() == (DEVICE == "gpu")
    assert so.patch_report().passed == {}
