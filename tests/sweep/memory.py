"""Tensors whose surroundings are known, so that a stray read or write shows."""

import ctypes

import numpy as np
import paddle

#: As bytes of a float, they give about 0.75 and 49.
FILLS = 0x3F, 0x42
_MARGIN, _M_PERTURB = 1024, -6

#: For a shape, that of the base, and the view of a NumPy array or a tensor that has the shape.
LAYOUTS = {
    "dense": (lambda shape: shape, lambda base: base),
    "row": (lambda shape: (3, *shape), lambda base: base[1, ...]),
    "column": (lambda shape: (*shape, 3), lambda base: base[..., 1]),
    "transposed": (
        lambda shape: shape[::-1],
        lambda base: base.transpose(list(range(base.ndim))[::-1]),
    ),
}


def fill_allocations(fill):
    ctypes.CDLL(None).mallopt(_M_PERTURB, fill ^ 0xFF)


class Placed:
    """An array's values as a tensor, in a layout and between margins."""

    def __init__(self, values, layout, fill, has_gradient=False):
        shape_of_base, self.select = LAYOUTS[layout if values.size else "dense"]
        shape = shape_of_base(values.shape)
        self._fill = fill
        self._bytes = np.full(2 * _MARGIN + int(np.prod(shape)) * values.itemsize, fill, "uint8")
        self._array = self._bytes[_MARGIN:-_MARGIN].view(values.dtype).reshape(shape)
        self.select(self._array)[...] = values
        self.base = paddle.Tensor(self._array, paddle.CPUPlace(), False, bool(values.size))
        self.tensor = self.select(self.base)
        self.tensor.stop_gradient = not has_gradient

    def stored(self):
        return self.select(self._array).copy()

    def is_intact_around(self):
        is_outside = np.ones(self._array.shape, bool)
        self.select(is_outside)[...] = False
        around = np.pad(is_outside.ravel().repeat(self._array.itemsize), _MARGIN, constant_values=1)
        return bool((self._bytes[around] == self._fill).all())
