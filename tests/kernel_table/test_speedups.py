"""The kernels that are replaced only for speed give what stock's give, on the CPU."""

import ctypes
import functools
import itertools

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

import paddle_safeops as so
from support.static import infer

RNG = np.random.default_rng(0)
FLOATS = ["float32", "float64"]


@pytest.fixture(autouse=True)
def _on_the_cpu():
    paddle.set_device("cpu")
    threads = so.get_num_threads()
    yield
    so.set_num_threads(threads)


def outcome(function, arrays, with_gradients):
    inputs = [paddle.to_tensor(array, stop_gradient=not with_gradients) for array in arrays]
    result = function(*inputs)
    if not with_gradients:
        return [each.numpy() for each in paddle.utils.flatten(result)]
    weights = np.random.default_rng(1).normal(size=result.shape).astype(arrays[0].dtype)
    gradients = paddle.grad(result, inputs, paddle.to_tensor(weights))
    return [each.numpy() for each in (result, *gradients)]


def check(kernels, function, *arrays, gradients=False, tolerance=0):
    """Returns our results, which are stock's. ``kernels`` are those of ours that must have run."""
    expected = outcome(function, arrays, gradients)
    so.patch_report(reset=True)
    with so.patch("slices"):
        actual = outcome(function, arrays, gradients)
    assert set(kernels.split()) <= set(so.patch_report().kernels)
    for ours, stocks in zip(actual, expected):
        assert (ours.shape, ours.dtype) == (stocks.shape, stocks.dtype)
        if tolerance:
            np.testing.assert_allclose(ours, stocks, tolerance, tolerance)
        else:
            assert ours.tobytes() == stocks.tobytes()
    return actual


def numbers(*shape, dtype="float32"):
    return RNG.normal(0, 9, shape).astype(dtype)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", *FLOATS, "complex64"]
)
def test_a_view_is_made_dense_inside_an_op(dtype):
    x = abs(numbers(5, 6, 7)).astype(dtype)
    (flat,) = check("contiguous", lambda x: paddle.assign(x[1:, :, 2:]).reshape([-1]), x)
    np.testing.assert_array_equal(flat, x[1:, :, 2:].ravel())


def test_an_in_place_op_writes_a_view_back():
    def clipped(x):
        x[:, 1:5:2].clip_(-1, 1)
        return x

    x = numbers(5, 6)
    (result,) = check("strided_copy", clipped, x)
    x[:, 1:5:2] = x[:, 1:5:2].clip(-1, 1)
    np.testing.assert_array_equal(result, x)


def test_unpatch_gives_the_copies_back():
    so.patch()
    so.unpatch()
    so.patch_report(reset=True)
    paddle.ones([3, 4]).T.exp()
    assert not so.patch_report().kernels


def test_a_transpose_in_the_predictor(tmp_path):
    class Turned(paddle.nn.Linear):
        def forward(self, x):
            return x.transpose([2, 0, 1]), self.bias + 1

    x = numbers(3, 4, 5)
    paddle.jit.save(Turned(1, 1), str(tmp_path / "m"), [paddle.static.InputSpec([None, 4, 5])])
    with so.patch():
        ((turned, _),) = infer(tmp_path / "m", [x], onednn=False)
    assert so.patch_report().kernels["transpose"]
    np.testing.assert_array_equal(turned, x.transpose(2, 0, 1))


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_stack(axis):
    def stack(*entries):
        return paddle.stack(entries, axis)

    check("stack stack_grad", stack, *numbers(3, 4, 5), gradients=True)
    check("stack", stack, numbers(4, 5, dtype="float64"))
    so.set_num_threads(3)
    check("stack stack_grad", stack, *numbers(3, 30001, 5), gradients=True)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_concat(axis):
    def concat(*parts):
        return paddle.concat(parts, axis)

    so.set_num_threads(3)
    parts = np.split(numbers(120, 120, 121), [1, 3, 8], axis)
    joined, *_ = check("concat concat_grad", concat, *parts, gradients=True)
    np.testing.assert_array_equal(joined, np.concatenate(parts, axis))
    for dtype in "bool", "uint8", "int64", "float16", "complex128":
        check("concat", concat, *(abs(part).astype(dtype) for part in parts))

    def with_a_view_and_a_constant(x):
        return paddle.concat([x.T, paddle.ones([40] * 3, x.dtype), x], paddle.to_tensor(axis))

    check(
        "concat concat_grad",
        with_a_view_and_a_constant,
        numbers(40, 40, 40, dtype="float64"),
        gradients=True,
    )


