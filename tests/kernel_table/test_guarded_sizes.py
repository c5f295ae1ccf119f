"""What the guards make of zero-size inputs and bad attributes, with expectations worked out here.

`python -m sweep --torch` compares the whole API with PyTorch.
"""

import re

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.vision import ops

from paddle_safeops._versions import paddle_is_before
from support.executors import eagerly

IS_2 = paddle_is_before(3, 0)
from_3 = pytest.mark.skipif(IS_2, reason="Paddle 2.6 lacks it, or refuses it by itself")
from_3_1 = pytest.mark.skipif(paddle_is_before(3, 1), reason="Paddle 3.0 refuses it by itself")
from_3_2 = pytest.mark.skipif(paddle_is_before(3, 2), reason="it is made of topk there")
only_2 = pytest.mark.skipif(not IS_2, reason="Paddle 3 refuses it by itself")


pytestmark = pytest.mark.usefixtures("guarded_on_the_cpu")


def ones(*shape, dtype="float32"):
    return paddle.ones(shape, dtype)


def case(call, expected, *marks):
    return pytest.param(call, expected, marks=marks, id=call)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        case("paddle.mv(ones(2, 0), ones(0))", [0.0, 0.0]),
        case("paddle.dot(ones(0), ones(0))", 0.0),
        case("paddle.matmul(ones(2, 0), ones(0, 1))", [[0.0], [0.0]], from_3),
        case("paddle.prod(ones(2, 0), 1)", [1.0, 1.0], from_3_1),
        case("paddle.logsumexp(ones(2, 0), 1)", [-np.inf, -np.inf], from_3_1),
        case("paddle.median(ones(2, 0))", np.nan, from_3_2),
        case("paddle.median(ones(0, 2), 1)", np.zeros(0), from_3_1),
        case("paddle.topk(ones(0, 3), 2)[0]", np.zeros([0, 2]), from_3_1),
        case("paddle.unique(ones(2, 0))", np.zeros(0), from_3),
        case("ones(0, 3).unique(return_counts=True)[0]", np.zeros(0), from_3),
        case("paddle.unique(ones(2, 0), axis=1)", np.zeros([2, 0])),
        case("paddle.bincount(ones(0, dtype='int32'), minlength=2)", [0, 0]),
        case("paddle.linalg.lstsq(ones(2, 0, 3), ones(2, 0, 1))[2]", [0, 0], from_3),
        case("paddle.linalg.lstsq(ones(0, 2), ones(0, 1))[0]", [[0.0], [0.0]], from_3),
        case("F.nll_loss(ones(0, 3), ones(0, dtype='int64'))", np.nan),
        case("F.nll_loss(ones(0, 3), ones(0, dtype='int64'), reduction='sum')", 0.0),
        case("F.adaptive_avg_pool2d(ones(1, 1, 0, 2), 1)", [[[[np.nan]]]]),
        case("F.adaptive_max_pool2d(ones(0, 1, 4, 4), 2)", np.zeros([0, 1, 2, 2])),
        case("F.pad(ones(1, 1, 0, 1), [0, 0, 1, 0], value=7.0)", [[[[7.0]]]], from_3),
        # These look like bad attributes, and are not.
        case("F.pad(ones(1, 1, 1, 3), [-1, -1, 0, 0])", [[[[1.0]]]]),
        case("F.max_pool2d(ones(1, 1, 1, 1), 3, padding=1, return_mask=True)[1]", [[[[0]]]]),
        case("paddle.sum(ones(3), [0, -1])", 3.0, only_2),
    ],
)
def test_answers(call, expected):
    result, expected = eval(call), np.asarray(expected)
    assert tuple(result.shape) == expected.shape
    if expected.size:
        assert result.numpy().dtype.kind == expected.dtype.kind
        np.testing.assert_array_equal(result.numpy(), expected)


