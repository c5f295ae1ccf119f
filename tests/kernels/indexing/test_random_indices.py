"""Drawn chains of views, indices and values, beside NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from support import index_reference as reference
from support import index_strategies as draws
from support.arrays import ONE_PER_WIDTH, assert_same, placed, values
from support.index_backends import indexing


@draws.examples(100)
@given(st.data())
def test_reads_writes_and_gradients(ops, data):
    draw, ix = data.draw, indexing(ops)
    dtype = draw(st.sampled_from(["float64", *ONE_PER_WIDTH]))
    base = placed(values(draw(draws.SHAPES), dtype), shift=draw(st.sampled_from([0, 0, 0, 4, 1])))
    x = draws.viewed(base, draw(draws.view_steps(base.shape)))
    index = draw(draws.indices(x.shape))
    try:
        expected = reference.getitem(x, index)
    except IndexError as error:  # an empty mask beside other arrays
        assert "broadcast" in str(error)  # noqa: PT017
        return
    if expected.ndim > 9:
        return
    assert_same(ix.getitem(x, index), expected)

    value = draw(draws.broadcastable(expected.shape, draw(st.sampled_from([dtype, dtype, "int8"]))))
    assert_same(ix.setitem(x, index, value), reference.setitem(x, index, value))

    if np.dtype(dtype).kind in "fc" and value.dtype == dtype and expected.size:
        grad = values(expected.shape, dtype, seed=1)
        assert_same(ix.getitem_grad(x, index, grad), reference.getitem_grad(x, index, grad))
        for got, wanted in zip(
            ix.setitem_grads(index, value, x), reference.setitem_grads(index, value, x)
        ):
            assert_same(got, wanted)
