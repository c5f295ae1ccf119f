"""What can be asked of a tensor in any of Paddle's modes: eager, PIR or the older kind of graph."""

from __future__ import annotations

from typing import Any

import paddle

_TENSOR_TYPES = {paddle.Tensor, paddle.pir.Value, paddle.static.Variable}


def is_tensor(value: object) -> bool:
    # Not isinstance, which runs Python code of Paddle's for a Variable.
    return not _TENSOR_TYPES.isdisjoint(type(value).__mro__)


def dtype_name(x: Any) -> str:
    name = str(x.dtype).rpartition(".")[2].lower()
    return {"bf16": "bfloat16"}.get(name, name.replace("fp", "float"))  # Paddle 2.6's names


def has_gradients(x: Any) -> bool:
    """Whether the dtype is one that gradients flow through."""
    return "int" not in dtype_name(x) and dtype_name(x) != "bool"