def test_concat_still_joins_levels_of_detail():
    so.set_num_threads(3)
    parts = [paddle.ones([3, 100000]), paddle.ones([2, 100000])]
    for part, bounds in zip(parts, ([0, 1, 3], [0, 2])):
        part.get_tensor().set_lod([bounds])
    with so.patch():
        assert paddle.concat(parts).get_tensor().lod() == [[0, 1, 3, 5]]


@pytest.mark.parametrize("op", ["add", "subtract", "multiply", "divide"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_arithmetic_that_broadcasts(op, dtype):
    x, function = numbers(3, 20, 33, dtype=dtype), getattr(paddle, op)
    for shape in (33,), (20, 1), (3, 1, 33), (), (2, 1, 1, 1):
        y = numbers(*shape, dtype=dtype)
        (result,) = check(op, function, x, y)
        np.testing.assert_array_equal(result, getattr(np, op)(x, y))
        check(op, function, y, x)
    check(op, function, x[:, :, :1], x[:, :1])
    check(op, lambda x, y: getattr(x, f"{op}_")(y), x, x[0, 0])
    check("", function, x, x)
    check("", function, x.reshape(-1, 2), x[0, 0, :2])


@pytest.mark.parametrize("op", ["add", "subtract", "multiply"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_gradients_of_arithmetic_that_broadcasts(op, dtype):
    x, function = numbers(3, 20, 33, dtype=dtype) / 9, getattr(paddle, op)
    run = functools.partial(
        check, f"{op}_grad", gradients=True, tolerance=np.finfo(dtype).eps * 2000
    )
    for shape in (33,), (20, 1), (3, 1, 33), (), (2, 1, 1, 1):
        y = numbers(*shape, dtype=dtype) / 9
        run(function, x, y)
        run(function, y, x)
        run(functools.partial(function, paddle.to_tensor(x)), y)
        run(functools.partial(function, y=paddle.to_tensor(y)), x)
    run(lambda x: function(x[:, :, :1], x[:, :1]), x)


@pytest.mark.parametrize("op", ["add", "subtract", "multiply"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_broadcast_s_gradients_may_take_the_place_of_the_result_s(op, order):
    """`backward` lets a kernel overwrite a gradient that nothing else needs."""
    so.set_num_threads(3)
    arrays = [RNG.integers(-4, 5, shape).astype("float32") for shape in [(900, 300), (300,)]]
    weights = RNG.integers(-4, 5, (900, 300)).astype("float32")
    x, y = (paddle.to_tensor(array, stop_gradient=False) for array in arrays)
    with so.patch():
        (getattr(paddle, op)(*[x, y][::order]) * paddle.to_tensor(weights)).sum().backward()
    assert so.patch_report().kernels[f"{op}_grad"]
    by_x, by_y = {"add": (1, 1), "subtract": (order, -order), "multiply": arrays[::-1]}[op]
    np.testing.assert_array_equal(x.grad.numpy(), weights * by_x)
    np.testing.assert_array_equal(y.grad.numpy(), (weights * by_y).sum(0))


@pytest.mark.parametrize("axis", [None, 0, -1, [0, 2]])
def test_the_gradient_of_a_sum(axis):
    x = numbers(5, 20, 33)
    for keepdim in False, True:
        check("sum_grad", lambda x, k=keepdim: x.sum(axis, keepdim=k), x, gradients=True)


def scores(kind, length):
    ramp = np.arange(length)
    return {
        "distinct": RNG.normal(size=length),
        "ties": RNG.integers(-4, 5, length),
        "special": RNG.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1], length),
        "equal": np.ones(length),
        "rising": ramp // 3,
        # Takes a quicksort past its depth, and so to its heap sort.
        "peak": np.minimum(ramp, ramp[::-1]),
    }[kind]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["distinct", "ties", "special", "equal", "rising", "peak"])
def test_sorts_order_ties_as_stock_does(kind, dtype):
    can_be_stable = not paddle.__version__.startswith("2.")
    for length, descending, options in itertools.product(
        [1, 2, 16, 17, 18, 100, 5000], [False, True], [{}, *[{"stable": True}] * can_be_stable]
    ):

        def sort(x, descending=descending, options=options):
            return paddle.sort(x, -1, descending, **options), x.argsort(-1, descending, **options)

        check("argsort", sort, scores(kind, length).astype(dtype))


@pytest.mark.parametrize("axis", [0, 1, 2, -2])
def test_sort_along_an_axis(axis):
    so.set_num_threads(3)
    x = RNG.integers(0, 9, (40, 1, 300)).astype("float32")
    (values,) = check("argsort", lambda x: paddle.sort(x, axis), x)
    np.testing.assert_array_equal(values, np.sort(x, axis))
    check("argsort", lambda x: paddle.sort(x, axis), x, gradients=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["distinct", "ties", "special", "equal", "rising", "peak"])
def test_topk_orders_ties_as_stock_does(kind, dtype):
    # Stock changes its algorithm where the length passes 64 times k.
    sizes = [(1, 1), (3, 2), (4, 1), (17, 17), (64, 1), (65, 1), (128, 2), (129, 2), (1000, 15)]
    sizes += [(1000, 16), (5000, 40), (5000, 1700), (5000, 2500), (5000, 4999)]
    for (length, k), largest, ordered in itertools.product(sizes, [False, True], [False, True]):
        top = functools.partial(paddle.topk, k=k, largest=largest, sorted=ordered)
        check("topk", top, scores(kind, length).astype(dtype))


@pytest.mark.parametrize("axis", [0, 1, 2, -2])
def test_topk_along_an_axis(axis):
    so.set_num_threads(3)
    x = RNG.integers(0, 99, (40, 3, 900)).astype("float32")
    values, positions = check("topk", lambda x: x.topk(paddle.to_tensor([3], "int32"), axis), x)
    np.testing.assert_array_equal(values, -np.sort(-x, axis).take(range(3), axis))
    np.testing.assert_array_equal(values, np.take_along_axis(x, positions, axis))
    check("topk topk_grad", lambda x: x[:, :, ::2].topk(2, axis)[0] * -0.0, x, gradients=True)
    check("topk topk_grad", lambda x: x.topk(2, axis)[0], x, gradients=True)


def large_table(dtype):
    """Smaller ones stay stock's."""
    return np.zeros((65536, 520 // np.dtype(dtype).itemsize), dtype)


@pytest.mark.parametrize(
    ("padding", "dtype", "id_dtype"),
    [(None, "float32", "int64"), (0, "float32", "int32"), (-2, "float64", "int64")],
)
def test_the_gradient_of_embedding(padding, dtype, id_dtype):
    so.set_num_threads(3)
    table = large_table(dtype)
    ids = (RNG.integers(-20, 20, (50, 60)) % len(table)).astype(id_dtype)
    look_up = functools.partial(F.embedding, paddle.to_tensor(ids), padding_idx=padding)
    _, gradient = check("embedding_grad", look_up, table, gradients=True)
    used = set(ids.ravel()) - {None if padding is None else padding % len(table)}
    assert set(np.flatnonzero(gradient.any(1))) == used


@pytest.mark.parametrize("bad", [-1, 65536])
def test_ids_that_go_bad_before_the_backward_pass_are_refused(bad):
    ids, table = paddle.to_tensor([0, 2]), paddle.to_tensor(large_table("float32"))
    table.stop_gradient = False
    with so.patch():
        total = F.embedding(ids, table).sum()
        ctypes.c_int64.from_address(ids.data_ptr()).value = bad  # which autograd does not notice
        with pytest.raises((ValueError, OSError), match=f"< 65536, but got {bad}"):
            total.backward()


@pytest.mark.parametrize("op", ["max", "min"])
@pytest.mark.parametrize("axis", [None, 0, 1, -1, [1, 2], [1, 0]])
@pytest.mark.parametrize("dtype", FLOATS)
def test_gradients_of_extremes(op, axis, dtype):
    x = RNG.integers(0, 4, (3, 5, 300)).astype(dtype)
    for keepdim in False, True:

        def extreme(x, keepdim=keepdim):
            return getattr(x, op)(axis, keepdim)

        check(f"{op}_grad", extreme, x, gradients=True, tolerance=1e-7)


RESIZES = [{"size": [13, 4]}, {"size": [2, 31]}, {"scale_factor": 2}, {"scale_factor": [1.7, 0.6]}]


@pytest.mark.parametrize("target", RESIZES, ids=str)
@pytest.mark.parametrize("rule", [{}, {"align_corners": True}, {"align_mode": 1}], ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_bilinear_resizing(target, rule, dtype):
    def resize(x):
        return F.interpolate(x, mode="bilinear", **target, **rule)

    for shape in (2, 3, 7, 9), (1, 1, 3, 5):
        x = numbers(*shape, dtype=dtype) / 9
        check("bilinear_interp bilinear_interp_grad", resize, x, gradients=True, tolerance=2e-5)


@pytest.mark.parametrize("target", [*RESIZES[:3], {"scale_factor": [1.7, 0.7]}], ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_nearest_resizing(target, dtype):
    resize, x = functools.partial(F.interpolate, **target), numbers(2, 3, 7, 9, dtype=dtype)
    check("nearest_interp nearest_interp_grad", resize, x, gradients=True, tolerance=2e-6)
    x[0, 0, 0, :3] = np.nan, np.inf, -0.0
    check("nearest_interp", lambda x: resize(x[:, ::2]), x)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_resizing_has_stock_s_size_and_pixels_however_the_step_rounds(mode):
    x = numbers(1, 1, 30, 42) / 9
    targets = [{"size": [size, 3 * size]} for size in range(2, 100)]
    for target in *targets, *({"scale_factor": tenths / 10} for tenths in range(1, 71)):
        resize = functools.partial(F.interpolate, mode=mode, **target)
        check("", resize, x, gradients=True, tolerance=1e-4)


def test_nearest_resizing_repeats_pixels():
    so.set_num_threads(3)
    x = numbers(3, 20, 40, 50)
    for factor in 2, 3, 4:
        (large,) = check("nearest_interp", functools.partial(F.interpolate, scale_factor=factor), x)
        np.testing.assert_array_equal(large, x.repeat(factor, 2).repeat(factor, 3))


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("aligns", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_grid_sample(padding, aligns, dtype):
    def sample(x, grid):
        return F.grid_sample(x, grid, "bilinear", padding, aligns)

    for shape in (2, 19, 5, 9), (1, 1, 1, 3):
        grid = RNG.uniform(-1.5, 1.5, (shape[0], 6, 7, 2)).astype(dtype)
        grid[0, 0, :3] = [[-1, 1], [0, 0], [1e4, 0]]
        x, tolerance = numbers(*shape, dtype=dtype) / 9, {"float32": 2e-5, "float64": 1e-12}[dtype]
        kernels = "grid_sample" + " grid_sample_grad" * (padding == "zeros")
        check(kernels, sample, x, grid, gradients=True, tolerance=tolerance)
        by_image = functools.partial(sample, grid=paddle.to_tensor(grid))
        check("grid_sample_grad", by_image, x, gradients=True, tolerance=tolerance)


def test_points_that_are_not_finite():
    grid = np.array([[[[np.nan, 0], [0, np.inf], [-1e30, 0], [0, 0]]]], "float32")
    with so.patch():
        result, x_grad, _ = outcome(F.grid_sample, [np.ones((1, 1, 3, 3), "float32"), grid], True)
    np.testing.assert_array_equal(result.ravel(), [np.nan, np.nan, 0, 1])
    assert np.flatnonzero(x_grad).tolist() == [4]


def test_no_result_depends_on_the_threads():
    def model(x, grid):
        return F.grid_sample(F.interpolate(x, scale_factor=2, mode="bilinear"), grid).max(1)

    arrays, results = [numbers(5, 16, 40, 40), numbers(5, 50, 50, 2) / 9], set()
    with so.patch():
        for threads in 1, 3:
            so.set_num_threads(threads)
            results.add(b"".join(each.tobytes() for each in outcome(model, arrays, True)))
    assert len(results) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.max([0, 2]),
        lambda x: (x * paddle.to_tensor([1, np.nan, 1], "float32")).max(-1),
        lambda x: F.interpolate(x, [5, 6], mode="bilinear", data_format="NHWC"),
        lambda x: F.interpolate(x, [1, 6], mode="bilinear"),
        lambda x: F.interpolate(x, paddle.to_tensor([5, 6], "int32"), mode="bilinear"),
        lambda x: F.grid_sample(x, x[..., :2] / 9, padding_mode="reflection"),
        lambda x: paddle.stack([x[0, 0, 0, 0], x[1, 0, 0, 0]]),
        lambda x: paddle.sort(x[0, 0, 0, 0]),
        lambda x: paddle.topk(x[0, 0, 0, 0], 1)[0],
        lambda x: paddle.concat([x, paddle.ones([2, 0, 4, 3]), x], 1),
        lambda x: F.interpolate(x, [5, 6], data_format="NHWC"),
        lambda x: F.interpolate(x, [1, 6]),
        lambda x: F.interpolate(x[None], [2, 5, 6], data_format="NCDHW"),
    ],
)
def test_other_forms(function):
    check("", function, numbers(2, 3, 4, 3), gradients=True, tolerance=2e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.topk(4),
        lambda x: x.topk(paddle.to_tensor([4], "int32")),
        lambda x: x.topk(1, 2),
        lambda x: paddle.concat([x, x.T]),
        lambda x: paddle.concat([x, x], 2),
        lambda x: paddle.concat([x, x[0]]),
    ],
)
def test_bad_arguments_get_stock_s_errors(function):
    with so.patch(), pytest.raises(ValueError, match="InvalidArgument"):
        function(paddle.ones([2, 3]))


def test_a_neck_and_its_best_scores_in_the_predictor(tmp_path):
    class Neck(paddle.nn.Linear):
        def forward(self, x):
            joined = paddle.concat([F.interpolate(x[:, :, :2, :2], scale_factor=2), x], 3)
            return *joined.flatten(1).topk(5), self.bias + 1

    spec = paddle.static.InputSpec([None, 3, 4, 4])
    paddle.jit.save(Neck(1, 1), str(tmp_path / "m"), [spec])
    requests = [RNG.integers(0, 9, (size, 3, 4, 4)).astype("float32") for size in (2, 5, 1)]
    with so.patch():
        served = list(infer(tmp_path / "m", *([x] for x in requests), onednn=False))
    assert {"concat", "nearest_interp", "topk"} <= set(so.patch_report().kernels)
    for x, (values, positions, _) in zip(requests, served):
        joined = np.concatenate([x[:, :, :2, :2].repeat(2, 2).repeat(2, 3), x], 3).reshape(-1, 96)
        np.testing.assert_array_equal(values, -np.sort(-joined)[:, :5])
        np.testing.assert_array_equal(values, np.take_along_axis(joined, positions, 1))
