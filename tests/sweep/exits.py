"""The ways in which a tensor's elements leave Paddle. Each gives back what arrived."""

import copy
import functools
import io
import pickle
import tempfile
from multiprocessing.reduction import ForkingPickler

import numpy as np
import paddle

from .cases import EMPTY, EXIT, VIEWS
from .memory import FILLS, Placed


def _saved(x):
    file = io.BytesIO()
    paddle.save({"x": x}, file)
    file.seek(0)
    return paddle.load(file)["x"]


def _for_another_process(x):
    import paddle.incubate.multiprocessing  # noqa: F401, which registers how tensors are sent

    return pickle.loads(ForkingPickler.dumps(x))


def _served(x, feed):
    with tempfile.TemporaryDirectory() as folder:
        path, old = f"{folder}/model", paddle.__version__.startswith("2.")
        paddle.jit.save(paddle.nn.ReLU(), path, [paddle.static.InputSpec(x.shape)])
        config = paddle.inference.Config(
            path + (".pdmodel" if old else ".json"), path + ".pdiparams"
        )
        config.disable_glog_info()
        return feed(paddle.inference.create_predictor(config), x)


def _shared(predictor, x):
    predictor.get_input_handle(predictor.get_input_names()[0]).share_external_data(x)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def _fed(x):
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            result = paddle.static.data("x", x.shape) * 1.5
        return paddle.static.Executor().run(program, {"x": x}, [result])[0] / 1.5
    finally:
        paddle.disable_static()


class _One(paddle.io.Dataset):
    def __init__(self, item):
        self.item = item

    def __len__(self):
        return 1

    def __getitem__(self, _):
        return self.item


def _loaded(x, workers, **options):
    loader = paddle.io.DataLoader(_One(x), num_workers=workers, timeout=10 * workers, **options)
    (batch,) = loader
    batch = batch[0] if isinstance(batch, list) else batch
    return batch.numpy().reshape(x.shape)


_dlpack = paddle.utils.dlpack
EXITS = {
    "numpy": lambda x: x.numpy(),
    "np.array": np.array,
    "tolist": lambda x: np.reshape(x.tolist(), x.shape),
    "iter": lambda x: np.reshape([row.numpy() for row in x], x.shape),
    "deepcopy": copy.deepcopy,
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "save": _saved,
    "Tensor": paddle.Tensor,
    "Parameter": lambda x: paddle.nn.Parameter(x),
    "get_tensor": lambda x: np.array(x.get_tensor()),
    "to_sparse_coo": lambda x: x.to_sparse_coo(2).to_dense(),
    "to_sparse_csr": lambda x: x.to_sparse_csr().to_dense(),
    "to_dlpack": lambda x: _dlpack.from_dlpack(_dlpack.to_dlpack(x)),
    "np.from_dlpack": np.from_dlpack,
    "another process": _for_another_process,
    "to_static": lambda x: paddle.jit.to_static(
        paddle.nn.ReLU(), [paddle.static.InputSpec(x.shape)], full_graph=True
    )(x),
    "Executor.run": _fed,
    "Predictor.run": lambda x: _served(x, lambda predictor, x: predictor.run([x])[0]),
    "share_external_data": lambda x: _served(x, _shared),
    "DataLoader": lambda x: _loaded(x, 0, batch_size=None),
    "DataLoader's worker": lambda x: _loaded(x, 1, batch_size=None),
    "DataLoader's worker, of an array": lambda x: _loaded(x.numpy(), 1),
}


def cases_of(name, leave):
    for layout in VIEWS:
        yield EXIT, f"{name} {layout}", functools.partial(_arrives, leave, (2, 3), layout)
    yield EMPTY, f"{name} empty", functools.partial(_arrives, leave, (0, 3), "dense")


def _arrives(leave, shape, layout):
    """A clean refusal is no fault."""
    values = np.arange(1, np.prod(shape) + 1, dtype="f").reshape(shape)
    placed = Placed(values, layout, FILLS[0])
    try:
        arrived = np.array(leave(placed.tensor))
    except Exception as error:
        # A worker that dies is a crash, though the loader reports it.
        return "the worker dies" if "Blocking queue is killed" in str(error) else None
    return None if arrived.shape == shape and np.allclose(arrived, values) else "other values"
