"""What stock gets right stays right under the patch, and what it gets wrong is right or refused."""

import copy
import inspect
import weakref

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._native.library import native
from support.processes import run_python

pytestmark = pytest.mark.usefixtures("patched")
from_3_3 = pytest.mark.skipif(paddle.__version__ < "3.3", reason="needs Paddle 3.3")

T = paddle.to_tensor


def ramp(*shape, dtype="float32"):
    return T(np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype))


def W(*shape):
    leaf = ramp(*shape)
    leaf.stop_gradient = False
    return leaf


def here():
    """The line after the caller's."""
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


@pytest.fixture(params=[True, False], ids=["lazy", "at once"])
def either_way(request):
    """The second is the way out on a Paddle whose reads of a history cannot be seen."""
    assert native.set_lazy_views(request.param) == request.param
    yield
    native.set_lazy_views(True)


# Dtypes


@pytest.mark.parametrize("index", [slice(1, None), [1, 2]])
def test_gradient_has_the_dtype_that_a_layer_was_given(index):
    layer = paddle.nn.Embedding(3, 2)
    layer.to(dtype="float64")
    layer.weight[index].sum().backward()
    assert layer.weight.grad.dtype == paddle.float64
    paddle.optimizer.SGD(parameters=layer.parameters()).step()


@pytest.mark.parametrize(
    ("dtype", "use", "gradient"),
    [
        ("int64", lambda x: x[1:], [0, 1, 1]),
        ("int32", lambda x: x[[2, 0, 2]], [1, 0, 2]),
        ("int32", lambda x: paddle.as_strided(x, [2], [1], 4), [0, 1, 1]),
        ("int64", lambda x: so.setitem(x, 1, 7), [1, 0, 1]),
        ("bool", lambda x: x[:2], [1, 1, 0]),
    ],
)
def test_gradient_passes_through_integers(dtype, use, gradient):
    w = W(3)
    use(w.astype(dtype)).astype("float32").sum().backward()
    assert w.grad.tolist() == gradient


# A view and its base


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    "write",
    ["row.scale_(2.)", "row[1] = 0.", "y[1][0] = 0.", "y[[1]] = 0.", "y.unsqueeze_(0).squeeze_(0)"],
)
def test_every_view_derives_from_the_written_base(write):
    y = W(2, 2) * 1
    row, seen = y[0], []
    exec(write)
    y.retain_grads()
    y.register_hook(lambda gradient: seen.append(gradient.tolist()))
    loss = (row * T([2.0, 3.0])).sum()
    assert paddle.grad(loss, y, retain_graph=True)[0].tolist() == [[2, 3], [0, 0]]
    loss.backward()
    assert seen[-1] == y.grad.tolist() == [[2, 3], [0, 0]]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("is_used_before", [False, True])
