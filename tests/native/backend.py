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


# By their numbers in ErrorKind, those that arise without Paddle.
_ERRORS = dict(enumerate([TypeError, ValueError, IndexError, MemoryError, RuntimeError]))
_ERRORS |= {6: NoMachineCodeError, 11: IndexError}
_MAX_RESULTS = 513  # distribute_fpn_proposals on 256 levels
_Dims = ctypes.c_int64 * 9


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", _Dims),
        ("strides", _Dims),
        ("is_on_host", ctypes.c_bool),
    )

    @classmethod
    def describe(cls, address, dtype, shape, strides):
        return cls(address, DTYPES.index(dtype), len(shape), _Dims(*shape), _Dims(*strides))


class OnHost(np.ndarray):
    """An array that the op uploads itself. It must be dense, but for broadcast axes."""


class Given:
    """An optional argument that is given. One that is not is None."""

    def __init__(self, value):
        self.value = value


def _words(value):
    if value is None or isinstance(value, Given):
        return [0] if value is None else [1, *_words(value.value)]
    if isinstance(value, str):
        return [len(value), *value.encode()]
    if isinstance(value, (list, tuple, range)):
        return [len(value), *value]
    if isinstance(value, float):
        return struct.unpack("q", struct.pack("d", value))
    return [int(value)]


def _optional(value):
    return None if value is None else Given(value)


def _optional_tensors(*tensors):
    return [x for x in tensors if x is not None], [x is not None for x in tensors]


def _pair(size):
    return [size, size] if isinstance(size, int) else size


def _on_one_map(op, size, scale=1.0, ratio=-1, aligned=True):
    return _pair(size), float(scale), *([ratio, aligned] if op == "roi_align" else [])


def _on_levels(
    size,
    strides,
    min_level=2,
    refer_level=4,
    refer_scale=224.0,
    pixel_offset=False,
    sampling_ratio=-1,
    aligned=True,
):
    assignment = min_level, refer_level, refer_scale, pixel_offset
    return _pair(size), strides, *assignment, sampling_ratio, aligned


