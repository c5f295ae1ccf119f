"""Copies a call's inputs out of the process, with their layouts and their shared storage."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from ..._native.library import native
from ..._patch.families import Op
from ..._tensors import dtype_name, has_gradients
from ..calls import Array, Call, DType, Storage, Unchecked, View, map_leaves

MOST_BYTES = 256 * 2**20
#: A storage that ends before this is copied from its start, so that a stray read finds real data.
_SMALL_BYTES = 2**16
_SUBSCRIPTS = ("getitem", "setitem")
_PLAIN = (type(None), type(...), bool, int, float, complex, str, range)
_DTYPES = (paddle.dtype, paddle.base.core.VarDesc.VarType)
_AMP_OFF = paddle.base.core.AmpLevel.O0
_FLAGS = [
    name
    for name in paddle.base.core.globals().keys()  # noqa: SIM118 (it is no dict)
    if "stride" in name or name in ("FLAGS_set_to_1d", "FLAGS_use_accuracy_compatible_kernel")
]


def writes(op: Op) -> bool:
    return op.in_place or op.name.endswith("_")


def is_kernel(op: Op) -> bool:
    """The patch's own rows for these bindings all stand behind a gate."""
    return op.owner is paddle._C_ops and not op.gate


def take(
    op: Op, arguments: tuple[Any, ...], options: dict[str, Any], subscripts: list[Any]
) -> Call:
    """Raises Unchecked for a call that cannot be copied."""
    inputs = _Inputs()
    arguments, options, subscripts = map_leaves(inputs.describe, [arguments, options, subscripts])
    # Indexing only moves the values of x, so that any others serve as well.
    x = arguments[0] if arguments and op.name in _SUBSCRIPTS and not subscripts else None
    inputs.copy(may_make_up=x.storage if isinstance(x, View) else None)
    return Call(
        op=op.name,
        owner=_name_of(op.owner),
        attribute=f"__{op.name}__" if op.name in _SUBSCRIPTS else op.name,
        writes=writes(op),
        arguments=arguments,
        options=options,
        subscripts=subscripts,
        views=[view for _, view in inputs.views.values()],
        device=paddle.get_device(),
        default_dtype=paddle.get_default_dtype(),
        flags=paddle.get_flags(_FLAGS),
        is_under_amp=paddle.base.framework._dygraph_tracer()._amp_level != _AMP_OFF,
        is_kernel=is_kernel(op),
    )


def _name_of(owner: Any) -> str:
    if owner is paddle._C_ops:  # which has the __name__ of a module that the patch leaves alone
        return "paddle._C_ops"
    return "Tensor" if owner is Tensor else str(owner.__name__)


class _Inputs:
    def __init__(self) -> None:
        self.views: dict[int, tuple[Tensor, View]] = {}
        #: By address and dtype, each with one of its tensors.
        self._storages: dict[tuple[int, str], tuple[Tensor, Storage]] = {}
        self._array_bytes = 0

    def describe(self, value: Any) -> Any:
        """Of the script's own classes nothing is sent, since the worker could not import them."""
        if type(value) in _PLAIN or isinstance(value, (np.number, np.bool_, np.dtype)):
            return value
        if isinstance(value, Tensor):
            if id(value) not in self.views:
                self.views[id(value)] = value, self._view(value)
            return self.views[id(value)][1]
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            self._array_bytes += value.nbytes
            _require_room(self._array_bytes)
            return np.array(value)
        if isinstance(value, _DTYPES):
            return DType(dtype_name(paddle.empty([0], value)))
        if isinstance(value, int):
            return operator.index(value)
        raise Unchecked(f"an argument of type {type(value).__name__}")

    def copy(self, may_make_up: Storage | None) -> None:
        copied = list(self._storages.values())
        for _, storage in copied:
            if storage.stop * storage.array_dtype.itemsize <= _SMALL_BYTES:
                storage.start = 0
        if may_make_up and may_make_up.device == "cpu" and _size(may_make_up) > MOST_BYTES:
            copied = [(x, storage) for x, storage in copied if storage is not may_make_up]
        _require_room(self._array_bytes + sum(_size(storage) for _, storage in copied))
        for x, storage in copied:
            storage.elements = _elements(x, storage)

    def _view(self, x: Tensor) -> View:
        dtype, shape = dtype_name(x), list(x.shape)
        if "float8" in dtype or dtype == "uint16":  # which NumPy cannot hand back to Paddle
            raise Unchecked(f"a tensor of dtype {dtype}")
        strides, offset, width = native.placement(x)
        if 0 in shape:
            key, offset, start, stop = (-id(x), dtype), 0, 0, 0
        else:
            key, offset = (x.data_ptr() - offset, dtype), offset // width
            reaches = [(size - 1) * stride for size, stride in zip(shape, strides)]
            start = offset + sum(reach for reach in reaches if reach < 0)
            stop = offset + sum(reach for reach in reaches if reach > 0) + 1
        _, storage = self._storages.setdefault(key, (x, Storage(dtype, _device(x), start, stop)))
        storage.start, storage.stop = min(storage.start, start), max(storage.stop, stop)
        needs_gradient = paddle.is_grad_enabled() and not x.stop_gradient and has_gradients(x)
        return View(storage, shape, strides, offset, needs_gradient, x.is_leaf)


def _device(x: Tensor) -> str:
    if not x._is_initialized():
        return "cpu"
    if x.place.is_gpu_place():
        return f"gpu:{x.place.gpu_device_id()}"
    return "pinned" if x.place.is_cuda_pinned_place() else "cpu"


def _size(storage: Storage) -> int:
    return (storage.stop - storage.start) * storage.array_dtype.itemsize


def _require_room(size: int) -> None:
    if size > MOST_BYTES:
        raise Unchecked(f"inputs of over {MOST_BYTES // 2**20} MiB")


def _elements(x: Tensor, storage: Storage) -> Array:
    count, width = storage.stop - storage.start, storage.array_dtype.itemsize
    if not count:
        return np.empty(0, storage.array_dtype)
    stretch = native.as_strided(native.unwatched(x), [count], [1], storage.start * width)
    if storage.device.startswith("gpu"):
        # This raises while a CUDA graph is captured, which stock's copy to the host would spoil.
        native.nonzero(native.getitem(stretch, slice(1)))
    # A copy first, since numpy() of a view would copy all of its storage.
    elements: Array = native.broadcast_read(stretch, [count]).numpy()
    return elements
