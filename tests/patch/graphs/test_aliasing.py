"""Under the patch, a graph has the views and writes of eager mode."""

import gc
import inspect
import sys

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.static import InputSpec
from paddle.utils import inplace_utils

import paddle_safeops as so
from paddle_safeops._aliasing import rebinding
from paddle_safeops._versions import paddle_is_before
from support.arrays import arange

T = paddle.to_tensor
IS_2_6 = paddle_is_before(3, 0)
needs_pir = pytest.mark.skipif(IS_2_6, reason="2.6 builds the older kind of graph")
needs_tracer = pytest.mark.skipif(
    IS_2_6 and sys.version_info >= (3, 12), reason="it has no bytecode tracer"
)
MODES = [pytest.param(True, id="full"), pytest.param(False, id="bytecode", marks=needs_tracer)]
pytestmark = pytest.mark.usefixtures("patched")


@pytest.fixture(autouse=True)
def _no_graph_is_too_small(monkeypatch):
    monkeypatch.setenv("MIN_GRAPH_SIZE", "0")


def full(function, *specs):
    return paddle.jit.to_static(function, list(specs) or None, full_graph=True)


def lists(results):
    return [each.tolist() for each in paddle.utils.flatten(results)]


def outcome(function, count):
    """The results, the input afterwards, and its gradient."""
    leaf = T(arange(3, 4) + 1, stop_gradient=False)
    x = leaf * 1
    results = paddle.utils.flatten(function(x, T(count)))
    weights = T(arange(12) % 5 + 1)
    sum((y.flatten() * weights[: y.size]).sum() for y in (results[0], x)).backward()
    return lists(results), x.tolist(), leaf.grad.tolist()


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    (line,) = (first + n for n, text in enumerate(lines) if "# here" in text)
    return f"test_aliasing.py, line {line}"


def put(y, position, value):
    y[position] = value


def through_views(x, n):
    y = x * 2
    column, flat = y[:, 1], y.reshape([-1])
    y.T[::-1][0][1:] = x[0, :2]
    y.unbind(1)[2][n] = 5.0
    paddle.slice(y, [0], [1], [3]).scale_(3.0)
    paddle.diagonal(y, 1)[n] = 7.0
    y.unsqueeze(0).squeeze(0).flatten()[-1] = 9.0
    return y, column, flat * 1


def through_what_eager_mode_copies(x, n):
    y = x * 2
    y.T.reshape([-1])[1] = 5.0
    y.T.contiguous()[0] = 6.0
    paddle.split(y, 2, 1)[0][0] = 7.0
    picked = y[:, [0, 2]]
    picked.reshape([-1])[1] = 8.0
    y[:, ::2].reshape([-1])[n] = 9.0  # which is a view
    y.contiguous()[2, 1] = 10.0
    return y, picked


def through_other_names(x, n):
    y = paddle.zeros([3, 4])
    held = {"rows": [y]}
    (lambda: put(y, 0, x[0]))()
    held["rows"][0][1] = x[1] * 2
    return y * y, held["rows"][0]


def to_the_input(x, n):
    x[n, ::-1] = x[0] * 2
    x[1].add_(x[2])
    return x * x, x[0]


def through_detach(x, n):
    y = x * 2
    alias = y.detach()
    alias[0] = 5.0
    y[1] = x[2]
    return y * 3, alias + 1


def with_a_detached_value_in_use(x, n):
    y = x * 2
    alias = y.detach()
    z = y + 1
    return z * 1, alias + 1


def with_a_position_that_changes(x, n):
    y, position = x * 2, n * 0
    row = y[position]
    position.add_(paddle.ones_like(position))
    y[:] = y + 1
    row[0] = 9.0
    return y, row, position


def stopped_by_hand(x, n):
    y = paddle.zeros([3, 4])
    y[0][1:] = x[0, 1:]
    target = y * 2
    target.stop_gradient = True
    return y * target


def under_no_grad(x, n):
    y = x * 2
    with paddle.no_grad():
        y[0][1] = 5.0
        y.scale_(3.0)
    return y * 2


def with_loads(x, n):
    whole, reshaped, copied, set_ = x * 2, x * 3, x * 4, x * 5
    whole.copy_(x * x, True)
    reshaped.reshape([-1]).copy_((x * x).reshape([-1]), True)
    copied[0].copy_(x[1] * x[1], True)
    set_[0].set_value(x[1] * x[1])
    return whole + reshaped + copied + set_


