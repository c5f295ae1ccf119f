"""Unchanged detectors give the same results patched. Run with `make test-detection`."""

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from detection import models

SIZE = {"height": 96, "width": 128}
USED = {"slice", "getitem", "generate_proposals", "distribute_fpn_proposals", "roi_align"}


@pytest.fixture(scope="module", params=[models.faster_rcnn, models.mask_rcnn])
def model(request):
    return request.param(rois=100)


def stock_and_patched(action):
    stock = action()
    so.patch_report(reset=True)
    with so.patch():
        patched = action()
    report = so.patch_report()
    assert report.served.keys() >= USED
    assert report.served["generate_proposals"] == 10  # two images, five levels
    assert report.passed == {}
    return stock, patched


def test_detections(model):
    def detect():
        model.eval()
        with paddle.no_grad():
            return {name: value.numpy() for name, value in model(models.batch(**SIZE)).items()}

    stock, patched = stock_and_patched(detect)
    assert so.patch_report().kernels["multiclass_nms3"] == 1
    assert patched["bbox_num"].tolist() == stock["bbox_num"].tolist() == [10, 10]
    np.testing.assert_allclose(patched["bbox"], stock["bbox"], rtol=1e-4, atol=1e-4)
    if "mask" in stock:  # rounding may move a pixel across the threshold
        assert (patched["mask"] != stock["mask"]).sum() < 1e-3 * stock["mask"].sum()


def test_one_stage_detections():
    model = models.ppyoloe()
    model.eval()

    def detect():
        with paddle.no_grad():
            return {name: value.numpy() for name, value in model(models.batch(**SIZE)).items()}

    stock = detect()
    so.patch_report(reset=True)
    with so.patch():
        patched = detect()
    assert so.patch_report().kernels["multiclass_nms3"] == 1
    assert patched["bbox_num"].tolist() == stock["bbox_num"].tolist() == [300, 300]
    assert len(set(stock["bbox"][:, 1])) > 500
    np.testing.assert_array_equal(patched["bbox"], stock["bbox"])


def test_losses_and_gradients(model):
    def step():
        model.train()
        model.clear_gradients(set_to_zero=False)
        paddle.seed(0)  # rois are sampled
        losses = model(models.batch(**SIZE) | models.labels(**SIZE))
        losses["loss"].backward()
        weights = model.named_parameters()
        gradients = {name: w.grad.numpy() for name, w in weights if w.grad is not None}
        return {name: float(loss) for name, loss in losses.items()}, gradients

    (stock_losses, stock), (losses, gradients) = stock_and_patched(step)
    assert so.patch_report().served["nonzero"] > 0
    assert losses == pytest.approx(stock_losses, rel=1e-5)
    assert gradients.keys() == stock.keys()
    assert sum(gradient.any() for gradient in stock.values()) > 60
    for name, expected in stock.items():
        assert np.linalg.norm(gradients[name] - expected) <= 1e-3 * np.linalg.norm(expected), name
