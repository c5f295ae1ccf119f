"""Runs any public op through the C interface, with the arguments of its record."""

import itertools

import numpy as np

from native import gathers
from support.index_backends import NativeIndexing, spelled

#: From one of these on, NativeBackend takes an op's arguments by name.
_KEYWORDS = {"fpn_roi_align": "min_level", "generate": "pre_nms_top_n"}


def run(backend, op, given):
    arguments = list(given.values())
    if op in gathers.CALLS:
        return gathers.call(backend, op, *arguments)
    if op in ("getitem", "setitem", "masked_select"):
        return getattr(NativeIndexing(backend), op)(*arguments)
    if op.endswith("_") or op == "set_value":
        target = backend.upload(arguments[0])
        try:
            for name, *operands in _writes(op, target, *arguments[1:]):
                backend.prepare(name, *operands)()
            return backend.contiguous(target)
        finally:
            backend.release_inputs()
    first = next((name for stem, name in _KEYWORDS.items() if op.startswith(stem)), None)
    leading = list(itertools.takewhile(lambda name: name != first, given))
    options = {name: given[name] for name in given.keys() - {*leading, "return_rois_num"}}
    if "refer_scale" in options:
        options["refer_scale"] = float(options["refer_scale"])
    return getattr(backend, op)(*map(given.get, leading), **options)


def _writes(op, target, *others):
    """The ops with which Python does this write, each with its operands."""
    if op[:-1] in gathers.CALLS:
        return [(op, *gathers.CALLS[op[:-1]](target, *others))]
    value, *bias = map(np.asarray, others or [0])
    if op == "scale_":
        return [("update", [target, value], "multiply"), ("update", [target, *bias], "add")]
    if op in ("add_", "subtract_", "multiply_", "divide_"):
        return [("update", [target, value], op[:-1])]
    tensors, words = spelled([target, value], ...)
    return [("setitem", tensors, *words)]