def in_branches(x, n):
    y = x * 2
    row = y[0]
    if n > 0:
        put(y, 0, x[1])
        if n > 1:
            row.scale_(3.0)
    else:
        y.detach()[1] = 4.0
    return y * 2, row


def in_nested_branches_without_writes(x, n):
    y, z = x * 2, x * 3
    if n < 2:
        y = y * x
        z = y * y
        if n > 0:
            y = y * x
    return y * z


def after_a_branch_that_may_copy(x, n):
    y = x
    if n > 0:
        y = y * 2
    y[0] = 5.0
    return y * 2


def by_name(x, n):
    y = x * 2
    so.setitem(so.getitem(y, 0), 1, 5.0)
    if n > 0:
        so.add_(y[1], x[0])
    return y * 2


def with_new_shapes(x, n):
    y = x * 2
    flat = y[1:]
    flat.reshape_([8])
    flat[5] = 9.0
    flat.unsqueeze_(0)
    return y, flat


def with_methods_of_eager_mode(x, n):
    y = x * 2
    y[0].zero_()
    y[1, 1:].copy_(x[2, :3])
    y.view([6, 2])[5].fill_(3.0)
    y.unfold(1, 2, 2)[2, 0] = 4.0
    return y, y.as_strided([2, 2], [4, 1], 4) * 1


class Doubling(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        y = x * 2
        y[0][0] = 0.0
        return y

    @staticmethod
    def backward(context, gradient):
        result = gradient * 2
        result[1] = 0.0
        return result


def in_a_py_layer(x, n):
    y = x * 1
    y[1][1] = 5.0
    return Doubling.apply(y) * 3


CASES = [
    *(through_views, through_what_eager_mode_copies, through_other_names, to_the_input),
    *(through_detach, with_a_detached_value_in_use, with_a_position_that_changes),
    *(by_name, with_new_shapes, in_branches, under_no_grad, with_loads),
    # 2.6 ignores stop_gradient in some graphs.
    pytest.param(stopped_by_hand, marks=needs_pir),
    pytest.param(
        with_methods_of_eager_mode,
        marks=pytest.mark.skipif(paddle_is_before(3, 1), reason="stock's view() saves its input"),
    ),
    *(
        pytest.param(case, marks=needs_pir)
        for case in (after_a_branch_that_may_copy, in_nested_branches_without_writes)
    ),
]


@pytest.mark.parametrize("full_graph", MODES)
@pytest.mark.parametrize("function", CASES)
def test_values_and_gradients(function, full_graph):
    graph = paddle.jit.to_static(function, full_graph=full_graph)
    for count in range(3):
        assert outcome(graph, count) == outcome(function, count)


def test_writes_in_a_py_layer():
    assert outcome(full(in_a_py_layer), 0) == outcome(in_a_py_layer, 0)


def in_a_loop(x, n):
    y, total = x * 2, x * 0
    for step in range(n):
        total = total + y
        put(y, step, total[0])
        y.detach()[2, step] = -1.0
    return y, total


def in_a_loop_through_a_view(x, n):
    y = x * 2
    columns = y.T
    for step in range(n):
        put(columns, step, columns[step + 1] + 1)
    return y


def in_a_loop_to_the_input(x, n):
    for step in range(n):
        x[step] = x[step + 1] * 2
    return x + 1


def with_a_loop_variable_in_use(x, n):
    y = x * 2
    z = y
    for _ in range(n):
        z = z + 1
    return y * z


def in_a_loop_with_a_view_in_use(x, n):
    y, total = x * 2, x[0] * 0
    row = y[0]
    for _ in range(n):
        total = total + row
        y[0] = total  # here
    return y, total


def after_a_loop_that_may_copy(x, n):
    y = x
    for _ in range(n):
        y = y * 2
    y[0] = 5.0  # here
    return y


def to_one_of_two_views(x, n):
    y = x * 2
    row = y[0] if n > 0 else y[1]
    row[0] = 5.0  # here
    return y


def to_a_view_from_the_last_pass(x, n):
    y = x * 2
    row = y[0]
    for step in range(n):
        for _ in range(n):
            y[2] = row  # here
        row = y[step]
    return y


def with_a_view_that_is_named_in_inner_loops(x, n):
    y = x * 2
    for step in range(n):
        for _ in range(n):
            row = y[step]
            y[2] = y[2] + row
        y[step, 0] = 5.0
    return y


BEYOND_2_6 = [in_a_loop_with_a_view_in_use, after_a_loop_that_may_copy]
REFUSED = [to_one_of_two_views, to_a_view_from_the_last_pass, *(BEYOND_2_6 if IS_2_6 else [])]


@pytest.mark.parametrize(
    "function",
    [
        *(in_a_loop, in_a_loop_through_a_view, in_a_loop_to_the_input, with_a_loop_variable_in_use),
        with_a_view_that_is_named_in_inner_loops,
        *([] if IS_2_6 else BEYOND_2_6),
    ],
)
def test_loops(function):
    graph = full(function)
    for count in 2, 0, 1:
        x, other = T(arange(3, 4)), T(arange(3, 4))
        assert lists([graph(x, T(count)), x]) == lists([function(other, T(count)), other])


@pytest.mark.parametrize("function", REFUSED)
def test_what_a_graph_cannot_follow_is_refused_at_its_line(function):
    with pytest.raises(NotImplementedError, match=f"{marked_line(function)} changes"):
        full(function)(T(arange(3, 4)), T(1))
    gc.collect()  # of the half-rewritten graph


def test_as_strided_of_a_view_is_refused_at_its_line():
    def windows(x):
        return x[1].as_strided([2, 2], [1, 1])  # here

    with pytest.raises(NotImplementedError, match=marked_line(windows)):
        full(windows)(T(arange(3, 4)))


def test_a_write_after_a_tensor_was_saved_leaves_its_gradient_right():
    def spoil(x):
        y = x * 1
        square = y * y + x * x
        y[1] = 0.0
        x[0] = 0.0
        return square + y

    leaf = T([1.0, 2.0], stop_gradient=False)
    full(spoil)(leaf * 1).sum().backward()
    assert leaf.grad.tolist() == [5, 8]


@pytest.mark.parametrize("full_graph", MODES)
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("uint8", [2, 3]), ("float64", []), ("bool", [2]), ("int64", [1] * 6 + [2])],
)
def test_a_write_to_an_input_reaches_the_caller(dtype, shape, full_graph):
    def clear(x):
        x[...] = 0

    x = paddle.ones(shape).astype(dtype)
    assert paddle.jit.to_static(clear, full_graph=full_graph)(x) is None
    assert not x.numpy().any()


