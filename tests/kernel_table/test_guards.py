"""The guards' answers and errors, in eager mode and in graphs. tests/sweep finds who needs one."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import geometric

import paddle_safeops as so
from paddle_safeops._patch import kernel_table
from support.executors import eagerly, static_mode
from support.static import predictor_for, run_predictor

pytestmark = pytest.mark.usefixtures("guarded_on_the_cpu")


def floats(*shape):
    return np.random.default_rng(0).uniform(0.1, 0.9, shape).astype("float32")


def ints(values, dtype="int64"):
    return np.array(values, dtype)


def test_every_guard_fits_its_kernel():
    misfits = {guard.kernel for guard in kernel_table.guards() if guard.obstacle}
    since = {"median": "3.2", "fractional_max_pool2d": "3", "fractional_max_pool3d": "3"}
    lacking = {kernel for kernel, version in since.items() if paddle.__version__ < version}
    assert misfits <= {"lu_solve", "one_hot_raw"} | lacking


def ctc(logits, labels, steps, lengths):
    return F.ctc_loss(logits, labels, steps, lengths, reduction="none")


REFUSED = {
    r"embedding: x must lie in \[0, 3\), got 4": (
        lambda ids, weight: F.embedding(ids, weight, padding_idx=0),
        [ints([1, 4]), floats(3, 2)],
    ),
    r"warpctc: labels must lie in \[0, 4\), got 4": (
        ctc,
        [floats(5, 1, 4), ints([[1, 4]], "int32"), ints([5]), ints([2])],
    ),
    r"warpctc: input_lengths must lie in \[0, 6\), got 6": (
        ctc,
        [floats(5, 1, 4), ints([[1, 2]], "int32"), ints([6]), ints([2])],
    ),
    r"warpctc: input_lengths must lie in \[1, 6\), got 0": (
        ctc,
        [floats(5, 2, 4), ints([[1, 2], [0, 0]], "int32"), ints([5, 0]), ints([2, 0])],
    ),
    r"send_ue_recv: dst_index must lie in \[0, 2\), got 2": (
        lambda *given: geometric.send_ue_recv(*given, out_size=2),
        [floats(4, 3), floats(2, 3), ints([0, 3]), ints([1, 2])],
    ),
    r"send_uv: src_index must lie in \[0, 4\), got -1": (
        geometric.send_uv,
        [floats(4, 3), floats(4, 3), ints([0, -1], "int32"), ints([1, 2], "int32")],
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_error_names_the_op_the_argument_the_range_and_the_value(execute, message):
    with pytest.raises(ValueError, match=message):
        execute(*REFUSED[message])


def test_padding_past_a_length_may_hold_anything(execute):
    padded, plain = (
        execute(ctc, [floats(5, 1, 4), ints([[1, last]], "int32"), ints([5]), ints([1])])
        for last in (-99, 2)
    )
    np.testing.assert_array_equal(padded, plain)


def test_a_good_call_has_stocks_bits(execute):
    """These kernels take floats, lists and more words than there are registers."""

    def model(x, lengths):
        paddle.seed(0)
        return F.rnnt_loss(x, paddle.ones([2, 2], "int32"), lengths + 2, lengths, 0, 0.25)

    call = model, [floats(2, 4, 3, 5), ints([2, 2], "int32")]
    lstm = paddle.nn.LSTM(3, 4, 2, dropout=0.0)
    recurrent = lambda x, n: lstm(x, None, n)[0], [floats(2, 5, 3), ints([5, 2])]
    guarded = execute(*call), eagerly(*recurrent)
    so.unpatch()
    np.testing.assert_equal(guarded, (execute(*call), eagerly(*recurrent)))


def test_a_batch_without_labels_has_the_loss_and_the_gradient_that_it_has_beside_one(execute):
    given = [floats(5, 3, 4), ints([[1]] * 3, "int32"), ints([5, 3, 5]), ints([0, 0, 1])]
    alone = [given[0][:, :2].copy(), *(each[:2] for each in given[1:])]
    np.testing.assert_allclose(execute(ctc, alone)[0], execute(ctc, given)[0][:2], 1e-5)
    ours, stocks = eagerly(ctc, alone, floats(2))[0], eagerly(ctc, given, floats(3))[0]
    np.testing.assert_allclose(ours, stocks[:, :2], 1e-4, 1e-6)


def test_empty_inputs(execute):
    np.testing.assert_array_equal(
        execute(paddle.bmm, [floats(2, 3, 0), floats(2, 0, 4)])[0], np.zeros([2, 3, 4])
    )
    assert execute(geometric.segment_sum, [floats(0, 2), ints([])])[0].shape == (0, 2)
    assert execute(geometric.segment_max, [floats(2, 0), ints([0, 4])])[0].shape == (5, 0)


def test_bilinear_of_no_features_is_the_bias():
    bias = floats(1, 5)
    (result,) = eagerly(F.bilinear, [floats(2, 0), floats(2, 4), floats(5, 0, 4), bias])
    np.testing.assert_array_equal(result, bias.repeat(2, 0))


def test_gradients_pass_through_empty_tensors():
    so.patch("indexing")

    def model(x, y):
        return paddle.bmm(F.glu(x), y)

    dx, dy = eagerly(model, [floats(2, 0, 6), floats(2, 3, 4)], floats(2, 0, 4))
    assert dx.shape == (2, 0, 6)
    np.testing.assert_array_equal(dy, np.zeros([2, 3, 4]))


def test_a_nan_offset_has_the_gradient_of_one_outside_the_image():
    def gradients(last):
        offset = floats(1, 8, 2, 2)
        offset.flat[-1] = last
        given = [floats(1, 2, 3, 3), offset, floats(3, 2, 2, 2)]
        return eagerly(paddle.vision.ops.deform_conv2d, given, floats(1, 3, 2, 2))

    np.testing.assert_equal(gradients(np.nan), gradients(50))


def test_a_graph_gets_its_own_arguments_back_after_a_guard_has_changed_them():
    with static_mode():
        nodes = paddle.static.data("nodes", [-1], "int64")
        row, bounds = paddle.arange(5), paddle.assign(ints([0, 2, 5]))
        neighbors, _ = geometric.sample_neighbors(row, bounds, nodes)
        executor, before = paddle.static.Executor(), kernel_table.guarded_calls()
        for node, expected in (0, [0, 1]), (1, [2, 3, 4]):
            assert executor.run(None, {"nodes": ints([node])}, [neighbors])[0].tolist() == expected
    assert kernel_table.guarded_calls() - before == {"graph_sample_neighbors": 2}


def test_a_predictor_refuses_a_bad_request_and_serves_the_next(tmp_path):
    layer = paddle.nn.Embedding(3, 2, padding_idx=0)
    paddle.jit.save(layer, str(tmp_path / "model"), [paddle.static.InputSpec([-1], "int64")])
    predictor = predictor_for(tmp_path / "model")
    with pytest.raises(ValueError, match=r"x must lie in \[0, 3\), got 7"):
        run_predictor(predictor, [ints([7])])
    np.testing.assert_array_equal(run_predictor(predictor, [ints([2])])[0], layer.weight[2:])


def test_unpatch_switches_the_guards_off():
    so.unpatch()
    with pytest.raises(ValueError, match="expected >= 0 and < 3"):
        eagerly(F.embedding, [ints([4]), floats(3, 2)])


def test_the_audit_counts_the_calls_in_which_a_guard_steps_in():
    with so.audit() as report:
        paddle.bmm(paddle.ones([2, 3, 0]), paddle.ones([2, 0, 4]))
        paddle.bmm(paddle.ones([2, 3, 1]), paddle.ones([2, 1, 4]))
    assert report.guarded == {"bmm": 1}
    assert "1 call of stock's bmm kernel" in str(report)
