"""Random programs of views, writes and backward passes, with the results that NumPy predicts.

A program is Python source, so a failing one can be pasted and run. Its `expect(actual, right)`
calls hold the predictions. They come from forward-mode differentiation, which needs no graph: each
element of a storage carries its derivatives, so a write moves them along with the value.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

PREAMBLE = """\
import numpy as np, paddle

def tensor(values, stop_gradient=True):
    return paddle.to_tensor(np.array(values, "float64"), stop_gradient=stop_gradient)

def expect(actual, right):
    assert actual is not None, f"None, not {right}"
    assert actual.shape == list(np.shape(right)), f"shape {actual.shape}, not {np.shape(right)}"
    assert np.allclose(actual.numpy(), right, 1e-9, 1e-9), f"{actual.tolist()}, not {right}"
"""

OUR_VIEWS = ("index", "index", "index", "slice", "strided_slice", "as_strided")
STOCK_VIEWS = ("transpose", "T", "reshape", "flatten", "squeeze", "unsqueeze", "unbind")

_SHAPES = [(4,), (6,), (2, 3), (3, 3), (3, 4), (2, 1, 3), (2, 2, 3)]
_MOST_AXES = 4
_LARGEST_FACTOR = 100  # keeps products among the integers that float64 holds exactly


class Model(NamedTuple):
    """A tensor.

    Its storage holds a jet for each element, of shape [2, 1 + the leaves' elements]. Row 0 is the
    value and then its gradient. Row 1 is the derivative of row 0 along one fixed direction, so it
    ends with the product of the Hessian and that direction.
    """

    storage: np.ndarray
    #: Where in the storage each element lies.
    places: np.ndarray
    is_writable: bool = True
    #: Whether it is the tensor for which the storage was allocated.
    is_base: bool = False

    @property
    def shape(self):
        return self.places.shape

    @property
    def jets(self):
        return self.storage.take(self.places, 0)


def _allocate(jets, is_writable=True):
    shape = jets.shape[:-2]
    places = np.arange(math.prod(shape)).reshape(shape)
    return Model(jets.reshape(-1, *jets.shape[-2:]).copy(), places, is_writable, is_base=True)


def _product(a, b):
    def of_rows(p, q):
        row = p[..., :1] * q + q[..., :1] * p
        row[..., 0] /= 2
        return row

    (a0, a1), (b0, b1) = np.moveaxis(a, -2, 0), np.moveaxis(b, -2, 0)
    return np.stack([of_rows(a0, b0), of_rows(a0, b1) + of_rows(a1, b0)], -2)


def _spell(index):
    def entry(e):
        if isinstance(e, slice):
            bounds = (e.start, e.stop) if e.step is None else (e.start, e.stop, e.step)
            return ":".join("" if bound is None else str(bound) for bound in bounds)
        if isinstance(e, np.ndarray):
            return f"paddle.to_tensor({e.tolist()})"
        return "..." if e is ... else repr(e)

    return ", ".join(map(entry, index))


def _literal(array):
    return repr(np.asarray(array).astype(int).tolist())


def generate(seed, views=OUR_VIEWS + STOCK_VIEWS, order=1, writes=True):
    """The source of a program, to be run after PREAMBLE."""
    return _Program(seed, views, order).generate(writes)


class _Program:
    def __init__(self, seed, views, order):
        self.rng, self.order = np.random.default_rng(seed), order
        # Paddle's flatten has no second derivative.
        self.views = [view for view in views if order == 1 or view != "flatten"]
        self.lines, self.tensors, self.numbers = [], {}, itertools.count()
        shapes = {f"w{i}": self.choose(_SHAPES) for i in range(self.between(1, 2))}
        self.size = sum(map(math.prod, shapes.values()))
        self.direction = self.integers(self.size)
        self.accumulated = np.zeros(self.size)
        self.leaves = {}  # each one's elements, as positions in a gradient
        start = 0
        for name, shape in shapes.items():
            own = self.leaves[name] = start + np.arange(math.prod(shape)).reshape(shape)
            start += own.size
            values = self.integers(shape)
            jets = self.constant(values)
            jets[..., 0, 1:], jets[..., 1, 0] = np.eye(self.size)[own], self.direction[own]
            self.lines.append(f"{name} = tensor({_literal(values)}, stop_gradient=False)")
            self.tensors[name] = _allocate(jets, is_writable=False)

    def generate(self, writes):
        self.define("w0 * 1.0", _allocate(self.tensors["w0"].jets))
        if self.chance(0.5):
            values = self.integers(self.choose(_SHAPES))
            self.define(f"tensor({_literal(values)})", _allocate(self.constant(values)))
        steps = [self.view] * 6 + [self.write] * 5 * writes + [self.compute] * 2
        for _ in range(self.between(4, 16)):
            self.choose([*steps, self.delete, self.differentiate])()
        self.differentiate()
        for name, x in self.tensors.items():
            self.lines.append(f"expect({name}, {_literal(x.jets[..., 0, 0])})")
        return "\n".join(self.lines)

    # Choices

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability):
        return self.rng.random() < probability

    def choose(self, options):
        return options[self.between(0, len(options) - 1)]

    def integers(self, shape):
        """Never zero, which would hide a wrong gradient."""
        return self.rng.choice([-3, -2, -1, 1, 2, 3, 4], shape)

    def pick(self, is_suitable=lambda x: True):
        """A living tensor, which is seldom a leaf or a view of one."""
        found = [(name, x) for name, x in self.tensors.items() if is_suitable(x)]
        weighted = [pair for pair in found for _ in range(4 if pair[1].is_writable else 1)]
        return self.choose(weighted) if found else (None, None)

    def run_of(self, size, length=None):
        """A slice of that many elements. It never stops at -1, which Paddle 2.6 reads otherwise."""
        length = length or max(self.between(1, size), self.between(1, size))
        step = self.choose([s for s in (1, 1, 2, -1, -2) if abs(s) * (length - 1) < size])
        span = abs(step) * (length - 1)
        low = self.between(0, size - 1 - span)
        if step < 0:
            return slice(low + span, low - 1 if low else None, step)
        stop = low + span + 1
        return slice(low or None, stop if stop < size else None, step if step > 1 else None)

    def basic_index(self, shape):
        count = self.between(min(1, len(shape)), len(shape))
        from_the_end = self.chance(0.25)
        index = [
            self.between(-size, size - 1) if self.chance(0.3) else self.run_of(size)
            for size in (shape[len(shape) - count :] if from_the_end else shape[:count])
        ]
        if len(shape) < _MOST_AXES and self.chance(0.15):
            index.insert(self.between(0, count), None)
        return (..., *index) if from_the_end or not index else tuple(index)

    def advanced_index(self, shape):
        if self.chance(0.4):
            mask = self.rng.random(shape[: self.between(1, len(shape))]) < 0.5
            mask.flat[self.between(0, mask.size - 1)] = True
            return (mask,)
        axis, count = self.between(0, len(shape) - 1), self.between(2, 4)
        sizes = shape[axis : axis + self.between(1, 2)]
        positions = [self.rng.integers(-size, size, count) for size in sizes]
        spelt = [p.tolist() if self.chance(0.5) else p for p in positions]
        return (*map(self.run_of, shape[:axis]), *spelt)

    def part(self, shape, of=None):
        """The source and jets of a view with that shape, within the storage `of` if it is given."""

        def fits(x):
            trailing = zip(x.shape[::-1], shape[::-1])
            is_large = len(x.shape) >= len(shape) and all(has >= needs for has, needs in trailing)
            return is_large and (of is None or x.storage is of)

        name, x = self.pick(fits)
        if x is None:
            return None
        if x.shape == shape and self.chance(0.5):
            return name, x.jets
        extra = len(x.shape) - len(shape)
        leading = [self.between(0, size - 1) for size in x.shape[:extra]]
        index = (*leading, *map(self.run_of, x.shape[extra:], shape)) or (...,)
        return f"{name}[{_spell(index)}]", x.storage.take(x.places[index], 0)

    def constant(self, values):
        jets = np.zeros((*np.shape(values), 2, 1 + self.size))
        jets[..., 0, 0] = values
        return jets

    def operand(self, shape, storage=None):
        """The source and jets of something that broadcasts to the shape."""
        if self.chance(0.25):
            kept = shape[self.between(0, len(shape)) :]
            shape = tuple(1 if self.chance(0.3) else size for size in kept)
        kind = self.choose(["scalar", "constant", "overlapping", "view", "view", "computed"])
        if kind == "scalar":
            number = float(self.integers(()))
            return repr(number), self.constant(number)
        if kind != "constant":
            found = self.part(shape, storage if kind == "overlapping" else None) or self.part(())
            return (f"{found[0]} * 2.0", found[1] * 2) if kind == "computed" else found
        values = self.integers(shape)
        return f"tensor({_literal(values)})", self.constant(values)

    # Views: each gives its source and its places, or None if it does not apply to x.

    def view_index(self, name, x):
        index = self.basic_index(x.shape)
        return f"{name}[{_spell(index)}]", x.places[index if ... in index else (*index, ...)]

    def view_slice(self, name, x):
        if not x.shape:
            return None
        axis = self.between(0, len(x.shape) - 1)
        start = self.between(0, x.shape[axis] - 1)
        stop = self.between(start + 1, x.shape[axis])
        places = x.places[(*[slice(None)] * axis, slice(start, stop))]
        return f"paddle.slice({name}, [{axis}], [{start}], [{stop}])", places

    def view_strided_slice(self, name, x):
        if not x.shape:
            return None
        axis = self.between(0, len(x.shape) - 1)
        run = self.run_of(x.shape[axis])
        start, stop, step = run.indices(x.shape[axis])
        stop = -x.shape[axis] - 1 if stop == -1 else stop
        places = x.places[(*[slice(None)] * axis, run)]
        return f"paddle.strided_slice({name}, [{axis}], [{start}], [{stop}], [{step}])", places

    def view_as_strided(self, name, x):
        """A window that shows only elements of x, and none twice."""
        for _ in range(20):
            shape = [self.between(1, 3) for _ in range(self.between(1, 2))]
            strides = [self.between(1, 4) for _ in shape]
            first = int(self.choose(x.places.ravel()))
            places = first + np.tensordot(strides, np.indices(shape), 1)
            if np.isin(places, x.places).all() and len(np.unique(places)) == places.size:
                return f"paddle.as_strided({name}, {shape}, {strides}, {8 * first})", places
        return None

    def view_transpose(self, name, x):
        axes = self.rng.permutation(len(x.shape)).tolist()
        return (f"{name}.transpose({axes})", x.places.transpose(axes)) if axes else None

    def view_T(self, name, x):
        return (f"{name}.T", x.places.T) if len(x.shape) > 1 else None

    def view_reshape(self, name, x):
        size = x.places.size
        rows = self.choose([n for n in range(1, size + 1) if size % n == 0])
        shape = self.choose([[size], [rows, size // rows], [rows, -1]])
        return (f"{name}.reshape({shape})", x.places.reshape(shape)) if self.is_dense(x) else None

    def view_flatten(self, name, x):
        return (f"{name}.flatten()", x.places.reshape(-1)) if self.is_dense(x) else None

    def view_squeeze(self, name, x):
        if 1 not in x.shape:
            return None
        axis = self.choose([axis for axis, size in enumerate(x.shape) if size == 1])
        return f"{name}.squeeze({axis})", x.places.squeeze(axis)

    def view_unsqueeze(self, name, x):
        if len(x.shape) >= _MOST_AXES:
            return None
        axis = self.between(0, len(x.shape))
        return f"{name}.unsqueeze({axis})", np.expand_dims(x.places, axis)

    def view_unbind(self, name, x):
        if len(x.shape) < 2:
            return None
        axis = self.between(0, len(x.shape) - 1)
        which = self.between(0, x.shape[axis] - 1)
        return f"{name}.unbind({axis})[{which}]", x.places.take(which, axis)

    @staticmethod
    def is_dense(x):
        """An axis of one element may have any stride, by which Paddle could choose to copy."""
        is_one_run = (np.diff(x.places.ravel()) == 1).all()
        return bool(x.shape) and is_one_run and (x.is_base or 1 not in x.shape)

    def some_view(self, name, x):
        while True:
            made = getattr(self, f"view_{self.choose(self.views)}")(name, x)
            if made:
                return made[0], Model(x.storage, made[1], x.is_writable)

    # Statements

    def define(self, source, x):
        name = f"t{next(self.numbers)}"
        self.lines.append(f"{name} = {source}")
        self.tensors[name] = x

    def view(self):
        self.define(*self.some_view(*self.pick()))

    def write(self):
        name, x = self.pick(lambda x: x.is_writable)
        if x is None:
            return
        if self.chance(0.3):  # through a view that nothing keeps
            name, x = self.some_view(name, x)
        is_basic = not x.shape or self.chance(0.6)
        index = self.basic_index(x.shape) if is_basic else self.advanced_index(x.shape)
        places = np.asarray(x.places[index])
        source, jets = self.operand(places.shape, x.storage)
        adds = self.chance(0.25)
        value_shape = places.shape if adds else jets.shape[:-2]
        if _may_line_up_with_target(index, value_shape, x.shape):
            return
        if adds:
            jets = jets + x.storage.take(places, 0)
        self.lines.append(f"{name}[{_spell(index)}] {'+=' if adds else '='} {source}")
        jets = np.broadcast_to(jets, places.shape + jets.shape[-2:])
        for position in np.ndindex(places.shape):  # in order, so that the last of repeats wins
            x.storage[places[position]] = jets[position]

    def compute(self):
        """A product saves both factors, so it gets clones, which nothing overwrites."""
        name, x = self.pick()
        kind = self.choose(["scale", "add", "gather", "weigh", "multiply"])
        if kind == "add":
            source, jets = self.operand(x.shape)
            self.define(f"{name} + {source}", _allocate(x.jets + jets))
        elif kind == "gather" and x.shape:
            index = self.advanced_index(x.shape)
            self.define(f"{name}[{_spell(index)}]", _allocate(x.storage[x.places[index]]))
        elif kind == "weigh":
            source, jets = self.weighted(f"{name}.clone()", x.jets)
            self.define(source, _allocate(jets))
        elif kind == "multiply":
            source, jets = self.part(x.shape)
            if max(abs(x.jets).max(), abs(jets).max()) <= _LARGEST_FACTOR:
                product = _allocate(_product(x.jets, jets))
                self.define(f"{name}.clone() * {source}.clone()", product)
        else:
            self.define(f"{name} * -2.0", _allocate(x.jets * -2))

    def weighted(self, source, jets):
        weights = self.integers(jets.shape[:-2])
        return f"{source} * tensor({_literal(weights)})", _product(jets, self.constant(weights))

    def delete(self):
        names = [name for name in self.tensors if name not in self.leaves]
        if len(names) > 1:
            name = names[0] if self.chance(0.4) else self.choose(names)  # the oldest is a base
            self.lines.append(f"del {name}")
            del self.tensors[name]

    def loss(self):
        """Sets `loss`, and returns its jet. It has the leaves' squares, so no gradient is None."""
        terms = [(f"{w} * {w}", _product(*[self.tensors[w].jets] * 2)) for w in self.leaves]
        for name, x in dict(self.pick() for _ in range(self.between(1, 4))).items():
            source, jets = f"{name}.clone()", x.jets
            if self.order > 1 or self.chance(0.3):
                source, jets = f"{source} * {source}", _product(jets, jets)
            terms.append(self.weighted(source, jets))
        self.lines.append("loss = " + " + ".join(f"({source}).sum()" for source, _ in terms))
        return sum(jets.reshape(-1, *jets.shape[-2:]).sum(0) for _, jets in terms)

    def differentiate(self):
        gradient, curvature = self.loss()[:, 1:]
        if self.order > 1:
            self.expect_from_grad(gradient, "create_graph=True")
            terms = [
                f"(grads[{i}] * tensor({_literal(self.direction[own])})).sum()"
                for i, own in enumerate(self.leaves.values())
            ]
            self.lines.append(f"loss = {' + '.join(terms)}")
            gradient = curvature
        if self.chance(0.3):
            self.expect_from_grad(gradient, "retain_graph=True")
        else:
            self.accumulated += gradient
            self.lines.append("loss.backward(retain_graph=True)")
            for name, own in self.leaves.items():
                self.lines.append(f"expect({name}.grad, {_literal(self.accumulated[own])})")

    def expect_from_grad(self, gradient, option):
        self.lines.append(f"grads = paddle.grad(loss, [{', '.join(self.leaves)}], {option})")
        for i, own in enumerate(self.leaves.values()):
            self.lines.append(f"expect(grads[{i}], {_literal(gradient[own])})")


def _may_line_up_with_target(index, value_shape, shape):
    """In x[mask] = v, Paddle 2.6 lines v up with x if it can, and not with the selection."""
    is_full_mask = getattr(index[0], "dtype", None) == np.bool_ and index[0].shape == shape
    return is_full_mask and math.prod(value_shape) > 1 and value_shape[-1] == shape[-1]
