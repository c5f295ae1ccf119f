"""Kinds of fault that gradients under the patch are prone to, each with its right result."""

import gc
import textwrap
import warnings
import weakref

import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

import paddle_safeops as so
from support.processes import run_python

pytestmark = pytest.mark.usefixtures("patched")

T = paddle.to_tensor


def W(*shape):
    return T(np.ones(shape, "float32"), stop_gradient=False)


def each(name, **options):
    return pytest.mark.parametrize(name, list(options.values()), ids=list(options))


def run_patched(script):
    preamble = "import zlib, numpy as np, paddle, paddle_safeops as so\nso.patch()\n"
    run_python(preamble + textwrap.dedent(script), seconds=120)


# Writes through views


@each(
    "whole",
    colon=lambda y: y[:],
    ellipsis=lambda y: y[...],
    bounds=lambda y: y[0:3],
    twice=lambda y: y[:][:],
    new_axis=lambda y: y[:, None],
    slice=lambda y: paddle.slice(y, [0], [0], [3]),
)
def test_write_through_a_view_of_everything(whole):
    w = W(3)
    y = w * 1
    whole(y)[0] = 0.0
    y.sum().backward()
    assert (y.tolist(), w.grad.tolist()) == ([0, 1, 1], [0, 1, 1])


#: Views of a [2, 2] tensor, each with the index under which it shows element [0, 1].
each_partial_view = pytest.mark.parametrize(
    ("view", "index"),
    [
        pytest.param(lambda y: y[0], 1, id="row"),
        pytest.param(lambda y: y[:, 1], 0, id="column"),
        pytest.param(lambda y: y[0, ::-1], 0, id="reversed"),
        pytest.param(lambda y: y[:1][0][1:], ..., id="chain"),
        pytest.param(lambda y: y[0], [1], id="positions"),
        pytest.param(lambda y: y[0], np.array([False, True]), id="mask"),
        pytest.param(lambda y: paddle.slice(y, [1], [1], [2]), 0, id="slice"),
        pytest.param(lambda y: paddle.strided_slice(y, [1], [1], [2], [2]), 0, id="strided_slice"),
        pytest.param(lambda y: paddle.as_strided(y, [2], [2], 4), 0, id="as_strided"),
        pytest.param(lambda y: y.T[1], 0, id="T"),
        pytest.param(lambda y: y.reshape([4])[1:], 0, id="reshape"),
        pytest.param(lambda y: y.unbind(0)[0], 1, id="unbind"),
    ],
)


@each_partial_view
def test_write_through_a_view_reaches_the_base(view, index):
    w = W(2, 2)
    y = w * 1
    view(y)[index] = 0.0
    y.sum().backward()
    assert y.tolist() == w.grad.tolist() == [[1, 0], [1, 1]]


@each_partial_view
def test_write_through_a_view_makes_a_buffer_tracked(view, index):
    value, buffer = W(), paddle.zeros([2, 2])
    view(buffer)[index] = value * 2
    (buffer * T([[1.0, 3.0], [5.0, 7.0]])).sum().backward()
    assert (buffer.tolist(), value.grad.item()) == ([[0, 2], [0, 0]], 6)


@each_partial_view
def test_write_to_the_base_reaches_an_earlier_view(view, index):
    w, value = W(2, 2), W()
    y = w * 1
    earlier = view(y)
    y[0, 1] = value * 3
    earlier[index].sum().backward()
    assert value.grad.item() == 3
    assert w.grad.tolist() == [[0, 0], [0, 0]]


def test_write_reaches_a_sibling_after_the_base_is_gone():
    w = W(4)
    y = w * 1
    left, right = y[:3], y[1:]
    del y
    left[2] = 0.0
    right.sum().backward()
    assert w.grad.tolist() == [0, 1, 0, 1]


