"""Registers the ops with MLIR, and converts their attributes."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

from sporec_dialects import rows
from sporec_dialects.errors import DTypeError, OpError, ShapeError, require
from sporec_dialects.exclusion import compiler_lock, interrupts_held
from sporec_dialects.graph import Function, Value
from sporec_dialects.mesh import Layout
from sporec_dialects.mlir import ext, ir
from sporec_dialects.op import REGISTRY, Op, Region, listed
from sporec_dialects.ops.calls import Symbol
from sporec_dialects.rows import RowTensorType
from sporec_dialects.tensors import Ints, Literal, TensorType

YIELD = "ms.yield"
STRATEGY, MESH_AXES = "ms.strategy", "ms.mesh_axes"
_UPSTREAM = ["irdl", "func", "arith", "math", "memref", "scf", "tensor", "vector", "llvm"]
_UPSTREAM += ["gpu", "nvgpu", "nvvm"]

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
    if annotation == Layout:
        return to_lists(value)
    if annotation is int:
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)
    if annotation in _ATTRIBUTE_CLASSES:
        return _ATTRIBUTE_CLASSES[annotation].get(value)
    return ir.ArrayAttr.get(list(map(to_attribute, value, _item_types(annotation, len(value)))))


def from_attribute(attribute: ir.Attribute, annotation: Any) -> Any:
    if annotation is Literal:
        return Literal.from_mlir(attribute)
    if annotation == Layout:
        return from_lists(attribute, 2)
    expected = _ATTRIBUTE_CLASSES.get(annotation, ir.ArrayAttr)
    if not isinstance(attribute, expected):
        raise DTypeError(f"needs an attribute of kind {expected.__name__}, got {attribute}")
    if expected is ir.ArrayAttr:
        items = map(from_attribute, attribute, _item_types(annotation, len(attribute)))
        return getattr(annotation, "_make", tuple)(items)  # a named tuple, or a plain one
    return tuple(attribute) if expected is ir.DenseI64ArrayAttr else attribute.value


def to_lists(numbers: Any) -> ir.Attribute:
    """Nested tuples of ints, in the form that prints as `[[2, 1], [1, 4]]`."""
    if isinstance(numbers, int):
        return to_attribute(numbers, int)
    return ir.ArrayAttr.get(list(map(to_lists, numbers)))


def from_lists(attribute: ir.Attribute, depth: int) -> Any:
    if not depth:
        return from_attribute(attribute, int)
    require(isinstance(attribute, ir.ArrayAttr), f"needs a list, got {attribute}")
    return tuple([from_lists(item, depth - 1) for item in attribute])


def _item_types(annotation: Any, count: int) -> Sequence[Any]:
    items = typing.get_args(annotation) or tuple(typing.get_type_hints(annotation).values())
    require(... in items or len(items) == count, f"needs an array of {len(items)}, got {count}")
    return items[:1] * count if ... in items else items


def _list_fields(kind: Any) -> list[tuple[str, Any, Any]]:
    annotations = typing.get_type_hints(kind)
    return [(f.name, annotations[f.name], f.default) for f in dataclasses.fields(kind)]


_fields: Callable[[Any], list[tuple[str, Any, Any]]] = functools.cache(_list_fields)


def body_names(kind: Any) -> list[str]:
    """The fields that are regions in MLIR."""
    return [name for name, annotation, _ in _fields(kind) if annotation is Function]


def encode(record: Any) -> dict[str, ir.Attribute]:
    """The attributes for a dataclass, such as an op. Defaults and bodies are left out."""
    return {
        name: to_attribute(getattr(record, name), annotation)
        for name, annotation, default in _fields(type(record))
        if name not in _FROM_RESULTS
        and annotation is not Function
        and getattr(record, name) != default
    }


def decode(
    kind: Any, attributes: Any, results: Sequence[TensorType] = (), bodies: Sequence[Function] = ()
) -> Any:
    """The inverse of `encode`."""
    values = {}
    remaining = iter(bodies)
    for name, annotation, default in _fields(kind):
        if annotation is Function:
            values[name] = next(remaining)
        elif name in _FROM_RESULTS:
            values[name] = _FROM_RESULTS[name](results)
        elif name in attributes:
            values[name] = from_attribute(attributes[name], annotation)
        else:
            require(default is not dataclasses.MISSING, f"needs the attribute '{name}'")
    return kind(**values)


def unpacked(type_: ir.Type) -> list[ir.Type]:
    """The members of a tuple, or else the type alone."""
    if isinstance(type_, ir.TupleType):
        return [type_.get_type(i) for i in range(type_.num_types)]
    return [type_]


def _tensor_types(
    values: Sequence[ir.Value], is_packed: bool, may_be_dynamic: bool
) -> list[TensorType]:
    found = [value.type for value in values]
    if is_packed:
        if not isinstance(found[0], ir.TupleType):
            require(False, f"needs a tuple of tensors, got {found[0]}")
        found = unpacked(found[0])
    return [TensorType.from_mlir(type_, may_be_dynamic) for type_ in found]


def _signature(region: ir.Region) -> Function:
    """A stand-in for a body, which is all that a type rule looks at."""
    require(len(region.blocks) == 1, "needs regions of one block")
    block = region.blocks[0]
    count = len(block.operations)
    last = block.operations[count - 1].operation if count else None
    if last is None or last.name != YIELD or len(last.operands) != 1:
        raise ShapeError(f"needs regions that end in an '{YIELD}' of one tuple")
    arguments = _tensor_types(block.arguments, is_packed=False, may_be_dynamic=True)
    results = _tensor_types(last.operands, is_packed=True, may_be_dynamic=True)
    return Function("body", list(map(Value, arguments)), list(map(Value, results)))


def check_attributes(kind: Any, operation: ir.OpView, *others: str) -> None:
    known = {name for name, _, _ in _fields(kind)} - {*_FROM_RESULTS, *body_names(kind)}
    for name in operation.attributes:
        require(name in known or name in others or "." in name, f"has no attribute '{name}'")


def _verify(operation: ir.OpView) -> bool:
    kind = REGISTRY[operation.operation.name]
    try:
        # This runs before IRDL's own check of the counts.
        count, given = 1 if kind.arity is None else kind.arity, len(operation.operands)
        require(given == count, f"needs {count} operands, got {given}")
        require(len(operation.results) == 1, f"has 1 result, got {len(operation.results)}")
        names, regions = body_names(kind), operation.operation.regions
        require(len(regions) == len(names), f"needs {len(names)} regions, got {len(regions)}")
        is_region = issubclass(kind, Region)
        operands: list[Any] = (
            [RowTensorType.from_mlir(x.type) for x in operation.operands]
            if kind.takes_rows
            else _tensor_types(operation.operands, kind.arity is None, is_region)
        )
        results: list[Any] = (
            [RowTensorType.from_mlir(y.type) for y in operation.results]
            if kind.gives_rows
            else _tensor_types(operation.results, kind.has_many_results, is_region)
        )
        check_attributes(kind, operation)
        op = decode(kind, operation.attributes, results, list(map(_signature, regions)))
        expected = list(op.result_types(*operands))
        if results != expected:
            raise DTypeError(f"gives {listed(expected)}, not {listed(results)}")
    except OpError as error:
        operation.location.emit_error(f"'{kind.name}' op {error}")
        return False
    return True


def declare(dialect: Any, kind: type[Op]) -> None:
    """IRDL states only how many operands there are: each op's type rule is its verifier."""
    count = 1 if kind.arity is None else kind.arity
    fields = {f"in{position}": ext.Operand[Any] for position in range(count)}
    regions = dict.fromkeys((f"{name}_region" for name in body_names(kind)), ir.Region)
    annotations = fields | {"out": ext.Result[Any]} | regions
    traits = [ext.Pure] * kind.pure + [ir.IsIsolatedFromAboveTrait] * bool(regions)
    define(dialect, kind.name, traits, __annotations__=annotations, verify_invariants=_verify)


