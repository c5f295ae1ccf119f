"""Gradients of a NumPy reference, by central differences."""

import numpy as np


def finite_differences(function, arguments, position, weights, step=2.0**-8):
    """The gradient of sum(weights * result) by one float64 argument."""
    array = arguments[position]
    gradient = np.zeros(array.shape)
    for element in np.ndindex(array.shape):
        for sign in 1, -1:
            moved = np.array(array)
            moved[element] += sign * step
            result = function(*arguments[:position], moved, *arguments[position + 1 :])
            gradient[element] += sign * (weights * joined(result)).sum() / (2 * step)
    return gradient


def joined(result):
    """The sections of split as one array."""
    return np.concatenate([part.ravel() for part in result]) if isinstance(result, list) else result
