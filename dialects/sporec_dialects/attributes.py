"""The fields of a dataclass, such as an op, to and from MLIR's attributes."""

import dataclasses
import functools
import typing
from collections.abc import Callable, Sequence
from typing import Any

from sporec_dialects.errors import DTypeError, require
from sporec_dialects.graph import Function
from sporec_dialects.mesh import Layout
from sporec_dialects.mlir import ir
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


def check_attributes(kind: Any, operation: ir.OpView, *others: str) -> None:
    known = {name for name, _, _ in _fields(kind)} - {*_FROM_RESULTS, *body_names(kind)}
    for name in operation.attributes:
        require(name in known or name in others or "." in name, f"has no attribute '{name}'")
