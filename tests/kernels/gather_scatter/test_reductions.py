"""Scatters that reduce, from crowded places to scattered ones, which the CPU treats differently."""

import numpy as np
import pytest

from native import gathers
from support.arrays import assert_same

COUNT = 1100  # more than one batch of offsets
COMBINE = {"mul": np.prod, "mean": np.mean, "amin": np.min, "amax": np.max}

each_reduction = pytest.mark.parametrize("reduce", COMBINE)
with_and_without_x = pytest.mark.parametrize("own", [True, False])
each_density = pytest.mark.parametrize("places", [200, 1500, 4000, 8000, 20000])


def members_by_place(x, index, updates, own):
    for place in np.unique(index):
        (entries,) = np.nonzero(index == place)
        yield place, entries, np.r_[x[place : place + own], updates[entries]]


def inputs(places, numbers, dtype):
    rng = np.random.default_rng(places)
    x, updates = (rng.choice(numbers, size).astype(dtype) for size in (places, COUNT))
    index = rng.integers(0, places, COUNT)
    index[-300:] = rng.choice(index, 300)  # so that some repeat at any density
    index[:2] = 0, places - 1
    return x, index, updates


@each_reduction
@with_and_without_x
@each_density
@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
def test_values(ops, reduce, own, places, dtype):
    is_float = dtype != "int64"
    numbers = [-2, -1, 1, 1, 1, 2] * 4 + ([0.0, np.inf, -np.inf, np.nan] if is_float else [0])
    x, index, updates = inputs(places, numbers, dtype)
    expected = x.copy()
    with np.errstate(all="ignore"):
        for place, _, members in members_by_place(x, index, updates, own):
            total = COMBINE[reduce](members.astype("float32"))
            expected[place] = total if is_float else np.floor(total)
    assert_same(gathers.run(ops, "put_along_axis", x, index, updates, 0, reduce, own), expected)


def derivatives(reduce, members):
    if reduce == "mul":
        return np.array([np.delete(members, i).prod() for i in range(len(members))])
    shares = np.ones_like(members) if reduce == "mean" else members == COMBINE[reduce](members)
    return shares / shares.sum()


@each_reduction
@with_and_without_x
@each_density
def test_gradients(ops, reduce, own, places):
    x, index, updates = inputs(places, [-2, -1, 0, 0.5, 1, 3], "float64")
    grad = np.arange(1.0, places + 1)
    by_x, by_updates = grad.copy(), np.zeros_like(updates)
    for place, entries, members in members_by_place(x, index, updates, own):
        partials = grad[place] * derivatives(reduce, members)
        by_x[place], by_updates[entries] = own and partials[0], partials[own:]
    arguments = x, index, updates, 0, reduce, own
    if not gathers.is_native(ops):
        return np.testing.assert_allclose(
            ops.gradient("put_along_axis", x, grad, *arguments[1:]), by_x
        )
    for by, expected in ("x", by_x), ("value", by_updates):
        gradient = gathers.derivative(ops, "put_along_axis", by, "gradient", grad, *arguments)
        np.testing.assert_allclose(gradient, expected)
