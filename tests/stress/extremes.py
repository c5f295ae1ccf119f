"""Gives one op invalid and extreme arguments. test_extremes.py runs this in a child process.

Each outcome must be a documented exception or the reference's answer, on both routes.
"""

import copy
import functools
import inspect
import resource
import sys
import warnings
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from dataclasses import dataclass

import numpy as np
import paddle
from hypothesis import given
from hypothesis import strategies as st

import paddle_safeops as so
from records import RECORDS
from support.arguments import flattened, foreign_names, leaves, replaced
from support.index_strategies import examples
from support.paddle_backend import through, to_array, to_tensor

ERRORS = (TypeError, ValueError, IndexError, MemoryError)
NUMBERS = [0, 1, -1, 9, 2**31, 2**32 + 1, 2**62, 2**63 - 1, -(2**63), 2**64, -(10**30), 10**400]
NUMBERS += [0.5, float("nan"), float("inf"), -float("inf"), 1e30, True]
STRANGERS = [None, "1", b"1", 1j, [], [[1]], [0] * 10, {}, object()]


@dataclass(frozen=True)
class Unusual:
    """A tensor that NumPy cannot describe."""

    name: str
    like: np.ndarray

    def tensor(self):
        dense = to_tensor(self.like)
        if self.name == "uninitialised":
            return paddle.Tensor()
        if self.name == "freed":
            dense._clear_data()
            return dense
        if self.name == "outside its storage":
            return paddle.as_strided(dense, [max(2, n) for n in dense.shape], [2**40] * dense.ndim)
        if self.name == "sparse":
            return paddle.eye(3).to_sparse_coo(2)
        axis = 0 if self.name == "endless rows" else dense.ndim - 1
        shape = [2**55 if number == axis else size for number, size in enumerate(dense.shape)]
        return so._native.library.native.as_strided(dense, shape, [0] * dense.ndim, 0)


def tensor_changes(array):
    yield from (array.take([], axis) for axis in range(array.ndim))
    yield from (array.take([0], axis) for axis in range(array.ndim))
    yield from (array[None], array[0, ...], array.ravel()[0, ...])
    yield array.reshape(*array.shape, *[1] * (9 - array.ndim))
    yield from (array.astype(dtype) for dtype in ("bool", "int8", "int64", "float64", "complex64"))
    if array.dtype.kind == "f":
        yield from (np.full_like(array, v) for v in (np.nan, np.inf, -np.inf, 3e38, -1, 0))
    elif array.dtype.kind == "i":
        limits = np.iinfo(array.dtype)
        yield from (np.full_like(array, v) for v in (limits.min, limits.max, -1, 0))
    names = (
        "uninitialised",
        "freed",
        "outside its storage",
        "sparse",
        "endless rows",
        "endless columns",
    )
    yield from (Unusual(name, array) for name in names)


def changes(arguments):
    for path, value in leaves(arguments):
        if isinstance(value, np.ndarray):
            others = [*tensor_changes(value), 1]
        elif isinstance(value, bool):  # any truth value will do
            yield from ((path, flag) for flag in (1, np.True_, np.ones(1, "bool")))
            continue
        else:
            others = [*NUMBERS, np.ones(1, "float32"), Unusual("uninitialised", np.ones(1))]
        yield from ((path, other) for other in [*others, *STRANGERS])


def converted(value):
    if isinstance(value, (list, tuple)):
        return type(value)(map(converted, value))
    if isinstance(value, Unusual):
        return value.tensor()
    return to_tensor(value) if isinstance(value, np.ndarray) else value


def check_names(op, route, message):
    # A registered op that serves several functions speaks as one of them.
    speaker = "nonzero" if (op, route) == ("argwhere", "registered") else op
    assert not foreign_names(message, inspect.signature(getattr(so, speaker)).parameters), message


def outcome(op, arguments, route):
    """The results, the class of the exception, or None for results too large to look at."""
    with through(route):
        try:
            results = flattened(getattr(so, op)(**{k: converted(v) for k, v in arguments.items()}))
        except ERRORS as error:
            check_names(op, route, str(error))
            return next(kind for kind in ERRORS if isinstance(error, kind))
    if any(np.prod([n or 1 for n in result.shape], dtype=float) > 1e6 for result in results):
        return None
    return [to_array(so.contiguous(result)) for result in results]


def for_numpy(op, arguments):
    """A copy, with an array for each list or number that stands in the place of a tensor."""
    given = copy.deepcopy(arguments)
    for name, value in given.items():
        like = RECORDS[op].example[name]
        if isinstance(like, np.ndarray) and isinstance(value, (int, list)):
            given[name] = np.array(value, None if np.size(value) else like.dtype)
    return given


def assert_close(results, expected):
    assert [result.shape for result in results] == [np.shape(wanted) for wanted in expected]
    for result, wanted in zip(results, expected):
        np.testing.assert_allclose(result, wanted, 1e-5, 1e-5)


def check(op, arguments):
    """Returns whether the answer was compared with the reference's."""
    unusual = [value.name for _, value in leaves(arguments) if isinstance(value, Unusual)]
    eager = outcome(op, arguments, "eager")
    if "outside its storage" in unusual:  # Paddle's own copy would crash ahead of a registered op
        assert eager in ERRORS
        return False
    registered = outcome(op, arguments, "registered")
    if unusual or eager is None:
        return False
    if not isinstance(eager, list):
        assert not isinstance(registered, list), f"only the eager route raises {eager}"
        return False
    if op != "as_strided":  # whose graph form has no bytes between elements
        assert isinstance(registered, list), f"only the registered route raises {registered}"
        assert_close(registered, eager)
    try:
        expected = flattened(RECORDS[op].reference(**for_numpy(op, arguments)))
    except OverflowError:  # a number that NumPy cannot hold, or more samples than a list can
        return False
    assert_close(eager, expected)
    return True


def check_changed(op, chosen):
    # Printed first, so that the last line names the call that crashed or hung.
    print(op, [(path, " ".join(repr(value).split())[:90]) for path, value in chosen], flush=True)
    return check(
        op, functools.reduce(lambda so_far, c: replaced(so_far, *c), chosen, RECORDS[op].example)
    )


def main(op):
    assert check_changed(op, [])
    options = list(changes(RECORDS[op].example))
    assert sum(check_changed(op, [change]) for change in options) >= 5

    @examples(40)
    @given(st.lists(st.sampled_from(options), min_size=2, max_size=3, unique_by=lambda c: c[0][0]))
    def several_at_once(chosen):
        check_changed(op, chosen)

    if len(RECORDS[op].example) > 1:
        several_at_once()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    so.load()
    with open("/proc/self/statm") as sizes:
        limit = int(sizes.read().split()[0]) * resource.getpagesize() + (1 << 30)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    for name in sys.argv[1:]:
        main(name)
