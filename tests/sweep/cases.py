"""The cases of each kind for a sample. A case returns what is wrong, or None."""

import functools
import inspect

import numpy as np
import paddle

from .calls import Sample
from .catalogue import samples_of
from .memory import FILLS, LAYOUTS

SAMPLE, WRITE, READ, EXIT, EMPTY, BAD, ATTRIBUTE, TORCH, GRAPH = KINDS = (
    "The sample itself",
    "A write to a view",
    "A read of a view",
    "A view that leaves Paddle",
    "A zero-size input",
    "A bad position, label, length or coordinate",
    "A bad attribute",
    "A zero-size input, beside PyTorch",
    "A call in a graph",
)
VIEWS = list(LAYOUTS)[1:]
#: Their results are views, which not every layout allows. PyTorch refuses the same.
MAY_REFUSE_VIEWS = {"as_complex", "view_as_complex", "view", "view_as"}
#: Stock refuses a sample of each, or its gradient, on dense tensors.
REFUSED = {
    "2.6": {"abs_", "full", "square_", "view", "view_as", "Dirac", "Orthogonal"},
    "3.0": {"view"},
}.get(paddle.__version__[:3], set())


def cases_of(name, function):
    """Yields each case's kind, label and function."""
    bare = name.split(".")[1]
    for number, text in enumerate(samples_of(name)):
        sample = Sample(function, text, name.endswith("_") or name.startswith("initializer."))
        operands, letters = sample.operands()
        dense = sample.run()
        call = f"{name}#{number}"
        yield SAMPLE, call, lambda dense=dense: None if bare in REFUSED else dense.error
        if "results" not in dense.seen:
            continue
        case = functools.partial
        kind = WRITE if sample.is_in_place or dense.has_written else READ
        for layout in VIEWS:
            yield (
                kind,
                f"{call} {layout}",
                case(_as_dense, sample, dense, layout, bare in MAY_REFUSE_VIEWS),
            )
            if sample.is_in_place and any(each.has_gradient for each in operands):
                yield WRITE, f"{call} tracked {layout}", case(_tracked, sample, layout)
            if _takes_out(function):
                yield WRITE, f"{call} out={layout}", case(_into, sample, dense, layout)
        for letter in letters:
            yield EMPTY, f"{call} {letter}=0", case(_repeats, sample, False, empty=letter)
        for position, operand in enumerate(operands):
            for value in operand.bad:
                check = case(_repeats, sample, operand.must_refuse, bad=(position, value))
                yield BAD, f"{call} operand {position} has {value}", check
        for key, parameter, value in sample.odd_settings():
            if bare == "cauchy_" and isinstance(value, list):
                continue  # it draws into x before it finds that a list is no number
            check = case(_repeats, sample, False, setting=(key, value))
            yield ATTRIBUTE, f"{call} {parameter}={value}", check


def _takes_out(function):
    """Paddle gives `out` to each function that it moves to C++."""
    if inspect.isbuiltin(function):
        return True
    try:
        return "out" in inspect.signature(function).parameters
    except ValueError:
        return False


def difference(expected, found):
    if expected.has_strayed or found.has_strayed:
        return "stray write"
    for part, arrays in expected.seen.items():
        for a, b in zip(arrays, found.seen.get(part, [])):
            if a is None or b is None:
                if part == "gradients" and (np.any(a) or np.any(b)):
                    return "a gradient is lost"
            elif a.shape != b.shape or not np.allclose(a, b, 1e-4, 1e-5, equal_nan=True):
                return f"other {part}"
    return None


def _view_difference(dense, view, may_refuse=False):
    if view.error and not (dense.error or may_refuse):
        return f"only the view fails, with {view.error}"
    return "the base misses the write" if view.has_left_storage else difference(dense, view)


def _as_dense(sample, dense, layout, may_refuse):
    return _view_difference(dense, sample.run(layout), may_refuse)


def _tracked(sample, layout):
    return _view_difference(sample.run_tracked("dense"), sample.run_tracked(layout))


def _into(sample, plain, layout):
    dense = sample.run(out=plain.seen["results"])
    return (
        None
        if dense.error
        else _view_difference(dense, sample.run(layout, out=plain.seen["results"]))
    )


def _repeats(sample, must_refuse, **change):
    first = sample.run(fill=FILLS[0], **change)
    if must_refuse and "results" in first.seen:
        return "accepted"
    if "results" not in first.seen and first.has_written:
        return "refused after a write"
    if not first.seen:
        return "stray write" if first.has_strayed else None
    found = difference(first, sample.run(fill=FILLS[1], **change))
    return found and found.replace("other", "other memory shows in the")