def write_and_read(x, other):
    x[0] = -1.0
    x.reshape([-1])[-1] = -2.0
    return other * 2


@pytest.mark.parametrize("full_graph", MODES)
@pytest.mark.parametrize(
    "take",
    [
        lambda y: (y[:2, :2], T([1.0])),
        lambda y: (y.T, T([1.0])),
        lambda y: (y[1:], y[:1]),
        lambda y: (y[1:], y[:2]),
        lambda y: (y, y),
    ],
)
def test_inputs_that_are_views(take, full_graph):
    y, other = T(arange(3, 4)), T(arange(3, 4))
    result = paddle.jit.to_static(write_and_read, full_graph=full_graph)(*take(y))
    assert lists([result, y]) == lists([write_and_read(*take(other)), other])


@pytest.mark.parametrize("full_graph", MODES)
def test_results_stay_views(full_graph):
    def views(x, n):
        y = x * 2
        return y, y[n].reshape([2, -1]), x.T[1], paddle.slice(y, [1], [n], [4])

    def written(function):
        x = T(arange(3, 4))
        results = function(x, T(1))
        for number, result in enumerate(results[1:]):
            result[-1] = -number - 1.0
        return lists([results, x])

    assert written(paddle.jit.to_static(views, full_graph=full_graph)) == written(views)


