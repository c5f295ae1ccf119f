"""Calls that oneDNN cannot take go to the plain kernel, and give what eager mode gives."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

import paddle_safeops as so
from support.processes import run_python
from support.static import predictor_for, run_predictor

needs_pir = pytest.mark.skipif(paddle.__version__.startswith("2."), reason="2.6 has other passes")

conv, up = nn.Conv2D(4, 16, 3, padding=1), nn.Conv2DTranspose(4, 4, 2, 2)
linear, norm, batch_norm = nn.Linear(4, 4), nn.LayerNorm(4), nn.BatchNorm2D(16)
last_conv = nn.Conv2D(4, 8, 3, padding=1, data_format="NHWC")
last_norm = nn.BatchNorm2D(8, data_format="NHWC")


def any_rank(x):
    y = x * 2
    return [
        *(F.relu(x + x.cos()), F.softplus(y), y.clip(0, 1), F.softmax(y), F.log_softmax(y)),
        *(y.sum(), y.sum(0), y.mean(-1), y.max(-1), paddle.shape(y)),
        *(paddle.concat([y, paddle.ones([1, *x.shape[1:]])]), paddle.split(y, 2, -1)[1]),
        *(y.transpose(list(range(x.ndim))[::-1]).unsqueeze(0), y.reshape([-1, 2])),
        *(F.relu(linear(x)), linear(y).reshape([0, x.shape[1], -1]) if x.ndim > 4 else y),
        y.sum(list(range(x.ndim - 1))).transpose([0]).unsqueeze(0),
        *(norm(x), F.prelu(x, linear.weight[0, :1])),
        paddle.matmul(y.reshape([-1, 4]), x.reshape([-1, 4]), transpose_x=True),
    ]


def images(x):
    y = conv(x)
    return [
        *(F.relu(batch_norm(conv(x * 2))), up(x), F.max_pool2d(y, 2), F.adaptive_avg_pool2d(y, 1)),
        *(F.pad(y, [1] * 4), F.channel_shuffle(y, 2), y.flatten(1)),
        *(F.interpolate(y, scale_factor=2), F.interpolate(y, scale_factor=1.5, mode="bilinear")),
        F.interpolate(y, [5, 7], mode="bilinear", align_corners=True),
    ]


def channels_last(x):
    y = last_conv(x)
    return [
        *(y, F.relu(last_conv(x * 2)), F.softmax(y), paddle.concat([y, x], -1), y.split(2, -1)[1]),
        F.max_pool2d(y, 2, data_format="NHWC").flatten(1),
        F.relu(F.interpolate(last_norm(y), scale_factor=2, data_format="NHWC")),
    ]


def control_flow(x):
    y = conv(x)
    looped, count = y, paddle.zeros([], "int64")
    while count < 2:
        looped, count = paddle.tanh(looped), count + 1
    chosen = y
    if x.shape[0] > 2:
        chosen = paddle.exp(y)
    return [chosen.cos() + y, looped + y]


def heads(x):
    return [linear(x).reshape([0, 4, 4, 2, 2]), linear(x * 2).reshape([-1, 16]).unsqueeze(1)]


@needs_pir
@pytest.mark.parametrize(
    ("function", "shape"),
    [
        *((function, [4, 4, 4]) for function in (any_rank, images, heads, control_flow)),
        (channels_last, [2, 6, 4]),
        (any_rank, [1, 2, 1, 2, 2, 4]),
    ],
)
def test_same_as_the_plain_kernels(export, function, shape):
    layers = conv, up, linear, norm, batch_norm, last_conv, last_norm
    prefix = export(function, [-1, *shape], layers=layers)
    so.patch()
    plain, onednn = predictor_for(prefix, False), predictor_for(prefix, True)
    # Whatever the kernels, Paddle's branches lose an empty tensor, and 3.0 refuses to reduce one.
    takes_none = function is not control_flow and not paddle.__version__.startswith("3.0.")
    for batch in (2, 0, 3) if takes_none else (2, 3):
        x = np.random.default_rng(batch).standard_normal([batch, *shape], "float32")
        if batch:
            eager = function(paddle.to_tensor(x))[0].numpy()
            np.testing.assert_allclose(run_predictor(plain, [x])[0], eager, 1e-4, 1e-4)
        for result, expected in zip(run_predictor(onednn, [x]), run_predictor(plain, [x])):
            assert result.shape == expected.shape
            np.testing.assert_allclose(result, expected, 1e-4, 1e-4)


@needs_pir
def test_a_scalar_gains_no_axis(export):
    prefix = export(lambda x: x.cos() * x, [])
    so.patch()
    assert run_predictor(predictor_for(prefix, True), [np.float32(0)])[0].shape == ()


@needs_pir
def test_weights_that_change_from_request_to_request(export):
    def products(x):
        weight, bias = linear.weight * x.max(), linear.bias + x.min()
        return [
            F.linear(x, weight, linear.bias),
            F.relu(F.linear(x, linear.weight, bias)),
            ((2 * x) @ linear.weight).reshape([1, 3, 4]) + bias,
        ]

    prefix = export(products, [3, 4], layers=[linear])
    so.patch()
    predictor = predictor_for(prefix, True)
    weight, bias = linear.weight.numpy(), linear.bias.numpy()
    for x in np.random.default_rng(0).standard_normal([3, 3, 4], "float32"):
        scaled, shifted, reshaped, _ = run_predictor(predictor, [x])
        np.testing.assert_allclose(scaled, x @ weight * x.max() + bias, 1e-4, 1e-5)
        np.testing.assert_allclose(shifted, (x @ weight + bias + x.min()).clip(0), 1e-4, 1e-5)
        np.testing.assert_allclose(reshaped[0], 2 * x @ weight + bias + x.min(), 1e-4, 1e-5)


_SAVE_A_PDMODEL = """
    import numpy as np, paddle
    conv = paddle.nn.Conv2D(3, 8, 3, padding=1, data_format="NHWC")
    model = paddle.nn.Sequential(conv, paddle.nn.Softmax(), paddle.nn.Flatten())
    for side in 6, 8:
        x = paddle.randn([2, 8, side, 3])
        np.savez(f"{side}.npz", x=x.numpy(), y=model(x).numpy())
    paddle.jit.save(model, "model", [paddle.static.InputSpec([None, 8, None, 3])])
"""


def test_channels_last_in_the_older_format(tmp_path):
    run_python(_SAVE_A_PDMODEL, cwd=tmp_path, FLAGS_enable_pir_api="0")
    assert (tmp_path / "model.pdmodel").exists()
    so.patch()
    predictor = predictor_for(tmp_path / "model", onednn=True)
    for served, side in (predictor, 8), (predictor.clone(), 6):
        with np.load(tmp_path / f"{side}.npz") as saved:
            np.testing.assert_allclose(run_predictor(served, [saved["x"]])[0], saved["y"], 1e-4)
