"""Reads the ops of an exported model, without running anything in it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import paddle

from ..._runtime.library import native

SUFFIXES = (".json", ".pdmodel")


def count_ops(graph: Path) -> Counter[str]:
    """Those in loops and branches included. Raises ValueError if the file holds no graph."""
    content = graph.read_bytes()
    names = _ops_in_json(json.loads(content)) if graph.suffix == ".json" else _old_ops(content)
    counts = Counter(names)
    if not counts:
        raise ValueError("it holds no ops")
    return counts


def replaced(ops: Counter[str]) -> dict[str, int]:
    """The ops whose kernels the patch replaces in this Paddle."""
    kernels = {name for name, obstacle, *_ in native.kernel_statuses(False) if not obstacle}
    kernel_of = paddle.base.core._get_phi_kernel_name
    return {
        op: count
        for op, count in sorted(ops.items())
        if not kernels.isdisjoint([op.removesuffix("_"), kernel_of(op)])
    }


def _ops_in_json(node: Any) -> Iterator[str]:
    """An op's "#" holds its dialect's number and its name."""
    if isinstance(node, dict):
        ops = node.get("ops")
        for op in ops if isinstance(ops, list) else []:
            if isinstance(op, dict) and isinstance(op.get("#"), str):
                yield op["#"].rpartition(".")[2]
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from _ops_in_json(child)


def _old_ops(content: bytes) -> Iterator[str]:
    from google.protobuf.message import DecodeError
    from paddle.base.proto import framework_pb2

    try:
        program = framework_pb2.ProgramDesc.FromString(content)
    except DecodeError as error:
        raise ValueError(str(error)) from None
    return (op.type for block in program.blocks for op in block.ops)
