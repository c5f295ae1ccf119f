"""Views and empty tensors that leave Paddle, where stock takes the storage for the tensor."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import paddle
from paddle import Tensor
from paddle.io.dataloader import worker

from ..._native.library import native
from ..._tensors import dtype_name
from ..._versions import paddle_is_before
from ..graphs import replacing

_core = paddle.base.core
#: What `get_tensor` gives, and a DataLoader's workers send.
_Storage = getattr(_core, "DenseTensor", None) or _core.LoDTensor
_Function = Callable[..., Any]


def install(undo: ExitStack) -> None:
    replacing.wrap(_core.PaddleInferPredictor, "run", _on_dense, undo)
    replacing.wrap(_core.PaddleInferTensor, "share_external_data", _sharing, undo)
    if paddle_is_before(3, 0):  # whose capsule claims row-major strides
        replacing.wrap(_Storage, "_to_dlpack", _on_dense, undo)
    replacing.wrap(worker, "_flatten_batch", _flattened_to_arrays, undo)
    # Paddle registers its own reducers only when a DataLoader starts. This one comes before them.
    earlier = getattr(ForkingPickler, "reducer_override", lambda _, x: NotImplemented)

    def reducer_override(pickler: Any, x: Any) -> Any:
        return _reduced(x) or earlier(pickler, x)

    replacing.put(ForkingPickler, "reducer_override", reducer_override, undo)


def _as_tensor(x: Any) -> Tensor:
    if isinstance(x, Tensor):
        return x
    tensor = Tensor()
    tensor.get_tensor()._share_data_with(x)
    return tensor


def _storage_of(x: Tensor) -> Any:
    """What ``get_tensor`` gives lives only as long as its tensor."""
    storage = _Storage()
    storage._share_data_with(x.get_tensor())
    return storage


def _dense(x: Any) -> Any:
    """A copy of each view in ``x`` that does not start its storage in row-major order."""
    if isinstance(x, list):
        return list(map(_dense, x))
    if not (isinstance(x, (Tensor, _Storage)) and x._is_initialized()):
        return x
    tensor = _as_tensor(x)
    if native.obstacle_to(tensor) or (
        native.is_contiguous(tensor) and not native.placement(tensor)[1]
    ):
        return x
    copy = native.empty_like(tensor, int(np.prod(tensor.shape)))
    copy.get_tensor()._set_dims(tensor.shape)
    native.setitem(copy, ..., tensor.detach())
    return copy if x is tensor else _storage_of(copy)


def _on_dense(stock: _Function, *arguments: Any, **options: Any) -> Any:
    return stock(*map(_dense, arguments), **{name: _dense(x) for name, x in options.items()})


def _sharing(stock: _Function, handle: Any, data: Any) -> Any:
    """A Predictor reads the memory when it runs, so a copy would miss the writes until then."""
    if isinstance(data, (Tensor, _Storage)) and data._is_initialized():
        tensor = _as_tensor(data)
        if not (native.obstacle_to(tensor) or native.is_contiguous(tensor)):
            raise ValueError(
                "share_external_data: a Predictor cannot share a view with strides "
                f"{tensor.strides}. Pass data.clone(), and keep that until the run has ended"
            )
    return stock(handle, data)


def _flattened_to_arrays(stock: _Function, batch: Any) -> Any:
    """A worker sends a tensor's storage from another thread, and may have freed it by then."""
    fields, structure = stock(batch)
    is_plain = (isinstance(x, Tensor) and x.is_dense() and x._is_initialized() for x in fields)
    return [x.numpy() if plain else x for x, plain in zip(fields, is_plain)], structure


def _reduced(x: Any) -> Any:
    if type(x) is Tensor and x.is_dense() and 0 in x.shape:
        return _empty, (x.shape, dtype_name(x), x.stop_gradient)
    if not isinstance(x, _Storage):
        return None
    if 0 in x.shape():
        return _empty_storage, (x.shape(), dtype_name(_as_tensor(x)))
    copy = _dense(x)
    return None if copy is x else (_same, (copy,))


def _empty(shape: list[int], dtype: str, stop_gradient: bool = True) -> Tensor:
    return paddle.to_tensor(np.zeros(shape), dtype, paddle.CPUPlace(), stop_gradient)


def _empty_storage(shape: list[int], dtype: str) -> Any:
    """With an element behind it, since a DataLoader refuses a tensor without storage."""
    storage = _storage_of(_empty([1], dtype))
    storage._set_dims(shape)
    return storage


def _same(x: Any) -> Any:
    return x
