"""Takes the user's data out of a call, so that a report can show the call.

Data is what tensors and arrays hold, the numbers that are written, and the lists in a subscript,
which may be token IDs. Axes, sizes, options and a subscript's integers and slices are not.
"""

from __future__ import annotations

import copy
import dataclasses
import importlib
import inspect
import numbers
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import paddle

from ..calls import Array, Call, map_leaves

#: The parameters of Paddle's functions that take data as Python's numbers too.
_DATA = {"value", "values", "updates", "y", "index", "indices"}
#: Counting starts again before a dtype runs out of integers.
_NARROW_PERIOD, _PERIOD = 101, 65521

_Change = Callable[[Array], Array]


class _Recipe(NamedTuple):
    """What 0, 1, 2 and so on become. Integers after the first input are mostly positions."""

    positions: _Change = lambda n: n
    integers: _Change = lambda n: n
    floats: _Change = lambda n: n


def variants(call: Call) -> Iterator[Call]:
    """The call on plain values, and then on the kinds of value that faults tend to need."""
    past_the_end = max(call.views[0].shape, default=1) if call.views else 1
    for recipe in (
        _Recipe(),
        _Recipe(positions=lambda n: n % 2),
        _Recipe(positions=np.zeros_like),
        _Recipe(positions=lambda n: -1 - n % 2),
        _Recipe(positions=lambda n: np.full_like(n, past_the_end)),
        _Recipe(integers=lambda n: 2**53 + 1 + 2 * n, floats=lambda n: n + 1 / 3),
        _Recipe(floats=lambda n: np.where(n % 2, n, np.nan)),
    ):
        yield _following(recipe, call)


def blanked(call: Call) -> Call:
    """For spelling only: a question mark stands for each number that is data."""
    return _with_numbers(call, lambda *_: _Blank())


class _Blank:
    def __repr__(self) -> str:
        return "?"


def _following(recipe: _Recipe, call: Call) -> Call:
    def number(old: Any, place: int, is_position: bool) -> Any:
        if isinstance(old, (bool, np.bool_)):
            return type(old)(place % 2 == 0)
        count = np.array(place)
        if not isinstance(old, (int, np.integer)):
            return type(old)(recipe.floats(count + 1).item())
        new = np.asarray(recipe.positions(count) if is_position else recipe.integers(count + 2))
        return new.astype(old.dtype)[()] if isinstance(old, np.integer) else int(new)

    varied = _with_numbers(copy.deepcopy(call), number)
    for order, storage in enumerate(varied.storages):
        if storage.elements is not None:
            storage.elements = _like(storage.elements, storage.dtype, order, recipe)
    for order, (_, array) in enumerate(varied.names().values()):
        if isinstance(array, np.ndarray):
            array[...] = _like(array, array.dtype.name, order, recipe)
    return varied


def _like(old: Array, dtype: str, order: int, recipe: _Recipe) -> Array:
    """``order`` tells the inputs apart, so that a written value differs from the one before."""
    if dtype == "bool":
        # The count stays, since the shapes of the other arguments may depend on it.
        mask = np.zeros(old.size, bool)
        mask[np.linspace(0, old.size - 1, np.count_nonzero(old)).round().astype(int)] = True
        return mask.reshape(old.shape)
    counting = np.arange(min(old.size, _PERIOD if old.itemsize > 2 else _NARROW_PERIOD))
    if dtype == "bfloat16":
        new = recipe.floats(counting + 20 * order).astype("float32").view("uint32") >> 16
    elif old.dtype.kind in "fc":
        new = recipe.floats(counting + 20 * order)
        new = new * (1 + 1j) if old.dtype.kind == "c" else new
    else:
        new = (recipe.positions if order else recipe.integers)(counting)
    return np.resize(new.astype(old.dtype), old.shape)


def _with_numbers(call: Call, make: Callable[[Any, int, bool], Any]) -> Call:
    """``make`` gets each number that is data, its place in its list, and whether it is an index."""

    def replace(value: Any, is_position: bool) -> Any:
        seen: list[Any] = []

        def change(leaf: Any) -> Any:
            if not isinstance(leaf, (numbers.Number, np.bool_)):
                return leaf
            seen.append(leaf)
            return make(leaf, len(seen) - 1, is_position)

        return map_leaves(change, value)

    def subscript(index: Any) -> Any:
        if isinstance(index, tuple):
            return tuple(replace(e, True) if isinstance(e, (list, tuple)) else e for e in index)
        return replace(index, True) if isinstance(index, list) else index

    def argument(name: str, value: Any) -> Any:
        if name == "subscript":
            return subscript(value)
        return replace(value, name.startswith("ind")) if name in _DATA else value

    return dataclasses.replace(
        call,
        arguments=tuple(map(argument, _parameters(call), call.arguments)),
        options={name: argument(name, value) for name, value in call.options.items()},
        subscripts=list(map(subscript, call.subscripts)),
    )


def _parameters(call: Call) -> list[str]:
    """A name for each argument. One whose name cannot be found is taken for data."""
    if call.op in ("getitem", "setitem"):
        return ["x", "subscript", "value"]
    if call.is_kernel and call.op != "set_value":  # the others take data in tensors alone
        return ["attribute"] * len(call.arguments)
    owner = paddle.Tensor if call.owner == "Tensor" else importlib.import_module(call.owner)
    try:
        parameters = inspect.signature(getattr(owner, call.attribute)).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    except ValueError:  # a function in C++
        names = []
    return names + ["value"] * len(call.arguments)
