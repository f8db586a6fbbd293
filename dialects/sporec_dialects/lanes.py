"""Vectors of MLIR values with Python's operators, which elementwise ops are lowered to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sporec_dialects import externals
from sporec_dialects.mlir import arith, ir, llvm, math, scf, vector
from sporec_dialects.tensors import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    FLOATS,
    I32,
    I64,
    U16,
    U32,
    U64,
    DType,
    element_type,
)

_FLOAT_PREDICATES = {"eq": "OEQ", "ne": "UNE", "lt": "OLT", "le": "OLE"}


def scalar_type(dtype: DType) -> ir.Type:
    """`arith` puts signedness in its ops, so integers are signless here."""
    return element_type(np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" else dtype)


def vector_type(dtype: DType, width: int) -> ir.Type:
    return ir.VectorType.get([width], scalar_type(dtype))


def saturating_dtype(dtype: DType) -> DType:
    """The integer type that a float is converted to on its way to `dtype`."""
    return U64 if dtype == U64 else I64 if dtype in (I64, U32) else I32


@dataclass(frozen=True, eq=False)
class Lanes:
    value: ir.Value
    dtype: DType
    width: int
    has_functions: ClassVar[bool] = False  # its machine has exp, log and the like for f32

    @staticmethod
    def constant(elements: Any, dtype: DType, width: int) -> Lanes:
        """One number for every lane, or a number for each."""
        bits = np.atleast_1d(np.array(elements).astype(dtype)).view(f"u{dtype.itemsize}")
        type_ = vector_type(dtype, width)
        return Lanes(
            arith.constant(type_, ir.DenseElementsAttr.get(bits, type=type_)), dtype, width
        )

    @staticmethod
    def splat(scalar: ir.Value, dtype: DType, width: int) -> Lanes:
        return Lanes(vector.broadcast(vector_type(dtype, width), scalar), dtype, width)

    @staticmethod
    def of(scalars: Sequence[ir.Value], dtype: DType) -> Lanes:
        width = len(scalars)
        return Lanes(vector.from_elements(vector_type(dtype, width), scalars), dtype, width)

    def scalar(self, lane: int = 0) -> ir.Value:
        return vector.extract(self.value, [], [lane])

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    @property
    def is_signed(self) -> bool:
        return self.dtype.kind == "i"

    def _type(self, dtype: DType) -> ir.Type:
        return vector_type(dtype, self.width)

    def _of(self, value: ir.Value, dtype: DType) -> Lanes:
        return Lanes(value, dtype, self.width)

    def like(self, other: Lanes | float) -> Lanes:
        return other if isinstance(other, Lanes) else Lanes.constant(other, self.dtype, self.width)

    def apply(
        self, builder: Callable[..., ir.Value], *others: Lanes | float, **flags: Any
    ) -> Lanes:
        """An upstream op whose operands and result all have this type."""
        value = builder(self.value, *(self.like(other).value for other in others), **flags)
        return self._of(value, self.dtype)

    def by_lane(self, name: str) -> Lanes:
        """A scalar function of the runtime's, for which upstream has no op."""
        scalars = map(self.scalar, range(self.width))
        return Lanes.of([externals.call(name, [x], [x.type])[0] for x in scalars], self.dtype)

    def convert(self, builder: Callable[..., ir.Value], dtype: DType) -> Lanes:
        return self._of(builder(self._type(dtype), self.value), dtype)

    def joined(self, other: Lanes) -> Lanes:
        width = self.width + other.width
        return Lanes(vector.shuffle(self.value, other.value, [*range(width)]), self.dtype, width)

    def part(self, start: int, width: int) -> Lanes:
        lanes = [*range(start, start + width)]
        return Lanes(vector.shuffle(self.value, self.value, lanes), self.dtype, width)

    def bitcast(self, dtype: DType) -> Lanes:
        return self.convert(arith.bitcast, dtype)

    def __add__(self, other: Lanes | float) -> Lanes:
        return self.apply(arith.addf if self.is_float else arith.addi, other)

    def __sub__(self, other: Lanes | float) -> Lanes:
        return self.apply(arith.subf if self.is_float else arith.subi, other)

    def __mul__(self, other: Lanes | float) -> Lanes:
        return self.apply(arith.mulf if self.is_float else arith.muli, other)

    def __truediv__(self, other: Lanes | float) -> Lanes:
        return self.apply(arith.divf, other)

    def __rtruediv__(self, other: float) -> Lanes:
        return self.like(other) / self

    def __neg__(self) -> Lanes:
        return self.apply(arith.negf) if self.is_float else self.like(0) - self

    def __abs__(self) -> Lanes:
        return self.apply(math.absf) if self.is_float else (self < 0).where(-self, self)

    def with_sign_of(self, other: Lanes) -> Lanes:
        return self.apply(math.copysign, other)

    def multiply_add(self, factor: Lanes | float, addend: Lanes | float) -> Lanes:
        return self.apply(vector.fma, factor, addend) if self.is_float else self * factor + addend

    def __and__(self, other: Lanes | int) -> Lanes:
        return self.apply(arith.andi, other)

    def __or__(self, other: Lanes | int) -> Lanes:
        return self.apply(arith.ori, other)

    def __xor__(self, other: Lanes | int) -> Lanes:
        return self.apply(arith.xori, other)

    def __invert__(self) -> Lanes:
        return self ^ -1

    def __lshift__(self, bits: Lanes | int) -> Lanes:
        return self.apply(arith.shli, bits)

    def __rshift__(self, bits: Lanes | int) -> Lanes:
        return self.apply(arith.shrsi if self.is_signed else arith.shrui, bits)

    def compare(self, predicate: str, other: Lanes | float) -> Lanes:
        """`predicate` is "eq", "ne", "lt" or "le"."""
        operands = self.value, self.like(other).value
        if self.is_float:
            value = arith.cmpf(arith.CmpFPredicate[_FLOAT_PREDICATES[predicate]], *operands)
        else:
            sign = "" if predicate in ("eq", "ne") else "s" if self.is_signed else "u"
            value = arith.cmpi(arith.CmpIPredicate[sign + predicate], *operands)
        return self._of(value, BOOL)

    def equals(self, other: Lanes | float) -> Lanes:
        return self.compare("eq", other)

    def __lt__(self, other: Lanes | float) -> Lanes:
        return self.compare("lt", other)

    def __gt__(self, other: Lanes | float) -> Lanes:
        return self.like(other).compare("lt", self)

    def where(self, if_true: Lanes, if_false: Lanes | float) -> Lanes:
        value = arith.select(self.value, if_true.value, if_true.like(if_false).value)
        return self._of(value, if_true.dtype)

    def rarely(self, if_true: Callable[[], Lanes], if_false: Lanes) -> Lanes:
        """Like `where`, but computes `if_true` only when some lane needs it."""
        is_needed = vector.reduction(scalar_type(BOOL), vector.CombiningKind.OR, self.value)
        branch = scf.IfOp(is_needed, [if_false.value.type], has_else=True)
        with ir.InsertionPoint(branch.then_block):
            scf.YieldOp([self.where(if_true(), if_false).value])
        with ir.InsertionPoint(branch.else_block):
            scf.YieldOp([if_false.value])
        return Lanes(branch.results[0], if_false.dtype, self.width)

    def cast(self, dtype: DType) -> Lanes:
        """The conversion that `ms.cast` describes. Half precision goes by way of f32."""
        if dtype == self.dtype:
            return self
        if self.dtype == BF16:
            return (self.bitcast(U16).cast(U32) << 16).bitcast(F32).cast(dtype)
        if self.dtype == F16:
            return self.convert(arith.extf, F32).cast(dtype)
        if dtype == BF16:
            return self.cast(F32)._to_bfloat()
        if dtype == F16:
            return self.cast(F32).convert(arith.truncf, F16)
        if dtype == BOOL:
            return self.compare("ne", 0)
        if self.is_float and dtype in FLOATS:
            return self.convert(arith.extf if dtype == F64 else arith.truncf, dtype)
        if self.is_float:
            return self._to_integer(saturating_dtype(dtype)).cast(dtype)
        if dtype in FLOATS:
            return self.convert(arith.sitofp if self.is_signed else arith.uitofp, dtype)
        if self.dtype == BOOL or dtype.itemsize > self.dtype.itemsize:
            return self.convert(arith.extsi if self.is_signed else arith.extui, dtype)
        is_narrower = dtype.itemsize < self.dtype.itemsize
        return self.convert(arith.trunci, dtype) if is_narrower else self.bitcast(dtype)

    def saturated(self, dtype: DType) -> Lanes:
        """Floats within int32, truncated to a narrow type. Packing them applies its limits."""
        whole, limits = self.convert(arith.fptosi, I32).apply(llvm.freeze), np.iinfo(dtype)
        return whole.apply(arith.maxsi, limits.min).apply(arith.minsi, limits.max).cast(dtype)

    def _to_bfloat(self) -> Lanes:
        """Rounds to nearest even on the bits, since few CPUs have an instruction for it."""
        bits = self.bitcast(U32)
        rounded = (bits + ((bits >> 16) & 1) + 0x7FFF) >> 16
        return self.equals(self).where(rounded, 0x7FC0).cast(U16).bitcast(BF16)

    def _to_integer(self, dtype: DType) -> Lanes:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        inside = self.convert(arith.fptosi if dtype.kind == "i" else arith.fptoui, dtype)
        clamped = (self < float(high + 1)).where((self > float(low)).where(inside, low), high)
        return self.equals(self).where(clamped, 0)
