"""Reads a `func.func` of `ms` ops into a `Function`, and writes one back.

An IRDL variadic holds values of one type only. So any number of operands or results travel as
one tuple, which an upstream cast packs or unpacks.
"""

import functools

from sporec_dialects.dialect import decode, encode, from_attribute, to_attribute
from sporec_dialects.errors import IRError, OpError, require
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.mlir import func, ir
from sporec_dialects.op import REGISTRY
from sporec_dialects.ops.calls import Launch
from sporec_dialects.tensors import TensorType

_PARAMETER, _UPDATES = "ms.parameter", "ms.updates"
_CAST = "builtin.unrealized_conversion_cast"


def read_function(operation: func.FuncOp) -> Function:
    name = operation.name.value
    try:
        return _read(operation)
    except OpError as error:
        raise IRError(operation.location, f"function '{name}' {error}") from None


def _read(operation: func.FuncOp) -> Function:
    require(len(operation.body.blocks) == 1, "needs a body of one block")
    tensor_type = functools.cache(TensorType.from_mlir)
    block = operation.entry_block
    values = {argument: Value(tensor_type(argument.type)) for argument in block.arguments}
    arguments = list(values.values())
    *body, terminator = block.operations
    require(isinstance(terminator, func.ReturnOp), "must end in a return")
    tuples: dict[ir.Value, list[Value]] = {}

    def unpacked(operand: ir.Value) -> list[Value]:
        return [values[operand]] if operand in values else tuples[operand]

    for view in body:
        op = view.operation
        operands = [value for operand in op.operands for value in unpacked(operand)]
        results = list(op.results)
        types = [tensor_type(part) for result in results for part in _parts(result.type)]
        if op.name == _CAST:
            require(types == [v.type for v in operands], "may cast only to pack and unpack")
            made = operands
        elif kind := Launch if op.name == Launch.name else REGISTRY.get(op.name):
            made = list(
                Node(decode(kind, op.attributes, types), operands, types, op.location).results
            )
        else:
            raise IRError(op.location, f"'{op.name}' is not an op of the ms dialect")
        if len(results) == 1 and isinstance(results[0].type, ir.TupleType):
            tuples[results[0]] = made
        else:
            require(len(results) == len(made), "has a tuple among several results")
            values.update(zip(results, made, strict=True))
    require(all(v in values for v in terminator.operands), "must return tensors")
    function = Function(operation.name.value, arguments, [values[v] for v in terminator.operands])
    for key, attribute, annotation, found in (
        ("arg_attrs", _PARAMETER, str, function.parameters),
        ("res_attrs", _UPDATES, int, function.updates),
    ):
        for position, attributes in enumerate(operation.attributes.get(key, [])):
            if attribute in attributes:
                found[position] = from_attribute(attributes[attribute], annotation)
    _check_updates(function)
    return function


def _parts(type_: ir.Type) -> list[ir.Type]:
    if isinstance(type_, ir.TupleType):
        return [type_.get_type(i) for i in range(type_.num_types)]
    return [type_]


def _check_updates(function: Function) -> None:
    targets = list(function.updates.values())
    require(len(set(targets)) == len(targets), "updates an argument twice")
    for result, target in function.updates.items():
        require(0 <= target < len(function.arguments), f"has no argument {target} to update")
        old, new = function.arguments[target].type, function.results[result].type
        require(old == new, f"cannot update an argument of {old} with {new}")


def write_function(function: Function) -> func.FuncOp:
    """Builds the function at the current insertion point and location."""
    mlir_type = functools.cache(TensorType.to_mlir)
    encoded = functools.cache(encode)
    signature = [[mlir_type(v.type) for v in vs] for vs in (function.arguments, function.results)]
    operation = func.FuncOp(function.name, tuple(signature))
    for key, attribute, annotation, found, count in (
        ("arg_attrs", _PARAMETER, str, function.parameters, len(function.arguments)),
        ("res_attrs", _UPDATES, int, function.updates, len(function.results)),
    ):
        if found:
            entries = [
                {attribute: to_attribute(found[i], annotation)} if i in found else {}
                for i in range(count)
            ]
            operation.attributes[key] = ir.ArrayAttr.get([ir.DictAttr.get(e) for e in entries])
    block = operation.add_entry_block()
    values = dict(zip(function.arguments, block.arguments, strict=True))
    with ir.InsertionPoint(block):
        for node in function.nodes():
            create = functools.partial(ir.Operation.create, loc=node.location)
            operands = [values[operand] for operand in node.operands]
            types = [mlir_type(result.type) for result in node.results]
            if node.op.arity is None:
                packed = ir.TupleType.get_tuple([operand.type for operand in operands])
                operands = [create(_CAST, [packed], operands).result]
            direct = [ir.TupleType.get_tuple(types)] if node.op.has_many_results else types
            built = create(node.op.name, direct, operands, encoded(node.op))
            if node.op.has_many_results:
                built = create(_CAST, types, [built.result])
            values.update(zip(node.results, built.results, strict=True))
        func.ReturnOp([values[result] for result in function.results])
    return operation