@pytest.mark.parametrize("write", ["y[1, 1] = 0.", "y[0, 0] = 0.", "row[1] = 0.", "y.scale_(1.)"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_hook_on_a_view_lasts_until_it_is_removed(write, is_used_before, is_removed):
    w = W(2, 2)
    y = w * 1
    row = y[1]
    handle = row.register_hook(lambda gradient: 5 * gradient)
    earlier = row[0] * 1 if is_used_before else 0
    exec(write)
    other = row.register_hook(lambda gradient: 3 * gradient)
    assert not is_removed or handle.remove()
    assert other.remove()
    (row[0] + earlier).backward()
    # An op of stock's on the base replaces all that the hook has watched.
    skips = is_used_before and "scale_" in write
    factor = 1 if is_removed else 5
    assert w.grad[1, 0].item() == (1 if skips else factor) + factor * is_used_before


@pytest.mark.parametrize("index", [np.s_[:, :1], np.s_[:], np.s_[...], np.s_[0:9, -1:]])
def test_slices_that_cover_a_tensor_are_that_tensor(index):
    w = W(2, 1)
    assert paddle.grad((w * 3).sum(), w[index])[0].tolist() == [[3], [3]]
    whole = w[index]
    (whole * 2).sum().backward()
    paddle.optimizer.SGD(1.0, parameters=[whole]).step()
    assert (whole.is_leaf, w.tolist()) == (True, [[-1], [0]])

    value, buffer = W(1), paddle.zeros([2, 1])
    row = buffer[1]
    buffer[index][1] = value * 2
    (buffer.sum() + row.sum()).backward()
    assert value.grad.item() == 4


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("code", "gradient"),
    [
        ("paddle.as_complex(y)[1] = 0; result = y", [[1, 1], [0, 0]]),
        ("paddle.as_complex(y).imag()[0] = 0.; result = y", [[1, 0], [1, 1]]),
        ("result = paddle.as_complex(y).real(); y[0] = 0.", [[0, 0], [1, 0]]),
        ("z = paddle.as_complex(y); y[:, 0] = 0.; result = paddle.as_real(z)", [[0, 1], [0, 1]]),
        ("z = paddle.as_complex(y).clone(); z.imag()[1] = 0.; result = z.imag()", [[0, 1], [0, 0]]),
        ("paddle.assign(w[0] * 2, y[:, 1]); result = y", [[3, 2], [1, 0]]),
        ("paddle.assign(np.zeros(2, 'float32'), y[1]); result = y", [[1, 1], [0, 0]]),
        ("paddle.assign(paddle.zeros([2, 2]), y); result = y", [[0, 0], [0, 0]]),
        ("paddle.where_(T([True, False]), y[1], paddle.zeros([2])); result = y", [[1, 1], [1, 0]]),
    ],
)
def test_other_views_and_writes(code, gradient):
    w = W(2, 2)
    names = {**globals(), "w": w, "y": w * 1}
    exec(code, names)
    names["result"].sum().backward()
    assert w.grad.tolist() == gradient


@pytest.mark.parametrize("write", ["row[0] = 0.", "row.scale_(2.)", "row[:1][0] = 0."])
def test_view_from_before_the_patch_is_refused(write):
    so.unpatch()
    y = W(2, 2) * 1
    row = y[0]
    with so.patch(), pytest.raises(ValueError, match=r"after patch\(\)"):
        exec(write)
    assert (row.tolist(), y.tolist()) == ([1, 2], [[1, 2], [3, 4]])


def test_retained_gradient_of_a_reshape_is_its_own():
    y = W(2) * 1
    later, view = y * 0.5 * 1 * 1, y.reshape([2, 1])
    view.retain_grads()
    ((view * 3).sum() + later.sum()).backward()
    assert view.grad.tolist() == [[3], [3]]


def test_second_order_of_an_op_in_place():
    w = W(2)
    (slope,) = paddle.grad((w * 1).log_().sum(), w, create_graph=True)
    assert paddle.grad(slope.sum(), w)[0].tolist() == [-1, -0.25]


@pytest.mark.parametrize("target", ["y", "y[1]"])
@pytest.mark.parametrize("op", ["floor_divide_", "greater_than_", "logical_and_"])
def test_op_without_a_derivative_passes_no_gradient(op, target):
    w = W(2, 2)
    x = eval(target, {"y": w * 1})
    expected = getattr(paddle, op[:-1])(x, T(3.0)).tolist()
    getattr(x, op)(T(3.0))
    (x.astype("float32").sum() + w.sum()).backward()
    assert (x.tolist(), w.grad.tolist()) == (expected, [[1, 1], [1, 1]])


@pytest.mark.parametrize("name", ["fill_diagonal_tensor", "fill_diagonal_tensor_"])
def test_filled_diagonal_gets_its_gradient(name):
    w, diagonal = W(2, 3), W(2)
    result = getattr(w * 1, name)(diagonal * 10, 1)
    (result * ramp(2, 3)).sum().backward()
    assert result.tolist() == [[1, 10, 3], [4, 5, 20]]
    assert (w.grad.tolist(), diagonal.grad.tolist()) == ([[1, 0, 3], [4, 5, 0]], [20, 60])


def test_rounding_stops_an_infinite_gradient():
    w = W(1)
    (w * 0.5).floor_().sqrt().backward()
    assert w.grad.item() == 0


def test_buffer_is_written_to_after_a_division():
    w, buffer = W(2), ramp(2)
    buffer.divide_(w)[0] = 0.0
    buffer.sum().backward()
    assert w.grad.tolist() == [0, -0.5]


def test_gradients_of_views_between_writes_of_numbers():
    w = W(3, 2)
    y = w * 1
    rows, sums = list(y), []
    for i, row in enumerate(rows):
        y[T([i]), 0] = 0.0
        sums.append(rows[-1].sum())
        row[1] = 0.0
    paddle.add_n(sums).backward()
    assert w.grad.tolist() == [[0, 0], [0, 0], [2, 3]]


def test_gradients_of_views_of_many_versions():
    w = W(5, 2)
    y = w * 1
    rows, sums = [y[i] for i in range(5)], []
    for i, row in enumerate(rows):
        row.scale_(i + 1.0)
        sums += [row.sum(), rows[0].sum()]
    paddle.add_n(sums).backward()
    assert w.grad[:, 1].tolist() == [6, 2, 3, 4, 5]


# Buffers


def test_freed_history_of_a_buffer_names_its_write():
    w, memory = W(2), paddle.zeros([3, 2])

    def step(memory):
        features = w * w
        lines.append(here())
        memory[0][:] = features
        memory = memory * 0.5
        (memory * features).sum().backward()
        return memory

    lines = []
    memory = step(memory)
    with pytest.raises(RuntimeError, match=r"detach\(\)") as caught:
        step(memory)
    assert lines[0] in str(caught.value)


@pytest.mark.parametrize(
    "reset",
    [
        "buffer.zero_()",
        "buffer[:] = 0.",
        "with paddle.no_grad(): buffer.fill_(0.)",
        "with paddle.no_grad(): buffer[...] = 0.",
        "buffer.set_value(np.zeros([2, 2], 'float32'))",
        "buffer.copy_(paddle.zeros([2, 2]), True)",
    ],
)
def test_buffer_that_is_reset_is_a_constant(reset):
    def hook(gradient):
        return gradient

    buffer, features, alive = paddle.zeros([2, 2]), W(2) * 1, weakref.ref(hook)
    features.register_hook(hook)  # which lives as long as the graph
    row = buffer[0]
    row[0] = features[0]
    assert not row.stop_gradient
    del features, hook
    exec(reset)
    assert (buffer.stop_gradient, row.stop_gradient, alive()) == (True, True, None)


# Loading


@pytest.mark.parametrize("load", [lambda x, v: x.set_value(v), lambda x, v: x.copy_(v, True)])
def test_load_that_spoils_a_saved_tensor_names_its_line(load):
    w, scale = W(2), T([4.0, 5.0])
    loss = (w * scale).sum()
    load(scale, T([4.0, 5.0]))
    loss.backward(retain_graph=True)
    assert w.grad.tolist() == [4, 5]
    load(scale, paddle.zeros([2]))
    with pytest.raises(RuntimeError, match=f"{__file__}:{load.__code__.co_firstlineno}"):
        loss.backward()


@pytest.mark.parametrize("load", [lambda x, v: x.set_value(v), lambda x, v: x.copy_(v, True)])
def test_weights_may_be_swapped_and_restored_before_the_backward_pass(load):
    x, weight = W(2), T([4.0, 5.0], stop_gradient=False)
    loss = (x * weight).sum()
    load(weight, T([6.0, 7.0]))
    meanwhile = (x * weight).sum()
    load(weight, T([8.0, 9.0]))
    load(weight, T([4.0, 5.0]))
    loss.backward()
    assert x.grad.tolist() == [4, 5]
    with paddle.no_grad():
        for _ in range(3):  # no later version may pass for the one that it has saved
            with pytest.raises(RuntimeError, match=r"overwritten|inplace operation"):
                meanwhile.backward(retain_graph=True)
            weight.scale_(2.0)


def test_running_statistics_may_be_restored_before_the_backward_pass():
    def gradient(restores):
        norm, x = paddle.nn.BatchNorm1D(1), T([[1.0], [2.0], [6.0]], stop_gradient=False)
        loss = (norm(x) ** 3).sum()
        assert norm._mean.item() == pytest.approx(0.3)
        if restores:
            norm._mean.set_value(T([0.0]))
            norm._variance.copy_(T([1.0]), True)
        loss.backward()
        return x.grad.tolist()

    assert gradient(True) == gradient(False)


def test_statistics_that_the_gradient_needs_may_not():
    norm = paddle.nn.BatchNorm1D(1, use_global_stats=True)
    loss = norm(W(3, 1)).sum()
    norm._variance.set_value(T([9.0]))
    with pytest.raises(RuntimeError, match="overwritten"):
        loss.backward()


def test_parameters_are_loaded_between_steps():
    layer = paddle.nn.Linear(2, 1)
    for value in 1.0, 2.0:
        layer.set_state_dict({"weight": paddle.full([2, 1], value), "bias": paddle.zeros([1])})
        x = W(1, 2)
        loss = layer(x).sum()
        loss.backward(retain_graph=True)
        assert x.grad.tolist() == [[value, value]]


@pytest.mark.parametrize("mode", [paddle.enable_grad, paddle.no_grad])
def test_copy_stays_inside_a_view(mode):
    x = paddle.zeros([2, 2])
    with mode(), pytest.raises(ValueError, match="copy_"):
        x[0, :1].copy_(ramp(3), True)
    assert x.tolist() == [[0, 0], [0, 0]]


# Spellings and errors


def test_signatures_are_stocks():
    def signatures():
        names = "diagonal", "roll", "index_put", "gather", "nonzero", "select_scatter"
        functions = [getattr(paddle, name) for name in names]
        return [inspect.signature(each) for each in (*functions, paddle.Tensor.set_value)]

    patched = signatures()
    so.unpatch()
    assert patched == signatures()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x["a"],
        lambda x: x[T([1.0])],
        lambda x: paddle.gather_nd(x, T([[7]])),
        lambda x: paddle.index_select(x, T([7])),
        lambda x: paddle.diagonal(x, 0, 0, 5),
        lambda x: x[0].set_value(np.zeros(5, "float32")),
    ],
)
def test_errors_have_stocks_class(call):
    x = ramp(2, 2).cpu()
    with pytest.raises((TypeError, ValueError, IndexError)) as ours:
        call(x)
    so.unpatch()
    place = paddle.get_device()
    paddle.set_device("cpu")  # where stock checks its positions
    try:
        with pytest.raises((ValueError, IndexError, AssertionError)) as stocks:
            call(x)
    finally:
        paddle.set_device(place)
    assert isinstance(ours.value, stocks.type)


