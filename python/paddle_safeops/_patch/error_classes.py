"""Makes an error of ours also one of the class that stock raises, which scripts may catch."""

from __future__ import annotations


class ArgumentTypeError(TypeError, ValueError):
    """Stock's kernels report a wrong type or dtype as a ValueError."""


class OutOfRangeError(IndexError, ValueError):
    """Stock has either class for a position or an axis, depending on the op."""


class AssertedTypeError(ArgumentTypeError, AssertionError):
    """For those of stock's functions that check their arguments with `assert`."""


class AssertedValueError(ValueError, AssertionError):
    pass


class ShapeError(ValueError, RuntimeError):
    pass


_Classes = dict[type, type[Exception]]
_USUAL: _Classes = {TypeError: ArgumentTypeError, IndexError: OutOfRangeError}
_ASSERTED: _Classes = _USUAL | {TypeError: AssertedTypeError, ValueError: AssertedValueError}
_ALONG_AXIS: _Classes = _ASSERTED | {ValueError: ShapeError}
_BY_OP = {
    **dict.fromkeys(("masked_scatter", "narrow", "set_value"), _ASSERTED),
    **dict.fromkeys(("put_along_axis", "take_along_axis"), _ALONG_AXIS),
    "select_scatter": _USUAL | {ValueError: ShapeError},
}


def widened(op: str, error: Exception) -> Exception:
    """The same message and traceback. An error of a more special class stays as it is."""
    classes = _BY_OP.get(op.rstrip("_"), _USUAL)
    if classes is _USUAL and str(error).startswith((f"{op}: axis", f"{op}: axes")):
        classes = classes | {ValueError: OutOfRangeError}
    if type(error) not in classes:
        return error
    return classes[type(error)](*error.args).with_traceback(error.__traceback__)
