"""A write reaches the gradient of every view that it overlaps, however the two are laid out.

Each view is first made of a NumPy array that holds its own offsets, which is the reference.
"""

import itertools

import numpy as np
import paddle
import pytest

import paddle_safeops as so

SIZE, SIBLINGS = 120, 12
OFFSETS = np.arange(SIZE)
SHAPES = [(120,), (10, 12), (20, 6), (4, 5, 6), (3, 8, 5), (2, 3, 4, 5)]


def any_slice(rng, size):
    first, last = sorted(rng.integers(size, size=2))
    step = int(rng.choice([1, 1, 2, 3, 4]))
    if rng.random() < 0.3:
        return slice(int(last), int(first) - 1 if first else None, -step)
    return slice(int(first), int(last) + 1, step)


def sliced(rng):
    """Stepped, reversed and transposed slices of one of several reshapes."""
    view = OFFSETS.reshape(SHAPES[rng.integers(len(SHAPES))])
    view = view.transpose(rng.permutation(view.ndim))
    return view[tuple(any_slice(rng, size) for size in view.shape)]


def interleaved(rng):
    """A few columns of a matrix, which may run over the end of its rows."""
    period = int(rng.choice([2, 3, 4, 6, 12]))
    return window(rng, rng.integers(1, [9, 4]), [period, rng.integers(1, 3)])


def strided(rng):
    rank = rng.integers(1, 4)
    return window(rng, rng.integers(1, 5, rank), rng.integers(0, 13, rank))


def window(rng, shape, strides):
    """Placed anywhere, with its axes in any order and direction."""
    start = rng.integers(SIZE - np.dot(shape - 1, strides))
    steps = np.multiply(strides, OFFSETS.itemsize)
    view = np.lib.stride_tricks.as_strided(OFFSETS[start:], shape, steps)
    view = np.flip(view, tuple(np.flatnonzero(rng.random(view.ndim) < 0.3)))
    return view.transpose(rng.permutation(view.ndim))


def view_of(base, offsets):
    strides = [step // offsets.itemsize for step in offsets.strides]
    return so.as_strided(base, offsets.shape, strides, int(offsets.flat[0]) * base.element_size())


def is_writable(view):
    """A tracked write needs a target in which each axis steps over all that have smaller steps."""
    reach = 0
    for step, size in sorted(zip(map(abs, view.strides), view.shape)):
        if size > 1 and step <= reach:
            return False
        reach += step * (size - 1)
    return True


def is_between(a, b):
    """Whether their ranges of offsets meet, so that only the strides can tell them apart."""
    return a.min() <= b.max() and b.min() <= a.max()


@pytest.mark.parametrize("keeps_base", [True, False], ids=["base alive", "base gone"])
@pytest.mark.parametrize(
    "layouts",
    [[sliced], [interleaved], [sliced, interleaved, strided]],
    ids=["sliced", "interleaved", "mixed"],
)
def test_write_reaches_the_siblings_that_it_overlaps(layouts, keeps_base):
    overlapping = only_between = 0
    for seed in range(150):
        rng = np.random.default_rng([seed, keeps_base])
        views = (layouts[rng.integers(len(layouts))](rng) for _ in itertools.count())
        target, others = next(filter(is_writable, views)), list(itertools.islice(views, SIBLINGS))
        index = any_slice(rng, len(target)) if rng.random() < 0.5 else ...
        changed = target[index]

        w = paddle.to_tensor(np.zeros(SIZE), stop_gradient=False)
        value = paddle.to_tensor(np.ones(changed.shape), stop_gradient=False)
        base = w * 1
        written, *siblings = (view_of(base, offsets) for offsets in [target, *others])
        if not keeps_base:
            del base
        so.setitem(written, index, value)

        # Positive, so that no share of the gradient can go missing unseen.
        weights = [rng.integers(1, 100, view.shape).astype(float) for view in [target, *others]]
        paddle.autograd.backward([written, *siblings], list(map(paddle.to_tensor, weights)))
        total = np.zeros(SIZE)
        for offsets, weight in zip([target, *others], weights):
            np.add.at(total, offsets, weight)
        assert value.grad.tolist() == total[changed].tolist(), seed
        total[changed] = 0
        assert w.grad.tolist() == total.tolist(), seed

        for offsets in others:
            overlaps = np.isin(offsets, changed).any()
            overlapping += overlaps
            only_between += is_between(offsets, changed) and not overlaps
    assert min(overlapping, only_between) > 100
