"""Calls an op through its registered op, with the arguments that its eager binding takes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._native import index_forms
from .._native.library import native
from .._native.records import Argument, records, signatures
from .._tensors import dtype_name, has_gradients
from . import graph, index_inputs


class _RegisteredOps:
    def __getattr__(self, op: str) -> Callable[..., Any]:
        return functools.partial(call, op)


_REGISTERED_OPS = _RegisteredOps()


def ops() -> Any:
    """Each op as a method, which runs it in eager mode and otherwise adds it to the graph."""
    return native if graph.is_eager() else _REGISTERED_OPS


def call(op: str, *arguments: Any, **attributes: Any) -> Any:
    """``attributes`` are for those of the registered op that no argument gives."""
    record = records()[op]
    operands = _Operands(op, {"op": op.rstrip("_"), **attributes})
    # The constant lists come first, since they tell how long the dynamic ones are.
    pairs = sorted(zip(record.arguments, arguments), key=lambda pair: "dynamic" in pair[0].traits)
    for argument, value in pairs:
        operands.add(argument, value)

    signature = signatures()[record.registered][0]
    inputs = operands.inputs | {"integers": operands.lists.tensors}
    return graph.call(
        record.registered,
        *(inputs[role] for role in signature.input_roles),
        *map(operands.attribute, signature.attribute_roles, signature.attributes),
    )


def write(op: str, x: Any, index: Any, value: Any, *options: Any) -> Any:
    """``call`` for a write through a subscript or a mask, whose ``x`` may be 0-D.

    The registered op must not get one, for the reason that graph.loses_gradient gives.
    """
    if graph.tensor(op, "x", x).ndim:
        return call(op, x, index, value, *options)
    if records()[op].arguments[1].kind == "subscript":
        index, stays_0d = (0, *(index if isinstance(index, tuple) else (index,))), True
    else:
        index = index_forms.to_positions(op, index, "mask")
        value = index_forms.to_value(op, value, dtype_name(x))
        stays_0d = not (index.ndim or (op.startswith("masked_fill") and value.ndim))
    result = call(op, call("getitem", x, None), index, value, *options)
    return call("getitem", result, 0) if stays_0d else result


class _Operands:
    """The inputs and attributes of one call, by role, as glue/registered/registered_op.h says."""

    def __init__(self, op: str, attributes: dict[str, Any]) -> None:
        self._op, self._attributes = op, attributes
        self.inputs: dict[str, Any] = {}
        self.lists = graph.IntegerLists(op)
        self._first: Argument | None = None
        self._axis_count: int | None = None

    def add(self, argument: Argument, value: Any) -> None:
        self._first = self._first or argument
        is_absent = value is None and "optional" in argument.traits
        self._attributes[f"has_{argument.role}"] = not is_absent
        if is_absent:  # the op ignores what stands in for it
            self.inputs[argument.role] = self.inputs[self._first.role]
            self._attributes[argument.role] = []
        elif argument.kind in ("tensor", "tensors", "value", "positions", "mask"):
            self.inputs[argument.role] = self._input(argument, value)
        elif "." in argument.role:  # an entry of a list
            entries = self._attributes.setdefault(argument.role.partition(".")[0], [])
            entries.append(self._attribute(argument, value))
        else:
            self._attributes[argument.role] = self._attribute(argument, value)

    def attribute(self, role: str, declaration: str) -> Any:
        """A registered op that serves several ops has attributes that some of them lack."""
        if not declaration.endswith("string"):
            return self._attributes.get(role, False)
        value = self._attributes.get(role, "")
        return ",".join(map(str, value)) if isinstance(value, list) else str(value)

    def _input(self, argument: Argument, value: Any) -> Any:
        op, name, x = self._op, argument.name, self.inputs.get("x")
        check = graph.tensor if argument.has_derivative else graph.constant
        if argument.kind == "tensor":
            return check(op, name, value)
        if argument.kind == "tensors":
            levels = [check(op, name, level) for level in self._levels(name, value)]
            return graph.all_or_no_gradients(*levels) if argument.has_derivative else levels
        if argument.kind != "value":
            positions = index_forms.to_positions(op, value, name)
            return check(op, name, index_inputs.as_tensor(x, positions))

        value = index_forms.to_value(op, value, dtype_name(x), name)
        # It must not be 0-D, for the reason that graph.loses_gradient gives.
        if isinstance(value, memoryview):
            value = index_inputs.as_tensor(x, value if value.ndim else np.array([value.obj]).data)
        else:
            value = value if has_gradients(x) else graph.constant(op, name, value)
            value = value if value.ndim else call("getitem", value, None)
        self.inputs["x"], value = graph.all_or_no_gradients(x, value)
        return value

    def _levels(self, name: str, levels: Any) -> Any:
        """Each list of an op has a tensor for each level. Paddle cannot take an empty one."""
        assert self._first
        op, first = self._op, self.inputs.get(self._first.role, levels)
        if not isinstance(levels, (list, tuple)):
            raise TypeError(f"{op}: {name} must be a list of Tensors, got {type(levels).__name__}")
        if not first:
            raise ValueError(f"{op}: {name} must have at least one level, got none")
        if len(levels) != len(first):
            wanted = f"{len(first)} levels like {self._first.name}"
            raise ValueError(f"{op}: {name} must have {wanted}, got {len(levels)}")
        return levels

    def _attribute(self, argument: Argument, value: Any) -> Any:
        op, name, kind = self._op, argument.name, argument.kind
        if "dynamic" in argument.traits:
            return self.lists.encode(
                name, [value] if kind == "integer" else value, self._axis_count
            )
        if kind == "integers":
            entries = native.integers(op, name, graph.known_now(op, name, value))
            self._axis_count = max(len(entries), 1)
            return entries
        if kind == "subscript":
            self.inputs["indices"], text = index_inputs.encode(op, self.inputs["x"], value, name)
            return text
        if kind == "integer":
            return graph.integer_option(op, name, value)
        if kind == "labels":
            return [native.integer(op, name, label) for label in value]
        if kind == "real":
            return native.real(op, name, value)
        if kind == "flag":
            return bool(value)
        if not isinstance(value, str):
            raise TypeError(f"{op}: {name} must be a str, got {type(value).__name__}")
        return value
