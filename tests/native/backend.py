"""Runs the shared cases through the C interface of interface.h."""

import ctypes
import functools
import struct

import numpy as np

from native.build import BUILDS, library
from support.arrays import DTYPES, storage
from support.reference import PROPOSAL_DEFAULTS


class NoMachineCodeError(RuntimeError):
    pass


# As in ErrorKind, up to the last that arises without Paddle.
_ERRORS = [TypeError, ValueError, IndexError, MemoryError, RuntimeError, None, NoMachineCodeError]
_MAX_RESULTS = 513  # distribute_fpn_proposals on 256 levels
_Dims = ctypes.c_int64 * 9


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", _Dims),
        ("strides", _Dims),
    )

    @classmethod
    def describe(cls, address, dtype, shape, strides):
        return cls(address, DTYPES.index(dtype), len(shape), _Dims(*shape), _Dims(*strides))


def _words(value):
    if isinstance(value, str):
        return [len(value), *value.encode()]
    if isinstance(value, (list, tuple, range)):
        return [len(value), *value]
    if isinstance(value, float):
        return struct.unpack("q", struct.pack("d", value))
    return [int(value)]


class NativeBackend:
    """The ops with the public API's signatures. A tensor is a NumPy array, or a device's Array."""

    def __init__(self, path, variants):
        self.variants = variants
        self.library = ctypes.CDLL(str(path))
        self.emulated = hasattr(self.library, "safeops_counters")
        pointer, size = ctypes.c_void_p, ctypes.c_int64
        self.library.safeops_allocate.argtypes = [size]
        self.library.safeops_allocate.restype = pointer
        self.library.safeops_release.argtypes = [pointer]
        self.library.safeops_transfer.argtypes = [pointer, pointer, size]
        self._inputs = []

    def select(self, variant):
        self.library.safeops_select(variant.encode())

    def allocate(self, size):
        """Device memory that lasts until the end of the next op."""
        address = self.library.safeops_allocate(size)
        assert address or size == 0, f"no room for {size} bytes"
        self._inputs.append(address)
        return address

    def write(self, address, dense):
        self.library.safeops_transfer(address, dense.ctypes.data, dense.nbytes)

    def upload(self, array):
        """The view at the same address modulo 16, in a buffer that ends where it does."""
        strides = [step // array.itemsize for step in array.strides]
        if array.size == 0:
            return Array.describe(None, array.dtype.name, array.shape, strides)
        span, first = storage(array)
        shift = span.ctypes.data % 16
        address = self.allocate(shift + len(span)) + shift
        self.write(address, span)
        return Array.describe(address + first, array.dtype.name, array.shape, strides)

    def download(self, result):
        array = np.empty(result.shape[: result.rank], DTYPES[result.dtype])
        if array.size:
            self.library.safeops_transfer(array.ctypes.data, result.data, array.nbytes)
        self.library.safeops_release(result.data)
        return array

    def prepare(self, op, tensors, *arguments, name=None):
        """A function that runs the op and returns its results, which stay on the device."""
        arrays = [x if isinstance(x, Array) else self.upload(x) for x in tensors]
        words = [word for argument in arguments for word in _words(argument)]
        results, message = (Array * _MAX_RESULTS)(), ctypes.create_string_buffer(1000)
        call = op.encode(), (Array * len(arrays))(*arrays), (ctypes.c_int64 * len(words))(*words)

        def launch():
            count = self.library.safeops_run(*call, results, message, len(message))
            if count < 0:
                raise _ERRORS[-1 - count](f"{name or op}: {message.value.decode()}")
            return results[:count]

        return launch

    def run(self, op, tensors, *arguments, name=None):
        try:
            results = tuple(map(self.download, self.prepare(op, tensors, *arguments, name=name)()))
        finally:
            self.release_inputs()
        return results[0] if len(results) == 1 else results

    def release_inputs(self):
        while self._inputs:
            self.library.safeops_release(self._inputs.pop())

    def __getattr__(self, op):
        return lambda x, *arguments: self.run(op, [x], *arguments)

    def slice(self, x, axes, starts, ends):
        return self.run("strided_slice", [x], axes, starts, ends, [1] * len(axes), name="slice")

    def reduce_read(self, x, axis, op, keepdim):
        return self.run("reduce_read", [x], range(x.ndim) if axis is None else axis, op, keepdim)

    def _from_level(self, op, *tensors, **options):
        return self.run(op, tensors, *(PROPOSAL_DEFAULTS | options).values())

    generate_proposals = functools.partialmethod(_from_level, "generate_proposals")
    generate_proposals_static = functools.partialmethod(_from_level, "generate_proposals_static")

    def run_on_lists(self, op, lists, *arguments):
        """Each entry of `lists` is a list of tensors, one tensor or None."""
        lists = [[] if x is None else x if isinstance(x, (list, tuple)) else [x] for x in lists]
        return self.run(op, [x for entry in lists for x in entry], *map(len, lists), *arguments)

    def _from_pyramid(self, op, scores, deltas, sizes, anchors, variances=None, **options):
        options = PROPOSAL_DEFAULTS | {"topk_after_collect": False} | options
        lists = scores, deltas, sizes, anchors, variances
        return self.run_on_lists(op, lists, *options.values())

    generate_fpn_proposals = functools.partialmethod(_from_pyramid, "generate_fpn_proposals")
    generate_fpn_proposals_static = functools.partialmethod(
        _from_pyramid, "generate_fpn_proposals_static"
    )

    def distribute_fpn_proposals(
        self, rois, lowest, highest, level, scale, pixel_offset=False, rois_num=None
    ):
        options = lowest, highest, level, float(scale), pixel_offset
        positions, *parts = self.run_on_lists(
            "distribute_fpn_proposals", [rois, rois_num], *options
        )
        levels = highest - lowest + 1
        return parts[:levels], positions, parts[levels:] or None

    def collect_fpn_proposals(self, rois, scores, counts, top_n):
        return self.run_on_lists("collect_fpn_proposals", [rois, scores, counts], top_n)

    def nms(self, boxes, threshold, scores=None, category_idxs=None, categories=None, top_k=None):
        limit = 2**63 - 1 if top_k is None else top_k
        return self._suppress("nms", boxes, limit, threshold, scores, category_idxs, categories)

    def _suppress(
        self, op, boxes, limit, threshold=0.3, scores=None, category_idxs=None, categories=None
    ):
        options = float(threshold), limit, categories is not None, categories or []
        return self.run_on_lists(op, [boxes, scores, category_idxs], *options)

    nms_static = functools.partialmethod(_suppress, "nms_static")

    def gradient(self, op, x, grad, *arguments):
        if op == "slice":
            op, arguments = "strided_slice", (*arguments, [1] * len(arguments[0]))
        return self.run(f"{op}_grad", [x, grad], *arguments)

    def tangent(self, op, x, change, *arguments):
        if op == "reduce_read":
            return self.run("reduce_read_tangent", [x, change], *arguments)
        return getattr(self, op)(change, *arguments)


@functools.cache
def open_backend(name):
    return NativeBackend(library(name), BUILDS[name].variants)
