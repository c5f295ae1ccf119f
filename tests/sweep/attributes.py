"""Finds the attributes of a call by its function's signature, and odd values for each."""

import inspect
import re

import numpy as np

from .operands import Operand

#: No sample has a size or a rank above 9. The last overflows an int when anything is added to it.
INTEGERS = 0, -1, -11, 11, 2**31 - 1
REALS = 0.0, -1.0, np.nan, 1e30
#: Parameters that default to None and take no number.
_OTHERS = {"name", "out", "dtype", "device", "data_format", "data_layout", "place", "block"}
#: These count rounds of work, so a huge one takes long by right.
_REPEATS = re.compile(r"n|r|niter|power_iters|num_\w*layers")


def odd_settings(function, given, named):
    """Yields each parameter, as a position or a keyword, with its name and a value to try."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # one of Paddle's C functions
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    defaults = {
        each.name: each.default
        for each in parameters
        if each.name not in names[: len(given)] and each.default is not each.empty
    }
    for key, usual in (dict(enumerate(given)) | defaults | named).items():
        name = key if isinstance(key, str) else dict(enumerate(names)).get(key, f"argument {key}")
        if name not in _OTHERS and not name.endswith("_attr"):
            for value in _odd_values(usual):
                if not (value == INTEGERS[-1] and _REPEATS.fullmatch(name)):
                    yield key, name, value


def _odd_values(usual):
    if isinstance(usual, Operand):
        usual = usual.value.tolist() if usual.is_attribute else usual.value
    if isinstance(usual, float):
        return REALS
    if usual is None or type(usual) is int:  # many of which may also be lists
        return [*INTEGERS, [], [1, 0], [1, -11], [1] * 7]
    if isinstance(usual, (list, tuple)) and usual and all(type(x) in (int, float) for x in usual):
        usual, odd = list(usual), _odd_values(usual[-1])[: len(INTEGERS)]
        ends = [[*usual[:-1], x] for x in odd] + [[x, *usual[1:]] for x in odd if usual[1:]]
        return [*ends, [], usual[:-1], usual * 2, usual[:1] * len(usual)]
    return []


def with_setting(given, named, key, value):
    if isinstance(key, str):
        return given, named | {key: value}
    return (*given[:key], value, *given[key + 1 :]), named
