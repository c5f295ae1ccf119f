"""Random index expressions, many to a model, with NumPy's answers."""

from dataclasses import dataclass

import numpy as np
import paddle
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from paddle.static import InputSpec

from support import index_reference as reference
from support.index_strategies import SEEDS, indices

IS_2_6 = paddle.__version__.startswith("2.")
_SHAPES = st.lists(st.sampled_from([3, 2, 4, 1, 5]), min_size=1, max_size=4).map(tuple)


@dataclass
class Input:
    """Stands in an index for the model's input of this number."""

    number: int


class Case:
    """``x[index] * 2``, or ``(x * 2)[index] = value``. The first inputs are x and the value."""

    def __init__(self, shape, index, rng, writes, dynamic, dtype="float32"):
        self.inputs = [rng.integers(1, 99, shape).astype(dtype)]
        self.dynamic, self.value = dynamic, None
        entries = index if isinstance(index, tuple) else (index,)
        self.reference = tuple(map(_by_convention, entries))
        self.target = reference.places(shape, self.reference).shape
        if writes:
            self.array = self._draw_value(rng, dtype)
            self.value = self._input(self.array) if rng.random() < 0.7 else self.array
            if self.array.ndim == 0 and self.value is self.array:
                self.value = self.array.item()
        self.tracked = len(self.inputs) if "float" in dtype else 0
        self.index = tuple(self._spell(entry, rng) for entry in entries)
        self.weights = rng.integers(1, 9, shape if writes else self.target).astype(dtype)
        self.unknown = [rng.random(array.ndim) < 0.6 * dynamic for array in self.inputs]

    def _draw_value(self, rng, dtype):
        shape = [size if rng.random() < 0.8 else 1 for size in self.target]
        shape = shape[rng.integers(len(shape) + 1) :] if rng.random() < 0.5 else shape
        if len(shape) == len(self.target) and rng.random() < 0.1:
            shape = [1, *shape]
        if IS_2_6 and len(self.target) == 1 and shape[-1:] == [self.inputs[0].shape[-1]]:
            shape = []  # which might line up with x there
        return np.asarray(rng.integers(-99, 0, shape)).astype(dtype)

    def _input(self, array):
        self.inputs.append(np.array(array, order="C"))
        return Input(len(self.inputs) - 1)

    def _spell(self, entry, rng):
        if isinstance(entry, slice):
            bounds = entry.start, entry.stop, entry.step
            return slice(*(self._spell(b, rng) if b and abs(b) < 99 else b for b in bounds))
        if type(entry) is int:
            return self._input(entry) if rng.random() < 0.2 else entry
        if isinstance(entry, np.ndarray):
            form = rng.random()
            if form < 0.6 and entry.size:
                return self._input(entry.astype("int64") if entry.dtype == "int16" else entry)
            return entry.tolist() if form < 0.8 and entry.size else entry
        return entry

    def specs(self):
        return [
            InputSpec([None if u else n for n, u in zip(array.shape, unknown)], array.dtype.name)
            for array, unknown in zip(self.inputs, self.unknown)
        ]

    def tensors(self, tracked=False):
        return [
            paddle.to_tensor(array, stop_gradient=not (tracked and number < self.tracked))
            for number, array in enumerate(self.inputs)
        ]

    def expected(self):
        if self.value is None:
            return reference.getitem(self.inputs[0], self.reference) * 2
        return reference.setitem(self.inputs[0] * 2, self.reference, self.array)

    def gradients(self):
        if self.value is None:
            return [reference.getitem_grad(self.inputs[0], self.reference, self.weights) * 2]
        of_x, of_value = reference.setitem_grads(self.reference, self.array, self.weights)
        return [of_x * 2, of_value][: self.tracked]

    def meets_a_faulty_kernel(self):
        """Whether stock's kernels may fail it in a graph that is right, or as cheap as it gets."""
        given = [self.inputs[e.number] for e in self.index if isinstance(e, Input)]
        positions = [array for array in given if array.ndim and array.dtype != bool]
        is_tracked = self.tracked == 2
        if 0 in self.target:  # set_value refuses an empty value, and 2.6 most empty tensors
            is_foreseen = not self.dynamic and len(self.inputs) == self.tracked
            return not is_foreseen and (IS_2_6 or self.value is not None)
        if self.value is None:  # on 2.6 gather_nd refuses negative positions
            return IS_2_6 and any((array < 0).any() for array in positions)
        places = reference.places(self.inputs[0].shape, self.reference)
        if is_tracked and positions and np.unique(places).size < places.size:
            return True  # index_put gives a gradient to writes that were overwritten
        # The gradient of set_value fails if an unknown size of the value turns out to be 1.
        has_hidden_one = is_tracked and (self.unknown[1] & (np.array(self.array.shape) == 1)).any()
        return has_hidden_one and not IS_2_6

    def trips_onednn(self):
        """It fails above rank 6, and its slice for some negative bounds that stock passes on."""
        entries = self.reference
        if (
            self.inputs[0].ndim + sum(entry is None for entry in entries) > 6
            or len(self.target) > 6
        ):
            return True
        given = [self.inputs[e.number] for e in self.index if isinstance(e, Input)]
        if self.value is None and any(array.ndim == 0 and array == -1 for array in given):
            return True
        starts = [e.start or 0 for e in entries if isinstance(e, slice) and e.step in (None, 1)]
        return any(start < -min(self.inputs[0].shape) for start in starts)

    def __repr__(self):
        inputs = [
            (spec.shape, array.shape if number < self.tracked else array.tolist())
            for number, (spec, array) in enumerate(zip(self.specs(), self.inputs))
        ]
        value = "" if self.value is None else f" = {self.value}"
        return " ".join(f"x[{self.index}]{value} with {inputs}".split())


