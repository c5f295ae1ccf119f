"""The gathers, scatters and rearrangements of the C interface, under Paddle's signatures."""

import functools
import inspect

import numpy as np

from native.backend import Array
from records import ROWS
from records.record import RECORDS
from support.index_backends import spelled

_TENSORS = (np.ndarray, np.bool_, Array)
_INDEX_NAMES = ("index", "indices", "mask")


def _operands(op, *arguments):
    """The tensors, those with a gradient first, and then the other arguments."""
    call = inspect.signature(RECORDS[op].reference).bind(*arguments)
    call.apply_defaults()
    given = call.arguments
    if op == "index_put":
        tensors, words = spelled([given["x"], _array(given["value"])], tuple(given["indices"]))
        return tensors, *words, "add" if given["accumulate"] else "assign"
    if op == "scatter":
        given["overwrite"] = "assign" if given["overwrite"] else "add"
    if op == "roll":
        given["axis"] = given["axis"] or []
    if "value" in given:
        given["value"] = _array(given["value"])
    names = [name for name, value in given.items() if isinstance(value, _TENSORS)]
    tensors = [given.pop(name) for name in sorted(names, key=_INDEX_NAMES.__contains__)]
    return tensors, *given.values()


def _array(value):
    return np.array(value) if isinstance(value, float) else value


#: For each op, the function that gives its operands.
CALLS = {row.op: functools.partial(_operands, row.op) for row in ROWS}


def _as_index_put(op, x, value, *where):
    """The arguments of the op with which Python writes slice_scatter and select_scatter."""
    index = [slice(None)] * x.ndim
    if op == "select_scatter":
        index[where[0]] = where[1]
    else:
        for axis, *bounds in zip(*where):
            index[axis] = slice(*bounds)
    return x, index, value


def _sections(x, sections, axis=0):
    """The arguments of the slices with which Python writes split."""
    lengths = [part.shape[axis] for part in RECORDS["split"].reference(x, sections, axis)]
    return [([axis], [end - n], [end]) for n, end in zip(lengths, np.cumsum(lengths).tolist())]


def call(backend, op, *arguments):
    if op == "split":
        return [backend.slice(arguments[0], *bounds) for bounds in _sections(*arguments)]
    if op in ("slice_scatter", "select_scatter"):
        op, arguments = "index_put", _as_index_put(op, *arguments)
    return backend.run(op, *CALLS[op](*arguments))


def derivative(backend, op, by, kind, incoming, *arguments):
    """That of split takes the sections' gradients joined."""
    if op == "split":
        parts = RECORDS[op].reference(*arguments)
        grads = np.split(incoming, np.cumsum([part.size for part in parts])[:-1])
        return sum(
            backend.gradient("slice", arguments[0], grad.reshape(part.shape), *bounds)
            for part, grad, bounds in zip(parts, grads, _sections(*arguments))
        )
    if op in ("slice_scatter", "select_scatter"):
        op, arguments = "index_put", _as_index_put(op, *arguments)
    tensors, *others = CALLS[op](*arguments)
    if op in ("flip", "roll"):  # whose gradients do not look at x
        tensors = []
    return backend.run(f"{op}.{by}.{kind}", [incoming, *tensors], *others)


def run(ops, op, *arguments):
    if not is_native(ops):
        return getattr(ops, op)(*arguments)
    return call(ops, op, *arguments)


def is_native(ops):
    return type(ops).__name__ == "NativeBackend"
