"""Builds a call's inputs again, in their layouts, between margins that show a stray write.

On the CPU the margins lie outside the storage. Paddle gives no such storage on a GPU or in pinned
memory, so there they can only lie inside. That moves every offset, on which stock's answer may
depend, and so such a replica is *padded* only on request.
"""

from __future__ import annotations

import importlib
import math
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from ..._native.library import native
from ..._tensors import dtype_name
from ..calls import Array, Call, DType, Storage, Unchecked, View, as_numbers, map_leaves
from .comparison import Values

#: In bytes. It keeps the alignment that Paddle's allocators give.
MARGIN = 4096
#: Of every dtype, these bytes are a value that data seldom has.
_MARGIN_BYTE = 0x5A
#: Each element that is made up may cost a page of memory.
_MOST_MADE_UP = 2**16


class Replica:
    def __init__(self, call: Call, is_padded: bool = False) -> None:
        self._call, self._is_padded = call, is_padded
        self._owner = Tensor if call.owner == "Tensor" else importlib.import_module(call.owner)
        self._readers: dict[int, Callable[[], Array]] = {}
        #: What receives the gradient of each input that needs one.
        self.leaves: list[Tensor] = []
        storages = {id(storage): self._storage(storage) for storage in call.storages}
        tensors = {id(view): self._tensor(view, *storages[id(view.storage)]) for view in call.views}

        def revive(value: Any) -> Any:
            if isinstance(value, DType):
                return getattr(paddle, value.name)
            return tensors[id(value)] if isinstance(value, View) else value

        self._arguments, self._options, self._subscripts = map_leaves(
            revive, [call.arguments, call.options, call.subscripts]
        )
        if call.is_made_up:
            self._make_up_selection()

    def run(self) -> Any:
        """Calls whatever Paddle has under that name now. Of a write, gives what it has written."""
        call, arguments = self._call, list(self._arguments)
        for index in self._subscripts:
            arguments[0] = arguments[0][index]
        result = getattr(self._owner, call.attribute)(*arguments, **self._options)
        if not call.writes:
            return result
        if call.is_made_up:
            return native.getitem(*arguments[:2])
        return next(iter([*self._arguments, *self._options.values()]))

    def memory(self) -> dict[int, Array]:
        """For each storage, the bytes of its stretch and its margins. The CPU's are no copy."""
        return {key: read() for key, read in self._readers.items()}

    def _storage(self, storage: Storage) -> tuple[Tensor, int]:
        """A dense tensor, and the position in the original at which it starts."""
        if storage.device != "cpu":
            return self._device_storage(storage)
        dtype = storage.array_dtype
        # Pages that nothing touches cost nothing, so a view keeps its offset in any storage.
        start, stop = storage.start * dtype.itemsize, max(storage.stop, 1) * dtype.itemsize
        pages = mmap.mmap(-1, stop + 2 * MARGIN, mmap.MAP_PRIVATE)
        memory = np.frombuffer(pages, "uint8")
        elements = memory[MARGIN:-MARGIN].view(dtype)
        if storage.elements is None:
            pages.madvise(mmap.MADV_NOHUGEPAGE)
        else:
            memory[start : start + MARGIN] = memory[-MARGIN:] = _MARGIN_BYTE
            elements[storage.start : storage.stop] = storage.elements
            self._readers[id(storage)] = lambda: memory[start:]
        return Tensor(value=elements, place=paddle.CPUPlace(), zero_copy=True), 0

    def _device_storage(self, storage: Storage) -> tuple[Tensor, int]:
        assert storage.elements is not None
        width, size = storage.array_dtype.itemsize, storage.elements.nbytes
        margin = MARGIN if self._is_padded else 0
        start = storage.start * width % MARGIN + margin
        if self._is_padded and self._call.writes:
            # A kernel that ignores the offset, which padding alone has made, must miss the margin.
            start += math.ceil(size / MARGIN) * MARGIN
        memory = np.full(start + max(size, width) + margin, _MARGIN_BYTE, "uint8")
        memory[start : start + size] = storage.elements.view("uint8")
        place = paddle.CUDAPinnedPlace() if storage.device == "pinned" else storage.device
        tensor = paddle.to_tensor(memory.view(storage.array_dtype), place=place)

        def read() -> Array:
            if storage.device == "pinned":  # for which numpy() waits for no stream
                paddle.device.cuda.synchronize()
            watched = tensor.numpy().view("uint8")[start - margin :]
            return np.pad(watched, MARGIN - margin)

        self._readers[id(storage)] = read
        return tensor, storage.start - start // width

    def _tensor(self, view: View, storage: Tensor, first: int) -> Tensor:
        offset = (view.offset - first) * view.storage.array_dtype.itemsize
        x = native.as_strided(storage, view.shape, view.strides, offset).detach()
        if view.needs_gradient and not self._call.is_made_up:
            leaf = x if view.is_leaf else native.broadcast_read(x, view.shape)
            leaf.stop_gradient = False
            self.leaves.append(leaf)
            if not view.is_leaf:  # stock takes a write only to a tensor with a history
                native.take_history(x, paddle.assign(leaf))
        return x

    def _make_up_selection(self) -> None:
        """Gives values to the elements that a subscript selects. All others are zero."""
        x, index = self._arguments[:2]
        nothing = native.as_strided(paddle.zeros([1], "bool"), x.shape, [0] * x.ndim, 0)
        try:
            shape = native.getitem(nothing, index).shape
        except (IndexError, TypeError, ValueError):
            return  # as the call itself will
        if math.prod(shape) > _MOST_MADE_UP:
            raise Unchecked("a large part of a tensor that is too large to copy")
        native.setitem(x, index, np.arange(math.prod(shape)).reshape(shape) % 100 + 1)


def values_of(x: Tensor) -> Values:
    """Through our copy, which refuses a view that leaves its storage, where stock's would crash."""
    shape, dtype = list(x.shape), dtype_name(x)
    if 0 in shape:
        return Values(np.empty(shape), dtype)
    return Values(as_numbers(native.broadcast_read(x.detach(), shape).numpy(), dtype), dtype)
