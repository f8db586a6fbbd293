"""Runs a graph's nodes in order. An operator with no rule runs as the function that defines it."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from onnx import helper

from sporec._importing.graph import Layers, at_node
from sporec._importing.onnx import operators  # noqa: F401 (it fills the table)
from sporec._importing.onnx.constants import constant, folded, literal_of
from sporec._importing.onnx.model import Body, Node, Opsets, Reader, opsets_of
from sporec._importing.onnx.rules import NEWEST_OPSET, RULES, Rule
from sporec._sites import current_site, is_located
from sporec.common.tensor import Tensor

Values = MutableMapping[str, Any]

_DEEPEST = 32  # calls of functions, which may not be recursive
_DEFINED_BY_LACKING = {"Bernoulli"}  # which its definition shows only once types are known


class Library(NamedTuple):
    """Where a model's operators are defined."""

    path: Path
    opsets: Opsets
    functions: Mapping[tuple[str, str, str], onnx.FunctionProto]  # the model's own
    depth: int = 0

    def rule_for(self, node: Node) -> Rule | None:
        schema = self._schema(node)
        is_known = not schema or schema.since_version <= NEWEST_OPSET
        return RULES.get(node.full_name) if is_known and not self._own(node) else None

    def _own(self, node: Node) -> onnx.FunctionProto | None:
        return self.functions.get((node.domain, node.operator, node.proto.overload))

    def _schema(self, node: Node) -> Any:
        key = node.operator, self.opsets.get(node.domain, 0), node.domain
        return onnx.defs.get_schema(*key) if onnx.defs.has(*key) else None

    def lacking(self, body: Body) -> Iterator[str]:
        """The operators, and the attributes of others, that have no rule and no definition."""
        for node in body.all_nodes():
            schema = self._schema(node)
            if rule := self.rule_for(node):
                yield from (f"{node.full_name} with {x}" for x in rule.lacks(node.attributes))
            elif not self._own(node) and not (schema and _definitions(schema)):
                yield node.full_name

    def definition(self, node: Node, inputs: Sequence[Any]) -> tuple["Library", Body]:
        if self.depth >= _DEEPEST:
            raise ValueError(f"its functions call each other more than {_DEEPEST} deep")
        if function := self._own(node):
            defaults = {x.name: x for x in function.attribute_proto}
        else:
            function = _standard(schema := self._schema(node), node, inputs, self.opsets)
            declared = schema.attributes.items()
            defaults = {name: x.default_value for name, x in declared if x.default_value.type}
        given = defaults | {x.name: x for x in node.proto.attribute}
        inner = self._replace(opsets={**self.opsets, **opsets_of(function)}, depth=self.depth + 1)
        return inner, Reader(self.path, given).function(function)


def _definitions(schema: Any) -> list[int]:
    """The opsets for which the standard defines it by other operators."""
    if schema.name in _DEFINED_BY_LACKING:
        return []
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]


def _standard(schema: Any, node: Node, inputs: Sequence[Any], opsets: Opsets) -> onnx.FunctionProto:
    versions = _definitions(schema)
    version = max((x for x in versions if x <= opsets[node.domain]), default=min(versions))
    if version in schema.function_opset_versions:
        data = schema.get_function_with_opset_version(version)
    else:
        types = [_type_of(x).SerializeToString() for x in inputs]
        data = schema.get_context_dependent_function_with_opset_version(
            version, node.proto.SerializeToString(), types
        )
    if not (function := onnx.FunctionProto.FromString(data)).node:
        raise ValueError("the standard does not define it for these inputs and attributes")
    return function


def _type_of(x: Any) -> onnx.TypeProto:
    if not isinstance(x, Tensor):
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x._type.dtype), x.shape)


def run_model(library: Library, body: Body, given: Values, layers: Layers) -> list[Any]:
    """`given` has its inputs and its weights."""
    values = _with_constants(body, given)
    for number, node in enumerate(body.nodes, 1):
        with at_node(library.path, number, f"the {node.full_name} {node.proto.name!r}"):
            if node.layer:
                values[node.outputs[0]] = layers[node.layer](_read(values, node.inputs[0]))
            else:
                _run_node(library, node, values)
    return [_read(values, name) for name in body.outputs]


def _with_constants(body: Body, values: Values) -> Values:
    return ChainMap({name: constant(x) for name, x in body.constants.items()}, values)


def _read(values: Values, name: str) -> Any:
    return values[name] if name else None


def _run_body(library: Library, body: Body, outer: Values, /, *inputs: Any) -> list[Any]:
    if len(inputs) != len(body.inputs):
        raise ValueError(f"its graph takes {len(body.inputs)} inputs, not {len(inputs)}")
    values = _with_constants(body, outer)
    values.update(zip(body.inputs, inputs, strict=True))
    for node in body.nodes:
        _run_node(library, node, values)
    return [_read(values, name) for name in body.outputs]


def _run_node(library: Library, node: Node, values: Values) -> None:
    inputs = [_read(values, name) for name in node.inputs]
    try:
        results = _results(library, node, inputs, values)
        if any(node.outputs[len(results) :]):
            raise ValueError(f"sporec gives only {len(results)} of its outputs")
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        if is_located(error):
            raise
        kind = type(error) if isinstance(error, TypeError | IndexError) else ValueError
        raise kind(f"{current_site(node.full_name)}: {error}") from None
    is_static = inputs and all(x is None or literal_of(x) is not None for x in inputs)
    for name, y in zip(node.outputs, results, strict=False):
        if name:
            values[name] = folded(y) if is_static else y


def _results(library: Library, node: Node, inputs: list[Any], values: Values) -> Sequence[Any]:
    if rule := library.rule_for(node):
        if lacking := rule.lacks(node.attributes):
            raise ValueError(f"sporec does not support its attribute {lacking[0]}")
        attributes = {
            name: partial(_run_body, library, x, values) if isinstance(x, Body) else x
            for name, x in node.attributes.items()
        }
        return rule(inputs, attributes, library.opsets.get(node.domain, 0), len(node.outputs))
    if node.full_name in library.lacking(Body([], [], {}, [node])):
        raise ValueError("sporec does not support this operator")
    inner, body = library.definition(node, inputs)
    # What the call leaves out is None, and what it does not ask for need not be defined.
    body.outputs = [x if name else "" for x, name in zip(body.outputs, node.outputs, strict=False)]
    return _run_body(inner, body, {}, *inputs, *[None] * (len(body.inputs) - len(inputs)))
