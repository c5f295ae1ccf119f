"""Saves a model that holds every registered op, into a new folder named after this Paddle.

The folders stand for users' models. Add one when an op is added, and never change an old one.
"""

import sys
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

import numpy as np
import paddle

import paddle_safeops as so
from support.calls import CALLS, flattened, leaves, replaced

PATHS = [
    (op, path)
    for op, (arguments, _) in CALLS.items()
    for path, value in leaves(arguments)
    if isinstance(value, np.ndarray)
]


def every_op(*tensors):
    calls = {op: arguments for op, (arguments, _) in CALLS.items()}
    for (op, path), tensor in zip(PATHS, tensors):
        calls[op] = replaced(calls[op], path, tensor)
    results = flattened([getattr(so, op)(**arguments) for op, arguments in calls.items()])
    return [*results, so.getitem(tensors[0], (slice(None, None, -1), None, ..., [3, 0]))]


def remove_call_stacks(path):
    """They are most of the file, and name the folders of whoever saved it."""
    program = paddle.base.core.ProgramDesc(path.read_bytes())
    block = program.block(0)
    for number in range(block.op_size()):
        block.op(number).remove_attr("op_callstack")
    program.flush()
    path.write_bytes(program.serialize_to_string())


def main():
    folder = Path(__file__).parent / f"{so.__version__}-paddle-{paddle.__version__}"
    folder.mkdir()
    inputs = [dict(leaves(CALLS[op][0]))[path] for op, path in PATHS]
    outputs = flattened([reference(**arguments) for arguments, reference in CALLS.values()])
    outputs.append(inputs[0][::-1, None, :][..., [3, 0]])
    np.savez_compressed(folder / "inputs", *inputs)
    np.savez_compressed(folder / "outputs", *outputs)

    paddle.enable_static()
    feeds = [paddle.static.data(f"x{n:02}", x.shape, x.dtype.name) for n, x in enumerate(inputs)]
    fetches = every_op(*feeds)
    executor = paddle.static.Executor(paddle.CPUPlace())
    paddle.static.save_inference_model(str(folder / "model"), feeds, fetches, executor)
    for path in folder.glob("*.pdmodel"):
        remove_call_stacks(path)


if __name__ == "__main__":
    main()
