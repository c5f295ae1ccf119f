"""A call as plain data, and the verdict on it: what the audited process and its worker exchange."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]

WRONG_VALUE, WRONG_SHAPE, WRONG_GRADIENT = "wrong value", "wrong shape", "wrong gradient"
CRASH, HANG, OUT_OF_BOUNDS = "crash", "hang", "out of bounds"
NO_ERROR, REFUSAL = "missing error", "refusal"


#: The steps of a check. The worker names each as it begins, so that a crash can be attributed.
OURS, STOCK, STOCK_BACKWARD = "ours", "stock", "stock backward"


class Unchecked(Exception):
    """The call cannot be compared. The text is the reason for the report."""


@dataclass
class Storage:
    """The stretch of a buffer that a call's tensors reach, in elements."""

    dtype: str
    device: str
    start: int
    stop: int
    #: None if it is too large to copy, in which case the worker makes up values.
    elements: Array | None = None

    @property
    def array_dtype(self) -> np.dtype[Any]:
        return np.dtype("uint16" if self.dtype == "bfloat16" else self.dtype)


@dataclass(eq=False)
class View:
    """A tensor. Strides and offset count elements."""

    storage: Storage
    shape: list[int]
    strides: list[int]
    offset: int
    needs_gradient: bool
    is_leaf: bool

    @property
    def is_dense(self) -> bool:
        expected = 1
        for size, stride in zip(self.shape[::-1], self.strides[::-1]):
            if size != 1 and stride != expected:
                return 0 in self.shape
            expected *= size
        return True

    def over(self, elements: Array) -> Array:
        """This view of an array that stands for the storage's stretch."""
        if 0 in self.shape:
            return np.empty(self.shape, elements.dtype)
        offset = (self.offset - self.storage.start) * elements.itemsize
        strides = [stride * elements.itemsize for stride in self.strides]
        return np.ndarray(self.shape, elements.dtype, elements, offset, strides)


@dataclass
class DType:
    """One of Paddle's, which do not pickle on every version."""

    name: str


@dataclass
class Call:
    op: str
    #: Where Paddle keeps the function: "Tensor" or a module's name, and the name in there.
    owner: str
    attribute: str
    #: Whether it writes its first argument.
    writes: bool
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    #: For a write such as ``y[0][1] = v``, the first argument is y and these lead to the view.
    subscripts: list[Any]
    views: list[View]
    #: The process's settings that change what stock does.
    device: str
    default_dtype: str
    flags: dict[str, Any]
    is_under_amp: bool = False
    #: Whether the patch reaches it only in the kernel table. Then ``op`` is a kernel's name.
    is_kernel: bool = False
    #: The class of the exception that our op raised, if it did.
    raised: str | None = None
    gives_list: bool = False

    @property
    def storages(self) -> list[Storage]:
        return list({id(view.storage): view.storage for view in self.views}.values())

    def names(self) -> dict[int, tuple[str, Any]]:
        """By id, each tensor and array with its name in reports: x, x1, x2 and so on."""
        leaves: list[Any] = []
        map_leaves(leaves.append, [self.arguments, self.options, self.subscripts])
        inputs = {id(leaf): leaf for leaf in leaves if isinstance(leaf, (View, np.ndarray))}
        return {key: (f"x{n or ''}", leaf) for n, (key, leaf) in enumerate(inputs.items())}

    @property
    def is_made_up(self) -> bool:
        return any(storage.elements is None for storage in self.storages)


class Verdict(NamedTuple):
    #: One of the kinds above, or None if stock was right.
    kind: str | None = None
    detail: str = ""
    first_difference: dict[str, Any] | None = None
    #: Whether the fault shows only in a backward pass.
    in_backward: bool = False
    #: Why nothing was compared, or why the gradient was not.
    unchecked: str | None = None
    unchecked_gradient: str | None = None
    #: The detail without the values in it, if it has any.
    redacted_detail: str | None = None

    @classmethod
    def quoting(cls, kind: str, words: str, message: str) -> Verdict:
        """An error's message may hold values of the inputs."""
        redacted = f"{words} {without_numbers(message)}"
        return cls(kind, f"{words} {message}", redacted_detail=redacted)

    def redacted(self) -> Verdict:
        """With positions and counts alone."""
        first = self.first_difference and self.first_difference | {"stock": None, "right": None}
        return self._replace(detail=self.redacted_detail or self.detail, first_difference=first)


def op_of(kernel: str) -> str:
    """The op that a kernel is a form of, as for multiclass_nms3 and split_with_num."""
    return re.sub(r"\d$|_with_[a-z]+$", "", kernel)


def without_numbers(message: str) -> str:
    """Digits in a name, such as int64, stay."""
    return re.sub(r"-?(?<!\w)\d(?:\w|[.+-]\d)*", "?", message)


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Goes through the containers that arguments come in."""
    if isinstance(value, (list, tuple)):
        entries = [map_leaves(change, entry) for entry in value]
        return entries if isinstance(value, list) else tuple(entries)
    if isinstance(value, slice):
        return slice(*map_leaves(change, [value.start, value.stop, value.step]))
    if isinstance(value, dict):
        return {name: map_leaves(change, entry) for name, entry in value.items()}
    return change(value)


def as_numbers(elements: Array, dtype: str) -> Array:
    """NumPy holds bfloat16 as its bits."""
    if dtype != "bfloat16":
        return elements
    bits: Array = elements.ravel().astype("uint32") << 16
    return bits.view("float32").reshape(elements.shape)


#: Each element of a result gets another weight in the backward pass, so that a gradient that goes
#: to the wrong place shows. They are small integers, whose sums do not depend on the order.
WEIGHT_PERIOD = 13