def _by_convention(entry):
    if IS_2_6 and isinstance(entry, slice) and entry.stop == -1 and (entry.step or 1) < 0:
        return slice(entry.start, None, entry.step)
    return entry


def draw_cases(count, start):
    """Reads and writes in turn, half of them with unknown sizes."""
    cases = []

    @seed(start)
    @settings(
        max_examples=5 * count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def collect(data):
        shape, number = data.draw(_SHAPES), len(cases)
        index, salt = data.draw(indices(shape)), data.draw(SEEDS)
        entries = index if isinstance(index, tuple) else (index,)
        if number % 9 and all(e is ... or repr(e) == repr(slice(None)) for e in entries):
            return  # there are too many of these
        rng = np.random.default_rng([start, number, salt])
        cases.append(Case(shape, index, rng, writes=number % 2, dynamic=number // 2 % 2))

    collect()
    # Hypothesis starts with the simplest, and makes several variants of each.
    return cases[::-3][:count]


def source(cases, with_loss=False):
    """A module whose ``forward`` holds the expressions as a user would write them.

    For a loss it also takes each case's weights. That is computed inside, since to_static on 2.6
    drops the gradients of some outputs if there are several.
    """
    lines, constants, first = [], [], 0

    def spell(entry):
        if isinstance(entry, Input):
            return f"a{first + entry.number}"
        if isinstance(entry, slice):
            bounds = entry.start, entry.stop, entry.step
            return ":".join("" if bound is None else spell(bound) for bound in bounds)
        if isinstance(entry, np.ndarray):
            array = f"np.array({entry.tolist()}, '{entry.dtype}').reshape({entry.shape})"
            constants.append(f"c{len(constants)} = {array}")
            return f"c{len(constants) - 1}"
        return "..." if entry is ... else repr(entry)

    for number, case in enumerate(cases):
        index = ", ".join(map(spell, case.index)) or "()"
        if case.value is None:
            lines.append(f"y{number} = a{first}[{index}] * 2")
        else:
            lines += [f"y{number} = a{first} * 2", f"y{number}[{index}] = {spell(case.value)}"]
        first += len(case.inputs)
    results = [f"y{number}" for number in range(len(cases))]
    arguments = [f"a{number}" for number in range(first)]
    if with_loss:
        arguments += [f"w{y}" for y in results]
        lines.append(f"terms = [{', '.join(f'({y} * w{y}).sum()' for y in results)}]")
        results.append("paddle.add_n(terms)")
    lines.append(f"return [{', '.join(results)}]")
    header = f"import paddle\ndef forward({', '.join(arguments)}):"
    return "\n".join(["import numpy as np", *constants, header, *(f"    {s}" for s in lines), ""])
