"""The registered ops in the CPU Predictor, whose convolutions hand them oneDNN's layouts."""

import re
import sys
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from pathlib import Path

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._native.records import signatures
from records import RECORDS, REPEATABLE
from support import rpn
from support.arguments import flattened, leaves, replaced
from support.arrays import values
from support.cases_in_child import give_up, report, run_cases
from support.static import assert_all_same, has_a_predictor, model_files

FORMATS = ["NCHW", "NHWC"]
# oneDNN blocks channels by 8 or 16. The last axis of X leaves a block partly filled.
X = values((2, 16, 3, 20), "float32", density=0.7)
MAPS = ["scores", "bbox_deltas", "img_size", "anchors", "variances"]
LEVELS = [rpn.level(2, 16, 3, 16), rpn.level(2, 16, 2, 8, stride=16, seed=1)]
ONE_LEVEL = dict(zip(MAPS, LEVELS[0]))
TWO_LEVELS = dict(zip(MAPS, map(list, zip(*LEVELS)))) | {"img_size": ONE_LEVEL["img_size"]}

#: In place of the usual arguments, for each op that takes four axes.
WIDE = {
    "nonzero": {"x": X},
    "argwhere": {"input": X},
    "nonzero_static": {"x": X, "size": 500},
    "contiguous": {"x": X},
    "slice": {"input": X},
    "strided_slice": {"x": X},
    "strided_read": {"x": X, "shape": [9, 3], "strides": [101, -1]},
    "broadcast_read": {"x": X, "shape": [2, *X.shape]},
    "reduce_read": {"x": X},
    "as_strided": {"x": X, "shape": [9, 3], "stride": [101, -1]},
    "getitem": {"x": X, "index": (np.array([1, 0]), [9, 2])},  # a list makes a constant op
    "setitem": {"x": X, "index": np.s_[:, :, 1:], "value": X[:, :, :2] + 100},
    "masked_select": {"x": X, "mask": X > 0},
    "generate_proposals": ONE_LEVEL,
    "generate_proposals_static": ONE_LEVEL,
    "generate_fpn_proposals": TWO_LEVELS,
    "generate_fpn_proposals_static": TWO_LEVELS,
    "roi_align": {"x": X},
    "roi_pool": {"x": X},
    "fpn_roi_align": {"features": [X, X[..., :9]]},
}


def is_convolved(array, data_format):
    """In an NHWC model oneDNN's reshape permutes three axes, for stock's ops as for ours."""
    return array.dtype == np.float32 and (array.ndim, data_format) != (3, "NHWC")


def before_convolution(array, data_format):
    """What to feed for an argument: a float one gets four axes, and its channels reversed."""
    if not is_convolved(array, data_format):
        return array
    if array.ndim != 4:
        array = array.reshape([1, -1, 1, 1] if data_format == "NCHW" else [1, 1, 1, -1])
    return np.flip(array, data_format.index("C")).copy()


def restored(feed, array, data_format):
    """Undoes that by a convolution. It is exact, so ties and zeros fall as in eager mode."""
    if not is_convolved(array, data_format):
        return feed
    channels = feed.shape[data_format.index("C")]
    weight = np.eye(channels, dtype="float32")[::-1, :, None, None].copy()
    # With a bias, Paddle 2.6.2 cannot run an NHWC convolution through oneDNN at all.
    convolution = paddle.nn.Conv2D(
        channels,
        channels,
        1,
        weight_attr=paddle.nn.initializer.Assign(weight),
        bias_attr=False,
        data_format=data_format,
    )
    x = convolution(feed) if array.ndim == 4 else convolution(feed).reshape(array.shape)
    x.stop_gradient = True  # or ops without gradients detach it, which also converts it
    return x


def call(op, arguments, tensors):
    for path, tensor in tensors.items():
        arguments = replaced(arguments, path, tensor)
    return flattened(getattr(so, op)(**arguments))


