"""Arithmetic on integers and 0-D int64 tensors, which leaves to the graph only what is unknown."""

from __future__ import annotations

from typing import Any

import paddle

from ..._tensors import is_tensor
from . import tensors


def _is(number: Any, known: int) -> bool:
    return not is_tensor(number) and bool(number == known)


def _alike(*numbers: Any) -> list[Any]:
    return list(map(tensors.scalar, numbers) if any(map(is_tensor, numbers)) else numbers)


def add(one: Any, other: Any) -> Any:
    if _is(one, 0) or _is(other, 0):
        return other if _is(one, 0) else one
    one, other = _alike(one, other)
    return one + other


def times(one: Any, other: Any) -> Any:
    return tensors.product([one, other])


def divide(one: Any, other: Any) -> Any:
    if _is(other, 1):
        return one
    one, other = _alike(one, other)
    return one // other


def less(one: Any, other: Any) -> Any:
    one, other = _alike(one, other)
    return one < other


def choose(condition: Any, if_so: Any, if_not: Any) -> Any:
    if not is_tensor(condition):
        return if_so if condition else if_not
    return paddle.where(condition, tensors.scalar(if_so), tensors.scalar(if_not))