@each("write", patched=lambda x, i, v: x.__setitem__(i, v), setitem=so.setitem)
@pytest.mark.parametrize(("shape", "strides"), [([3, 2], [1, 1]), ([2, 3], [0, 1])])
@pytest.mark.parametrize("tracked", ["base", "value"])
def test_tracked_write_through_a_view_that_overlaps_itself(write, shape, strides, tracked):
    y, value = (W(4) * 1, 5.0) if tracked == "base" else (paddle.ones([4]), W() * 5)
    windows = paddle.as_strided(y, shape, strides)
    with pytest.raises(ValueError, match="setitem"):
        write(windows, slice(None), value)
    assert y.tolist() == [1, 1, 1, 1]


# Writes to leaves


@each("whole", itself=lambda w: w, colon=lambda w: w[:], ellipsis=lambda w: w[...])
@each("index", integer=0, slice=slice(1, None), positions=[0, 2])
def test_write_through_a_view_of_a_whole_leaf(whole, index):
    w = W(3)
    with pytest.raises(ValueError, match=r"(?i)leaf"):
        whole(w)[index] = 0.0
    with pytest.raises(ValueError, match=r"(?i)leaf"):
        so.setitem(whole(w), index, 0.0)
    assert w.tolist() == [1, 1, 1]


@each_partial_view
@each(
    "write",
    patched=lambda x, i, v: x.__setitem__(i, v),
    setitem=so.setitem,
    add=lambda x, i, v: x.add_(v),
)
def test_tracked_value_is_not_written_to_part_of_a_leaf(view, index, write):
    w = W(2, 2)
    with pytest.raises(ValueError, match=r"leaf.*detach\(\)"):
        write(view(w), index, W() * 2)
    assert w.tolist() == [[1, 1], [1, 1]]


@each_partial_view
@each("value", constant=lambda w: 0.0, its_own=lambda w: w[1, 1] - 1)
def test_part_of_a_leaf_is_given_new_values(view, index, value):
    w = W(2, 2)
    view(w)[index] = value(w)
    assert w.is_leaf
    (w * w).sum().backward()
    assert (w.tolist(), w.grad.tolist()) == ([[1, 0], [1, 1]], [[2, 0], [2, 2]])


def test_leaf_is_written_without_a_warning_under_no_grad():
    w = W(2, 2)
    with paddle.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("error")
        w[:][0] = 2.0
        w[1][0] = 3.0
        so.setitem(w[1], 1, 4.0)
    assert w.is_leaf
    (w * w).sum().backward()
    assert w.grad.tolist() == [[4, 4], [6, 8]]


# Unusual gradients


@each("index", list=[0, 2], array=np.array([0, 2]), mask=np.array([True, False, True]))
def test_integer_tensor_with_history(index):
    w = W(3)
    paddle.argsort(w)[index].backward()
    assert w.grad.tolist() == [0, 0, 0]


def test_integer_tensor_with_history_as_an_index():
    w = T([3.0, 1.0, 2.0], stop_gradient=False)
    order = paddle.argsort(w)
    y = w * 1
    y[order[0]] = 0.0
    (y.sum() + w[order[1:]][0] * 10).backward()
    assert w.grad.tolist() == [1, 0, 11]


def test_sparse_gradient_becomes_dense():
    run_patched("""
        def written(w):
            y = w * 1
            y[2] = 0.0
            return y

        for table, rows in [
            (lambda w: w[:3], [1, 0, 2, 0]),
            (lambda w: w[::-1], [0, 2, 0, 1]),
            (lambda w: w[[3, 0, 3]], [0, 0, 0, 3]),
            (lambda w: paddle.slice(w, [0], [1], [4]), [0, 1, 0, 2]),
            (written, [1, 0, 0, 0]),
        ]:
            w = paddle.to_tensor(np.ones([4, 2], "float32"), stop_gradient=False)
            ids = paddle.to_tensor([2, 0, 2])
            paddle.nn.functional.embedding(ids, table(w), sparse=True).sum().backward()
            assert w.grad.is_dense()
            assert w.grad.tolist() == [[count] * 2 for count in rows], w.grad
    """)


