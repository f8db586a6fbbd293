"""Reads a `func.func` of `ms` ops into a `Function`, and writes one back."""

from typing import Any

from sporec_dialects.attributes import from_attribute, to_attribute
from sporec_dialects.errors import IRError, OpError, require
from sporec_dialects.graph import Function, Value
from sporec_dialects.mesh import Layout
from sporec_dialects.mlir import func, ir
from sporec_dialects.reading import Scope
from sporec_dialects.tensors import TensorType
from sporec_dialects.writing import Writer


def _attributes(function: Function) -> dict[str, list[tuple[str, Any, dict[int, Any]]]]:
    """Those of arguments and of results: each one's name, its type, and its value by position."""
    return {
        "arg_attrs": [
            ("ms.parameter", str, function.parameters),
            ("ms.layout", Layout, function.argument_layouts),
        ],
        "res_attrs": [
            ("ms.updates", int, function.updates),
            ("ms.layout", Layout, function.result_layouts),
        ],
    }


def read_function(operation: func.FuncOp) -> Function:
    name = operation.name.value
    try:
        return _read(operation)
    except OpError as error:
        raise IRError(operation.location, f"function '{name}' {error}") from None


def _read(operation: func.FuncOp) -> Function:
    require(len(operation.body.blocks) == 1, "needs a body of one block")
    block = operation.entry_block
    arguments = [Value(TensorType.from_mlir(argument.type)) for argument in block.arguments]
    results = Scope().read(block, arguments, "func.return")
    returned = [TensorType.from_mlir(type_) for type_ in operation.type.results]
    require(returned == [result.type for result in results], "must return tensors")
    function = Function(operation.name.value, arguments, results)
    for key, known in _attributes(function).items():
        for position, attributes in enumerate(operation.attributes.get(key, [])):
            for name, annotation, found in known:
                if name in attributes:
                    found[position] = from_attribute(attributes[name], annotation)
    _check_updates(function)
    return function


def _check_updates(function: Function) -> None:
    targets = list(function.updates.values())
    require(len(set(targets)) == len(targets), "updates an argument twice")
    for result, target in function.updates.items():
        require(0 <= target < len(function.arguments), f"has no argument {target} to update")
        old, new = function.arguments[target].type, function.results[result].type
        require(old == new, f"cannot update an argument of {old} with {new}")


def write_function(function: Function) -> func.FuncOp:
    """Builds the function at the current insertion point and location."""
    writer = Writer()
    signature = [writer.types(values) for values in (function.arguments, function.results)]
    operation = func.FuncOp(function.name, tuple(signature))
    for (key, known), types in zip(_attributes(function).items(), signature, strict=True):
        entries = [
            {name: to_attribute(found[i], kind) for name, kind, found in known if i in found}
            for i in range(len(types))
        ]
        if any(entries):
            operation.attributes[key] = ir.ArrayAttr.get([ir.DictAttr.get(e) for e in entries])
    block = operation.add_entry_block()
    with ir.InsertionPoint(block):
        func.ReturnOp(writer.write(function, block.arguments))
    return operation
