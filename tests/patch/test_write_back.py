"""What the sweep does not try of views in stock's other ops."""

import paddle
import pytest

import paddle_safeops as so
from support.static import predictor_for

needs_out = pytest.mark.skipif(not hasattr(paddle, "narrow"), reason="this Paddle has no `out`")


@needs_out
def test_out_gives_back_the_view_and_passes_gradients_through_the_base():
    so.patch()
    x, w = (paddle.to_tensor(v, stop_gradient=False) for v in ([[1.0, 2], [3, 4]], [5.0, 6]))
    base = x * 1
    column = base[:, 1]
    assert paddle.multiply(w, w, out=column) is column
    assert base.tolist() == [[1, 25], [3, 36]]
    base.sum().backward()
    assert (x.grad.tolist(), w.grad.tolist()) == ([[1, 0], [1, 0]], [10, 12])


def test_an_initializer_reaches_a_part_of_a_parameter():
    so.patch()
    weight = paddle.nn.Linear(2, 2, paddle.nn.initializer.Constant(0)).weight
    for rows in weight[:1], weight[1:, 1:]:
        paddle.nn.initializer.Uniform(1.0, 2.0)(rows)
    assert (weight > 0).tolist() == [[True, True], [False, True]]
    assert weight.is_leaf
    assert not weight.stop_gradient


def test_a_wider_dtype_leaves_the_base_alone():
    so.patch()
    base = paddle.arange(6, dtype="float32").reshape([3, 2])
    first = base[0].cast_("float64")
    assert (first.dtype, first.tolist()) == (paddle.float64, [0, 1])
    assert base.flatten().tolist() == list(range(6))


def test_a_predictor_refuses_to_share_a_strided_view(tmp_path):
    paddle.jit.save(
        paddle.nn.Linear(2, 2), str(tmp_path / "model"), [paddle.static.InputSpec([3, 2])]
    )
    predictor = predictor_for(tmp_path / "model")
    so.patch()
    handle = predictor.get_input_handle(predictor.get_input_names()[0])
    with pytest.raises(ValueError, match=r"Pass data\.clone\(\)"):
        handle.share_external_data(paddle.ones([2, 3]).T)


def test_unpatch_takes_every_wrapper_away():
    from multiprocessing.reduction import ForkingPickler

    owners = [paddle._C_ops, paddle.linalg, paddle.base.core.eager, ForkingPickler]
    owners += [paddle.Tensor, paddle.nn.initializer.Initializer]
    before = [dict(vars(owner)) for owner in owners]
    with so.patch():
        assert dict(vars(paddle._C_ops)) != before[0]
    assert [dict(vars(owner)) for owner in owners] == before
