"""The indexing ops of each back end, with NumPy arrays in and out."""

import numpy as np

from support.arrays import storage


def indexing(ops):
    return NativeIndexing(ops) if "library" in vars(ops) else PaddleIndexing()


def _entries(index):
    return index if isinstance(index, tuple) else (index,)


def _distance(array, x):
    """How many bytes past x an array starts, if it is a view of the same memory."""
    if isinstance(array, np.ndarray) and isinstance(x, np.ndarray):
        return array.ctypes.data - x.ctypes.data if np.may_share_memory(array, x) else None
    return None


def _element_strides(array):
    return [step // array.itemsize for step in array.strides]


class NativeIndexing:
    def __init__(self, ops):
        self.ops = ops

    def run(self, op, tensors, index):
        tensors, words = spelled(tensors, index)
        return self.ops.run(op, tensors, *words)

    def getitem(self, x, index):
        return self.run("getitem", [x], index)

    def setitem(self, x, index, value):
        """Returns x afterwards. Nothing else may change, nor anything at all after an error."""
        if x.size == 0:
            self.run("setitem", [x, value], index)
            return x
        target = self.ops.upload(x)
        tensors, words = spelled([value], index)
        for number, array in enumerate(tensors):
            if (distance := _distance(array, x)) is not None:
                tensors[number] = target.describe(
                    target.data + distance, array.dtype.name, array.shape, _element_strides(array)
                )
        before, first = storage(x)
        after = np.empty_like(before)
        succeeded = False
        try:
            self.ops.prepare("setitem", [target, *tensors], *words)()
            succeeded = True
        finally:
            self.ops.library.safeops_transfer(after.ctypes.data, target.data - first, after.nbytes)
            self.ops.release_inputs()
            view = np.ndarray(x.shape, x.dtype, after, first, x.strides)
            result = view.copy()
            if succeeded:
                view[...] = x
            assert after.tobytes() == before.tobytes()
        return result

    def write(self, target, index, value):
        """Leaves the target on the device."""
        tensors, words = spelled([target, value], index)
        self.ops.prepare("setitem", tensors, *words)()

    def masked_select(self, x, mask):
        return self.ops.run("masked_select", [x, mask])

    def getitem_grad(self, x, index, grad):
        return self.run("getitem.x.gradient", [grad, x], index)

    def setitem_grads(self, index, value, grad):
        tensors = [grad, grad, value]  # the second stands for x
        return tuple(self.run(f"setitem.{by}.gradient", tensors, index) for by in ("x", "value"))

    def masked_select_grad(self, x, mask, grad):
        return self.ops.run("masked_select.x.gradient", [grad, x, mask])


def spelled(tensors, index):
    def spell(entry):
        if isinstance(entry, slice):
            bounds = entry.start, entry.stop, entry.step
            return ":".join(
                "" if b is None else str(min(max(b, -(2**63)), 2**63 - 1)) for b in bounds
            )
        if isinstance(entry, np.ndarray):
            return "mask" if entry.dtype == bool else "?"
        return "..." if entry is ... else str(entry)

    arrays = [entry for entry in _entries(index) if isinstance(entry, np.ndarray)]
    return [*tensors, *arrays], (",".join(map(spell, _entries(index))), len(arrays))


class PaddleIndexing:
    def __init__(self):
        import paddle

        import paddle_safeops
        from support.paddle_backend import to_array, to_tensor

        self.paddle, self.so, self.array, self.tensor = paddle, paddle_safeops, to_array, to_tensor

    def index(self, index, convert=None):
        entries = [
            (convert or self.tensor)(e) if isinstance(e, np.ndarray) else e for e in _entries(index)
        ]
        return tuple(entries) if isinstance(index, tuple) else entries[0]

    def getitem(self, x, index):
        return self.array(self.so.getitem(self.tensor(x), self.index(index)))

    def setitem(self, x, index, value):
        target = self.tensor(x)

        def convert(array):
            distance = _distance(array, x)
            if distance is None:
                return self.tensor(array)
            start = self.so._native.library.native.placement(target)[1] + distance
            return self.so._native.library.native.as_strided(
                target, array.shape, _element_strides(array), start
            )

        try:
            return self.array(self.so.setitem(target, self.index(index, convert), convert(value)))
        except (IndexError, TypeError, ValueError):
            assert self.array(target).tobytes() == x.tobytes()
            raise

    def masked_select(self, x, mask):
        return self.array(self.so.masked_select(self.tensor(x), self.tensor(mask)))

    def getitem_grad(self, x, index, grad):
        x = self._trainable(x)
        return self._gradients(self.so.getitem(x, self.index(index)), [x], grad)[0]

    def setitem_grads(self, index, value, grad):
        x, value = self._trainable(np.zeros(grad.shape, grad.dtype)), self._trainable(value)
        result = self.so.setitem(self.so.broadcast_read(x, x.shape), self.index(index), value)
        return self._gradients(result, [x, value], grad)

    def masked_select_grad(self, x, mask, grad):
        x = self._trainable(x)
        return self._gradients(self.so.masked_select(x, self.tensor(mask)), [x], grad)[0]

    def _trainable(self, array):
        tensor = self.tensor(array)
        tensor.stop_gradient = False
        return tensor

    def _gradients(self, result, inputs, grad):
        return tuple(map(self.array, self.paddle.grad(result, inputs, self.tensor(grad))))