class Stream(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        for name in "calls", "sums", "last":
            self.register_buffer(name, paddle.zeros([2]))

    def forward(self, x):
        before, first = self.last, self.last[:1]
        self.last = x * 2
        self.calls.add_(paddle.ones([2]))
        paddle.assign(self.sums + x, self.sums)
        return before + self.last * 10 + first * 100


@pytest.mark.parametrize("full_graph", MODES)
@pytest.mark.parametrize("mode", ["train", "eval"])
def test_buffers(mode, full_graph):
    def run(model):
        getattr(model, mode)()
        results = [model(T([1.0, 2.0]) * step) for step in (1, 2, 3)]
        return lists([results, model.calls, model.sums, model.last])

    assert run(paddle.jit.to_static(Stream(), full_graph=full_graph)) == run(Stream())


def _arguments_of(name):
    """Those of an in-place method of a [3, 3] tensor."""
    other, mask = T(arange(3, 3) % 2 + 1), T(arange(3, 3) % 2 == 0)
    rows = T([2, 0])
    special = {
        **dict.fromkeys(("cumsum_", "cumprod_", "polygamma_", "multigammaln_"), (1,)),
        **{"pow_": (2.0,), "scale_": (2.0, 1.0), "clip_": (0.2, 0.5), "fill_": (3.0,)},
        **{"lerp_": (other, 0.5), "addmm_": (other, other), "renorm_": (2.0, 0, 0.5)},
        **{
            "masked_fill_": (mask, 3.0),
            "masked_scatter_": (mask, other),
            "fill_diagonal_": (3.0, 1),
        },
        **{"scatter_": (rows, other[:2]), "index_add_": (rows, 0, other[:2])},
        **{
            "index_fill_": (rows, 0, 3.0),
            "index_put_": ((rows,), other[:2]),
            "cast_": ("float64",),
        },
        **{"put_along_axis_": (rows[None], 3.0, 1), "scatter_add_": (1, rows[None], other)},
        **{"reshape_": ([9],), "unsqueeze_": (0,), "transpose_": ([1, 0],)},
    }
    if name in special:
        return special[name]
    parameters = list(inspect.signature(getattr(paddle.Tensor, name)).parameters.values())[1:]
    return (other,) * sum(
        p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters
    )


#: Random, not about elements, or with arguments that do not fit the common case.
_APART = {
    *("bernoulli_", "cauchy_", "exponential_", "geometric_", "log_normal_", "normal_", "random_"),
    *("uniform_", "requires_grad_", "apply_", "detach_", "grad_", "reconstruct_from_", "set_"),
    *("resize_", "baddbmm_", "where_", "fill_diagonal_tensor_", "copy_", "put_along_axis_"),
}
IN_PLACE = [n for n in dir(paddle.Tensor) if n.endswith("_") and n[0] != "_" and n not in _APART]


def test_every_in_place_method():
    def call(name, floats, integers):
        is_integer = name.startswith(("bitwise", "gcd", "lcm"))
        y = (integers if is_integer else floats) * 1
        part = y[1]
        getattr(part, name)(*(a.astype("int32") if is_integer else a for a in _arguments_of(name)))
        return y, part

    @paddle.jit.not_to_static
    def each(floats, integers):
        return [call(name, floats, integers) for name in IN_PLACE]

    inputs = T((arange(2, 3, 3) + 1) / 20 + 0.01), T(arange(2, 3, 3)).astype("int32") + 2
    assert len(IN_PLACE) > 60
    for name, got, due in zip(IN_PLACE, full(each)(*inputs), each(*inputs)):
        # Where a comparison changes the dtype of a view, stock's eager mode garbles the base.
        for one, other in list(zip(got, due))[due[1].dtype == paddle.bool :]:
            assert one.dtype == other.dtype, name
            np.testing.assert_allclose(one.numpy(), other.numpy(), rtol=1e-5, err_msg=name)


def with_functions(x):
    y = x - 5
    F.relu_(y[0])
    paddle.where_(y[1] > 0, y[1], x[0])
    paddle.increment(y[2, 0])
    flags = x > 100
    paddle.logical_not(y[1] > 0, out=flags[1])
    return y, flags


@pytest.mark.parametrize("full_graph", MODES)
def test_in_place_functions_and_out(full_graph):
    y, flags = paddle.jit.to_static(with_functions, full_graph=full_graph)(T(arange(3, 4)))
    assert y.tolist() == [[0, 0, 0, 0], [0, 1, 1, 2], [4, 4, 5, 6]]
    assert flags.tolist() == [[False] * 4, [True, False, False, False], [False] * 4]


@pytest.mark.parametrize("full_graph", MODES)
def test_the_patch_reaches_a_function_that_has_run_already(full_graph):
    def scaled(x):
        y = x * 1
        y.scale_(3.0)
        return y + 1

    graph = paddle.jit.to_static(scaled, full_graph=full_graph)
    so.unpatch()
    with pytest.warns(UserWarning, match="does not perform inplace"):
        stock = graph(T([1.0])).tolist()
    with so.patch():
        assert graph(T([1.0])).tolist() == [4]
    assert graph(T([1.0])).tolist() == stock == [2]


@needs_pir
def test_a_gradient_inside_the_graph_follows_a_direct_write_and_refuses_another():
    def through_a_view(x):
        y = x * x
        y[0].fill_(1.0)  # here
        return paddle.grad(y.sum(), x)[0]

    def directly(x):
        y = x * x
        y[0] = 1.0
        return paddle.grad(y.sum(), x)[0]

    x = T(arange(2, 2) + 1, stop_gradient=False)
    graph = full(directly)
    graph.eval()  # or stock would want the gradient's own gradient
    assert graph(x).tolist() == [[0, 0], [6, 8]]
    with pytest.raises(
        NotImplementedError, match=f"{marked_line(through_a_view)}, .* before a gradient"
    ):
        full(through_a_view)(x)


@needs_pir
@pytest.mark.parametrize("is_input", [False, True])
def test_a_decoding_loop_copies_no_cache(is_input):
    def rows(cache, n):
        cache = cache if is_input else cache * 2
        for step in range(n):
            cache[step + 1] = cache[step] * 2
        return cache

    specs = InputSpec([None, 4], stop_gradient=True), InputSpec([], "int64")
    graph = full(rows, *specs)
    assert graph(paddle.ones([3, 4]), T(2))[2, 0] == (4 if is_input else 8)
    program = str(graph.program_cache.last()[1][1].program.forward_program)
    assert '"pd_op.set_value_with_tensor_"' in program
    assert '"pd_op.set_value_with_tensor"' not in program
    assert '"pd_op.assign"' not in program


def test_a_recurrent_layer():
    layer, x = paddle.nn.RNN(paddle.nn.GRUCell(2, 2)), T(arange(2, 3, 2) / 9)
    due = layer(x)[0].numpy()
    np.testing.assert_allclose(full(layer)(x)[0].numpy(), due, rtol=1e-5, atol=1e-6)


def test_the_tracer_tells_a_list_of_positions_from_a_tuple():
    def ranks(x):
        y = x * 2
        return paddle.full([1], y[0, 0].ndim) + 10 * paddle.full([1], y[[0, 0]].ndim)

    assert paddle.jit.to_static(ranks, full_graph=False)(T(arange(3, 4))).tolist() == [20]


def test_a_second_order_through_a_graph_is_refused():
    def cubes(x):
        return x**3

    x = T([1.0, 2.0], stop_gradient=False)
    y = full(cubes)(x)
    loss = (y * y).sum()
    of_x, of_y = paddle.grad(loss, [x, y], create_graph=True)
    assert of_x.tolist() == [6, 192]
    assert paddle.grad(of_y.sum(), y, retain_graph=True)[0].tolist() == [2, 2]
    with pytest.raises((NotImplementedError, OSError), match=r"aliasing\.py, line .* second order"):
        (of_x.sum() + x.sum()).backward()


@pytest.mark.parametrize("mode", ["raise", "wrap", "clip"])
def test_take_with_unknown_sizes(mode):
    def take(x, index, how):
        return paddle.take(x, index, how)

    index = np.array([[-2, 0], [5, -6]]) * (1 if mode == "raise" else 3)
    graph = full(take, InputSpec([None, 2]), InputSpec([None, None], "int64"), mode)
    assert (
        graph(T(arange(3, 2)), T(index), mode).tolist()
        == arange(3, 2).take(index, mode=mode).tolist()
    )


def test_in_place_functions_of_an_unknown_form_stop_the_patch(monkeypatch):
    so.unpatch()
    monkeypatch.setattr(inplace_utils, "_inplace_apis_in_dygraph_only_", lambda f: lambda: f())
    with pytest.raises(so.UnsupportedPaddleError, match="in-place functions"):
        so.patch()
    assert "eval" not in vars(inplace_utils)
    so.patch("nonzero")


@pytest.mark.parametrize("full_graph", MODES)
def test_a_graph_that_computes_nothing_that_is_returned(full_graph):
    class Keeper(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            for name in "kept", "shown":
                self.register_buffer(name, paddle.ones([2]))

        def forward(self, x):
            self.kept = x * 2
            return x[1:], self.shown

    def row(x):
        return x[0]

    model = paddle.jit.to_static(Keeper(), full_graph=full_graph)
    assert lists([model(T([3.0, 4.0])), model.kept]) == [[4], [1, 1], [6, 8]]
    assert paddle.jit.to_static(row, full_graph=full_graph)(T([[3.0]])).tolist() == [3]


@pytest.mark.parametrize("full_graph", MODES)
def test_a_new_shape_reaches_the_caller(full_graph):
    def flatten(x):
        x.reshape_([-1])
        return x * 2

    x = T(arange(2, 2))
    assert paddle.jit.to_static(flatten, full_graph=full_graph)(x).tolist() == [0, 2, 4, 6]
    assert x.shape == [4]


@needs_pir
def test_no_name_stands_for_the_argument_of_a_finished_loop():
    """Paddle frees those, so a later tensor at the same address would be taken for another."""
    counts = []

    def count():
        counts.append(sum(map(len, rebinding._pir_map().params_dict.values())))

    def fill(x, n):
        y = x * 2
        count()
        for row in range(n):
            y[row] = 1.0
        count()
        return y

    assert full(fill)(T(arange(2, 2)), T(1)).tolist() == [[1, 1], [4, 6]]
    assert counts[0] == counts[1]


@needs_pir
def test_arguments_that_outlive_their_block_do_not_come_back_as_results():
    """Without the patch, some of these results are the kept objects, and point at freed memory."""
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(paddle.static.Program()):
        inputs = [paddle.static.data(f"x{size}", [size]) for size in range(2, 40)]
        other = paddle.static.Program()
        block, names = other.global_block(), list(map(str, range(3000)))
        for name in names:
            block.add_kwarg(name, inputs[0].type())
        kept = {id(x): x for x in block.kwargs().values()}
        for name in names:
            block.erase_kwarg(name)
        results = [y for x in inputs for y in paddle._C_ops.unbind(x, 0)]
        assert sum(id(y) in kept for y in results) == 0


def spread(x, given, named):
    return paddle.cumsum(x, *given, **named)


def passed_whole(given, named):
    return paddle.cumsum(*given, **named)


@needs_tracer
def test_more_unpacked_arguments_get_a_graph_of_their_own():
    x, graphs = paddle.ones([2, 2]), list(map(paddle.jit.to_static, (spread, passed_whole)))
    for given, named, due in [
        ((), {}, [1, 2, 3, 4]),
        ((), {"axis": 1}, [[1, 2], [1, 2]]),
        ((), {"dtype": "int64"}, [1, 2, 3, 4]),
        ((0,), {}, [[1, 1], [2, 2]]),
    ]:
        assert graphs[0](x, given, named).tolist() == graphs[1]((x, *given), named).tolist() == due


def through_a_flat_part(x, n):
    y = x * 1
    flat = y[:, :2].reshape([-1])
    flat[0] = -1.0
    y[0, 1] = n.astype("float32")
    return y * 1, flat * 1


def through_two_rows_in_a_loop(x, n):
    y = x * 1
    rows = y[:, :2].reshape([2, -1])
    for row in range(n):
        rows[row] = -1.0
    return y * 1, rows * 1


def inside_a_branch(x, n):
    y = x * 1
    if n > 0:
        y[:, :2].flatten()[0] = -1.0
    return [y * 1]


@needs_pir
@pytest.mark.parametrize(
    "function", [through_a_flat_part, through_two_rows_in_a_loop, inside_a_branch]
)
def test_a_reshape_that_is_a_view_for_some_values_of_an_unknown_size(function, tmp_path):
    graph = full(function, InputSpec([None, 4], stop_gradient=True), InputSpec([], "int64"))
    paddle.jit.save(graph, str(tmp_path / "model"))
    loaded, reached = paddle.jit.load(str(tmp_path / "model")), []
    for rows in 1, 2, 3:
        inputs = T(arange(rows, 4)), T(2)
        due = lists(function(*inputs))
        assert lists(graph(*inputs)) == lists(loaded(*inputs)) == due
        reached.append(due[0][0][0] == -1)
    assert set(reached) == {False, True}


@needs_pir
@pytest.mark.parametrize("rows", [1, 2])
def test_so_does_its_gradient(rows):
    def gradient(function):
        x = T(arange(rows, 4), stop_gradient=False)
        y, flat = function(x, T(2))
        (y.sum() + 10 * flat.sum()).backward()
        return x.grad.tolist()

    graph = full(through_a_flat_part, InputSpec([None, 4]), InputSpec([], "int64"))
    assert gradient(graph) == gradient(through_a_flat_part)
