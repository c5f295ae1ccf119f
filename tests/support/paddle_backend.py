"""Runs the shared cases through the public API."""

import contextlib
import ctypes
from unittest import mock

import numpy as np
import paddle
import pytest

import paddle_safeops
from paddle_safeops._calls import graph
from support.arrays import DTYPES, INTEGERS, placed, storage

ROUTES = ["eager", "registered"]
PLACES = ["cpu", "gpu"] if paddle.device.cuda.device_count() else ["cpu"]
# Dtypes that paddle.to_tensor cannot make, though some versions have them.
_VIEWED_DTYPES = {"uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"}


def through(route):
    """Inside, calls in eager mode take this route."""
    if route == "eager":
        return contextlib.nullcontext()
    return mock.patch.object(graph, "is_eager", return_value=False)


def _dense_tensor(array):
    name = array.dtype.name
    if name == "bfloat16":
        return paddle.to_tensor(array.view(np.uint16))
    if name not in _VIEWED_DTYPES:
        return paddle.to_tensor(array)
    if name == "uint16" or not hasattr(paddle, name):  # asked for uint16, Paddle makes bfloat16
        pytest.skip(f"this Paddle has no {name}")
    return paddle.to_tensor(array.view(f"i{array.itemsize}")).view(getattr(paddle, name))


def to_tensor(array):
    """A tensor with the array's strides, and its address modulo 16."""
    if array.size == 0:
        return _dense_tensor(np.zeros(array.shape, array.dtype))
    if array.dtype == np.complex128 and array.ctypes.data % 16 and not graph.is_eager():
        # Paddle copies a view before a registered op sees it, and crashes on this alignment.
        array = placed(array, shift=array.ctypes.data % 16)
    span, first = storage(array)
    shift = span.ctypes.data % 16
    padded = np.zeros(-(-(shift + len(span)) // 16) * 16, np.uint8)
    padded[shift : shift + len(span)] = span
    strides = [step // array.itemsize for step in array.strides]
    if array.dtype.name in INTEGERS and array.dtype.name in _VIEWED_DTYPES:
        return _dense_tensor(array.copy())  # stock as_strided lacks these dtypes
    base = _dense_tensor(padded.view(array.dtype))
    return paddle.as_strided(base, array.shape, strides, shift + first)


def to_array(tensor):
    name = str(tensor.dtype).rpartition(".")[2].lower()
    if name not in _VIEWED_DTYPES and name != "bfloat16":
        return tensor.numpy()
    if 0 in tensor.shape:
        return np.zeros(tensor.shape, name)
    if name == "bfloat16":
        return tensor.numpy().view(name)
    dense = paddle_safeops.contiguous(tensor).cpu()
    data = ctypes.string_at(dense.data_ptr(), int(np.prod(dense.shape)) * np.dtype(name).itemsize)
    return np.frombuffer(data, name).reshape(dense.shape)


def to_arrays(results):
    if isinstance(results, (list, tuple)):
        return type(results)(map(to_arrays, results))
    return None if results is None else to_array(results)


def to_tensors(value):
    if isinstance(value, (list, tuple)):
        return type(value)(map(to_tensors, value))
    return to_tensor(value) if isinstance(value, np.ndarray) else value


class PaddleBackend:
    """Each op of paddle_safeops as a method that takes and returns NumPy arrays."""

    emulated = False
    #: Those that every Paddle can make a tensor of.
    dtypes = tuple(dtype for dtype in DTYPES if dtype not in _VIEWED_DTYPES)

    @property
    def has_every_order(self):
        return graph.is_eager()

    def __getattr__(self, op):
        def run(*arguments, **options):
            if op == "generate_proposals":
                options["return_rois_num"] = True
            options = {name: to_tensors(value) for name, value in options.items()}
            return to_arrays(getattr(paddle_safeops, op)(*to_tensors(arguments), **options))

        return run

    def gradient(self, op, x, grad, *arguments):
        x, result = self._traced(op, x, arguments)
        return to_array(paddle.grad(result, x, to_tensor(grad))[0])

    def level_gradients(self, grad, features, *arguments, **options):
        levels = to_tensors(features)
        for level in levels:
            level.stop_gradient = False
        bins = paddle_safeops.fpn_roi_align(levels, *to_tensors(arguments), **options)
        return to_arrays(paddle.grad(bins, levels, to_tensor(grad)))

    def tangent(self, op, x, change, *arguments):
        """The second-order pass: the gradient of the gradient, by the incoming gradient."""
        x, result = self._traced(op, x, arguments)
        grad = to_tensor(np.ones(result.shape, change.dtype))
        grad.stop_gradient = False
        (x_grad,) = paddle.grad(result, x, grad, create_graph=True)
        return to_array(paddle.grad(x_grad, grad, to_tensor(change))[0])

    def _traced(self, op, x, arguments):
        x = to_tensor(x)
        x.stop_gradient = False
        return x, getattr(paddle_safeops, op)(x, *to_tensors(arguments))
