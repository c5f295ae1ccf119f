"""Unchanged detectors audit clean. Run with `make test-detection`."""

import paddle

import paddle_safeops as so
from detection import models

SIZE = {"height": 96, "width": 128}


def test_evaluation_and_training():
    model = models.mask_rcnn(rois=100)
    with so.audit() as report:
        model.eval()
        with paddle.no_grad():
            model(models.batch(**SIZE))
        model.train()
        model(models.batch(**SIZE) | models.labels(**SIZE))["loss"].backward()
    assert not report.findings, str(report)
    assert report.checked > 100
    assert not [reason for reason in report.unchecked if "worker" in reason]
