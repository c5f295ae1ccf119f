"""Every op's record, in Paddle's spelling, through a graph that knows no size."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

from patch.test_gather_grid import check
from records import RECORDS, ROWS
from support.arguments import flattened
from support.paddle_backend import to_tensors

pytestmark = pytest.mark.usefixtures("patched")
#: The rank of their result, or the meaning of their index, rests on its last size.
_NEED_THE_LAST_SIZE = ("gather_nd", "gather", "scatter")


@paddle.jit.not_to_static
def _mapped(change, value):
    if type(value) in (tuple, list):
        return type(value)(_mapped(change, entry) for entry in value)
    return change(value) if isinstance(value, paddle.Tensor) else value


class _Call(paddle.nn.Layer):
    def __init__(self, function, arguments):
        super().__init__()
        self.function = function
        self.fill = paddle.jit.not_to_static(
            lambda inputs: _mapped(lambda _, rest=iter(inputs): next(rest), arguments)  # noqa: B008
        )

    def forward(self, inputs):
        return self.function(*self.fill(inputs))


def without_sizes(function, op=None):
    def spec(x):
        is_index = op in _NEED_THE_LAST_SIZE and x.ndim > 1 and not x.is_floating_point()
        keeps = is_index or (op == "roi_pool" and x.ndim == 2)
        shape = [*[None] * (x.ndim - keeps), *x.shape[x.ndim - keeps :]]
        return InputSpec(shape, x.dtype, stop_gradient=x.stop_gradient)

    def run(*arguments):
        inputs = []
        _mapped(inputs.append, arguments)
        layer = _Call(function, arguments)
        return paddle.jit.to_static(layer, [list(map(spec, inputs))], full_graph=True)(inputs)

    return run


def _getitem(x, index):
    return x[index]


def _setitem(x, index, value):
    x[index] = value
    return x


def _as_strided(x, *layout):
    return paddle.as_strided(x.clone(), *layout)  # since an input's storage is unknown


def spelled(op):
    if op in ("getitem", "setitem", "as_strided"):
        return globals()[f"_{op}"]
    for module in paddle.tensor, paddle.vision.ops:
        if hasattr(module, op):
            return getattr(module, op)
    return pytest.skip("stock has no such function")


def _is_in_stock(row):
    has_tensors = all(not isinstance(each, np.generic) for each in row.arguments)
    return has_tensors and (row.in_stock or row.op in ("slice_scatter", "put_along_axis"))


@pytest.mark.parametrize("row", list(filter(_is_in_stock, ROWS)), ids=str)
def test_values_and_gradients(row):
    check(row, without_sizes(spelled(row.op), row.op))


def _arguments(record, changes=None):
    given = record.example | (changes or {})
    if "output_size" in given:  # which stock takes only as a tuple
        given["output_size"] = tuple(given["output_size"])
    return [to_tensors(value) for value in given.values()]


@pytest.mark.parametrize("op", RECORDS)
def test_example(op):
    record = RECORDS[op]
    results = flattened(without_sizes(spelled(op), op)(*_arguments(record)))
    for result, due in zip(results, flattened(record.reference(**record.example))):
        np.testing.assert_allclose(result.numpy(), due, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("op", "bad"),
    [(op, bad) for op, each in RECORDS.items() for bad in each.bad if bad.error is IndexError],
    ids=lambda each: getattr(each, "message", each),
)
def test_a_position_out_of_range(op, bad):
    with pytest.raises(IndexError):
        without_sizes(spelled(op), op)(*_arguments(RECORDS[op], bad.changes))


_MISFITS = {
    "a position": 5,
    "a position from the end": (slice(None), -5),
    "a position and a step": (5, slice(None, None, -1)),
    "a position in a tensor": np.array(-4),
    "a short mask": np.array([True, False]),
    "a long mask": np.array([True, False, False, False]),
    "a mask of one": (slice(None), np.array([True])),
    "a transposed mask": np.eye(4, 3, dtype=bool),
    "a list of bools": [True, False],
}


@pytest.mark.parametrize("index", _MISFITS.values(), ids=_MISFITS)
@pytest.mark.parametrize("write", [(), (1.0,)], ids=["read", "write"])
def test_an_index_that_does_not_fit(index, write):
    # Shape inference meets a read at a constant position before any kernel does.
    entries = index if isinstance(index, tuple) else (index,)
    is_constant = not write and any(type(entry) is int for entry in entries)
    with pytest.raises((IndexError, ValueError) if is_constant else IndexError):
        without_sizes(_setitem if write else _getitem)(
            paddle.ones([3, 4]), to_tensors(index), *write
        )


def test_an_empty_mask_fits_any_axis():
    assert without_sizes(_getitem)(paddle.ones([3]), paddle.zeros([0], "bool")).shape == [0]


def test_scores_for_other_boxes():
    with pytest.raises(ValueError, match="shape"):
        without_sizes(paddle.vision.ops.nms)(paddle.ones([3, 4]), 0.5, paddle.ones([2]))


def test_a_position_before_the_axis_in_select_scatter():
    def scatter(x):
        return paddle.select_scatter(x, x[0], 0, -5)

    with pytest.raises(IndexError, match="index -5 is out of range"):
        paddle.jit.to_static(scatter, full_graph=True)(paddle.ones([3, 4]))