def save(prefix, function, arrays, data_format):
    paddle.enable_static()
    try:
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup):
            feeds, inputs = [], {}
            for number, (path, array) in enumerate(arrays.items()):
                shape = before_convolution(array, data_format).shape
                feeds.append(paddle.static.data(f"x{number}", shape, array.dtype.name))
                inputs[path] = restored(feeds[-1], array, data_format)
            fetches = function(inputs)
            executor = paddle.static.Executor(paddle.CPUPlace())
            executor.run(startup)
            paddle.static.save_inference_model(str(prefix), feeds, fetches, executor, program=main)
    finally:
        paddle.disable_static()


def model_file(prefix):
    return prefix.with_suffix(".pdmodel" if paddle.__version__.startswith("2.") else ".json")


def check_predictor(prefix, arrays, expected, data_format):
    config = paddle.inference.Config(*model_files(prefix))
    config.disable_glog_info()
    if paddle.__version__.startswith("2."):
        config.enable_mkldnn()
    assert config.mkldnn_enabled()
    predictor = paddle.inference.create_predictor(config)
    for _ in range(2):  # the second run finds the layouts that the first left behind
        for number, array in enumerate(arrays):
            handle = predictor.get_input_handle(f"x{number}")
            handle.copy_from_cpu(before_convolution(array, data_format))
        predictor.run()
        handles = map(predictor.get_output_handle, predictor.get_output_names())
        assert_all_same([handle.copy_to_cpu() for handle in handles], expected)


def same_as_eager(folder, op, data_format):
    arguments = RECORDS[op].example | WIDE.get(op, {})
    arrays = {path: value for path, value in leaves(arguments) if isinstance(value, np.ndarray)}
    eager = call(op, arguments, {path: paddle.to_tensor(array) for path, array in arrays.items()})
    prefix = folder / f"{op}-{data_format}"
    save(prefix, lambda inputs: call(op, arguments, inputs), arrays, data_format)
    if has_a_predictor(prefix):  # or no input has been convolved
        check_predictor(prefix, arrays.values(), [tensor.numpy() for tensor in eager], data_format)


def between_convolutions(folder, data_format):
    """The second convolution must take the op's result for what it is."""

    def crop_and_convolve(x):
        return restored(so.getitem(x, np.s_[::-1, :, 1:]), X, data_format)

    prefix = folder / f"between-{data_format}"
    save(prefix, lambda inputs: [crop_and_convolve(inputs["x"])], {"x": X}, data_format)
    expected = np.flip(X[::-1, :, 1:], data_format.index("C"))
    check_predictor(prefix, [X], [expected], data_format)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def check(folder):
    return run_cases(__file__, folder, CUDA_VISIBLE_DEVICES="")  # oneDNN serves the CPU


@pytest.mark.parametrize("data_format", FORMATS)
@pytest.mark.parametrize("op", REPEATABLE)
def test_after_a_convolution(check, op, data_format):
    check(f"{op}-{data_format}")


@pytest.mark.parametrize("data_format", FORMATS)
def test_between_convolutions(check, data_format):
    check(f"between-{data_format}")


@pytest.mark.usefixtures("check")
def test_every_registered_op_is_tried(folder):
    registered = {f"safeops_{name}" for name in signatures()}
    registered.remove("safeops_constant")  # which only old models hold, and safeops_literal repeats
    saved = b"".join(model_file(folder / f"{op}-NCHW").read_bytes() for op in REPEATABLE)
    assert len(registered) > 10
    assert registered <= set(re.findall(r"safeops_[a-z_]+", saved.decode("latin-1")))


if __name__ == "__main__":
    if not hasattr(paddle.inference.Config, "mkldnn_enabled"):
        give_up("this Paddle has no oneDNN")
    models = Path(sys.argv[1])
    for data_format in FORMATS:
        for op in REPEATABLE:
            report(f"{op}-{data_format}", same_as_eager, models, op, data_format)
        report(f"between-{data_format}", between_convolutions, models, data_format)