def define(dialect: Any, name: str, traits: list[Any], **members: Any) -> None:
    keywords = {"name": name.partition(".")[2], "traits": traits}
    types.new_class(name, (dialect.Operation,), keywords, lambda own: own.update(members))


@functools.cache
def _dialect(names: tuple[str, ...]) -> Any:
    dialect: Any = types.new_class("Ms", (ext.Dialect,), {"name": "ms"})
    parameters = {"__annotations__": {"listed": Any, "dense": Any}}
    types.new_class("Rows", (dialect.Type,), {"name": rows.NAME}, lambda x: x.update(parameters))
    for name in names:
        declare(dialect, REGISTRY[name])
    operand = {"in0": ext.Operand[Any]}
    define(dialect, YIELD, [ext.Pure, ir.IsTerminatorTrait], __annotations__=operand)
    return quick_to_load(dialect)


def quick_to_load(dialect: Any) -> Any:
    """Building the IRDL is most of a new context's cost, and parsing it again is far cheaper."""
    with ir.Location.unknown():
        definition = str(dialect._emit_module())
    dialect._emit_module = lambda: ir.Module.parse(definition)
    return dialect


def new_context() -> ir.Context:
    """A context with the `ms` dialect. Contexts never free their types, so keep none for long."""
    context = ir.Context(load_on_create_dialects=_UPSTREAM)
    context.enable_multithreading(False)  # the verifiers are Python
    with context, compiler_lock, interrupts_held():
        _dialect(names_in("ms")).load()
    return context


def names_in(dialect: str) -> tuple[str, ...]:
    return tuple(name for name in REGISTRY if name.startswith(f"{dialect}."))
