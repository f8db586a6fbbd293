"""Elementwise ops as steps, with the guards that give them our results in other runtimes."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sporec._exporting import functions
from sporec._exporting.vocabulary import Var
from sporec_dialects import Op, TensorType, ops
from sporec_dialects.lanes import saturating_dtype
from sporec_dialects.tensors import BOOL, FLOATS, INTEGERS, DType, compute_dtype

Formula = Callable[..., Var]


def _plain(kind: str) -> Formula:
    return lambda x, *others: x.apply(kind, *others)


def _in_full_precision(formula: Formula) -> Formula:
    """One op rounds once, however many steps it takes."""
    return lambda *xs: formula(*(x.cast(compute_dtype(x.dtype)) for x in xs)).cast(xs[0].dtype)


def _own_or(kind: str, formula: Formula) -> Formula:
    def either(x: Var, *others: Var) -> Var:
        return (_plain(kind) if x.builder.has(kind, x.dtype) else formula)(x, *others)

    return either


def _extremum(kind: str) -> Formula:
    def chosen(a: Var, b: Var) -> Var:
        loses = a < b if kind == "Max" else b < a
        may_be_nan = a.dtype in FLOATS and (b.constant is None or np.isnan(b.constant).any())
        return (loses | b.is_nan() if may_be_nan else loses).where(b, a)

    return _own_or(kind, chosen)


def _divmod(a: Var, b: Var) -> tuple[Var, Var]:
    """Python's. The runtimes round toward zero, and may stop at a divisor of 0 or -1."""
    if a.dtype in FLOATS:
        remainder = a.apply("Remainder", b)
        quotient = b.equals(0).where(a / b, ((a - remainder) / b).apply("Round"))
    else:
        is_odd = b.equals(0) | b.equals(-1) if a.dtype.kind == "i" else b.equals(0)
        safe = is_odd.where(b.like(1), b)
        quotient = a.apply("Quotient", safe)
        quotient, remainder = is_odd.where(a * b, quotient), a - quotient * safe
    if a.dtype.kind == "u":
        return quotient, remainder
    overshot = (b < 0).where(remainder > 0, remainder < 0)
    return overshot.where(quotient - 1, quotient), overshot.where(remainder + b, remainder)


def _power(base: Var, exponent: Var) -> Var:
    if base.dtype in FLOATS:
        return base.apply("Pow", exponent)
    # The runtimes go through floats, which neither wrap nor hold 64 bits.
    is_negative, result, square = exponent < 0, base.like(1), base
    bits = is_negative.where(exponent & 1, exponent).cast(_unsigned(base.dtype))
    count = 8 * base.dtype.itemsize
    for bit in range(count if bits.constant is None else int(bits.constant.max()).bit_length()):
        result = ((bits >> bit) & 1).equals(0).where(result, result * square)
        square = square * square
    return is_negative.where(_magnitude(base).equals(1).where(result, 0), result)


def _magnitude(x: Var) -> Var:
    return x if x.dtype.kind == "u" else x.apply("Abs")


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _shifted(shift: Formula, x: Var, count: Var) -> Var:
    unsigned = _unsigned(x.dtype)
    count = count.cast(unsigned)
    is_within = count < 8 * unsigned.itemsize
    return is_within.where(shift(x.cast(unsigned), is_within.where(count, 0)).cast(x.dtype), 0)


def _shift_right(x: Var, count: Var) -> Var:
    if x.dtype.kind == "u":
        return _shifted(operator.rshift, x, count)
    sign = (x < 0).where(x.like(-1), 0)
    return _shifted(operator.rshift, x ^ sign, count) ^ sign


def _cast(dtype: DType, x: Var) -> Var:
    if dtype == BOOL and x.dtype != BOOL:
        return ~x.equals(0)
    if x.dtype not in FLOATS or dtype not in INTEGERS:
        return x.cast(dtype)
    x, limits = x.cast(compute_dtype(x.dtype)), np.iinfo(wide := saturating_dtype(dtype))
    is_above, is_below = x > float(limits.min), x < float(limits.max + 1)
    inside = (is_above & is_below).where(x, 0).cast(wide)
    high = (is_above & ~is_below).where(inside.like(limits.max), inside)
    return (is_below & ~is_above).where(inside.like(limits.min), high).cast(dtype)


def _bitcast(dtype: DType, x: Var) -> Var:
    if {x.dtype, dtype} <= INTEGERS or x.dtype == dtype:
        return x.cast(dtype)
    return x.builder.add("Bitcast", [x], TensorType(x.shape, dtype))


def _in_range(size: int, at: Var) -> Var:
    """The formats cannot raise, but a lookup past the end of a table stops a run."""
    at = (at < 0).where(at + size, at)
    is_stray = ((at < 0) | (at > size - 1)).cast(at.dtype)
    return at + at.like(0).reshape([1]).step("Gather", at.shape, is_stray, axis=0)


_COMPARISONS: dict[str, Formula] = {
    "eq": _plain("Equal"),
    "ne": lambda a, b: ~a.equals(b),
    "lt": _plain("Less"),
    "le": _plain("LessOrEqual"),
}
_PLAIN = (
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Floor",
    "Sqrt",
    "Exp",
    "Log",
    "Sigmoid",
    "Tanh",
    "Sin",
    "Cos",
)
_FORMULAS: dict[type[Op], Formula] = {
    **{getattr(ops, kind): _plain(kind) for kind in _PLAIN},
    ops.Neg: lambda x: -x if x.dtype in FLOATS else 0 - x,
    ops.Abs: _magnitude,
    ops.Relu: _own_or("Relu", lambda x: (x < 0).where(x.like(0), x)),
    ops.Maximum: _extremum("Max"),
    ops.Minimum: _extremum("Min"),
    ops.FloorDiv: _in_full_precision(lambda a, b: _divmod(a, b)[0]),
    ops.Mod: _in_full_precision(lambda a, b: _divmod(a, b)[1]),
    ops.Pow: _power,
    ops.Select: Var.where,
    ops.And: operator.and_,
    ops.Or: operator.or_,
    ops.Xor: operator.xor,
    ops.ShiftLeft: functools.partial(_shifted, operator.lshift),
    ops.ShiftRight: _shift_right,
    ops.Erf: _own_or("Erf", functions.erf),
    ops.Erfc: _own_or("Erfc", _in_full_precision(functions.erfc)),
    ops.Expm1: _own_or("Expm1", _in_full_precision(functions.expm1)),
    ops.Log1p: _own_or("Log1p", _in_full_precision(functions.log1p)),
    ops.Atan2: _own_or("Atan2", _in_full_precision(functions.atan2)),
    ops.Lgamma: functions.lgamma,
}


def formula_of(op: Any) -> Formula | None:
    match op:
        case ops.Compare():
            return _COMPARISONS[op.predicate]
        case ops.Cast():
            return functools.partial(_cast, op.dtype)
        case ops.Bitcast():
            return functools.partial(_bitcast, op.dtype)
        case ops.Polygamma():
            return functools.partial(functions.polygamma, op)
        case ops.RandomBits():
            return op.lower  # type: ignore[return-value]  # it needs only operators and `cast`
        case ops.InRange():
            return functools.partial(_in_range, op.size)
    return _FORMULAS.get(type(op))
