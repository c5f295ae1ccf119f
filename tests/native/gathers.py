"""The gathers, scatters and rearrangements of the C interface, under Paddle's signatures."""

from support.index_backends import spelled

#: Each gives the tensors and the other arguments. The first tensors have the gradients.
CALLS = {
    "gather": lambda x, index, axis=0: ([x, index], axis),
    "index_select": lambda x, index, axis=0: ([x, index], axis),
    "gather_nd": lambda *tensors: (tensors,),
    "index_sample": lambda *tensors: (tensors,),
    "take": lambda x, index, mode="raise": ([x, index], mode),
    "take_along_axis": lambda x, index, axis, broadcast=True: ([x, index], axis, broadcast),
    "scatter": lambda x, index, value, overwrite=True: (
        [x, value, index],
        "assign" if overwrite else "add",
        False,
    ),
    "scatter_nd_add": lambda x, index, value: ([x, value, index],),
    "index_put": lambda x, indices, value, accumulate=False: _put(x, value, indices, accumulate),
    "index_add": lambda x, index, axis, value: ([x, value, index], axis),
    "index_fill": lambda x, index, axis, value: ([x, value, index], axis),
    "put_along_axis": lambda x, index, value, axis, reduce="assign", own=True, broadcast=True: (
        [x, value, index],
        *(axis, broadcast, reduce, own),
    ),
    "masked_fill": lambda x, mask, value: ([x, value, mask],),
    "masked_scatter": lambda x, mask, value: ([x, value, mask],),
    "unfold": lambda x, *integers: ([x], integers),
    "diagonal": lambda x, *integers: ([x], integers),
    "flip": lambda x, axes: ([x], axes),
    "roll": lambda x, shifts, axes: ([x], shifts, axes or []),
}


def _put(x, value, indices, accumulate):
    tensors, words = spelled([x, value], tuple(indices))
    return tensors, *words, "add" if accumulate else "assign"


def call(backend, op, *arguments):
    return backend.run(op, *CALLS[op](*arguments))


def derivative(backend, op, by, kind, incoming, *arguments):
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