@pytest.mark.parametrize("in_graph", [False, True])
def test_select_scatter_of_another_shape_is_also_a_runtime_error(in_graph):
    def scatter(x):
        return paddle.select_scatter(x, paddle.ones([3]), 0, 1)

    with pytest.raises(ValueError, match="broadcast") as caught:
        (paddle.jit.to_static(scatter, full_graph=True) if in_graph else scatter)(ramp(2, 2))
    assert isinstance(caught.value, RuntimeError)


def test_spellings_of_stocks():
    x = ramp(2, 2)
    assert x.T.contiguous(memory_format=None).is_contiguous()
    with pytest.raises(TypeError, match="mask"):
        paddle.masked_fill(x, None, 1.0)


@pytest.mark.skipif(not hasattr(paddle, "slice_scatter"), reason="needs Paddle 3")
def test_lone_integers_in_slice_scatter():
    result = paddle.slice_scatter(ramp(2, 2), paddle.zeros([1, 2]), 0, 0, 1, 1)
    assert result.tolist() == [[0, 0], [3, 4]]


@from_3_3
def test_narrow_of_a_view():
    assert ramp(8)[4:].narrow(0, -3, 2).tolist() == [6, 7]
    with pytest.raises(AssertionError, match="must fit"):
        ramp(8)[4:].narrow(0, 3, 2)


