"""The derivatives of each row of the grid. tests/patch takes the same through Paddle's autograd."""

import numpy as np
import pytest

from native import gathers
from records import ROWS
from support.arrays import values
from support.differences import finite_differences, joined


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_derivatives(ops, row):
    arguments = row.smooth()
    weights = values(joined(row.reference(*arguments)).shape, "float64", seed=9)
    for by, position in zip(["x", "value"], row.data):
        expected = finite_differences(row.reference, arguments, position, weights)
        gradient = gathers.derivative(ops, row.op, by, "gradient", weights, *arguments)
        np.testing.assert_allclose(gradient, expected, 1e-9, 1e-9, strict=True)
        if len(row.data) == 2:  # the tangent is the gradient's adjoint
            change = values(expected.shape, "float64", seed=8)
            tangent = gathers.derivative(ops, row.op, by, "tangent", change, *arguments)
            assert (tangent * weights).sum() == pytest.approx((change * expected).sum())
