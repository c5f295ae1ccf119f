"""Saves a model that calls these functions, into a new folder: save.py LABEL FUNCTION...

The folders stand for users' models. Add one when an op is added, and never change an old one.
"""

import sys
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

import numpy as np
import paddle

import paddle_safeops as so
from records import RECORDS
from support.arguments import flattened, leaves, replaced


def results_of(ops, paths, tensors):
    calls = {op: RECORDS[op].example for op in ops}
    for (op, path), tensor in zip(paths, tensors):
        calls[op] = replaced(calls[op], path, tensor)
    return flattened([getattr(so, op)(**arguments) for op, arguments in calls.items()])


def remove_call_stacks(path):
    """They are most of the file, and name the folders of whoever saved it."""
    program = paddle.base.core.ProgramDesc(path.read_bytes())
    block = program.block(0)
    for number in range(block.op_size()):
        block.op(number).remove_attr("op_callstack")
    program.flush()
    path.write_bytes(program.serialize_to_string())


def main(label, *ops):
    folder = Path(__file__).parent / f"{so.__version__}-{label}-paddle-{paddle.__version__}"
    folder.mkdir()
    arrays = {
        (op, path): value
        for op in ops
        for path, value in leaves(RECORDS[op].example)
        if isinstance(value, np.ndarray)
    }
    inputs = list(arrays.values())
    outputs = flattened([RECORDS[op].reference(**RECORDS[op].example) for op in ops])
    np.savez_compressed(folder / "inputs", *inputs)
    np.savez_compressed(folder / "outputs", *outputs)

    paddle.enable_static()
    feeds = [paddle.static.data(f"x{n:02}", x.shape, x.dtype.name) for n, x in enumerate(inputs)]
    fetches = results_of(ops, arrays, feeds)
    executor = paddle.static.Executor(paddle.CPUPlace())
    paddle.static.save_inference_model(str(folder / "model"), feeds, fetches, executor)
    for path in folder.glob("*.pdmodel"):
        remove_call_stacks(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