def test_dense_embedding_of_a_slice():
    w = W(4, 1)
    F.embedding(T([2, 0, 2]), w[1:]).sum().backward()
    assert w.grad.tolist() == [[0], [1], [0], [2]]


@pytest.mark.parametrize(
    ("use", "right"),
    [
        pytest.param(lambda w: w[1:], [0, 1, 2, 3], id="slice"),
        pytest.param(lambda w: w[[3, 0, 3]], [2, 0, 0, 4], id="positions"),
        pytest.param(lambda w: w[T([True, True, False, True])], [1, 2, 0, 3], id="mask"),
        pytest.param(lambda w: paddle.as_strided(w, [3], [1]), [1, 2, 3, 0], id="as_strided"),
        pytest.param(lambda w: so.setitem(paddle.zeros([3]), 1, w[0]), [2, 0, 0, 0], id="write"),
    ],
)
def test_gradient_of_the_wrong_shape(use, right):
    w = W(4)
    for shape in [2], [4], [3, 2]:
        with pytest.raises(ValueError, match=r"(?i)shape"):
            paddle.grad(use(w), w, paddle.ones(shape))
    assert paddle.grad(use(w), w, T([1.0, 2.0, 3.0]))[0].tolist() == right


@each("index", slice=slice(1, None), positions=[1, 2], mask=np.array([False, True, True]))
def test_retained_gradient_survives_a_write(index):
    w = W(3)
    y = w * 1
    y.retain_grads()
    y[index] = 0.0
    y.sum().backward()
    assert y.grad is not None
    assert y.grad.tolist() == w.grad.tolist() == [1, 0, 0]


def test_gradient_retained_after_a_write_and_on_a_view():
    w = W(3)
    y = w * 1
    y[0] = 0.0
    y.retain_grads()
    part = y[:2]
    part.retain_grads()
    (part * T([2.0, 3.0])).sum().backward()
    assert (part.grad.tolist(), y.grad.tolist(), w.grad.tolist()) == ([2, 3], [2, 3, 0], [0, 3, 0])


@each(
    "index",
    columns=np.s_[:, 1:],
    rows=np.s_[1:],
    column=np.s_[:, 2],
    reversed=np.s_[::-1, ::-2],
    positions=np.s_[[2, 0]],
)
def test_view_saved_by_hooks_that_pack_to_numpy(index):
    values = np.arange(1, 13, dtype="float32").reshape(3, 4)
    w = T(values, stop_gradient=False)
    with paddle.autograd.saved_tensors_hooks(lambda x: x.numpy(), T):
        v = w[index]
        total = (v * v).sum()
    total.backward()
    right = np.zeros_like(values)
    right[index] = 2 * values[index]
    assert w.grad.tolist() == right.tolist()


# Memory


@each(
    "value",
    sum=lambda y: so.reduce_read(y, 0),
    max=lambda y: so.reduce_read(y, 0, "max"),
    view=lambda y: y[1],
    gathered=lambda y: y[[1]],
    scaled=lambda y: y[0] * 2,
)
@each("target", base=lambda y: y, view=lambda y: y[:2])
def test_graph_of_a_tensor_written_from_itself_is_freed(value, target):
    def hook(grad):
        return grad

    w, alive = W(3, 2), weakref.ref(hook)
    first = w * 1
    first.register_hook(hook)  # which lives as long as the graph
    y = first * 1
    target(y)[0] = value(y)
    del first, hook, y
    gc.collect()
    assert alive() is None


def test_memory_is_flat_over_training_steps():
    run_patched("""
        import resource

        def step():
            y = w * 1
            y[0] = so.reduce_read(y, 0)
            y.sum().backward()

        def peak_megabytes(steps):
            for _ in range(steps):
                step()
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

        w = paddle.to_tensor(np.ones([256, 1024], "float32"), stop_gradient=False)  # 1 MB
        before, after = peak_megabytes(20), peak_megabytes(300)
        assert after - before < 50, (before, after)
        assert w.grad[:2, 0].tolist() == [320, 640]
    """)


