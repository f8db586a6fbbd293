"""Registers the ops with MLIR, and converts their attributes."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

from sporec_dialects.errors import DTypeError, OpError, require
from sporec_dialects.mlir import ext, ir
from sporec_dialects.op import REGISTRY, Op, listed
from sporec_dialects.ops.calls import Symbol
from sporec_dialects.tensors import Ints, Literal, TensorType

# Fields with these names are part of the result types, and so are not attributes.
_FROM_RESULTS = {
    "shape": lambda results: results[0].shape,
    "dtype": lambda results: results[0].dtype,
    "types": tuple,
}
_ATTRIBUTE_CLASSES = {
    bool: ir.BoolAttr,
    int: ir.IntegerAttr,
    str: ir.StringAttr,
    Symbol: ir.FlatSymbolRefAttr,
    Ints: ir.DenseI64ArrayAttr,
}


def to_attribute(value: Any, annotation: Any) -> ir.Attribute:
    if annotation is Literal:
        return value.to_mlir()
    if annotation is int:
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)
    if annotation in _ATTRIBUTE_CLASSES:
        return _ATTRIBUTE_CLASSES[annotation].get(value)
    return ir.ArrayAttr.get(list(map(to_attribute, value, _item_types(annotation, len(value)))))


def from_attribute(attribute: ir.Attribute, annotation: Any) -> Any:
    if annotation is Literal:
        return Literal.from_mlir(attribute)
    expected = _ATTRIBUTE_CLASSES.get(annotation, ir.ArrayAttr)
    if not isinstance(attribute, expected):
        raise DTypeError(f"needs an attribute of kind {expected.__name__}, got {attribute}")
    if expected is ir.ArrayAttr:
        return tuple(map(from_attribute, attribute, _item_types(annotation, len(attribute))))
    return tuple(attribute) if expected is ir.DenseI64ArrayAttr else attribute.value


def _item_types(annotation: Any, count: int) -> Sequence[Any]:
    items = typing.get_args(annotation)
    require(... in items or len(items) == count, f"needs an array of {len(items)}, got {count}")
    return items[:1] * count if ... in items else items


def _list_fields(kind: Any) -> list[tuple[str, Any, Any]]:
    annotations = typing.get_type_hints(kind)
    return [(f.name, annotations[f.name], f.default) for f in dataclasses.fields(kind)]


_fields: Callable[[Any], list[tuple[str, Any, Any]]] = functools.cache(_list_fields)


def encode(record: Any) -> dict[str, ir.Attribute]:
    """The attributes for a dataclass, such as an op. Defaults are left out."""
    return {
        name: to_attribute(getattr(record, name), annotation)
        for name, annotation, default in _fields(type(record))
        if name not in _FROM_RESULTS and getattr(record, name) != default
    }


def decode(kind: Any, attributes: Any, results: Sequence[TensorType] = ()) -> Any:
    """The inverse of `encode`."""
    values = {}
    for name, annotation, default in _fields(kind):
        if name in _FROM_RESULTS:
            values[name] = _FROM_RESULTS[name](results)
        elif name in attributes:
            values[name] = from_attribute(attributes[name], annotation)
        else:
            require(default is not dataclasses.MISSING, f"needs the attribute '{name}'")
    return kind(**values)


def _tensor_types(values: Sequence[ir.Value], is_packed: bool) -> list[TensorType]:
    if not is_packed:
        return [TensorType.from_mlir(value.type) for value in values]
    packed = values[0].type
    require(isinstance(packed, ir.TupleType), f"needs a tuple of tensors, got {packed}")
    return [TensorType.from_mlir(packed.get_type(i)) for i in range(packed.num_types)]


def _verify(operation: ir.OpView) -> bool:
    kind = REGISTRY[operation.operation.name]
    try:
        # This runs before IRDL's own check of the counts.
        count, given = 1 if kind.arity is None else kind.arity, len(operation.operands)
        require(given == count, f"needs {count} operands, got {given}")
        require(len(operation.results) == 1, f"has 1 result, got {len(operation.results)}")
        operands = _tensor_types(operation.operands, kind.arity is None)
        results = _tensor_types(operation.results, kind.has_many_results)
        known = {name for name, _, _ in _fields(kind)} - _FROM_RESULTS.keys()
        for name in operation.attributes:
            require(name in known or "." in name, f"has no attribute '{name}'")
        expected = list(decode(kind, operation.attributes, results).result_types(*operands))
        if results != expected:
            raise DTypeError(f"gives {listed(expected)}, not {listed(results)}")
    except OpError as error:
        operation.location.emit_error(f"'{kind.name}' op {error}")
        return False
    return True


def _declare(dialect: Any, kind: type[Op]) -> None:
    """IRDL states only how many operands there are: each op's type rule is its verifier."""
    count = 1 if kind.arity is None else kind.arity
    fields = {f"in{position}": ext.Operand[Any] for position in range(count)}
    body = {"__annotations__": fields | {"out": ext.Result[Any]}, "verify_invariants": _verify}
    keywords = {"name": kind.name.removeprefix("ms."), "traits": [ext.Pure] * kind.pure}
    types.new_class(kind.__name__, (dialect.Operation,), keywords, lambda own: own.update(body))


@functools.cache
def _dialect(names: tuple[str, ...]) -> Any:
    dialect = types.new_class("Ms", (ext.Dialect,), {"name": "ms"})
    for name in names:
        _declare(dialect, REGISTRY[name])
    return dialect


def new_context() -> ir.Context:
    """A context with the `ms` dialect. Contexts never free their types, so keep none for long."""
    context = ir.Context(
        load_on_create_dialects=["irdl", "func", "arith", "math", "memref", "scf", "vector", "llvm"]
    )
    context.enable_multithreading(False)  # the verifiers are Python
    with context:
        _dialect(tuple(REGISTRY)).load()
    return context
