"""What must hold of every op under Paddle, and between its three statements: the record in the
library, the Python function, and the record in the tests.
"""

import inspect

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._launch import FAMILY_NAMES
from paddle_safeops._native.library import native
from paddle_safeops._native.records import records
from paddle_safeops._patch.families import FAMILIES
from records import RECORDS
from support.arguments import flattened, foreign_names, leaves, mapped, replaced
from support.paddle_backend import to_tensors

each_record = pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)


def parameters_of(op):
    return list(inspect.signature(getattr(so, op)).parameters)


def test_every_op_has_both_records():
    functions = {name: inspect.unwrap(getattr(so, name)) for name in so.__all__}
    public = {name for name, function in functions.items() if "._ops." in function.__module__}
    assert public == set(RECORDS)
    assert public <= set(records())


@each_record
def test_the_library_has_the_function_s_names_in_their_order(record):
    arguments = records()[record.name].arguments
    stated = [each.name for each in arguments if "derived" not in each.traits]
    assert stated == [name for name in parameters_of(record.name) if name in stated]


@pytest.mark.skipif(paddle.__version__ != "3.3.1", reason="the manual speaks of this version")
def test_the_parameters_are_those_of_stock_s_namesakes():
    differences = {}
    for op in RECORDS.keys() - {"copy_", "scatter_"}:  # whose signatures stock does not show
        owners = paddle, paddle.vision.ops, paddle.Tensor
        if stock := next((getattr(owner, op) for owner in owners if hasattr(owner, op)), None):
            names = [
                "x" if name == "self" else name for name in inspect.signature(stock).parameters
            ]
            if names != parameters_of(op):
                differences[op] = set(names) ^ set(parameters_of(op))
    expected = {"divide_": "rounding_mode", "generate_proposals": "pad_empty", "nonzero": "input"}
    assert differences == {op: {name} for op, name in expected.items()}


def test_the_patch_and_the_command_line_have_the_library_s_families():
    assert list(FAMILY_NAMES) == native.family_names == list(FAMILIES)
    for family, rows in FAMILIES.items():
        stated = {records()[row.name].family for row in rows if row.name in records()}
        assert stated == (set() if family == "guards" else {family})  # which replaces no function


@each_record
def test_errors_name_the_function_s_parameters_and_change_nothing(record, route):
    wrong_types = [
        (TypeError, {name: object()})
        for name, value in record.example.items()
        if not isinstance(value, bool)
    ]
    for error, changes in [*wrong_types, *((bad.error, bad.changes) for bad in record.bad)]:
        given = {name: to_tensors(value) for name, value in (record.example | changes).items()}
        with pytest.raises(error) as caught:
            getattr(so, record.name)(**given)
        message = str(caught.value)
        assert not foreign_names(message, parameters_of(record.name)), message
        if route == "eager":  # in a graph, some ops share a registered op
            assert message.startswith(f"{record.name}: ")
        first, array = next(iter(record.example.items()))
        if record.is_in_place and first not in changes:
            np.testing.assert_array_equal(given[first].numpy(), array)


@pytest.mark.parametrize("op", [op for op, each in RECORDS.items() if each.differentiable])
def test_gradient_along_a_direction(op, route):
    """Against central differences of the reference, at a point without ties."""
    record, rng = RECORDS[op], np.random.default_rng(0)
    point = mapped(lambda a: a.astype("float64") if a.dtype.kind == "f" else a, record.example)
    paths = [p for p, v in leaves(point) if p[0] in record.differentiable and hasattr(v, "dtype")]
    at = {path: value + rng.random(value.shape) for path, value in leaves(point) if path in paths}
    directions = {path: rng.standard_normal(array.shape) for path, array in at.items()}

    def with_arrays(arguments, arrays):
        for path, array in arrays.items():
            arguments = replaced(arguments, path, array)
        return arguments

    def reference(step):
        moved = {path: at[path] + step * directions[path] for path in paths}
        return flattened(record.reference(**with_arrays(point, moved)))

    inputs = {path: paddle.to_tensor(array, stop_gradient=False) for path, array in at.items()}
    given = {name: to_tensors(value) for name, value in point.items()}
    results = flattened(
        getattr(so, op)(**with_arrays(given, {p: x * 1 for p, x in inputs.items()}))
    )
    weights = [rng.standard_normal(result.shape) for result in results]
    gradients = paddle.grad(results, list(inputs.values()), to_tensors(weights))
    slope = sum((grad.numpy() * directions[path]).sum() for path, grad in zip(paths, gradients))
    step = 2.0**-20
    changes = zip(weights, reference(step), reference(-step))
    expected = sum((weight * (a - b)).sum() for weight, a, b in changes) / (2 * step)
    assert slope == pytest.approx(expected, 1e-5, 1e-5)


@each_record
def test_example_in_a_static_graph(record, graph):
    feed = {}

    def as_input(array):
        feed[name := f"input_{len(feed)}"] = np.ascontiguousarray(array)
        return graph(name, array.shape, array.dtype.name).clone()

    results = flattened(getattr(so, record.name)(**mapped(as_input, record.example)))
    executor, scope = paddle.static.Executor(), paddle.static.Scope()
    arrays = executor.run(feed=feed, fetch_list=results, scope=scope)
    for result, array, wanted in zip(
        results, arrays, flattened(record.reference(**record.example))
    ):
        np.testing.assert_allclose(array, wanted, 1e-5, 1e-5, strict=True)
        assert len(result.shape) == array.ndim
        assert all(inferred in (-1, size) for inferred, size in zip(result.shape, array.shape))