def test_long_chains_are_freed():
    run_patched("""
        def written(y):
            y[0] = 0.0
            return y

        def written_through_a_view(y):
            y[:2][0] = w[0]
            return y

        for step, right in [
            (written, [0, 1, 1]),
            (written_through_a_view, [1, 1, 1]),
            (lambda y: y[::-1], [1, 1, 1]),
        ]:
            w = paddle.to_tensor([1.0, 1.0, 1.0], stop_gradient=False)
            y = w * 1
            for _ in range(40_000):
                y = step(y)
            y.sum().backward(retain_graph=True)
            assert w.grad.tolist() == right, w.grad
            del y
    """)


# Interruptions


def test_ctrl_c_during_the_backward_pass():
    run_patched("""
        import signal

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        w = paddle.to_tensor([1.0, 1.0, 1.0], stop_gradient=False)
        y = w * 1
        for _ in range(200):
            y[0] = y[[1]][0]
        total = y.sum()
        for attempt in range(20):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.002 + 0.0003 * attempt)
                while True:
                    total.backward(retain_graph=True)
            except KeyboardInterrupt:
                pass

        fresh = paddle.to_tensor([1.0, 1.0], stop_gradient=False)
        fresh[1:].sum().backward()
        assert fresh.grad.tolist() == [0, 1]
    """)


def test_memory_error_during_the_backward_pass():
    run_patched("""
        import resource

        w = paddle.empty([2**28])  # 1 GB, which is never touched
        w.stop_gradient = False
        totals = [w[:2].sum(), w[[0, 5]].sum(), paddle.as_strided(w, [2], [3]).sum()]
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, hard))
        for total in totals:
            try:
                total.backward()
            except MemoryError:
                continue
            raise AssertionError("the gradient was allocated")
    """)


def test_exit_while_daemon_threads_are_inside_calls():
    run_patched("""
        import threading, time

        x, target = paddle.ones([1024, 1024]), paddle.ones([1024, 1024])
        transposed, rows = x.T, paddle.arange(1024)
        w = paddle.to_tensor(np.ones([1024, 1024], "float32"), stop_gradient=False)

        def repeat(call, started):
            while True:
                call()
                started.set()

        for call in [
            lambda: so.contiguous(transposed),
            lambda: so.nonzero(x),
            lambda: so.reduce_read(x, 0),
            lambda: so.setitem(target, rows, x),
            lambda: w[rows],
        ]:
            started = threading.Event()
            threading.Thread(target=repeat, args=(call, started), daemon=True).start()
            assert started.wait(60)
        time.sleep(0.05)
    """)


# Reading what is not the tensor's


@each(
    "one_element",
    positions=lambda x: so.getitem(x, [1]),
    mask=lambda x: so.masked_select(x, x == 1),
    nonzero=lambda x: so.nonzero(x == 1),
    reduce_read=lambda x: so.reduce_read(x[:2]),
    strided_read=lambda x: so.strided_read(x, [1], [1], 1),
)
def test_as_strided_does_not_show_padding(one_element):
    x = one_element(paddle.arange(8, dtype="float32"))
    assert so.as_strided(x, [1], [1]).tolist() == [1]
    for arguments in ([4], [1]), ([2], [1]), ([1], [1], x.element_size()):
        with pytest.raises(ValueError, match="storage"):
            so.as_strided(x, *arguments)


@each("index", column=np.s_[:, 1], crop=np.s_[1:, 1:3], reversed=np.s_[::-1, ::-2], row=np.s_[2])
@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_item_of_a_view(index, dtype):
    view = paddle.arange(12, dtype=dtype).reshape([3, 4])[index]
    right = np.arange(12).reshape(3, 4)[index]
    assert [view.item(i) for i in range(right.size)] == right.ravel().tolist()
    assert [view.item(*i) for i in np.ndindex(right.shape)] == right.ravel().tolist()
