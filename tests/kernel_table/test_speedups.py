"""The kernels that are replaced only for speed give what stock's give, on the CPU."""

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
    ],
)
def test_other_forms(function):
    check("", function, numbers(2, 3, 4, 3), gradients=True, tolerance=2e-5)
