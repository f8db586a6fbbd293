"""The few steps that every format has in some form, and the builder of a graph of them.

Elementwise steps broadcast as numpy's do, and images have their channels second.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sporec_dialects import TensorType
from sporec_dialects.tensors import BOOL, FLOATS, I64, U64, Array, DType, Ints

_BY_WIDTH = [*map(np.dtype, ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"))]
# These give the same bits for signed integers as for unsigned ones.
_SIGNLESS = {"Add", "Sub", "Mul", "Neg", "Equal", "Where", "BitwiseAnd", "BitwiseOr", "BitwiseXor"}
_SIGNLESS |= {"Expand", "Pad", "Slice", "Concat", "Gather", "CumSum", "MatMul"}
_SIGNLESS |= {"Transpose", "Flip", "ScatterSet", "ScatterSum", "ScatterProd"}
_COMPARISONS = ("Equal", "Less", "LessOrEqual")
_FOLDS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Where": np.where,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
    "BitwiseAnd": np.bitwise_and,
    "ShiftRight": np.right_shift,
}


class InexpressibleError(Exception):
    """One way to write an op does not suit it, or the format. Another way still may.

    With a message, it says why the op must not be written in any way.
    """


class Format(NamedTuple):
    name: str
    kernels: Mapping[str, frozenset[DType]]
    """The dtypes that the format's usual runtime takes for each kind of step."""
    fits: Callable[[Step], bool]
    """Whether it also takes the step's ranks and attributes."""
    has_state: bool
    """Whether a model can update its weights."""


@dataclass(eq=False)
class Var:
    """A tensor of the file. Operators add steps, and take numbers as constants."""

    builder: Builder
    type: TensorType
    name: str = ""
    data: Array | None = None  # of a weight, which has a name, or of a constant

    @property
    def shape(self) -> Ints:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def constant(self) -> Array | None:
        return None if self.name else self.data

    def like(self, other: Var | float) -> Var:
        if isinstance(other, Var):
            return other
        return self.builder.constant(np.array(other).astype(self.dtype))

    def apply(self, kind: str, *others: Var | float) -> Var:
        return self.builder.elementwise(kind, self, *map(self.like, others))

    def step(self, kind: str, shape: Sequence[int], *others: Var, **attributes: Any) -> Var:
        """The result of a step that keeps this dtype."""
        return self.builder.add(kind, [self, *others], self.retyped(shape), **attributes)

    def retyped(self, shape: Sequence[int]) -> TensorType:
        return TensorType(tuple(shape), self.dtype)

    def cast(self, dtype: DType) -> Var:
        if dtype == self.dtype:
            return self
        if self.constant is not None:
            with np.errstate(all="ignore"):
                return self.builder.constant(self.constant.astype(dtype))
        return self.builder.add("Cast", [self], TensorType(self.shape, dtype))

    def reshape(self, shape: Sequence[int]) -> Var:
        if tuple(shape) == self.shape:
            return self
        if self.constant is not None:
            return self.builder.constant(self.constant.reshape(shape))
        return self.step("Reshape", shape)

    def transpose(self, order: Ints) -> Var:
        if self.constant is not None:
            return self.builder.constant(self.constant.transpose(order))
        return self.step("Transpose", [self.shape[axis] for axis in order], order=order)

    def where(self, if_true: Var, if_false: Var | float) -> Var:
        """On a constant, the result may be smaller than a broadcast would make it."""
        if_false = if_true.like(if_false)
        if self.constant is not None and self.constant.size == 1:
            return if_true if self.constant.item() else if_false
        return self.builder.elementwise("Where", self, if_true, if_false)

    def equals(self, other: Var | float) -> Var:
        return self.apply("Equal", other)

    def is_nan(self) -> Var:
        return ~self.equals(self)

    def __lt__(self, other: Var | float) -> Var:
        return self.apply("Less", other)

    def __gt__(self, other: Var | float) -> Var:
        return self.like(other) < self

    def __add__(self, other: Var | float) -> Var:
        return self.apply("Add", other)

    def __sub__(self, other: Var | float) -> Var:
        return self.apply("Sub", other)

    def __rsub__(self, other: float) -> Var:
        return self.like(other) - self

    def __mul__(self, other: Var | float) -> Var:
        return self.apply("Mul", other)

    def __truediv__(self, other: Var | float) -> Var:
        return self.apply("Div", other)

    def __rtruediv__(self, other: float) -> Var:
        return self.like(other) / self

    def __neg__(self) -> Var:
        return self.apply("Neg")

    def __invert__(self) -> Var:
        return self.apply("Not")

    def __and__(self, other: Var | int) -> Var:
        return self.apply("And" if self.dtype == BOOL else "BitwiseAnd", other)

    def __or__(self, other: Var | int) -> Var:
        return self.apply("Or" if self.dtype == BOOL else "BitwiseOr", other)

    def __xor__(self, other: Var | int) -> Var:
        return self.apply("Xor" if self.dtype == BOOL else "BitwiseXor", other)

    def __lshift__(self, count: Var | int) -> Var:
        return self.apply("ShiftLeft", count)

    def __rshift__(self, count: Var | int) -> Var:
        return self.apply("ShiftRight", count)

    __radd__, __rmul__ = __add__, __mul__


