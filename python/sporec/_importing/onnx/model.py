"""A model's protobuf as plain values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import (
    AttributeProto,
    TensorProto,
    helper,
    numpy_helper,
    shape_inference,
    version_converter,
)

from sporec._importing.external import read_external
from sporec._importing.graph import Input
from sporec_dialects.tensors import DTYPES, Array, DType

OLDEST_OPSET = 11

Opsets = Mapping[str, int]


@dataclass
class Node:
    operator: str
    domain: str
    inputs: list[str]  # an empty name stands for none
    outputs: list[str]
    attributes: dict[str, Any]
    proto: onnx.NodeProto
    layer: str = ""  # of the Cell, which then runs in its place

    @property
    def bodies(self) -> list[Body]:
        return [x for x in self.attributes.values() if isinstance(x, Body)]

    @property
    def full_name(self) -> str:
        return f"{self.domain}.{self.operator}" if self.domain else self.operator


@dataclass
class Body:
    """A graph, a sub-graph or a function."""

    inputs: list[str]
    outputs: list[str]
    constants: dict[str, Array]
    nodes: list[Node]

    def all_nodes(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.all_nodes()

    def check_order(self, outer: Iterable[str] = ()) -> None:
        known = {*outer, *self.inputs, *self.constants} - {""}

        def check(names: Iterable[str]) -> None:
            if unknown := [name for name in names if name not in known]:
                raise ValueError(f"nothing computes {unknown[0]!r} before it is read")

        for node in self.nodes:
            check(filter(None, node.inputs))
            for body in node.bodies:
                body.check_order(known)
            known.update(filter(None, node.outputs))
        check(self.outputs)


def parsed(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        raise ValueError("it is cut short, damaged or no ONNX model") from None
    if not (model.ir_version and model.graph.output and model.opset_import):
        raise ValueError("it is cut short, damaged or no ONNX model")
    if (opset := opsets_of(model).get("", OLDEST_OPSET)) >= OLDEST_OPSET:
        return model
    return model if _means_the_same(model, opset) else _upgraded(model, opset)


def _means_the_same(model: onnx.ModelProto, opset: int) -> bool:
    """Whether none of its operators changed before the oldest opset that the rules know."""
    operators = {node.op_type for node in model.graph.node if not node.domain}
    return all(
        onnx.defs.has(name, OLDEST_OPSET)
        and onnx.defs.get_schema(name, OLDEST_OPSET).since_version <= opset
        for name in operators
    )


def _upgraded(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    with suppress(RuntimeError, version_converter.ConvertError, shape_inference.InferenceError):
        upgraded = version_converter.convert_version(model, OLDEST_OPSET)
        if all(x in upgraded.graph.input for x in model.graph.input):
            for entry in upgraded.opset_import:  # for the rules, as converting loses some meanings
                entry.version = entry.version if _domain(entry.domain) else opset
            return upgraded
    raise ValueError(
        f"sporec reads opsets from {OLDEST_OPSET} on, and onnx cannot convert this one from {opset}"
    )


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {_domain(x.domain): x.version for x in owner.opset_import}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def dtype_for(code: int) -> DType:
    known = code in TensorProto.DataType.values() and code != TensorProto.UNDEFINED
    if known and (dtype := np.dtype(helper.tensor_dtype_to_np_dtype(code))) in DTYPES:
        return dtype
    name = TensorProto.DataType.Name(code).lower() if known else code
    raise ValueError(f"sporec does not support the dtype {name}")


def input_of(value: onnx.ValueInfoProto) -> Input:
    if (kind := value.type.WhichOneof("value")) != "tensor_type":
        raise ValueError(f"its input {value.name!r} is no tensor, but has the {kind or 'no type'}")
    own = value.type.tensor_type
    sizes = (
        x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else x.dim_param
        for x in own.shape.dim
    )
    shape = tuple(sizes) if own.HasField("shape") else None
    return Input(value.name, dtype_for(own.elem_type), shape)


class Reader:
    """Of the model in a file. Within a function, `given` has the attributes of its call."""

    def __init__(self, path: Path, given: Mapping[str, AttributeProto] | None = None) -> None:
        self._path, self._given = path, given or {}

    def graph(self, graph: onnx.GraphProto) -> Body:
        if graph.sparse_initializer:
            raise ValueError("sporec does not support sparse initializers")
        constants = {x.name: self.array(x) for x in graph.initializer}
        inputs = [x.name for x in graph.input if x.name not in constants]
        return Body(inputs, [x.name for x in graph.output], constants, self._nodes(graph.node))

    def function(self, function: onnx.FunctionProto) -> Body:
        return Body([*function.input], [*function.output], {}, self._nodes(function.node))

    def array(self, tensor: TensorProto) -> Array:
        dtype, shape = dtype_for(tensor.data_type), tuple(tensor.dims)
        if tensor.data_location == TensorProto.EXTERNAL:
            where = {entry.key: entry.value for entry in tensor.external_data}
            length = int(where["length"]) if "length" in where else None
            offset, location = int(where.get("offset", 0)), where.get("location", "")
            data = read_external(self._path, location, offset, length)
            tensor = TensorProto(name=tensor.name, data_type=tensor.data_type, raw_data=data)
            tensor.dims.extend(shape)
        try:
            if min(shape, default=0) >= 0:
                return numpy_helper.to_array(tensor)
        except ValueError:
            pass
        raise ValueError(f"the data of {tensor.name!r} is no {dtype.name}{list(shape)}")

    def _nodes(self, protos: Iterable[onnx.NodeProto]) -> list[Node]:
        nodes = []
        for proto in map(self._resolved, protos):
            if not isinstance(proto.op_type, str) or not isinstance(proto.domain, str):
                raise ValueError("it is damaged: an operator's name is not UTF-8")
            attributes = {x.name: self._value(x) for x in proto.attribute}
            names = [*proto.input], [*proto.output]
            nodes.append(Node(proto.op_type, _domain(proto.domain), *names, attributes, proto))
        return nodes

    def _resolved(self, proto: onnx.NodeProto) -> onnx.NodeProto:
        """A copy, which keeps no model in memory, with the call's attributes in place."""
        node = onnx.NodeProto()
        node.CopyFrom(proto)
        del node.attribute[:]
        for own in proto.attribute:
            if value := self._given.get(own.ref_attr_name) if own.ref_attr_name else own:
                node.attribute.append(value)
                node.attribute[-1].name = own.name
        return node

    def _value(self, attribute: AttributeProto) -> Any:
        match helper.get_attribute_value(attribute):
            case bytes(text):
                return text.decode()
            case list(items):
                return tuple(x.decode() if isinstance(x, bytes) else x for x in items)
            case TensorProto() as tensor:
                return self.array(tensor)
            case onnx.GraphProto() as graph:
                return self.graph(graph)
            case value:
                return value
