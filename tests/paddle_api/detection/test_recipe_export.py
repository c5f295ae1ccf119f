"""The manual's recipe for PaddleDetection exports. paddledet cannot, so a small head stands in."""

import importlib.util
import re
from types import SimpleNamespace

import paddle
import pytest
from paddle.static import InputSpec

from support import rpn
from support.processes import ROOT
from support.static import assert_all_same, infer


class Head(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.scale = self.create_parameter(
            [1], default_initializer=paddle.nn.initializer.Constant(1)
        )
        self.test_proposal = SimpleNamespace(
            pre_nms_top_n=40,
            post_nms_top_n=30,
            nms_thresh=0.7,
            min_size=0.1,
            eta=1.0,
            topk_after_collect=False,
        )

    def forward(self, scores, deltas, sizes, anchors):
        levels = [scores * self.scale, scores / 3], [deltas, -deltas], [anchors, anchors / 2]
        rois, counts = self._gen_proposal(*levels, {"im_shape": sizes})
        # Not concat: on Paddle 3 it wants equal shapes of a list whose length is not known.
        return rois[0], rois[counts.shape[0] - 1] + 1, counts


@pytest.fixture
def recipe(tmp_path):
    """In a file, since to_static reads the source."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/detection.md").read_text(), re.S)
    (text,) = (block for block in blocks if "def use_fused_proposals" in block)
    (tmp_path / "recipe.py").write_text(text)
    spec = importlib.util.spec_from_file_location("recipe", tmp_path / "recipe.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("images", [None, 2])
def test_recipe_exports(recipe, images, tmp_path):
    head = Head()
    head.eval()
    recipe.use_fused_proposals(head)
    batches = [rpn.level(n, 3, 4, 5, seed=n)[:4] for n in ([2] if images else [1, 3])]
    expected = [[y.numpy() for y in head(*map(paddle.to_tensor, batch))] for batch in batches]

    *per_image, anchors = batches[0]
    specs = [InputSpec([images, *array.shape[1:]], array.dtype.name) for array in per_image]
    paddle.jit.save(head, str(tmp_path / "head"), [*specs, InputSpec(anchors.shape)])
    loaded = paddle.jit.load(str(tmp_path / "head"))
    served = infer(tmp_path / "head", *batches, onednn=False)
    for batch, results, wanted in zip(batches, served, expected):
        assert_all_same(loaded(*map(paddle.to_tensor, batch)), wanted)
        assert_all_same(results, wanted)