class NativeBackend:
    """The ops with the public API's signatures. A tensor is a NumPy array, or a device's Array."""

    has_every_order = True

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
        if isinstance(array, OnHost):
            described = Array.describe(array.ctypes.data, array.dtype.name, array.shape, strides)
            described.is_on_host = True
            return described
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

    def prepare(self, op, tensors, *arguments):
        """A function that runs the op and returns its results, which stay on the device."""
        arrays = [x if isinstance(x, Array) else self.upload(x) for x in tensors]
        words = [word for argument in arguments for word in _words(argument)]
        results, message = (Array * _MAX_RESULTS)(), ctypes.create_string_buffer(1000)
        call = op.encode(), (Array * len(arrays))(*arrays), (ctypes.c_int64 * len(words))(*words)

        def launch():
            count = self.library.safeops_run(*call, results, message, len(message))
            if count < 0:
                raise _ERRORS[-1 - count](f"{op.partition('.')[0]}: {message.value.decode()}")
            return results[:count]

        return launch

    def run(self, op, tensors, *arguments):
        try:
            results = tuple(map(self.download, self.prepare(op, tensors, *arguments)()))
        finally:
            self.release_inputs()
        return results[0] if len(results) == 1 else results

    def release_inputs(self):
        while self._inputs:
            self.library.safeops_release(self._inputs.pop())

    def __getattr__(self, op):
        return lambda x, *arguments: self.run(op, [x], *arguments)

    def reduce_read(self, x, axis, op, keepdim):
        return self.run("reduce_read", [x], _optional(axis), op, keepdim)

    def _from_level(self, op, *tensors, **options):
        return self.run(op, tensors, *(PROPOSAL_DEFAULTS | options).values())

    generate_proposals = functools.partialmethod(_from_level, "generate_proposals")
    generate_proposals_static = functools.partialmethod(_from_level, "generate_proposals_static")

    def _from_levels(self, op, scores, deltas, sizes, anchors, variances=None, **options):
        options = PROPOSAL_DEFAULTS | {"topk_after_collect": False} | options
        tensors = [*scores, *deltas, sizes, *anchors, *(variances or [])]
        lengths = *map(len, (scores, deltas, anchors)), variances and Given(len(variances))
        return self.run(op, tensors, *lengths, *options.values())

    generate_fpn_proposals = functools.partialmethod(_from_levels, "generate_fpn_proposals")
    generate_fpn_proposals_static = functools.partialmethod(
        _from_levels, "generate_fpn_proposals_static"
    )

    def distribute_fpn_proposals(
        self, rois, lowest, highest, level, scale, pixel_offset=False, rois_num=None
    ):
        options = lowest, highest, level, float(scale), pixel_offset
        tensors, flags = _optional_tensors(rois_num)
        positions, *parts = self.run("distribute_fpn_proposals", [rois, *tensors], *flags, *options)
        levels = highest - lowest + 1
        return parts[:levels], positions, parts[levels:] or None

    def collect_fpn_proposals(self, rois, scores, counts, top_n):
        lengths = map(len, (rois, scores, counts))
        return self.run("collect_fpn_proposals", [*rois, *scores, *counts], *lengths, top_n)

    def nms(self, boxes, threshold, scores=None, category_idxs=None, categories=None, top_k=None):
        limit = 2**63 - 1 if top_k is None else top_k
        return self._suppress("nms", boxes, limit, threshold, scores, category_idxs, categories)

    def _suppress(
        self, op, boxes, limit, threshold=0.3, scores=None, category_idxs=None, categories=None
    ):
        tensors, flags = _optional_tensors(scores, category_idxs)
        options = float(threshold), limit, _optional(categories)
        return self.run(op, [boxes, *tensors], *flags, *options)

    nms_static = functools.partialmethod(_suppress, "nms_static")

    def _detect(
        self,
        op,
        bboxes,
        scores,
        least,
        top_k,
        keep,
        nms_threshold=0.3,
        normalized=True,
        nms_eta=1.0,
        background_label=-1,
        return_index=True,
        rois_num=None,
    ):
        tensors, flags = _optional_tensors(rois_num)
        options = least, top_k, keep, nms_threshold, normalized, nms_eta, background_label
        detections, indices, counts = self.run(op, [bboxes, scores, *tensors], *flags, *options)
        return detections, counts, indices

    multiclass_nms = functools.partialmethod(_detect, "multiclass_nms")
    multiclass_nms_static = functools.partialmethod(_detect, "multiclass_nms_static")

    def _cut(self, op, x, boxes, counts, *options):
        return self.run(op, [x, boxes, counts], *_on_one_map(op, *options))

    roi_align = functools.partialmethod(_cut, "roi_align")
    roi_pool = functools.partialmethod(_cut, "roi_pool")

    def fpn_roi_align(self, features, boxes, counts, *arguments, **options):
        words = len(features), *_on_levels(*arguments, **options)
        return self.run("fpn_roi_align", [*features, boxes, counts], *words)

    def level_gradients(self, grad, features, boxes, counts, *arguments, **options):
        words = _on_levels(*arguments, **options)
        return [
            self.run("fpn_roi_align.features.gradient", [grad, x, boxes, counts], level, *words)
            for level, x in enumerate(features)
        ]

    def gradient(self, op, x, grad, *arguments):
        return self._derivative(op, "gradient", x, grad, *arguments)

    def tangent(self, op, x, change, *arguments):
        if op in ("reduce_read", "roi_pool"):
            return self._derivative(op, "tangent", x, change, *arguments)
        return getattr(self, op)(change, *arguments)

    def _derivative(self, op, kind, x, incoming, first=None, *rest):
        if op in ("roi_align", "roi_pool"):
            tensors = [incoming, x, first, rest[0]]
            return self.run(f"{op}.x.{kind}", tensors, *_on_one_map(op, *rest[1:]))
        arguments = _optional(first) if op == "reduce_read" else first, *rest
        return self.run(f"{op}.x.{kind}", [incoming, x], *arguments)


@functools.cache
def open_backend(name):
    return NativeBackend(library(name), BUILDS[name].variants)
