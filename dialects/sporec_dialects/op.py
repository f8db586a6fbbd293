"""What every op states about itself, and the roles that passes tell apart.

An op is a frozen dataclass whose fields are its attributes. Subclassing with a `name` puts it in
the `ms` dialect, unless the name starts with another.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

import numpy as np

from sporec_dialects.elements import Apply, Element, Read
from sporec_dialects.errors import DTypeError, ShapeError
from sporec_dialects.examples import all_mapped
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.index import Indices
from sporec_dialects.notation import Notation, Ports, dimensions, kept_where
from sporec_dialects.rules import Batching, Changes, Derivatives
from sporec_dialects.tensors import NUMBERS, Array, DType, Ints, TensorType, compute_dtype

if TYPE_CHECKING:
    from sporec_dialects.lanes import Lanes

REGISTRY: dict[str, type[Op]] = {}


@dataclass_transform(frozen_default=True)
class Op:
    """Rules take the operands last. Subclasses name them, so their signatures are narrower."""

    name: ClassVar[str]
    arity: ClassVar[int | None] = None  # that of `evaluate`, if it has one; None for any number
    has_many_results: ClassVar[bool] = False
    pure: ClassVar[bool] = True  # equal uses may be merged
    takes_rows: ClassVar[bool] = False  # of the type `!ms.row_tensor`, in place of a tensor
    gives_rows: ClassVar[bool] = False
    narrows: ClassVar[bool] = False  # its result is worth storing in place of its operands
    may_be_precomputed: ClassVar[bool] = True  # a constant may replace it, if its operands are
    rereads: ClassVar[slice] = slice(0)  # the operands that are read too often to be inlined

    def __init_subclass__(cls, name: str | None = None) -> None:
        dataclass(frozen=True)(cls)
        if name:
            cls.name = name if "." in name else f"ms.{name}"
            REGISTRY[cls.name] = cls
        if name and cls.evaluate is not Op.evaluate:
            operands = list(inspect.signature(cls.evaluate).parameters.values())[1:]
            is_variadic = any(p.kind is p.VAR_POSITIONAL for p in operands)
            cls.arity = None if is_variadic else len(operands)

    def infer(self, *operands: Any, **_: Any) -> TensorType:
        """The type rule, which is also the verifier. Raises `OpError`."""
        raise NotImplementedError

    def evaluate(self, *operands: Any, **_: Any) -> Any:
        """The meaning, on numpy arrays."""
        raise NotImplementedError

    def notation(self, *operands: Any, **_: Any) -> Notation:
        """The index notation, for operands of these types."""
        raise NotImplementedError

    def jvp(self, position: int, tangent: Value, result: Value) -> Value | None:
        """The result's tangent when one operand alone moves; None if that is zero.

        The default suits an op that is linear in each operand.
        """
        operands = list(result.operands)
        operands[position] = tangent
        return self(*operands)

    def adjoint(self, position: int, cotangent: Value, *operands: Any, **_: Any) -> Value:
        """For an op that is linear in that operand, the transposed map."""
        raise NotImplementedError(f"{self.name} is not linear")

    @property
    def selects(self) -> bool:
        """Whether it only picks elements, by place or by order, and so works on their codes too."""
        return False

    def varies_with(self, position: int) -> bool:
        """False if no derivative passes through that operand: an index, a count or bits, say."""
        return True

    def push(
        self, rules: Derivatives, node: Node, tangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        """The `wanted` results' tangents. An op with one result need only state its `jvp`."""
        parts = [self.jvp(at, t, node.result) for at, t in enumerate(tangents) if t]
        found = [part for part in parts if part]
        return [sum(found[1:], found[0]) if found else None]

    def pull(
        self, rules: Derivatives, node: Node, cotangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        """The `wanted` operands' cotangents. An op with one result need only state its `jvp`."""
        (seed,) = cotangents
        assert seed
        return [rules.transposed(node, at, seed) if w else None for at, w in enumerate(wanted)]

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value] | None:
        """The results for `size` examples, which lie along the `mapped` operands' first axis.

        Only an op whose attributes name axes needs this: for the others vmap reads the notation.
        """
        return None

    def widened(self, size: int, mapped: Sequence[bool], shape: Ints) -> Op:
        """The op once vmap has multiplied a factor by `size`, so that the result has `shape`."""
        return replace(self, shape=shape) if "shape" in vars(self) else self  # type: ignore[type-var]

    def on_slices(self, operands: Sequence[TensorType], shape: Ints) -> Op:
        """The op that gives a slice of the result, of that shape, from slices of the operands."""
        return self.widened(1, [False] * len(operands), shape)

    def ports(self, operands: int, results: int) -> Ports | None:
        """In place of a notation, for an op that only hands that many values on."""
        return None

    def fold(self, *operands: Any, **_: Any) -> Value | None:
        """A simpler value that has the same bits, if there is one."""
        return None

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        """The type rule, for an op with any number of results."""
        return [self.infer(*operands).checked()]

    def working_dtype(self, dtype: DType) -> DType:
        """What `evaluate` takes for an operand of that dtype."""
        return compute_dtype(dtype)

    def run(self, *operands: Array) -> Array:
        """`evaluate` as kernels do it: half precision widened, the result rounded, no warnings."""
        result = self.infer(*(TensorType(x.shape, x.dtype) for x in operands))
        with np.errstate(all="ignore"):
            widened = [np.asarray(x, self.working_dtype(x.dtype)) for x in operands]
            return np.asarray(self.evaluate(*widened)).astype(result.dtype, copy=False)

    def __call__(self, *operands: Value) -> Value:
        types = self.result_types(*(operand.type for operand in operands))
        return self.fold(*operands) or Node(self, operands, types).result

    def results(self, *operands: Value) -> tuple[Value, ...]:
        """Like a call, for an op with any number of results."""
        if not self.has_many_results:
            return (self(*operands),)
        return Node(self, operands, self.result_types(*(x.type for x in operands))).results


