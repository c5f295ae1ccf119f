"""Saved models hold the registered ops' names, inputs, outputs and attributes.

So a line of signatures.txt never changes. A new op adds some. An indented line is a gradient op.
"""

import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from pathlib import Path

import paddle
from paddle.base.proto import framework_pb2

import paddle_safeops as so
from paddle_safeops._native import records


def signatures():
    so.load()
    protos = paddle.base.framework.OpProtoHolder.instance().op_proto_map
    generated = paddle.base.framework.OpProtoHolder.generated_op_attr_names()
    for name in sorted(name for name in protos if name.startswith("safeops_")):
        proto = protos[name]
        inputs, outputs = (", ".join(v.name for v in vs) for vs in (proto.inputs, proto.outputs))
        attributes = ", ".join(
            f"{attribute.name}: {framework_pb2.AttrType.Name(attribute.type)}"
            for attribute in proto.attrs
            if attribute.name not in {*generated, "with_quant_attr"}
        )
        yield f"{name}({inputs}; {attributes}) -> {outputs}"
        for gradient in records.signatures()[name.removeprefix("safeops_")][1:]:
            attributes = "; the same" * bool(gradient.attributes)
            yield f"  ({', '.join(gradient.inputs)}{attributes}) -> [{', '.join(gradient.outputs)}]"


def test_registered_ops_keep_their_signatures():
    assert list(signatures()) == Path(__file__).with_name("signatures.txt").read_text().splitlines()