@from_3_3
def test_out_may_be_a_view():
    w, x = W(3), paddle.zeros([2, 3])
    paddle.roll(w, 1, out=x[1])
    (x * ramp(2, 3)).sum().backward()
    assert (x[1].tolist(), w.grad.tolist()) == ([3, 1, 2], [5, 6, 4])


@from_3_3
@pytest.mark.parametrize("index", [np.s_[::-1], np.s_[:, ::-1], np.s_[::-2, ::-1]])
def test_reversed_array_from_dlpack(index):
    array = np.arange(12.0).reshape(3, 4)[index]
    x = paddle.from_dlpack(array)
    assert x[1:, [0, 2]].tolist() == array[1:, [0, 2]].tolist()
    x[0, 0] = -1.0
    assert array[0, 0] == -1


def test_flatten_of_some_axes_in_place():
    w = W(2, 2, 2)
    y = (w * 1).flatten_(0, 1)
    y[1] = 0.0
    y.sum().backward()
    assert y.tolist() == [[1, 2], [0, 0], [5, 6], [7, 8]]
    assert w.grad.flatten().tolist() == [1, 1, 0, 0, 1, 1, 1, 1]


def test_squeeze_of_a_column_in_place():
    w = W(3, 2)
    y = w * 1
    column = y[:, 1:].squeeze_(1)
    y[0] = 0.0
    column.sum().backward()
    assert (column.tolist(), w.grad.tolist()) == ([0, 4, 6], [[0, 0], [0, 1], [0, 1]])


