import numpy as np
import paddle
import pytest

import paddle_safeops as so
from records import RECORDS, REPEATABLE
from support.arguments import flattened, leaves, replaced
from support.paddle_backend import ROUTES, through, to_tensors
from support.processes import ROOT
from support.scripts import run_script

T = paddle.to_tensor


def test_invalid_and_extreme_arguments():
    run_script(ROOT / "tests/stress/extremes.py", *RECORDS)


def spellings(value):
    if type(value) is int:
        numpy = [np.int32(value), np.int64(value), np.array(value), np.array([value], "int32")]
        return [*numpy, T(value), T(value, "int32"), T([value])]
    if type(value) is float:
        return [np.float32(value), np.float64(value), np.array(value), T(value), T([value])]
    if isinstance(value, list) and type(value[0]) is int:
        return [
            tuple(value),
            np.array(value),
            np.array(value, "int32"),
            T(value),
            T(value, "int32"),
        ]
    if isinstance(value, np.ndarray) and value.dtype.kind == "i":
        return [value.astype("int32"), value.astype("int64")]
    return [tuple(value)] if isinstance(value, list) else []


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("op", [op for op, each in REPEATABLE.items() if len(each.example) > 2])
def test_arguments_as_people_pass_them(op, route):
    arguments = RECORDS[op].example
    tensors = {name: to_tensors(value) for name, value in arguments.items()}
    expected = [result.tolist() for result in flattened(getattr(so, op)(**tensors))]
    for path, value in leaves(arguments):
        for spelling in spellings(value):
            if path[0] == "index" and np.shape(spelling) != np.shape(value):
                continue  # there an array of one element is another index than a number
            is_tensor = isinstance(value, np.ndarray) or isinstance(spelling, tuple)
            changed = replaced(tensors, path, to_tensors(spelling) if is_tensor else spelling)
            with through(route):
                results = flattened(getattr(so, op)(**changed))
            assert [result.tolist() for result in results] == expected, (path, spelling)
