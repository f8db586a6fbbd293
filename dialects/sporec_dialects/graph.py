"""A function of `ms` ops, decoded from MLIR for the length of a pass.

Reading an op through the bindings is slow, and touching an erased one is a segmentation fault.
So a pass decodes a function once, builds new nodes from the old, and encodes a new function.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from sporec_dialects import ops
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import F64, INTEGERS, DType, Ints, Literal, TensorType

if TYPE_CHECKING:
    from sporec_dialects.op import Op

_serials = itertools.count()


class Value:
    """A function's argument (with no node) or an op's result. Operators build ops."""

    __slots__ = ("node", "type")

    def __init__(self, type_: TensorType, node: Node | None = None) -> None:
        self.type = type_
        self.node = node

    @property
    def shape(self) -> Ints:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def op(self) -> Op | None:
        return self.node.op if self.node else None

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.node.operands if self.node else ()

    @property
    def literal(self) -> Literal | None:
        return self.op.value if isinstance(self.op, ops.Constant) else None

    def is_splat_of(self, number: float) -> bool:
        literal = self.literal
        return literal is not None and literal == Literal.splat(number, self.dtype, self.shape)

    def like(self, other: Value | float) -> Value:
        """A number as a constant of this value's type."""
        if isinstance(other, Value):
            return other
        return ops.Constant(Literal.splat(other, self.dtype, self.shape))()

    def reshape(self, *shape: int) -> Value:
        return ops.Reshape(shape)(self)

    def transpose(self, *permutation: int) -> Value:
        return ops.Transpose(permutation)(self)

    def broadcast(self, axes: Iterable[int], shape: Ints) -> Value:
        return ops.Broadcast(tuple(axes), shape)(self)

    def sum(self, axes: Iterable[int]) -> Value:
        return ops.Reduce("sum", tuple(axes))(self)

    def cast(self, dtype: DType) -> Value:
        return ops.Cast(dtype)(self)

    def where(self, if_true: Value, if_false: Value | float) -> Value:
        return ops.Select()(self, if_true, if_true.like(if_false))

    def equals(self, other: Value | float) -> Value:
        return ops.Compare("eq")(self, self.like(other))

    def __gt__(self, other: Value | float) -> Value:
        return ops.Compare("lt")(self.like(other), self)

    def __lt__(self, other: Value | float) -> Value:
        return ops.Compare("lt")(self, self.like(other))

    def __neg__(self) -> Value:
        return ops.Neg()(self)

    def __add__(self, other: Value | float) -> Value:
        return ops.Add()(self, self.like(other))

    def __sub__(self, other: Value | float) -> Value:
        return ops.Sub()(self, self.like(other))

    def __rsub__(self, other: float) -> Value:
        return ops.Sub()(self.like(other), self)

    def __mul__(self, other: Value | float) -> Value:
        return ops.Mul()(self, self.like(other))

    def __truediv__(self, other: Value | float) -> Value:
        if self.dtype in INTEGERS:  # unlike `FloorDiv`, this has an adjoint
            return (self.cast(F64) / self.like(other).cast(F64)).cast(self.dtype)
        return ops.Div()(self, self.like(other))


class Sharding(NamedTuple):
    """How devices share an op: its attributes `ms.strategy` and `ms.mesh_axes`."""

    strategy: tuple[Ints, ...]
    """The number of slices along each axis of each operand."""
    mesh_axes: tuple[tuple[Ints, ...], ...] = ()
    """Those that cut each factor of the op's notation, or each axis of each of its ports."""


class Node:
    """One use of an op. Nodes are ordered as they were made, which is program order."""

    __slots__ = ("location", "op", "operands", "results", "serial", "sharding")

    def __init__(
        self,
        op: Op,
        operands: Sequence[Value],
        types: Sequence[TensorType],
        location: ir.Location | None = None,
    ) -> None:
        self.op = op
        self.operands = tuple(operands)
        self.results = tuple(Value(type_, self) for type_ in types)
        self.location = ir.Location.current if location is None else location
        self.serial = next(_serials)
        self.sharding: Sharding | None = None

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    def copy(self, operands: Sequence[Value]) -> tuple[Value, ...]:
        """The results of the same op on other operands, unfolded."""
        node = Node(self.op, operands, [r.type for r in self.results], self.location)
        node.sharding = self.sharding
        return node.results