def test_squeeze_of_a_reversed_view_in_place():
    w = W(2, 1, 2)
    view = (w * 1)[::-1, ::-1, ::-1].squeeze_(1)
    (view * ramp(2, 2)).sum().backward()
    assert view.tolist() == w.grad.squeeze(1).tolist() == [[4, 3], [2, 1]]


@pytest.mark.parametrize(
    "call",
    [
        lambda x, i: paddle.take(x, i),
        lambda x, i: paddle.index_put(x, (i,), paddle.ones([1, 2])),
        lambda x, i: paddle.scatter(x, i, paddle.ones([1, 2])),
        lambda x, i: paddle.index_fill(x, i, 0, 1.0),
    ],
)
def test_position_in_an_empty_tensor(call):
    with pytest.raises(IndexError):
        call(W(0, 2), T([3]))


def test_mask_larger_than_x_in_place():
    x = ramp(2)
    with pytest.raises((ValueError, IndexError), match="mask"):
        x.masked_fill_(paddle.ones([3, 2], "bool"), 0.0)
    assert x.tolist() == [1, 2]


def test_nms_takes_the_top_k_of_integer_scores():
    boxes = T([[0.0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]])
    assert paddle.vision.ops.nms(boxes, 0.5, T([1, 3, 2]), top_k=2).tolist() == [1, 2]


def test_check_of_nan_and_inf():
    run_python("""
        import zlib, paddle, pytest, paddle_safeops as so

        so.patch()
        paddle.set_device("cpu")
        x, spoilt = paddle.zeros([2, 2]), paddle.to_tensor([[1.0, float("nan")]] * 2)
        paddle.set_flags({"FLAGS_check_nan_inf": 1})
        assert spoilt[::-1, 0].tolist() == [1, 1]
        for call in lambda: spoilt[:, 1], lambda: x.__setitem__((0, 1), float("inf")):
            with pytest.raises(RuntimeError, match="(?i)nan"):
                call()
    """)


@from_3_3
def test_gradient_from_a_distributed_tensor():
    run_python("""
        import paddle, paddle.distributed as dist, paddle_safeops as so

        so.patch()
        scale = dist.shard_tensor(paddle.full([2], 3.0), dist.ProcessMesh([0]), [dist.Replicate()])
        for index in slice(1, None), [1, 2]:
            w = paddle.to_tensor([1.0, 1.0, 1.0], stop_gradient=False)
            (w[index] * scale).sum().backward()
            assert w.grad.tolist() == [0, 3, 3], w.grad
    """)


def test_a_buffer_can_be_made_a_leaf_and_trained():
    w, z = W(2), paddle.zeros([2, 2])
    z[0][:] = w * 1
    z.stop_gradient = False
    optimizer = paddle.optimizer.SGD(0.25, parameters=[z])
    for _ in range(2):
        (z * z).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert (z.tolist(), z.is_leaf, w.grad) == ([[0.25, 0.5], [0, 0]], True, None)


def test_an_input_that_is_frozen_for_each_update():
    x = paddle.ones([2, 2])
    for _ in range(2):
        x.stop_gradient = False
        (x * x).sum().backward()
        gradient = x.grad
        x.stop_gradient = True
        x[0].add_(gradient[0])
        x.clear_grad()
    assert x.tolist() == [[9, 9], [1, 1]]


def test_the_copy_of_a_buffer_is_a_constant():
    buffer = paddle.zeros([2, 2])
    buffer[0][:] = W(2) * 1
    twin = copy.deepcopy(buffer)
    twin[1] = 5.0
    assert (twin.tolist(), twin.stop_gradient) == ([[1, 2], [5, 5]], True)


def test_a_graph_that_a_pass_through_a_buffer_has_freed_names_the_write():
    buffer, y = paddle.zeros([2, 2]), W(2).exp()
    line = here()
    buffer[0].add_(y)
    (buffer * buffer).sum().backward()
    with pytest.raises(RuntimeError, match=f"{line} .* value.detach"):
        (y * y).sum().backward()
