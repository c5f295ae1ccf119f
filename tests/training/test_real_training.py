"""Paddle's training features give the same weights patched as unpatched."""

import contextlib
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import paddle
import pytest
from paddle.distributed.fleet.utils import recompute

import paddle_safeops as so
from support.network import isolation
from support.processes import ROOT, run
from support.training import Recurrent, batches, train, weights_of


def assert_close(ours, stock, tolerance=1e-5):
    assert np.isfinite(stock).all()
    np.testing.assert_allclose(ours, stock, rtol=tolerance, atol=tolerance)


def same_when_patched(compute, tolerance=1e-5):
    stock = compute()
    so.patch_report(reset=True)
    with so.patch():
        ours = compute()
    served = so.patch_report().served
    assert served["getitem"] > 0
    assert served["setitem"] > 0
    assert_close(ours, stock, tolerance)
    return ours


@pytest.fixture(scope="module")
def plain():
    """The weights that stock reaches without any of the features."""
    weights = train(Recurrent())
    assert abs(weights - weights_of(Recurrent())).max() > 0.05
    return weights


def test_plain_training(plain):
    assert_close(same_when_patched(lambda: train(Recurrent())), plain)


@contextlib.contextmanager
def forced_amp(level):
    """As auto_cast does in a job on a GPU. On a CPU it turns itself off."""
    tracer = paddle.base.framework._dygraph_tracer()
    before = tracer._amp_level, tracer._amp_dtype
    tracer._amp_level, tracer._amp_dtype = getattr(paddle.base.core.AmpLevel, level), "bfloat16"
    try:
        yield
    finally:
        tracer._amp_level, tracer._amp_dtype = before


def in_half_precision(block, inputs):
    """Even when forced, AMP leaves this model in float32 on a CPU, so this casts for it."""
    states = block(inputs).astype("float16")
    states[:, 2] = inputs[:, 0].astype("float16")
    return states[:, :, 1:].astype("float32").tile([1, 1, 2])[:, :, : inputs.shape[2]]


def train_with_a_scaler(context):
    with mock.patch("paddle.amp.grad_scaler._dygraph_tracer"):  # it too turns itself off on a CPU
        scaler = paddle.amp.GradScaler(init_loss_scaling=1024)
    assert scaler.scale(paddle.ones([1])).item() == 1024

    def loss_of(model, x):
        with context():
            return model(x, in_half_precision)

    def update(loss, optimizer):
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    weights = train(Recurrent(), loss_of, update)
    assert abs(weights - weights_of(Recurrent())).max() > 0.05  # so it did not skip the steps
    return weights


@pytest.mark.filterwarnings("ignore::UserWarning")  # that AMP has no effect on a CPU
@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("amp", [paddle.amp.auto_cast, forced_amp], ids=["auto_cast", "forced"])
def test_amp(amp, level, monkeypatch):
    # The scaler works only after an auto_cast to float16 that took effect.
    state = SimpleNamespace(amp_dtype="float16")
    monkeypatch.setattr(paddle.amp.grad_scaler, "amp_global_state", lambda: state)
    same_when_patched(lambda: train_with_a_scaler(lambda: amp(level=level)), 1e-4)


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_recompute(use_reentrant, plain):
    def call(block, inputs):
        return recompute(block, inputs, use_reentrant=use_reentrant, preserve_rng_state=False)

    assert_close(same_when_patched(lambda: train(Recurrent(), lambda m, x: m(x, call))), plain)


def test_hooks():
    def weights_and_what_hooks_saw():
        seen = {"slice": [], "before the write": [], "after the write": [], "weight": []}

        def watch(tensor, name, factor):
            def hook(grad):
                seen[name].append(grad.numpy().ravel())
                return grad * factor

            tensor.register_hook(hook)

        def call(block, inputs):
            states = block(inputs)
            watch(states, "before the write", 2.0)
            part = inputs[:, 0]
            watch(part, "slice", -1.0)
            states[:, 1] = part
            watch(states, "after the write", 0.25)
            return states

        model = Recurrent()
        watch(model.start, "weight", 3.0)
        weights = train(model, lambda model, x: model(x, call))
        assert [len(calls) for calls in seen.values()] == [3] * 4
        return np.concatenate([weights, *map(np.concatenate, seen.values())])

    same_when_patched(weights_and_what_hooks_saw)


def test_grad(plain):
    def descend_by_grad():
        model = Recurrent()
        for x in batches():
            for weight, grad in zip(model.parameters(), paddle.grad(model(x), model.parameters())):
                assert weight.grad is None
                weight.set_value(weight.numpy() - 0.1 * grad.numpy())
        return weights_of(model)

    assert_close(same_when_patched(descend_by_grad), plain)


def energy_by_writing(x, w):
    y = x * w
    y[1:3] = paddle.tanh(x[2:] * w[:2])
    return (y * y).sum() * y[0]


def energy_by_joining(x, w):
    """The same for stock, whose writes have no second derivative."""
    y = paddle.concat([x[:1] * w[:1], paddle.tanh(x[2:] * w[:2]), x[3:] * w[3:]])
    return (y * y).sum() * y[0]


def point():
    values = [0.5, -1.0, 0.8, 0.3], [1.2, 0.7, -0.4, 0.9]
    return [paddle.to_tensor(v, "float64", stop_gradient=False) for v in values]


def test_gradient_penalty():
    def descend(energy):
        x, w = point()
        optimizer = paddle.optimizer.SGD(0.05, [w])
        for _ in range(3):
            (slope,) = paddle.grad(energy(x, w), x, create_graph=True)
            (slope * slope).sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        return w.numpy()

    stock = descend(energy_by_joining)
    assert np.count_nonzero(abs(stock - point()[1].numpy()) > 0.01) == 3
    with so.patch():
        assert_close(descend(energy_by_writing), stock, 1e-9)


def test_hessian():
    def hessian(energy):
        x, w = point()
        return paddle.autograd.hessian(energy(x, w), x)[:].numpy()

    stock = hessian(energy_by_joining)
    assert np.count_nonzero(stock) == 7
    with so.patch():
        assert_close(hessian(energy_by_joining), stock, 1e-9)
        assert_close(hessian(energy_by_writing), stock, 1e-9)


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    prefix = isolation()
    if prefix is None:
        pytest.skip("gloo listens on every interface, and no network namespace can be made here")
    folder, script = tmp_path_factory.mktemp("ranks"), Path(__file__).with_name("two_ranks.py")
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    run(*prefix, sys.executable, script, folder, seconds=120, PYTHONPATH=path)
    return [dict(np.load(folder / f"{rank}.npz")) for rank in range(2)]


@pytest.mark.parametrize("weights", ["all used", "some unused"])
def test_data_parallel(weights, two_ranks, plain):
    first, second = (rank[f"{weights}, patched"] for rank in two_ranks)
    assert first.tolist() == second.tolist()
    assert_close(first, two_ranks[0][f"{weights}, stock"])
    if weights == "all used":
        assert abs(first - plain).max() > 0.01  # so the other rank's batches counted
