"""The arithmetic behind add_ and its like. tests/patch reaches it through Paddle."""

import numpy as np
import pytest

from support.arrays import VIEWS, assert_same, values

STEPS = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("operand_shape", [(), (37,), (3, 5, 37)])
def test_every_layout(ops, step, operand_shape):
    dtypes = ["float32", "float16", "float64", *([] if step == "divide" else ["int64", "int8"])]
    for number, layout in enumerate(VIEWS.values()):
        dtype = dtypes[number % len(dtypes)]
        x = layout(values((3, 5, 37), dtype))
        if 0 in x.strides:
            continue  # it cannot be written
        y = np.asarray(2 ** np.random.default_rng(0).integers(0, 3, operand_shape)).astype(dtype)
        target = ops.upload(x)
        ops.prepare("update", [target, y], step)()
        assert_same(ops.contiguous(target), STEPS[step](x, y))
