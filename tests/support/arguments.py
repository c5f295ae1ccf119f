"""Walks over the nested arguments and results of a call."""

import re

import numpy as np


def flattened(results):
    """The tensors or arrays of nested results, in order."""
    if isinstance(results, (list, tuple)):
        return [leaf for part in results for leaf in flattened(part)]
    return [] if results is None else [results]


def leaves(arguments):
    """The path of each argument, and of each entry of one that is a list or tuple."""
    for name, value in arguments.items():
        yield (name,), value
        if isinstance(value, (list, tuple)):
            yield from (((name, number), entry) for number, entry in enumerate(value))


def replaced(arguments, path, value):
    name, *number = path
    if number:
        entries = list(arguments[name])
        entries[number[0]] = value
        value = type(arguments[name])(entries)
    return arguments | {name: value}


def mapped(function, value):
    """The value with the function applied to each array in it."""
    if isinstance(value, dict):
        return {name: mapped(function, entry) for name, entry in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(mapped(function, entry) for entry in value)
    return function(value) if isinstance(value, np.ndarray) else value


def foreign_names(message, parameters):
    """The names of arguments in an error's message that are not among an op's parameters."""
    unquoted = re.sub(r"'[^']*'|\(at .*", "", message.partition(": ")[2])
    names = r"x|arr|input|index(?! -?\d)|indices|values?|updates|src|arguments|subscript"
    return set(re.findall(rf"\b(?:{names})\b", unquoted)) - set(parameters)
