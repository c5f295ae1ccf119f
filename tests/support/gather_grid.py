"""The rows of the grid on which the gathers, scatters and rearrangements are tested.

tests/kernels crosses them with dtypes, layouts and back ends, and tests/patch with the ways in.
"""

from dataclasses import dataclass

import numpy as np

from support import gather_reference
from support.arrays import values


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
        return getattr(gather_reference, self.op)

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


def row(op, *arguments, in_stock=True):
    return Row(op, arguments, in_stock)


X = Data(3, 4, 5)
_COORDINATES = np.stack([positions(3, 2, 3), positions(4, 2, 3)], -1)
_REDUCTIONS = ["assign", "add", "mul", "mean", "amin", "amax"]

ROWS = [
    row("gather", X, positions(3, 6)),
    row("gather", X, positions(4, 6, 1, dtype="int32"), -2),
    row("gather", X, positions(5), 2),
    row("gather", X, positions(4, 0), 1),
    row("gather_nd", X, _COORDINATES),
    row("gather_nd", X, positions(3, 2, 0)),
    row("index_select", X, positions(5, 7), -1),
    row("index_select", Data(0, 4), positions(4, 2), 1),
    row("index_sample", Data(3, 4), positions(4, 3, 6)),
    row("take", X, positions(60, 2, 9)),
    row("take", X, positions(200, 9), "wrap"),
    row("take", X, positions(200, 9, dtype="int32"), "clip"),
    row("take", Data(), positions(1, 3), in_stock=False),
    row("take_along_axis", X, positions(4, 3, 2, 5), 1),
    row("take_along_axis", X, positions(4, 3, 2, 1), 1),
    row("take_along_axis", X, positions(5, 1, 1, 2, dtype="int32"), -1),
    row("take_along_axis", X, positions(3, 2, 1, 5), 0),
    row("take_along_axis", Data(1, 4), positions(4, 3, 6), 1),
    row("take_along_axis", X, positions(4, 2, 6, 3), 1, False),
    row("take_along_axis", X, positions(4, 3, 0, 5), 1, in_stock=False),
    row("scatter", X, positions(3, 5), Data(5, 4, 5)),
    row("scatter", Data(6, 9), positions(3, 5, 1), Data(5, 9), False),
    row("scatter", Data(4), positions(4, 3), Data(5), in_stock=False),
    row("scatter", X, positions(3), Data(4, 5), in_stock=False),
    row("scatter", X, positions(3, 0), Data(0, 4, 5), False, in_stock=False),
    row("scatter_nd_add", X, _COORDINATES, Data(2, 3, 5)),
    row("scatter_nd_add", Data(2, 3), positions(3, 4, 0), Data(4, 2, 3), in_stock=False),
    row("index_put", X, (positions(3, 7), positions(4, 7)), Data(7, 5)),
    row("index_put", X, (positions(3, 7, 1), positions(4, 2)), Data(5), True),
    row("index_put", X, (flags(3, 4),), Data(5), True),
    row("index_put", Data(3, 4), (flags(3, 4),), Data(1), True),
    row("index_put", X, (positions(3),), Data(4, 5), True, in_stock=False),
    row("index_add", Data(3, 20), positions(3, 7), 0, Data(7, 20)),
    row("index_add", X, positions(5, 7, dtype="int32"), -1, Data(3, 4, 7)),
    row("index_add", Data(0, 3), positions(3, 2), 1, Data(0, 2), in_stock=False),
    row("index_fill", X, positions(4, 3), 1, Data(), in_stock=False),
    *(
        row("put_along_axis", Data(3, 4, 2), positions(4, 3, 4, 2), Data(3, 4, 2), 1, op, own)
        for op in _REDUCTIONS
        for own in (True, False)
    ),
    *(
        row("put_along_axis", Data(4, 9), positions(3, 4, 1), Data(4, 9), 0, op, op != "amin")
        for op in _REDUCTIONS
    ),
    row("put_along_axis", X, positions(5, 1, 4, 3), Data(), -1, "add"),
    row("put_along_axis", Data(3, 2), positions(2, 1, 5), Data(5), 1, "add", in_stock=False),
    row("put_along_axis", X, positions(4, 2, 6, 3), Data(3, 6, 4), 1, "assign", True, False),
    row("put_along_axis", X, positions(4, 2, 6, 3), Data(3, 6, 4), 1, "mul", True, False),
    row("masked_fill", X, flags(3, 1, 5), Data()),
    row("masked_fill", X, flags(4, 1), Data(3, 1, 5), in_stock=False),
    row("masked_fill", Data(4, 1), flags(3, 1, 5), Data(), in_stock=False),
    row("masked_fill", Data(), flags(), Data(), in_stock=False),
    row("masked_scatter", X, flags(4, 5), Data(8, 8)),
    row("slice_scatter", X, Data(2, 4, 2), [-1, 0], [4, 0], [0, 9], [-2, 2], in_stock=False),
    row("slice_scatter", X, Data(3, 2, 5), [1], [1], [3], [1]),
    row("select_scatter", X, Data(3, 5), 1, -1, in_stock=False),
    row("unfold", X, -1, 3, 1, in_stock=False),
    row("unfold", Data(11, 2), 0, 4, 3, in_stock=False),
    row("unfold", Data(80), 0, 40, 1, in_stock=False),
    row("unfold", X, 1, 1, 2, in_stock=False),
    row("diagonal", X, 1, 1, 2),
    row("diagonal", X, -1, -1, 0),
    row("diagonal", X, 9, 0, 1, in_stock=False),
    row("flip", X, [0, -1]),
    row("flip", Data(0, 2), [0], in_stock=False),
    row("roll", X, [7], None),
    row("roll", X, [-1, 12, 2], [0, 2, 1]),
    row("roll", Data(0, 2), [1], [0], in_stock=False),
    row("split", X, 2, 1),
    row("split", X, [1, -1, 2], -1),
    row("split", X, [0, 3], 0, in_stock=False),
]
