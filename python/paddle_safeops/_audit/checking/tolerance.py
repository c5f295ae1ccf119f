"""Where two right implementations may differ, by the traits in an op's record."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator

import numpy as np

from ..._native.records import records
from ..calls import Array, Call, Storage, View, op_of


def has_trait(call: Call, trait: str) -> bool:
    record = records().get(op_of(call.op))
    return record is not None and trait in record.traits


def without_close_calls(call: Call) -> Iterator[Call]:
    """The call with its ties broken and its boxes moved a little. A real fault survives that."""
    record = records().get(op_of(call.op))
    arguments = record.arguments if record else []
    ranked, thresholded = (
        [(position, each.name) for position, each in enumerate(arguments) if trait in each.traits]
        for trait in ("ranked", "thresholded")
    )
    for seed in range(2 if ranked or thresholded else 0):
        varied = copy.deepcopy(call)
        random = np.random.default_rng(seed)
        for argument in ranked:
            _change(varied, *argument, _ranks)
        for argument in thresholded:
            _change(varied, *argument, lambda x, r=random: x * r.uniform(0.999, 1.001, x.shape))
        yield varied


def _change(call: Call, position: int, name: str, change: Callable[..., Array]) -> None:
    """The tensors of a list are changed as one, since their scores compete."""
    given = call.arguments[position] if position < len(call.arguments) else call.options.get(name)
    views = given if isinstance(given, (list, tuple)) else [given]
    parts = [
        _own_elements(view)
        for view in views
        if isinstance(view, View) and view.storage.dtype in ("float32", "float64")
    ]
    if not parts:
        return
    changed = change(np.concatenate([part.ravel() for part in parts]))
    for part, new in zip(parts, np.split(changed, np.cumsum([part.size for part in parts]))):
        part[...] = new.reshape(part.shape)


def _own_elements(view: View) -> Array:
    """In a storage of its own, since boxes and scores are often columns of one tensor."""
    old = view.storage
    assert old.elements is not None
    elements = old.elements.copy()
    view.storage = Storage(old.dtype, old.device, old.start, old.stop, elements)
    return view.over(elements)


def _ranks(scores: Array) -> Array:
    """Distinct scores in the order in which our ops take them. NaN stays."""
    order = np.argsort(-scores, axis=None, kind="stable")
    ranks = np.empty(scores.size)
    ranks[order] = np.arange(scores.size, 0, -1)
    return np.where(np.isnan(scores), scores, ranks.reshape(scores.shape))
