"""What the tests know of an op: an example, a reference in NumPy, bad inputs and a grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from support.arrays import values

RECORDS = {}
MATRIX = values((3, 4), "float32", density=0.7)


class Bad(NamedTuple):
    """A change to the example that the op must refuse, with a pattern in its message."""

    error: type
    message: str
    changes: dict


@dataclass(frozen=True)
class Record:
    name: str
    #: The arguments of one valid call by name, in the op's order, with arrays for its tensors.
    example: dict
    #: Takes the op's arguments, under the op's names.
    reference: Callable
    bad: list
    grid: list
    #: The arguments of the example that get a gradient.
    differentiable: tuple

    @property
    def is_in_place(self):
        return self.name.endswith("_") or self.name in ("setitem", "set_value")


def record(example, *, bad, grid=(), differentiable=None, has_in_place_form=False):
    """Makes the decorated function the reference of the op of its name.

    By default, every array of floats in the example gets a gradient.
    """
    if differentiable is None:
        differentiable = [k for k, v in example.items() if getattr(v, "dtype", None) == "float32"]

    def add(reference):
        name = reference.__name__
        rows = [replace(each, op=name) for each in grid]
        RECORDS[name] = Record(name, example, reference, bad, rows, tuple(differentiable))
        if has_in_place_form:
            RECORDS[f"{name}_"] = replace(RECORDS[name], name=f"{name}_", grid=[])
        return reference

    return add


def assigned(value, shape):
    """Broadcasts as an assignment does, which drops extra leading axes of size 1."""
    result = np.empty(shape, np.asarray(value).dtype)
    result[...] = value
    return result


class Data(tuple):
    """The shape of an argument that has the dtype under test, and a gradient."""

    def __new__(cls, *shape):
        return super().__new__(cls, shape)


def positions(size, *shape, dtype="int64"):
    """With repeats, and with positions from the end."""
    return np.random.default_rng(size).integers(-size, size, shape).astype(dtype)


def flags(*shape):
    return np.random.default_rng(0).random(shape) < 0.5


@dataclass(frozen=True)
class Row:
    """A call on the grid of dtypes, layouts and ways in. Its arguments go by position."""

    op: str
    arguments: tuple
    #: Whether stock's Python takes these arguments, so that they can reach the kernel table.
    in_stock: bool = True

    def __str__(self):
        def spell(argument):
            if isinstance(argument, (Data, np.ndarray)):
                return "x".join(map(str, getattr(argument, "shape", argument))) or "0D"
            is_list = isinstance(argument, (list, tuple))
            return "_".join(map(spell, argument)) if is_list else str(argument)

        return "-".join([self.op, *map(spell, self.arguments)])

    @property
    def reference(self):
        return RECORDS[self.op].reference

    @property
    def data(self):
        """The positions of the arguments that have a gradient."""
        return [i for i, argument in enumerate(self.arguments) if isinstance(argument, Data)]

    @property
    def reduction(self):
        if self.op == "put_along_axis":
            return (*self.arguments, "assign")[4]
        adds = self.op.endswith("_add") or self.arguments[-1] is (self.op == "index_put")
        return "add" if adds and self.op != "take_along_axis" else "assign"

    def takes(self, dtype):
        if "float8" in dtype:
            return self.reduction == "assign"
        return not ("complex" in dtype and self.reduction in ("amin", "amax"))

    def of_dtype(self, dtype):
        """Factors are powers of two, so that products are exact too."""

        def make(shape, seed):
            if self.reduction != "mul" or dtype == "bool":
                return values(shape, dtype, seed=seed)
            factors = [0, 1, 1, 2, 2, 4] if "int" in dtype else [0, -1, 1, 2, -2, 0.5]
            return np.array(np.random.default_rng(seed).choice(factors, shape)).astype(dtype)

        return self._with(make)

    def smooth(self):
        """float64 arguments without ties, at which finite differences are exact. Some are zero."""

        def make(shape, seed):
            count = int(np.prod(shape))
            distinct = (np.random.default_rng(seed).permutation(count) - count // 2) / 8
            if self.reduction == "mul":
                return np.where(np.arange(count) % 5 == 1, 0, distinct / 4).reshape(shape)
            return (distinct + seed / 64).reshape(shape)

        return self._with(make)

    def _with(self, make):
        return [make(a, i) if isinstance(a, Data) else a for i, a in enumerate(self.arguments)]


def row(*arguments, in_stock=True):
    return Row("", arguments, in_stock)
