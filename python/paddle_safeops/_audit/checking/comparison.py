"""Compares stock's results with ours."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from ..calls import WRONG_GRADIENT, WRONG_SHAPE, WRONG_VALUE, Array, Verdict

#: How far rounding may move a sum, as a share of the largest number in the result or the inputs.
#: Float64 gets no less because float options, such as a scale, pass through float32.
_TOLERANCES = {"float16": 2e-2, "bfloat16": 1e-1, "float64": 1e-6, "complex128": 1e-6}
_SINGLE_TOLERANCE = 1e-4
#: Past this, a sum of small integers depends on the precision in which it is kept.
_EXACT_UP_TO = {"float16": 2**11, "bfloat16": 2**8}


class Values(NamedTuple):
    elements: Array
    dtype: str


def compare_results(ours: list[Values], stock: list[Values], scale: float | None) -> Verdict:
    """``scale`` is the size of the inputs if the op rounds, and None if it only moves values."""
    if len(ours) != len(stock):
        return Verdict(WRONG_SHAPE, f"stock gives {len(stock)} results instead of {len(ours)}")
    for number, (right, given) in enumerate(zip(ours, stock)):
        what = f"result {number}" if len(ours) > 1 else "the result"
        if verdict := _compare(what, WRONG_VALUE, right, given, scale):
            return verdict
    return Verdict()


def compare_named(right: dict[str, Values], stock: dict[str, Values], where: str) -> Verdict:
    """For whole functions, which may round."""
    verdicts = (
        _compare(where + n, WRONG_VALUE, right[n], stock[n], 0) for n in right if n in stock
    )
    return next(filter(None, verdicts), Verdict())


def compare_gradient(name: str, ours: Values, stock: Values, rounds: bool) -> Verdict:
    if ours.elements.shape == stock.elements.shape and ours.dtype in _EXACT_UP_TO:
        is_exact = abs(ours.elements) < _EXACT_UP_TO[ours.dtype]
        stock = stock._replace(elements=np.where(is_exact, stock.elements, ours.elements))
    rounds |= largest(ours.elements) >= 2**24
    verdict = _compare(f"the gradient of {name}", WRONG_VALUE, ours, stock, 0 if rounds else None)
    return verdict._replace(kind=WRONG_GRADIENT, in_backward=True) if verdict else Verdict()


def differing(ours: Values, stock: Values, scale: float | None) -> Array:
    right, given = ours.elements, stock.elements
    with np.errstate(all="ignore"):
        same = (right == given) | ((right != right) & (given != given))
        if scale is not None and right.dtype.kind in "fc":
            tolerance = _TOLERANCES.get(ours.dtype, _SINGLE_TOLERANCE)
            same |= abs(right - given) <= tolerance * max(scale, largest(right))
    return np.asarray(~same)


def largest(elements: Array) -> float:
    return float(np.max(abs(elements), initial=0, where=np.isfinite(elements)))


def summary(error: Exception) -> str:
    """Paddle puts its own stack or the exporter's before the message, and hints after it."""
    message = re.split(r"Error Message Summary:|(?s:In user code:.*?\n +\w+Error: )", str(error))[
        -1
    ]
    message = message.strip("-\n ").partition("\n")[0]
    return f"{type(error).__name__}: {message.partition(' (at /')[0][:200]}"


def _compare(
    what: str, kind: str, ours: Values, stock: Values, scale: float | None
) -> Verdict | None:
    right, given = ours.elements, stock.elements
    if right.shape != given.shape:
        detail = f"{what} has shape {list(given.shape)} in stock, and should have"
        return Verdict(WRONG_SHAPE, f"{detail} {list(right.shape)}")
    wrong = differing(ours, stock, scale)
    if not wrong.any():
        return None
    index = [int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape)]
    first: dict[str, Any] = {"of": what, "index": index}
    # As text, since JSON has no NaN, no complex numbers and no safe integers past 2^53.
    first |= {"stock": str(given[tuple(index)]), "right": str(right[tuple(index)])}
    extent = f"{what} differs in {wrong.sum()} of {wrong.size} elements"
    detail = f"{extent}: at {index} stock has {first['stock']} instead of {first['right']}"
    return Verdict(kind, detail, first, redacted_detail=f"{extent}, first at {index}")
