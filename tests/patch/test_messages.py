"""docs/errors.md quotes what stock really prints, and the patch really mends each case."""

import paddle
import pytest

from support.processes import ROOT, run_python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(paddle.__version__ != "3.3.1", reason="the page quotes that version"),
]
CASES = {
    "ConvertPirAttribute2RuntimeAttribute not support": "serve(nn.Upsample(scale_factor=2))",
    "`Segmentation fault` is detected by the operating system": (
        "paddle.ones([300000, 4])[::-1, [0, 1]].numpy()"
    ),
    "is a viewed Tensor in dygraph": "paddle.jit.to_static(scale_a_row, full_graph=True)(x)",
    "We only support 'unfold()' in dynamic graph mode": "traced(windows)",
    "Only one dimension value of 'shape' in reshape can be -1": "traced(fill_in_order)",
    "Updates has wrong shape": "traced(add_at_coordinates)",
    "The variable middle_0 should exist": "train_a_loop()",
    "(CPU, Undefined(AnyLayout), float16) of kernel `nonzero` is not registered": (
        "paddle.nonzero(x.astype('float16'))"
    ),
    "of kernel `flip` is not registered": "paddle.flip(x.astype('float16'), 0)",
    "if category_idxs is given, categories which is a list": "ops.nms(x, 0.5, x[:, 0], labels)",
}
_SCRIPT = """
import os, sys, traceback
import paddle, paddle_safeops as so
from paddle import nn
from paddle.static import InputSpec
from paddle.vision import ops

x, labels = paddle.arange(12.0).reshape([3, 4]), paddle.to_tensor([0, 1, 0])

def scale_a_row(x):
    y = x * 2
    y[0].scale_(3.0)
    return y

def windows(x):
    return paddle.unfold(x, 1, 2, 1)

def fill_in_order(x):
    return paddle.masked_scatter(x, x > 5, x)

def add_at_coordinates(x):
    return paddle.scatter_nd_add(x, (x[:, :2] * 0).astype("int64")[:, :x.shape[0] - 1], x[:, 0])

def square_often(x, n):
    for _ in range(n):
        x = x * x
    return x

def train_a_loop():
    x.stop_gradient = False
    paddle.jit.to_static(square_often, full_graph=True)(x, labels[1]).backward()

def traced(function):
    return paddle.jit.to_static(function, [InputSpec([None, None])], full_graph=True)(x)

def serve(layer):
    model = nn.Sequential(nn.Conv2D(1, 1, 1), layer)
    paddle.jit.save(model, "model", [InputSpec([1, 1, 3, 4])])
    config = paddle.inference.Config("model.json", "model.pdiparams")
    paddle.inference.create_predictor(config).run([x.reshape([1, 1, 3, 4])])

os.dup2(2, 1)  # where Paddle reports a signal
if sys.argv[1] == "patched":
    so.patch()
for case in sys.argv[2:]:
    if not os.fork():
        try:
            eval(case)
            print("worked", flush=True)
        except Exception:
            traceback.print_exc()
        os._exit(0)
    os.wait()
    print("end of case", file=sys.stderr, flush=True)
"""


def test_each_message_is_stocks_and_goes_with_the_patch(tmp_path):
    (tmp_path / "cases.py").write_text(_SCRIPT)
    stock, patched = (
        run_python("import cases", way, *CASES.values(), cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
        for way in ("stock", "patched")
    )
    page = (ROOT / "docs/errors.md").read_text()
    printed = stock.stderr.split("end of case")
    assert [message for message, text in zip(CASES, printed) if message not in text] == []
    assert [message for message in CASES if message not in page] == []
    assert patched.stderr.count("worked\n") == len(CASES), patched.stderr
