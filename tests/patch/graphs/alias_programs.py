"""Seeded random programs of views, writes, branches and loops, in Paddle and in NumPy.

Each takes ``x`` of shape [3, 4, 4], a position ``i`` from 0 to 1, and a count ``n`` from 0 to 2. It
returns a few of its tensors, and a loss that all of them enter.
"""

import importlib.util
import itertools
import random

import numpy as np

SHAPE = 3, 4, 4
#: ``i`` and ``n``.
REQUESTS = (1, 2), (0, 0), (0, 1)
_FILE_NUMBERS = itertools.count()
_HEAD = """
def put(tensor, position, value):
    tensor[position] = value


def weighed(tensor):
    flat = tensor.reshape([-1])
    return (flat * (P.arange(flat.shape[0]) % 5 + 1).astype("float32")).sum()


def forward(x, i, n):
"""


class Program:
    def __init__(self, seed):
        self._rng = random.Random(seed)
        self._numbers = itertools.count()
        self._lines = []
        # Paddle refuses to export a model that leaves an input unused.
        self._emit(1, "a = x * 2")
        self._emit(1, 'b = P.zeros([4, 4], "float32")')
        shapes = {"a": SHAPE, "b": (4, 4)}
        if self._rng.random() < 0.4:
            shapes["x"] = SHAPE
        self._block(shapes, 1, self._rng.randint(4, 9), ["i"])
        names = self._rng.sample(list(shapes), min(len(shapes), 5))
        terms = " + ".join(f"weighed({name})" for name in names)
        loss = f'({terms} + x.sum() + (i + n).astype("float32")).reshape([1])'
        self._emit(1, f"return {', '.join(names[:3])}, {loss}")

    def source(self, side=0):
        return _HEAD + "".join(f"{line[side]}\n" for line in self._lines)

    def in_numpy(self, x, i, n):
        scope = {"P": np}
        exec(self.source(1), scope)
        return scope["forward"](x, np.int64(i), np.int64(n))

    def in_paddle(self, folder):
        """In a file, since to_static reads the source."""
        number = next(_FILE_NUMBERS)
        path = folder / f"aliases_{number}.py"
        # On lines of its own, since the tracer of 2.6 mixes up modules that have equal code.
        path.write_text("import paddle as P" + "\n" * (number % 1000 + 1) + self.source())
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module.forward

    def _emit(self, depth, paddle, numpy=None):
        self._lines.append([f"{'    ' * depth}{text}" for text in (paddle, numpy or paddle)])

    def _block(self, shapes, depth, count, positions):
        rng = self._rng
        for _ in range(count):
            kind, name = rng.random(), rng.choice(list(shapes))
            if kind < 0.36:
                new = f"v{next(self._numbers)}"
                draw = self._view if kind < 0.3 else self._copy
                paddle, *numpy = draw(name, shapes[name], positions)
                self._emit(depth, f"{new} = {paddle}", *(f"{new} = {text}" for text in numpy))
                scope = {"P": np, name: np.zeros(shapes[name]), **dict.fromkeys(positions, 0)}
                shapes[new] = eval([paddle, *numpy][-1], scope).shape
            elif kind < 0.8 or depth > 2:
                self._emit(depth, *self._write(name, shapes, positions))
            elif kind < 0.84:
                # NumPy's sum has the strides of its operand, and Paddle's is dense.
                self._emit(depth, f"{name} = {name} + 1", f"{name} = {name}.copy() + 1")
            elif kind < 0.93:
                self._emit(depth, f"if {rng.choice(['i > 0', 'n < 2', 'n > 0'])}:")
                self._block(dict(shapes), depth + 1, rng.randint(1, 3), positions)
                if rng.random() < 0.4:
                    self._emit(depth, "else:")
                    self._block(dict(shapes), depth + 1, rng.randint(1, 2), positions)
            else:
                counter = f"k{next(self._numbers)}"
                self._emit(depth, f"for {counter} in range(n):")
                self._block(dict(shapes), depth + 1, rng.randint(1, 3), [*positions, counter])

    def _index(self, shape, positions):
        """It leaves at least one axis, since NumPy would give a number."""
        cuts = []
        for size in shape[: self._rng.randint(1, len(shape))]:
            slices = [":", "::-1", *["1:", ":-1", "::2"] * (size > 1)]
            numbers = ["0", "-1", *positions * (size > 1)]
            cuts.append(self._rng.choice(slices + numbers))
        if len(cuts) == len(shape) and not any(":" in cut for cut in cuts):
            cuts[-1] = ":"
        return ", ".join(cuts)

    def _view(self, name, shape, positions):
        rng, rank = self._rng, len(shape)
        order, axis = rng.sample(range(rank), rank), rng.randrange(rank)
        choices = [
            *[(f"{name}[{self._index(shape, positions)}]",)] * 5,
            *[(f"{name}.transpose({order})",)] * 2,
            (f"{name}.reshape([-1])",),
            (f"{name}.reshape([{shape[0]}, -1])",),
            (f"{name}.detach()", f"{name}[...]"),
            (f"P.slice({name}, [0], [0], [2])", f"{name}[:2]"),
        ]
        if rank < 4:
            choices += [(f"{name}.unsqueeze(0)", f"{name}[None]")]
        if rank > 1:
            choices += [
                (f"{name}.unbind({axis})[-1]", f"P.moveaxis({name}, {axis}, 0)[-1]"),
                (f"{name}.flatten(0, 1)", f"{name}.reshape([-1, *{name}.shape[2:]])"),
            ]
        return rng.choice(choices)

    def _copy(self, name, shape, positions):
        return self._rng.choice(
            [
                (f"{name}.clone()", f"{name}.copy()"),
                (f"{name} * 2", f"{name}.copy() * 2"),
                (f"{name}[[0, 0]]", f"{name}[[0, 0]].copy()"),
            ]
        )

    def _value(self, shape, shapes):
        fitting = [name for name, each in shapes.items() if each == shape]
        name = self._rng.choice(fitting or list(shapes))
        if fitting:
            return self._rng.choice([name, f"{name} + 1"])
        return f"{name}.reshape([-1])[{self._rng.choice([0, -1])}] * 2"

    def _write(self, name, shapes, positions):
        rng, shape = self._rng, shapes[name]
        index, number = self._index(shape, positions), f"{rng.randint(10, 19)}.0"
        part = eval(f"y[{index}]", {"y": np.zeros(shape), **dict.fromkeys(positions, 0)}).shape
        value, whole = self._value(part, shapes), self._value(shape, shapes)
        position = rng.choice(["0", *positions * (shape[0] > 1)])
        return rng.choice(
            [
                *[(f"{name}[{index}] = P.clone({value})", f"{name}[{index}] = P.copy({value})")]
                * 3,
                (f"{name}[{index}] = {number}",),
                (f"{name}[{index}][0] = {number}",),
                (f"{name}[{index}] += 1",),
                (f"{name}[{name} > 9] = -1.0",),
                (f"put({name}, {position}, {number})",),
                (f"(lambda y: put(y, {position}, {number}))({name})",),
                (f"[{name}][0][{index}] = {number}",),
                (f"{name}.add_({whole})", f"{name}[...] += {whole}"),
                (f"{name}[{index}].subtract_({value})", f"{name}[{index}] -= {value}"),
                (f"{name}.scale_(2.0)", f"{name}[...] *= 2"),
                (f"{name}[{index}].fill_({number})", f"{name}[{index}] = {number}"),
            ]
        )
