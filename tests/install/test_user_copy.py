"""The ops compiled by the user's own call of cpp_extension.load."""

import sys

import pytest

from support.processes import run

SCRIPT = """
import sys
import zlib  # loaded after Paddle 2.6.2, it crashes
import paddle
from paddle.utils import cpp_extension

directory, order = sys.argv[1:]
import paddle_safeops as so
if order == "installed copy first":
    so.load()
registered = paddle.base.framework.OpProtoHolder.instance().op_proto_map
assert ("safeops_nonzero" in registered) == (order != "own copy first")

ops = cpp_extension.load(sources=so.sources(), build_directory=directory, **so.load_options())
x = paddle.to_tensor([0.0, 2.0, 3.0], stop_gradient=False)
for _ in range(2):
    assert ops.safeops_nonzero(x).tolist() == so.nonzero(x).tolist() == [[1], [2]]

def tail(x):
    return so.slice(x, [0], [1], [3]) + ops.safeops_reduce_read(x, "0", "max", False)

y = paddle.jit.to_static(tail, full_graph=True)(x)
y.sum().backward()
assert (y.tolist(), x.grad.tolist()) == ([5, 6], [0, 1, 3])
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("user_copy")


@pytest.mark.parametrize("order", ["own copy first", "installed copy first"])
def test_both_copies_work_in_one_process(directory, order):
    script = directory / "script.py"  # to_static reads the source
    script.write_text(SCRIPT)
    run(sys.executable, script, directory, order, seconds=900)