class Composite(Op):
    """An op that passes see whole, and that backends see as other ops."""

    def decompose(self, *operands: Any, **_: Any) -> Value:
        """The result, built of those other ops."""
        raise NotImplementedError


class Transform(Op):
    """An op that asks for a transform of earlier values of its body, which a pass expands."""

    def variables(self, *operands: Value) -> Sequence[Value]:
        """The operands that it differentiates with respect to."""
        return ()

    def differentiated(self, *operands: Value) -> Sequence[Value]:
        """The operands that it differentiates."""
        return ()


class Steering(Op):
    """An op that tells the transforms something, and that goes once they are expanded."""

    def plain(self, *operands: Any, **_: Any) -> Sequence[Value]:
        """The results without the op."""
        raise NotImplementedError


class Inlinable(Op):
    """An op whose elements can be computed one by one, inside whichever kernel reads them."""

    cost: ClassVar[int] = 0  # about how many instructions an element takes

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        """The result's element at `index`, from the elements that `read` gives."""
        raise NotImplementedError


class Elementwise(Inlinable):
    """Operands and result have one shape: broadcasting is explicit."""

    accepts: ClassVar[frozenset[DType]] = NUMBERS
    is_serial: ClassVar[bool] = False  # each of its many instructions waits for the one before
    cost = 1

    def lower(self, *operands: Any, **_: Any) -> Lanes:
        """The op on vectors, for every target."""
        raise NotImplementedError

    def infer(self, *operands: TensorType) -> TensorType:
        check_dtypes(self.accepts, *operands)
        if any(operand.shape != operands[0].shape for operand in operands):
            raise ShapeError(f"needs operands of one shape, got {listed(operands)}")
        return operands[0]

    def notation(self, *operands: TensorType) -> Notation:
        shared = dimensions(operands[0].shape)
        return Notation((shared,) * len(operands), shared)

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        return Apply(result.dtype, self, tuple(read(x, index) for x in result.operands))


