"""Models that earlier releases saved must still run. A change to an op's signature fails here."""

import re
from pathlib import Path

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._native.records import signatures

MODELS = [
    path
    for path in sorted(Path(__file__).parent.glob("*/model.*"))
    if path.suffix == (".pdmodel" if paddle.__version__.startswith("2.") else ".json")
]


def arrays(path):
    with np.load(path) as archive:
        return list(archive.values())


def test_every_registered_op_is_in_a_model():
    registered = {f"safeops_{name}" for name in signatures()}
    saved = b"".join(model.read_bytes() for model in MODELS).decode("latin-1")
    assert len(registered) > 10
    assert registered <= set(re.findall(r"safeops_[a-z_]+", saved))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.parent.name)
def test_model_runs(model):
    so.load()
    paddle.enable_static()
    try:
        executor = paddle.static.Executor()
        program, feeds, fetches = paddle.static.load_inference_model(
            str(model.with_suffix("")), executor
        )
        feed = dict(zip(sorted(feeds), arrays(model.with_name("inputs.npz"))))
        results = executor.run(program, feed=feed, fetch_list=fetches)
    finally:
        paddle.disable_static()
    expected = arrays(model.with_name("outputs.npz"))
    assert [result.shape for result in results] == [wanted.shape for wanted in expected]
    for result, wanted in zip(results, expected):
        np.testing.assert_allclose(result, wanted, 1e-5, 1e-5)
