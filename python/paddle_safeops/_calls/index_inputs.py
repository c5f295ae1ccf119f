"""Indices and lists of numbers as the tensors and the text that ops take."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._native import index_forms
from .._native.library import native
from .._tensors import dtype_name, is_tensor
from . import graph


def encode(op: str, x: Any, index: Any, argument: str = "index") -> tuple[list[Any], str]:
    """The tensors and the text of an index, in the format of ops/indexing/index_text.h."""
    tensors = []

    def refer_to(tensor: Any, allow_mask: bool) -> str:
        tensors.append(graph.constant(op, argument, tensor))
        dtype = dtype_name(tensor)
        if allow_mask and dtype == "bool":
            return "mask"
        if allow_mask and dtype == "uint8":
            index_forms.refuse_uint8(op)
        if "int" not in dtype and not (allow_mask and 0 in tensor.shape):
            where = argument if allow_mask else "a slice"
            raise TypeError(f"{op}: a tensor in {where} must hold integers, got {dtype}")
        return "?"

    def spell_bound(bound: Any) -> str:
        if is_tensor(bound):
            return refer_to(bound, allow_mask=False)
        return "" if bound is None else str(to_bound(op, bound))

    def spell(entry: Any) -> str:
        if isinstance(entry, slice):
            return ":".join(map(spell_bound, (entry.start, entry.stop, entry.step)))
        if isinstance(entry, memoryview) or is_tensor(entry):
            return refer_to(as_tensor(x, entry), allow_mask=True)
        if type(entry) is int:
            return str(native.integer(op, "index", entry))
        return "..." if entry is ... else str(entry)

    text = ",".join(map(spell, index_forms.normalize(op, index, argument)))
    return tensors or [as_tensor(x, index_forms.wrap(np.zeros(1, "int32")))], text


def as_tensor(like: Any, operand: Any) -> Any:
    """A normalised array as an input for a registered op."""
    if not isinstance(operand, memoryview):
        return operand
    array = np.asarray(operand)
    attributes = array.dtype.name, ",".join(map(str, array.shape)), array.tobytes().hex()
    constant = graph.call("literal", graph.constant("constant", "x", like), *attributes)
    constant.stop_gradient = True
    return constant


def to_bound(op: str, bound: Any) -> int:
    return int(bound if isinstance(bound, bool) else native.integer(op, "a slice", bound))
