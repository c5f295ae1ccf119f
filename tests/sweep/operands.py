"""The words of samples.txt. A shape is a string, in which a letter is a size that may become 0."""

from dataclasses import dataclass

import numpy as np
import paddle

SIZES = {"a": 2, "b": 3, "c": 4, "d": 5, "e": 6, "h": 4, "w": 6}
FAR = 1 << 28


@dataclass
class Operand:
    #: An array stands for a tensor.
    value: object
    has_gradient: bool = False
    #: What is tried in the place of the value, or of an array's last element. A coordinate also
    #: takes the place of the first.
    bad: tuple = ()
    #: Otherwise a bad value may give any result that does not depend on other memory.
    must_refuse: bool = True
    #: Whether it is a list of integers that is given as a tensor.
    is_attribute: bool = False


class Words:
    def __init__(self, empty=None):
        self._sizes = SIZES | ({empty: 0} if empty else {})
        self._random = np.random.default_rng(0)
        self.letters = set()

    def read(self, text):
        """The positional and the keyword arguments."""
        names = {name: getattr(self, name) for name in vars(Words) if name[0] != "_"}
        names |= {letter.upper(): size for letter, size in self._sizes.items()}
        names |= {"FAR": FAR, "paddle": paddle, "nn": paddle.nn, "np": np}
        return eval(f"(lambda *given, **named: (given, named))({text})", names)

    def _shape(self, letters):
        self.letters |= set(filter(str.isalpha, letters))
        return [int(self._sizes.get(letter, letter)) for letter in letters]

    def data(self, shape, shift=0):
        return Operand((self._random.uniform(0.1, 0.9, self._shape(shape)) + shift).astype("f"))

    def f(self, shape, shift=0):
        return Operand(self.data(shape, shift).value, has_gradient=True)

    def z(self, shape):
        return Operand(self.data(shape).value + 1j * self.data(shape).value, has_gradient=True)

    def i(self, shape):
        return Operand(self._random.integers(1, 5, self._shape(shape)))

    def m(self, shape):
        return Operand(self.data(shape).value > 0.4)

    def filled(self, shape, value, dtype="int64"):
        return Operand(np.full(self._shape(shape), value, dtype))

    def ordered(self, shape, dtype="float32"):
        steps = np.arange(*self._shape(shape))
        return Operand((steps / 4 if dtype == "float32" else steps).astype(dtype))

    def definite(self, shape):
        """Square matrices, whose side is the last letter."""
        root = self.data(shape + shape[-1]).value
        return Operand(root @ root.swapaxes(-1, -2) + np.eye(root.shape[-1], dtype="f"), True)

    def sizes(self, *values):
        return Operand(np.array(values, "int32"), is_attribute=True)

    def positions(self, shape, end, first=0, bad=None, dtype="int64"):
        """Of which negative ones may count from the end."""
        shape = self._shape(shape)
        values = first + np.arange(np.prod(shape)).reshape(shape) % max(end - first, 1)
        return Operand(values.astype(dtype), bad=bad or (end, -end - 2, FAR))

    def labels(self, shape, end, first=0, bad=None, dtype="int64"):
        return self.positions(shape, end, first, bad or (end, first - 2, FAR), dtype)

    def lengths(self, shape, most, dtype="int64"):
        return Operand(self.filled(shape, most, dtype).value, bad=(most + 1, -1, FAR))

    def segments(self, shape):
        return Operand(np.arange(*self._shape(shape)) // 2, bad=(0, -1))

    def bounds(self, count):
        return Operand(np.arange(count + 1), bad=(count + 1, -1, FAR))

    def coordinates(self, shape, has_gradient=True):
        bad = (np.nan, np.inf, -1e30, 1e9, 3.0, -3.0)
        return Operand(self.data(shape).value, has_gradient, bad, must_refuse=False)

    def boxes(self, shape):
        corners = self.coordinates(shape + "4", has_gradient=False)
        corners.value[..., 2:] += 2
        return corners

    def given(self, value, *bad):
        return Operand(value, bad=bad)

    def axis(self, value):
        return self.given(value, 7, -8)
