"""Elementwise ops as steps, with the guards that give them our results in other runtimes.

An op needs one only if a format has a step for it, or if its own `lower` is not to be written.
"""

import functools
import operator
from collections.abc import Callable

import numpy as np

from sporec._exporting import functions
from sporec._exporting.vocabulary import InexpressibleError, Var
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
_PLAIN = "Add Sub Mul Div Neg Floor Relu Sqrt Exp Expm1 Log Log1p Sigmoid Tanh Sin Cos".split()

_FORMULAS: dict[type[Op], Formula] = {
    **{getattr(ops, kind): _plain(kind) for kind in _PLAIN},
    ops.Abs: _magnitude,
    ops.Maximum: _plain("Max"),
    ops.Minimum: _plain("Min"),
    ops.Pow: _power,
    ops.Select: Var.where,
    ops.ShiftLeft: functools.partial(_shifted, operator.lshift),
    ops.ShiftRight: _shift_right,
    ops.Erf: _own_or("Erf", functions.erf),
    ops.Erfc: _own_or("Erfc", _in_full_precision(functions.erfc)),
    ops.Atan2: _own_or("Atan2", _in_full_precision(functions.atan2)),
    ops.Lgamma: functions.lgamma,
}


def formula_of(op: Op) -> Formula:
    match op:
        case ops.Compare():
            return _COMPARISONS[op.predicate]
        case ops.Cast():
            return functools.partial(_cast, op.dtype)
        case ops.Bitcast():
            return functools.partial(_bitcast, op.dtype)
        case ops.InRange():
            return functools.partial(_in_range, op.size)
    if type(op) not in _FORMULAS:
        raise InexpressibleError
    return _FORMULAS[type(op)]
