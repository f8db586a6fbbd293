"""Registers the ops with MLIR, with their type rules as verifiers."""

import functools
import types
from collections.abc import Sequence
from typing import Any

from sporec_dialects import rows
from sporec_dialects.attributes import body_names, check_attributes, decode
from sporec_dialects.errors import DTypeError, OpError, ShapeError, require
from sporec_dialects.exclusion import compiler_lock, interrupts_held
from sporec_dialects.graph import Function, Value
from sporec_dialects.mlir import ext, ir
from sporec_dialects.op import REGISTRY, Op, Region, listed
from sporec_dialects.rows import RowTensorType
from sporec_dialects.tensors import TensorType

YIELD = "ms.yield"
STRATEGY, MESH_AXES = "ms.strategy", "ms.mesh_axes"
_UPSTREAM = ["irdl", "func", "arith", "math", "memref", "scf", "tensor", "vector", "llvm"]
_UPSTREAM += ["gpu", "nvgpu", "nvvm"]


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
    dialect.types = []  # the bindings would keep a caster for each in every context, for ever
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
