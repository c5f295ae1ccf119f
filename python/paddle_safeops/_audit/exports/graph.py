"""Reads the ops and the inputs of an exported model, without running anything in it."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import paddle

from ..._native.library import native
from .errors import BadInput
from .files import ModelFiles

#: How the two formats abbreviate NumPy's names, before the number of bits.
_KINDS = {"f": "float", "fp": "float", "bf": "bfloat", "i": "int", "ui": "uint", "c": "complex"}


class Input(NamedTuple):
    name: str
    dtype: str
    #: With -1 for a size that is left open.
    shape: list[int]


class Graph(NamedTuple):
    #: Those in loops and branches included.
    ops: Counter[str]
    inputs: list[Input]
    has_parameters: bool


def read(files: ModelFiles) -> Graph:
    try:
        graph = (_from_json if files.is_json else _from_protobuf)(files.graph.read_bytes())
        if not graph.ops:
            raise ValueError("it holds no ops")
    except (LookupError, OSError, RecursionError, TypeError, ValueError) as error:
        raise BadInput(f"{str(files.graph)!r} is not an exported model: {error}") from None
    return graph


def replaced(ops: Counter[str]) -> dict[str, int]:
    """The ops whose kernels the patch replaces in this Paddle."""
    kernels = {name for name, obstacle, *_ in native.kernel_statuses(False) if not obstacle}
    kernel_of = paddle.base.core._get_phi_kernel_name
    return {
        op: count
        for op, count in sorted(ops.items())
        if not kernels.isdisjoint([op.removesuffix("_"), kernel_of(op)])
    }


def _from_json(content: bytes) -> Graph:
    ops = list(_ops_in_json(json.loads(content)))
    inputs = []
    for name, op in ops:
        if name in ("data", "feed"):
            attributes = {entry["N"]: entry["AT"].get("D") for entry in op["A"]}
            dtype, shape, *_ = op["O"][0]["TT"]["D"]
            inputs.append(Input(attributes["name"], _dtype(dtype["#"].rpartition("_")[2]), shape))
    counts = Counter(name for name, _ in ops)
    return Graph(counts, inputs, "p" in counts or "parameter" in counts)


def _ops_in_json(node: Any) -> Iterator[tuple[str, Any]]:
    """An op's "#" holds its dialect's number and its name."""
    if isinstance(node, dict):
        ops = node.get("ops")
        for op in ops if isinstance(ops, list) else []:
            if isinstance(op, dict) and isinstance(op.get("#"), str):
                yield op["#"].rpartition(".")[2], op
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from _ops_in_json(child)


def _from_protobuf(content: bytes) -> Graph:
    from google.protobuf.message import DecodeError
    from paddle.base.proto.framework_pb2 import ProgramDesc, VarType

    try:
        blocks = ProgramDesc.FromString(content).blocks
    except DecodeError as error:
        raise ValueError(str(error)) from None
    ops = [op for block in blocks for op in block.ops]
    variables = {variable.name: variable for block in blocks[::-1] for variable in block.vars}
    inputs = {}
    for op in ops:
        if op.type == "feed":
            name = op.outputs[0].arguments[0]
            held = variables[name].type
            tensor = (getattr(held, "dense_tensor", None) or held.lod_tensor).tensor
            column = {attribute.name: attribute.i for attribute in op.attrs}["col"]
            inputs[column] = Input(
                name, _dtype(VarType.Type.Name(tensor.data_type)), [*tensor.dims]
            )
    plumbing = VarType.FEED_MINIBATCH, VarType.FETCH_LIST, VarType.RAW
    return Graph(
        Counter(op.type for op in ops),
        [inputs[column] for column in sorted(inputs)],
        any(v.persistable and v.type.type not in plumbing for v in variables.values()),
    )


def _dtype(abbreviation: str) -> str:
    return re.sub(r"^[a-z]+", lambda kind: _KINDS.get(kind[0], kind[0]), abbreviation.lower())