Rule = Callable[[Node, list[Value]], Value | Sequence[Value]]


def nodes_behind(
    values: Iterable[Value], stop: Callable[[Value], bool] | None = None
) -> list[Node]:
    """The nodes that the values depend on, in program order, short of the `stop` values."""
    found: set[Node] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value.node and value.node not in found and not (stop and stop(value)):
            found.add(value.node)
            pending += value.node.operands
    return sorted(found, key=lambda node: node.serial)


def closed(
    name: str, inputs: Sequence[Value], nodes: list[Node], outputs: Sequence[Value]
) -> Function:
    """Copies of the nodes, closed over `inputs`."""
    copies = {x: Value(x.type) for x in inputs}
    arguments = list(copies.values())
    for node in nodes:
        copies.update(zip(node.results, node.copy([copies[x] for x in node.operands]), strict=True))
    return Function(name, arguments, [copies[value] for value in outputs])


@dataclass(eq=False)
class Function:
    name: str
    arguments: Sequence[Value]
    results: Sequence[Value]
    parameters: dict[int, str] = field(default_factory=dict)
    """The arguments that are weights, with their names."""
    updates: dict[int, int] = field(default_factory=dict)
    """The results that are new values of arguments, with those arguments."""
    argument_layouts: dict[int, tuple[Ints, ...]] = field(default_factory=dict)
    result_layouts: dict[int, tuple[Ints, ...]] = field(default_factory=dict)
    """How the arguments and results lie on several devices, where that is settled."""

    @property
    def argument_types(self) -> list[TensorType]:
        return [value.type for value in self.arguments]

    @property
    def result_types(self) -> list[TensorType]:
        return [value.type for value in self.results]

    def nodes(self) -> list[Node]:
        return nodes_behind(self.results)

    def numbered(self, nodes: Sequence[Node]) -> dict[Value, int]:
        """The positions of the arguments, and then of the results of its `nodes`."""
        values = [*self.arguments, *(result for node in nodes for result in node.results)]
        return {value: position for position, value in enumerate(values)}

    def inline(self, operands: Sequence[Value]) -> list[Value]:
        """The results of copies of the nodes, with `operands` in place of the arguments."""
        new = dict(zip(self.arguments, operands, strict=True))
        for node in self.nodes():
            new.update(zip(node.results, node.copy([new[x] for x in node.operands]), strict=True))
        return [new[result] for result in self.results]

    def replay(self, operands: Sequence[Value], rule: Rule) -> list[Value]:
        """Like `inline`, but each node is `rule(node, new operands)`, built at its location."""
        new = dict(zip(self.arguments, operands, strict=True))
        for node in self.nodes():
            with node.location:
                built = rule(node, [new[operand] for operand in node.operands])
            results = [built] if isinstance(built, Value) else built
            new.update(zip(node.results, results, strict=True))
        return [new[result] for result in self.results]

    def map_bodies(self, transform: Callable[[Function], Function]) -> Function:
        """Transforms every body within, innermost first. Each must keep its signature."""
        from sporec_dialects.op import Region  # which is built on this module

        def rule(node: Node, operands: list[Value]) -> Sequence[Value]:
            if not isinstance(node.op, Region):
                return node.copy(operands)
            bodies = [transform(body.map_bodies(transform)) for body in node.op.bodies]
            return Node(
                node.op.with_bodies(*bodies), operands, [r.type for r in node.results]
            ).results

        has_bodies = any(isinstance(node.op, Region) for node in self.nodes())
        return self.rebuild(rule) if has_bodies else self

    def rebuild(self, rule: Rule) -> Function:
        """The function with each node replaced by `rule(node, new operands)`."""
        return replace(self, results=self.replay(self.arguments, rule))