class Body(NamedTuple):
    """Its steps may read whatever the bodies around it have made."""

    arguments: list[Var]
    steps: list[Step]
    results: list[Var]

    def all_steps(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for body in step.bodies:
                yield from body.all_steps()

    def captured(self) -> list[Var]:
        """What it reads and does not make."""
        own = {*self.arguments, *(x for step in self.steps for x in step.outputs)}
        read = [*(x for step in self.steps for x in step.reads()), *self.results]
        return [x for x in dict.fromkeys(read) if x not in own]


@dataclass(eq=False)
class Step:
    kind: str
    inputs: Sequence[Var]
    outputs: Sequence[Var]
    attributes: dict[str, Any] = field(default_factory=dict)
    bodies: Sequence[Body] = ()

    def reads(self) -> list[Var]:
        return [*self.inputs, *(x for body in self.bodies for x in body.captured())]


class Builder:
    """Adds each distinct step once, in a dtype that the format has a kernel for."""

    def __init__(self, format_: Format) -> None:
        self.format = format_
        self._steps: list[Step] = []
        self._known: ChainMap[Any, Var] = ChainMap()
        self._constants: dict[Any, Var] = {}

    def has(self, kind: str, dtype: DType) -> bool:
        return self._working_dtype(kind, dtype) is not None

    def constant(self, array: Any) -> Var:
        array = np.asarray(array)
        type_ = TensorType(array.shape, array.dtype)
        return self._constants.setdefault((type_, array.tobytes()), Var(self, type_, data=array))

    def elementwise(self, kind: str, *inputs: Var) -> Var:
        if kind in _FOLDS and all(x.constant is not None for x in inputs):
            with np.errstate(all="ignore"):
                return self.constant(_FOLDS[kind](*(x.constant for x in inputs)))
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        dtype = BOOL if kind in _COMPARISONS else inputs[-1].dtype
        return self.add(kind, inputs, TensorType(shape, dtype))

    def add(self, kind: str, inputs: Sequence[Var], type_: TensorType, **attributes: Any) -> Var:
        dtype = inputs[kind == "Where"].dtype
        if (working := self._working_dtype(kind, dtype)) is None:
            raise InexpressibleError
        if working != dtype:
            kept = 0 if kind == "Where" else 1 if kind.startswith(("Gather", "Scatter")) else None
            wide = [x if at == kept else x.cast(working) for at, x in enumerate(inputs)]
            is_own = kind in (*_COMPARISONS, "ArgSort")
            made = type_ if is_own else type_._replace(dtype=working)
            return self.add(kind, wide, made, **attributes).cast(type_.dtype)
        key = (kind, *inputs, type_, *attributes.items())
        if key not in self._known:
            (self._known[key],) = self.append(kind, inputs, [type_], **attributes)
        return self._known[key]

    def append(
        self,
        kind: str,
        inputs: Sequence[Var],
        types: Sequence[TensorType],
        bodies: Sequence[Body] = (),
        **attributes: Any,
    ) -> list[Var]:
        """A step as it is given."""
        outputs = [Var(self, type_) for type_ in types]
        if not self.format.fits(step := Step(kind, inputs, outputs, attributes, bodies)):
            raise InexpressibleError
        self._steps.append(step)
        return outputs

    def body(self, arguments: list[Var], build: Callable[[], list[Var]]) -> Body:
        """The steps that `build` adds, less those that its results do not need."""
        outer = self._steps, self._known
        self._steps, self._known = [], self._known.new_child()
        try:
            results = build()
            needed, steps = set(results), []
            for step in reversed(self._steps):
                if not needed.isdisjoint(step.outputs):
                    needed.update(step.reads())
                    steps.append(step)
            return Body(arguments, steps[::-1], results)
        finally:
            self._steps, self._known = outer

    def _working_dtype(self, kind: str, dtype: DType) -> DType | None:
        """The narrowest with a kernel that holds all its values, or else all its bits."""
        known = self.format.kernels.get(kind, frozenset())
        wider = [x for x in _BY_WIDTH if (x in FLOATS) == (dtype in FLOATS)]
        choices = [dtype, *(x for x in wider if np.can_cast(dtype, x))]
        choices += [I64] if dtype == U64 and kind in _SIGNLESS else []
        return next((x for x in choices if x in known), None)


class Call:
    """One of a format's own operators. An input is a `Var`, another call, or a constant."""

    def __init__(self, operator: str, *inputs: Any, **attributes: Any) -> None:
        self.operator, self.inputs, self.attributes = operator, inputs, attributes
        self.type: Any = None
        self.position: int | None = None

    def giving(self, type_: Any) -> Call:
        """For a format that states every type, where that is not the type of the step."""
        self.type = type_
        return self

    def item(self, position: int) -> Call:
        """Stands for that one of its results."""
        self.position = position
        return self


def kernel_table(rows: Mapping[str, str]) -> dict[str, frozenset[DType]]:
    """From the names of some dtypes to the kinds of step that take just those."""
    return {
        kind: frozenset(map(np.dtype, dtypes.split()))
        for dtypes, kinds in rows.items()
        for kind in kinds.split()
    }