@pytest.mark.parametrize(
    ("call", "op"),
    [
        case("paddle.mode(ones(2, 0))", "mode", from_3),
        case("paddle.median(ones(2, 0), 1)", "median", from_3_2),
        case("paddle.nanmedian(ones(2, 0), 1)", "nanmedian"),
        case("paddle.fft.rfft(ones(2, 0))", "fft_r2c", from_3_1),
        case("F.adaptive_avg_pool2d(ones(1, 1, 0, 2), 2)", "pool2d"),
        case("F.adaptive_max_pool2d(ones(1, 1, 0, 2), 2)", "max_pool2d_with_index"),
        case("F.pad(ones(1, 1, 0, 2), [1, 1, 1, 1], 'replicate')", "pad3d", from_3),
        case("F.grid_sample(ones(1, 1, 0, 2), ones(1, 2, 2, 2))", "grid_sample"),
    ],
)
def test_no_result_is_made_up_from_no_elements(call, op):
    with pytest.raises(ValueError, match=f"{op}: x must have elements"):
        eval(call)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        case("paddle.topk(ones(2, 0), 2)", "topk: k must lie in [0, 1), got 2", from_3),
        case("F.conv2d(x, ones(1, 2, 2, 2), dilation=9)", "at least 0, got [1, 1, -5, -5] from x"),
        case("F.conv2d(x, ones(1, 2, 5, 5))", "at least 1, got [1, 1, 0, 0] from x"),
        case("F.conv2d(x, ones(1, 2, 0, 2))", "kernel_size must be at least 1, got 0", from_3),
        case(
            "F.conv2d_transpose(x, ones(2, 1, 2, 2), dilation=-9)",
            "conv2d_transpose: dilation must be at least 1, got -9",
        ),
        case("F.adaptive_avg_pool2d(x, -1)", "pool2d: output_size must be at least 0, got -1"),
        case("F.max_pool2d(x, 2, -1, return_mask=True)", "stride must be at least 1, got -1"),
        case("F.max_pool2d(x, 2, 1, 2, return_mask=True)", "padding must lie in [0, 2), got 2"),
        case("F.fractional_max_pool2d(x, 0)", "output_size must be at least 1, got 0", from_3),
        case("F.fractional_max_pool2d(x, 2, None, np.nan)", "lie in (0, 1), got nan", from_3),
        case("F.pad(x, [-3, -3, -3, -3])", "two pads must be at least -4, got -6"),
        case("F.pixel_shuffle(x, -1)", "upscale_factor must be at least 1, got -1"),
        case("F.affine_grid(ones(1, 2, 3), [1, 1, 4, 0])", "out_shape must be at least 1, got 0"),
        case("paddle.fft.rfftn(x, s=[])", "fft_r2c: axes must have at least 1 entry, got []"),
        case("paddle.fft.fft2(x, axes=[1, 1])", "each axis at most once, got [1, 1]", only_2),
        case("paddle.sum(x, [1, 1])", "each axis at most once, got [1, 1]", only_2),
        case(
            "ops.deform_conv2d(x, ones(1, 8, 3, 3), ones(1, 2, 2, 2), deformable_groups=0)",
            "deformable_conv: deformable_groups must be at least 1, got 0",
        ),
        case("ops.prior_box(x, x, [2.0], variance=[0.1])", "variance must have 4 entries, got 1"),
    ],
)
def test_bad_attributes(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        eval(call, globals(), {"x": ones(1, 2, 4, 4)})


def test_a_graph_has_its_attributes_checked_too(execute):
    image = np.ones([1, 1, 4, 4], "float32")
    with pytest.raises(ValueError, match="variance must have 4 entries, got 5"):
        execute(lambda x: ops.prior_box(x, x, [2.0], variance=[0.1] * 5), [image])
    with pytest.raises(ValueError, match=r"padding must lie in \[0, 2\), got 3"):
        execute(lambda x: F.max_pool2d(x, 2, 1, 3, return_mask=True), [image])


@pytest.mark.skipif(IS_2, reason="it ignores ceil_mode there")
def test_a_window_outside_the_image_gives_no_gradient():
    x = paddle.arange(18, dtype="float32").reshape([1, 2, 3, 3])
    x.stop_gradient = False
    y, mask = F.max_pool2d(x, 2, 2, 1, ceil_mode=True, return_mask=True)
    y.backward()
    assert mask[0, 0].tolist() == [[0, 2, -1], [6, 8, -1], [-1, -1, -1]]
    assert x.grad[0].tolist() == [[[1, 0, 1], [0, 0, 0], [1, 0, 1]]] * 2


def test_ignored_pixels_leave_the_heap_alone(execute):
    """Stock would write 4 MB of zeros past the one element of its result."""
    scores, labels = np.full([1, 2, 1024, 1024], -3, "float32"), np.full([1, 1024, 1024], 255)
    labels[0, 0, 1] = 1
    (loss,) = execute(lambda *given: F.nll_loss(*given, ignore_index=255), [scores, labels])
    assert loss.tolist() == 3
    if not paddle_is_before(3, 1):  # which cannot tell the size of a storage
        kept = F.nll_loss(paddle.to_tensor(scores), paddle.to_tensor(labels), ignore_index=255)
        assert kept._holder_size() <= 4096


def test_the_mean_ctc_loss_counts_an_empty_transcript_as_one_label(execute):
    """With two steps and two equally likely classes, 1 path of 4 is empty and 3 spell one label."""
    given = [np.zeros([2, 2, 2], "float32"), np.ones([2, 1], "int32")]
    given += [np.array([2, 2]), np.array([0, 1])]
    (loss,) = execute(lambda *given: F.ctc_loss(*given), given)
    np.testing.assert_allclose(loss, -(np.log(1 / 4) + np.log(3 / 4)) / 2, 1e-6)
    (gradient,) = eagerly(F.ctc_loss, given, np.float32(1))
    np.testing.assert_allclose(gradient[:, 0], [[-0.25, 0.25]] * 2, 1e-6)


@only_2
def test_diff_refuses_a_number_for_an_end():
    with pytest.raises(TypeError, match="prepend must be a tensor, got 0"):
        ones(3).diff(prepend=0)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_one_bad_id_is_found_wherever_it_lies_among_many(dtype):
    for place in range(67):
        ids = np.zeros(67, dtype)
        ids[place] = 3
        with pytest.raises(ValueError, match=r"x must lie in \[0, 3\), got 3"):
            F.embedding(paddle.to_tensor(ids), ones(3, 1))


@pytest.mark.parametrize(
    ("sizes", "window", "step"),
    [([5], 2, 2), ([5, 4], 3, 1), ([7, 6], [4, 1], [2, 4]), ([4, 4], 2, None), ([3, 2, 5], 3, 2)],
)
def test_same_padding_counts_with_a_mask_too(execute, sizes, window, step):
    pool = getattr(F, f"max_pool{len(sizes)}d")
    x = np.random.default_rng(0).permutation(2 * np.prod(sizes)).astype("float32") - 99
    x = x.reshape([1, 2, *sizes])
    due = pool(paddle.to_tensor(x), window, step, "SAME").numpy()
    pooled, mask = execute(lambda x: pool(x, window, step, "same", True), [x])
    np.testing.assert_array_equal(pooled, due)
    named = np.take_along_axis(x.reshape(2, -1), mask.reshape(2, -1), 1)
    np.testing.assert_array_equal(named, due.reshape(2, -1))
