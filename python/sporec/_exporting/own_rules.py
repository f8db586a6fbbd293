"""Writes an elementwise op that has no formula, by running its own `lower` on steps."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from sporec._exporting import functions
from sporec._exporting.formulas import Formula, formula_of
from sporec._exporting.vocabulary import InexpressibleError, Var
from sporec_dialects import Op, TensorType, ops
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import arith, math, vector
from sporec_dialects.op import Elementwise
from sporec_dialects.tensors import DType

_INSTRUCTIONS: dict[Callable[..., Any], Formula] = {
    **dict.fromkeys((arith.addf, arith.addi), operator.add),
    **dict.fromkeys((arith.subf, arith.subi), operator.sub),
    **dict.fromkeys((arith.mulf, arith.muli), operator.mul),
    **dict.fromkeys((arith.divsi, arith.divui), lambda a, b: a.apply("Quotient", b)),
    **dict.fromkeys((arith.remsi, arith.remui), lambda a, b: a - a.apply("Quotient", b) * b),
    **dict.fromkeys((arith.shrsi, arith.shrui), formula_of(ops.ShiftRight())),
    **dict.fromkeys((math.fma, vector.fma), lambda a, b, c: a * b + c),
    arith.divf: operator.truediv,
    arith.negf: operator.neg,
    arith.remf: lambda a, b: a.apply("Remainder", b),
    arith.andi: operator.and_,
    arith.ori: operator.or_,
    arith.xori: operator.xor,
    arith.shli: formula_of(ops.ShiftLeft()),
    math.roundeven: lambda x: x.apply("Round"),
    math.copysign: lambda x, y: x.apply("Abs") * functions.sign(y),
    math.absf: formula_of(ops.Abs()),
    math.floor: formula_of(ops.Floor()),
    math.sqrt: formula_of(ops.Sqrt()),
    math.exp: formula_of(ops.Exp()),
    math.log: formula_of(ops.Log()),
    math.powf: formula_of(ops.Pow()),
    math.sin: formula_of(ops.Sin()),
    math.cos: formula_of(ops.Cos()),
    math.atan2: formula_of(ops.Atan2()),
    math.erf: formula_of(ops.Erf()),
    math.erfc: formula_of(ops.Erfc()),
}


def by_own_rule(op: Elementwise, *operands: Var) -> Var:
    """As in a kernel, half precision is widened, and the result is rounded once."""
    dtype = op.infer(*(TensorType((), x.dtype) for x in operands)).dtype
    result: Var = op.lower(*(_held(x.cast(op.working_dtype(x.dtype))) for x in operands)).value
    return result.cast(dtype)


def _held(var: Var) -> Lanes:
    return _Steps(var, var.dtype, 1)


class _Steps(Lanes):
    """Its value is a `Var`."""

    has_functions = True

    def _through(self, op: Op, *others: Lanes | float) -> Lanes:
        return _held(formula_of(op)(self.value, *(self.like(x).value for x in others)))

    def like(self, other: Lanes | float) -> Lanes:
        return other if isinstance(other, Lanes) else _held(self.value.like(other))

    def apply(self, builder: Callable[..., Any], *others: Lanes | float, **flags: Any) -> Lanes:
        if builder not in _INSTRUCTIONS:
            raise InexpressibleError
        return _held(_INSTRUCTIONS[builder](self.value, *(self.like(x).value for x in others)))

    def by_lane(self, name: str) -> Lanes:
        if name != "lgamma":
            raise InexpressibleError
        return self._through(ops.Lgamma())

    def convert(self, builder: Callable[..., Any], dtype: DType) -> Lanes:
        raise InexpressibleError

    def cast(self, dtype: DType) -> Lanes:
        return self._through(ops.Cast(dtype))

    def bitcast(self, dtype: DType) -> Lanes:
        return self._through(ops.Bitcast(dtype))

    def compare(self, predicate: str, other: Lanes | float) -> Lanes:
        return self._through(ops.Compare(predicate), other)

    def where(self, if_true: Lanes, if_false: Lanes | float) -> Lanes:
        return self._through(ops.Select(), if_true, if_true.like(if_false))

    def rarely(self, if_true: Callable[[], Lanes], if_false: Lanes) -> Lanes:
        return self.where(if_true(), if_false)