class View(Inlinable):
    """Each element of the result is one element of the only operand."""

    selects = True

    def source(self, index: Indices, x: TensorType) -> Indices:
        """The index in the operand of the result's element at `index`."""
        raise NotImplementedError

    def working_dtype(self, dtype: DType) -> DType:
        return dtype

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        (x,) = result.operands
        return read(x, self.source(index, x.type))


class Rearrangement(View):
    """A view that holds each element of its operand exactly once."""

    def inverse(self, x: TensorType) -> Rearrangement:
        """The view that undoes this one, for an operand of that type."""
        raise NotImplementedError

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return self.inverse(x.type)(cotangent)


class Monoid(Elementwise):
    """An associative op, which reductions can combine with."""

    def identity(self, dtype: DType) -> Any:
        """The number that changes no other that it is combined with."""
        raise NotImplementedError


class Reduction(Op):
    """Each element of the result combines a box of terms."""

    @property
    def combiner(self) -> Monoid:
        raise NotImplementedError

    def extents(self, x: TensorType) -> Ints:
        """The shape of the box."""
        raise NotImplementedError

    def term(self, read: Read, index: Indices, inner: Indices, x: Value) -> Element:
        """The term at `inner` in the box of the result's element at `index`."""
        raise NotImplementedError


class AlongAxis(Op):
    """Each line of the result along `axis` needs the operands' whole lines, and no others."""

    axis: int

    def notation(self, *operands: TensorType) -> Notation:
        shape = self.infer(*operands).shape
        is_kept = [axis != self.axis for axis in range(len(shape))]
        read, written = kept_where(operands[0].shape, is_kept), kept_where(shape, is_kept)
        result = (*read[: self.axis], written[self.axis], *read[self.axis + 1 :])
        return Notation((read,) * len(operands), result)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [replace(self, axis=self.axis + 1)(*all_mapped(size, operands, mapped))]


class InPlace(Op):
    """Result i is operand i with few elements changed, in that operand's own buffer."""


class Region(Op):
    """An op that holds functions. They are closed: what they read from outside is an operand."""

    has_many_results = True

    @property
    def bodies(self) -> tuple[Function, ...]:
        return tuple(value for value in vars(self).values() if isinstance(value, Function))

    def with_bodies(self, *bodies: Function) -> Self:
        names = [name for name, value in vars(self).items() if isinstance(value, Function)]
        return replace(self, **dict(zip(names, bodies, strict=True)))

    def map_over(
        self,
        rules: Batching,
        operands: Sequence[Value],
        mapped: Sequence[bool],
        gives: Sequence[bool],
    ) -> Sequence[Value] | None:
        """Like `batched`, but only the results that `gives` marks are mapped.

        None if the examples may take different paths, and so must run one by one.
        """
        return None


def listed(types: Sequence[TensorType]) -> str:
    return " and ".join(map(str, types))


def check_dtypes(accepts: frozenset[DType], *operands: TensorType) -> None:
    """The operands share a dtype, and it is one of those accepted."""
    dtype = operands[0].dtype
    if any(operand.dtype != dtype for operand in operands):
        raise DTypeError(f"needs operands of one dtype, got {listed(operands)}")
    if dtype not in accepts:
        raise DTypeError(f"does not support {dtype.name}, got {listed(operands)}")


def check_axes(axes: Ints, rank: int) -> None:
    if list(axes) != sorted(set(axes)) or not all(0 <= axis < rank for axis in axes):
        raise ShapeError(f"needs increasing axes below the rank {rank}, got {list(axes)}")


def check_counts(count: int, least: int | None, **attributes: Ints) -> None:
    """Each attribute has `count` numbers, none below `least`."""
    for name, numbers in attributes.items():
        if len(numbers) != count:
            raise ShapeError(f"needs {count} numbers in {name}, got {list(numbers)}")
        if least is not None and min(numbers, default=least) < least:
            raise ShapeError(f"needs {name} of at least {least}, got {list(numbers)}")
