"""Ops whose "stock" is faulty on purpose, as further rows of the patch.

The worker imports this module too, since it owns them.
"""

import contextlib
import ctypes
import os
import sys
import types
from unittest import mock

import numpy as np
import paddle

import paddle_safeops as so
from paddle_safeops._native.library import native
from paddle_safeops._patch import families, report

ROWS = []


def row(ours, **columns):
    """Makes the decorated function pass for one of Paddle's, with `ours` in its place."""

    def add(stock):
        scope = globals() | {"__name__": "paddle.stand_ins"}
        name = stock.__name__
        ROWS.append(families.Op(sys.modules[__name__], name, ours, name.endswith("_"), **columns))
        return types.FunctionType(stock.__code__, scope, None, stock.__defaults__)

    return add


@row(lambda x: x + 1)
def spins(x):
    while True:
        pass


@row(lambda x: x + 1)
def aborts(x):
    os.abort()


def _scribble(x, at):
    """A stray write. The host cannot reach a GPU's memory, so there a kernel makes it."""
    if x.place.is_gpu_place():
        so.fill_(so.as_strided(x, [1], [1], native.placement(x)[1] + 4 * at), 17.0)
    else:
        ctypes.memset(x.data_ptr() + 4 * at, 0x11, 4)


@row(lambda x, at: x + 1)
def scribbles(x, at):
    _scribble(x, at)
    return x + 1


@row(lambda x, at: x)
def scribbles_(x, at):
    _scribble(x, at)
    return x


@row(lambda x, count: [x[i::count] for i in range(count)])
def deal(x, count):
    return [x[i::count] * (2 if i == 2 else 1) for i in range(count)]


@row(lambda x, nested, scale=1: x + nested[0][0] + scale * paddle.to_tensor(nested[1]))
def nests(x, nested, scale=1):
    return x + nested[0][0] + paddle.to_tensor(nested[1])


@row(lambda x: so.setitem(x, ..., so.contiguous(x) * 2))
def double_(x):
    if x.place.is_cuda_pinned_place():  # where stock cannot copy a view
        return (so.contiguous(x) * 2)._share_underline_tensor_to(x)
    return x.contiguous().scale_(2)  # which cuts a view off from its base


@row(lambda x, error: x * 1)
def scatter_nd_add(x, error):
    """Named as an op that sums."""
    return x * (1 + error)


@row(lambda x, error: x * 1)
def moves(x, error):
    return x * (1 + error)


@row(lambda x: x * 1)
def aborts_later(x):
    y = x * 1
    y.register_hook(lambda _: os.abort())
    return y


@row(lambda x: x + 1)
def minds_the_offset(x):
    """Right on any tensor that starts its storage."""
    return x + 1 + native.placement(x)[1]


@row(lambda x, value, axis: x * 1)
def minds_large_values(x, value, axis):
    return x.clip(max=500)


@row(lambda x: x * 1)
def quotes_large_values(x):
    if x.max() > 500:
        raise ValueError(f"float32 cannot be {float(x.max())}")
    return x * 1


@row(lambda x: x, declines=lambda x: "a whim")
def declined(x):
    return np.float32(3)


@row(lambda x, option: x)
def takes_anything(x, option):
    return x


def install():
    families.FAMILIES["slices"] += ROWS


@contextlib.contextmanager
def installed():
    with mock.patch.dict(report.counts):
        install()
        try:
            yield
        finally:
            del families.FAMILIES["slices"][-len(ROWS) :]


if "paddle_safeops._audit.checking.worker" in sys.modules:
    install()
