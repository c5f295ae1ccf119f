"""Hypothesis strategies for views, indices and values."""

import os

import numpy as np
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st

from support.arrays import VIEWS, values


def examples(count):
    """Seeded settings. SAFEOPS_TEST_EXAMPLES replaces the count, for a long run."""
    count = int(os.environ.get("SAFEOPS_TEST_EXAMPLES", count))
    options = settings(
        max_examples=count, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    return lambda test: seed(count)(options(test))


SEEDS = st.integers(0, 2**16)
SHAPES = st.lists(st.sampled_from([3, 2, 4, 1, 5, 9, 3, 2, 4, 17, 0]), max_size=4).map(tuple)
_BOUNDS = st.sampled_from([None, None, None, 0, 1, 2, -1, -2, 3, -7, 2**63, -(2**70)])
_STEPS = st.sampled_from([None, None, -1, 2, -2, 3, 1, 2**63 - 1, -(2**63)])
SLICES = st.one_of(st.just(slice(None)), st.builds(slice, _BOUNDS, _BOUNDS, _STEPS))
_LAYOUTS = st.sampled_from(list(VIEWS))
_BASIC = ("slice", "slice", "integer", "none")
_ANY = (*_BASIC, "positions", "positions", "positions", "mask", "flag")


@st.composite
def indices(draw, shape, basic=False):
    """A valid index. Its arrays broadcast together, and are views themselves."""
    rng = np.random.default_rng(draw(SEEDS))
    picked = draw(st.lists(st.sampled_from([2, 3, 1, 11, 0]), min_size=1, max_size=2))
    kinds = draw(st.lists(st.sampled_from(_BASIC if basic else _ANY), max_size=len(shape) + 1))
    ellipsis_at = draw(st.integers(0, 2 * len(kinds) + 1))
    alone = sum(kind not in _BASIC for kind in kinds) == 1
    entries, axis = [], 0
    for number, kind in enumerate([*kinds, "end"]):
        if number == ellipsis_at:
            skipped = draw(st.integers(0, len(shape) - axis))
            entries.append(...)
            axis += skipped
        sizes = shape[axis:]
        if kind in ("none", "flag"):
            entries.append(None if kind == "none" else not alone or draw(st.booleans()))
        elif kind == "end" or not sizes:
            continue
        elif kind == "slice" or sizes[0] == 0:
            entries.append(draw(SLICES))
            axis += 1
        elif kind == "integer":
            position = draw(st.integers(-sizes[0], sizes[0] - 1))
            entries.append(np.array(position) if rng.random() < 0.2 else position)
            axis += 1
        elif kind == "positions":
            own = [
                size if rng.random() < 0.8 else 1 for size in picked[rng.integers(len(picked)) :]
            ]
            positions = rng.integers(-sizes[0], sizes[0], own).astype(
                rng.choice(["i4", "i8", "i2"])
            )
            entries.append(VIEWS[draw(_LAYOUTS)](positions))
            axis += 1
        else:
            mask = rng.random(sizes[: draw(st.integers(0, len(sizes)))]) < rng.random()
            layout = draw(_LAYOUTS)
            if not alone:  # it must then pick as many as the others, or one
                count = picked[-1] if picked[-1] <= np.size(mask) else 1
                mask = (rng.permutation(np.size(mask)) < count).reshape(np.shape(mask))
                layout = layout.replace("broadcast", "dense")
                if mask.size == 0:
                    continue
            entries.append(VIEWS[layout](np.asarray(mask)))
            axis += np.ndim(mask)
    if any(entry is ... for entry in entries):
        entries += [slice(None)] * (len(shape) - axis)
    return entries[0] if len(entries) == 1 and rng.random() < 0.5 else tuple(entries)


@st.composite
def view_steps(draw, shape):
    """Basic indices and transposes to apply in turn, each as (index, permutation)."""
    steps = []
    for _ in range(draw(st.integers(0, 3))):
        slices = [draw(SLICES) if draw(st.integers(0, 2)) == 1 else slice(None) for _ in shape]
        index = tuple(slices) if draw(st.booleans()) else draw(indices(shape, basic=True))
        shape = np.broadcast_to(0, shape)[index].shape
        if len(shape) > 5:
            break
        order = draw(st.permutations(range(len(shape))))
        steps.append((index, order))
        shape = tuple(shape[axis] for axis in order)
    return steps


def viewed(array, steps):
    for index, order in steps:
        entries = index if isinstance(index, tuple) else (index,)
        entries = [int(e) if isinstance(e, np.ndarray) else e for e in entries]
        array = array[(*entries, *([] if ... in entries else [...]))].transpose(order)
    return array


@st.composite
def broadcastable(draw, shape, dtype):
    """A view that can be assigned to this shape."""
    kept = shape[draw(st.integers(0, len(shape))) :]
    own = [1 if draw(st.integers(0, 3)) == 3 else size for size in kept]
    if len(own) == len(shape) < 9 and draw(st.booleans()):
        own = [1, *own]
    return VIEWS[draw(_LAYOUTS)](values(own, dtype, seed=draw(SEEDS)))
