"""Turns the attributes of a node into Python values, and checks a node against its schema."""

from __future__ import annotations

from collections.abc import Mapping
from typing import SupportsInt, cast

import onnx
from onnx import AttributeProto, helper
from onnx.defs import OpSchema

from wasmc.base.errors import ModelError
from wasmc.frontend.onnx.structure import text
from wasmc.frontend.onnx.tensors import read_tensor
from wasmc.graph.core import expect

Attributes = Mapping[str, AttributeProto]


def bound_attributes(node: onnx.NodeProto, passed: Attributes) -> dict[str, AttributeProto]:
    """The attributes of `node`. In a function, some refer to those that its caller has `passed`."""
    bound = {}
    for attribute in node.attribute:
        if text(attribute.name).startswith("__"):  # a note for some other tool
            continue
        if not attribute.ref_attr_name:
            bound[text(attribute.name)] = attribute
        elif attribute.ref_attr_name in passed:
            bound[text(attribute.name)] = passed[attribute.ref_attr_name]
    return bound


def attribute_value(attribute: AttributeProto) -> object:
    expect(attribute.type != AttributeProto.UNDEFINED, f"the attribute {attribute.name!r} has no type")
    value = helper.get_attribute_value(attribute)
    if attribute.type in (AttributeProto.INTS, AttributeProto.FLOATS):  # a forest has millions
        return tuple(value)
    return tuple(map(_plain, value)) if isinstance(value, list) else _plain(value)


def _plain(value: object) -> object:
    if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
        return read_tensor(value)
    return text(value) if isinstance(value, bytes) else value


def check_node(node: onnx.NodeProto, attributes: Attributes, schema: OpSchema) -> None:
    count, formals = len(node.input), schema.inputs
    expect(count <= schema.max_input, f"it has {count} inputs, and takes at most {schema.max_input}")
    expect(count >= schema.min_input, f"it has {count} inputs, and needs {schema.min_input}")
    for name, formal in zip(node.input, formals, strict=False):
        if not name and formal.option == OpSchema.FormalParameterOption.Single:
            raise ModelError(f"its input {formal.name!r} is missing")
    for name, declared in schema.attributes.items():
        if name not in attributes:
            expect(not declared.required, f"the attribute {name!r} is missing")
        elif attributes[name].type != (wanted := int(cast(SupportsInt, declared.type))):
            kind = AttributeProto.AttributeType.Name(wanted).lower()
            raise ModelError(f"the attribute {name!r} must be of type {kind}")
