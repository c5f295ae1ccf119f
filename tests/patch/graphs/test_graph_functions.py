"""Dtypes, ranks and the patched functions other than x[...], against patched eager mode."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec
from paddle.vision import ops as vision

import paddle_safeops as so
from support.arrays import arange
from support.static import has_a_predictor, infer

T = paddle.to_tensor
pytestmark = pytest.mark.usefixtures("patched")


def assert_one_answer(function, batches, folder, unknown=True, onednn=True):
    """The first axis of each input is unknown, unless that is turned off.

    Whatever the model, oneDNN fails on empty float tensors and above rank 6.
    """
    specs = [
        InputSpec([None, *a.shape[1:]] if unknown and a.ndim else a.shape, a.dtype.name)
        for a in batches[0]
    ]
    model = paddle.jit.to_static(function, specs, full_graph=True)
    paddle.jit.save(model, str(folder / "model"))
    assert not any(b"safeops_" in path.read_bytes() for path in folder.glob("model.*"))
    traced = paddle.jit.to_static(function, full_graph=False)
    loaded = paddle.jit.load(str(folder / "model"))
    served = infer(folder / "model", *batches, onednn=onednn)
    for batch in batches:
        expected = [y.numpy() for y in function(*map(T, batch))]
        ways = {"full": model, "loaded": loaded} | ({"sot": traced} if batch is batches[0] else {})
        answers = {name: [y.numpy() for y in way(*map(T, batch))] for name, way in ways.items()}
        if has_a_predictor(folder / "model"):
            answers["served"] = next(served)
        for name, results in answers.items():
            assert len(results) == len(expected)
            for number, pair in enumerate(zip(results, expected)):
                np.testing.assert_array_equal(*pair, f"{name}, result {number}", strict=True)


def every_nms(boxes, scores, labels):
    return [
        vision.nms(boxes, 0.3, top_k=3),
        vision.nms(boxes, 0.3, scores),
        vision.nms(boxes, 0.5, scores.unsqueeze(1), top_k=4),
        vision.nms(boxes, 0.7, scores, top_k=-1, categories=[1]),
        vision.nms(boxes, 0.3, scores, labels, [2, 0, 7]),
        vision.nms(boxes, 0.3, scores, labels.astype("int32"), [0, 1, 2], 500),
        vision.nms(boxes, 0.3, scores, labels, top_k=9),
        vision.nms(boxes, 0.3, None, labels, [1]),
    ]


def test_nms(tmp_path):
    rng = np.random.default_rng(0)

    def detections(count):
        corners = rng.integers(0, 9, (count, 2))
        boxes = np.hstack([corners, corners + rng.integers(0, 9, (count, 2))])
        scores = rng.choice([0.1, 0.5, 0.9, 0.0, -0.0, 1e-12, -np.inf, np.inf, np.nan], count)
        return boxes.astype("float32"), scores.astype("float32"), rng.integers(0, 3, count)

    assert_one_answer(every_nms, [detections(n) for n in (40, 300, 1, 0, 2)], tmp_path)
    assert so.patch_report().served["nms"]


def every_nonzero(x):
    results = [paddle.nonzero(x.sum() * 0 + 1), x.masked_select(x > 1)]
    for dtype in ("float16", "int8", "uint8", "float32"):
        y = x.astype(dtype)
        results += [paddle.nonzero(y), *y.nonzero(as_tuple=True), *paddle.where(y)]
    # The Predictor loses an output that is computed just like another.
    results = [result + number for number, result in enumerate(results)]
    flags = (x > 2).masked_select(x > 1).astype("int32")  # 2.6 loads bool outputs out of order
    return [*results, flags, x.astype("uint8").masked_select(x > 1)]


def test_nonzero_and_masked_select(tmp_path):
    assert_one_answer(
        every_nonzero, [[arange(3, 4) % 5], [arange(2, 4) * 0]], tmp_path, onednn=False
    )


def every_slice(x, bounds):
    high = x.reshape([-1, 2, 1, 2, 1, 3, 2])
    written = high * 1
    written[1:, ::-1, ..., 1] = high[:1, ..., 0]
    written[[0], :, 0, :, :, 1] = 7
    return [
        paddle.strided_slice(x, [-1, 0], [3, 0], [-9, 9], [-1, 2]),
        paddle.strided_slice(x, [-1, -2], bounds, [6, 4], [2, 1]),
        paddle.strided_slice(x, [2], [bounds[1]], [-1], [-1]),
        paddle.slice(x, [1], 1, 3),
        paddle.slice(x, [0, 2], [bounds[0], 1], [9, 4]),
        paddle.slice(high, [0, -2], bounds, [3, 3]),
        high[::-1, 1, ..., None, [1, 0]],
        written,
    ]


@pytest.mark.parametrize("unknown", [False, True])
def test_slices(tmp_path, unknown):
    assert_one_answer(
        every_slice, [[arange(3, 4, 6), np.array([1, 2])]], tmp_path, unknown, onednn=False
    )


def every_dtype(x):
    results = []
    for dtype in ("bool", "uint8", "int8", "int32", "int64", "float16", "float64"):
        y = x.astype(dtype)
        z = y.clone()
        z[None, :, [0, 2]] = y[None, ::-1, [1, 3]]
        z[0, :2] = [1, 0]
        results.append(z.astype("int32") if dtype == "bool" else z)
    big, fine = x.astype("int64"), x.astype("float64")
    big[0] = 2**53 + 1
    big[[1], 1:3] = np.array([-(2**63), 2**63 - 1])
    fine[x > 5] = 0.1
    fine[0] = np.float32(0.5)
    fine[:, [1]] = 1e300
    odd = x * 1
    odd[0] = -np.inf
    odd[None, 1] = [np.nan, np.inf, -np.inf, -0.0]
    odd[None, 2, 0] = np.nan
    scalar = x.sum()
    scalar[...] = 3
    return [*results, big, fine, odd, scalar, scalar[None, True]]


def test_dtypes_and_exact_constants(tmp_path):
    assert_one_answer(every_dtype, [[arange(3, 4)]], tmp_path)


def masked(x):
    rows, y, z = x[:, 0] > 3, x * 1, x * 1
    y[None, rows] = -1
    z[None, :, x[0] > 1] = x[:, :1]
    kept = paddle.nonzero(rows).flatten()
    return [x[None, :, kept], x[None, rows], x[None, x > 3], x[rows, ::-1], y, z]


def test_masks_that_select_nothing(tmp_path):
    assert_one_answer(masked, [[arange(3, 4)], [-arange(2, 4)]], tmp_path, onednn=False)


def spread(x):
    y = x * 1
    y[x > 5] = -x
    z = x * 1
    z[x > 4] = -x[0]
    return [y, z]


@pytest.mark.skipif(not paddle.__version__.startswith("2."), reason="a convention of 2.6")
def test_a_value_lines_up_with_x(tmp_path):
    assert_one_answer(spread, [[arange(3, 4)]], tmp_path)


def every_proposal(scores, deltas, size, anchors, rois, counts):
    def propose(form):
        variances = paddle.ones_like(anchors)
        return vision.generate_proposals(
            scores, deltas, form, anchors, variances, return_rois_num=True
        )[0]

    levels, positions, counts = vision.distribute_fpn_proposals(
        rois.astype("float16"), 2, 3, 3, 16, rois_num=counts
    )
    forms = size[0, :2], size[0] - 1, size - 2, size[:, :2].astype("int64") - 3
    return [*(propose(form) for form in forms), *levels, positions, *counts]


def test_proposals(tmp_path):
    anchors = np.array([[0, 0, 8, 8], [9, 9, 60, 60]], "float32").reshape(1, 1, 2, 4)
    inputs = arange(1, 2, 1, 1), arange(1, 8, 1, 1) * 0, np.array([[40, 50, 1]], "float32"), anchors
    assert_one_answer(
        every_proposal, [(*inputs, anchors[0, 0], np.array([[2]]))], tmp_path, unknown=False
    )
