"""Slices whose start is known only at run time, but whose length is fixed: x[i : i + 3]."""

from collections import Counter
from typing import NamedTuple

from sporec._tape import apply
from sporec._terms import Term
from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import add, mul
from sporec.ops._logic import greater_equal, less, logical_and, where
from sporec.ops._operands import dtype_of
from sporec.ops._regions import in_range, integer_indices
from sporec_dialects import ops as core
from sporec_dialects.tensors import I64, INTEGERS


class Run(NamedTuple):
    """The positions that such a slice selects."""

    indices: Tensor
    step: int


def run_of(item: slice, size: int) -> Run | None:
    """None for any other slice, whose bounds must then be read."""
    start, stop, step = item.start, item.stop, 1 if item.step is None else item.step
    if not (_is_traced(start) and _is_traced(stop) and isinstance(step, int) and step > 0):
        return None
    length = _difference(stop._read(), start._read())
    if length is None or not 0 < length <= size:
        return None
    first, count = integer_indices(start), len(range(0, length, step))
    # Python selects nothing from a negative start to a stop that is not negative.
    first = where(logical_and(less(first, 0), greater_equal(stop, 0)), size, first)
    indices = add(first, mul(apply(core.Iota(0, (count,), I64)), step))
    note = f": a compiled slice of length {length} must fit its axis"
    return Run(in_range(indices, size, note), step)


def _is_traced(bound: object) -> bool:
    if not isinstance(bound, Tensor) or bound.shape or dtype_of(bound) not in INTEGERS:
        return False
    return bound._read().scope is not None


def _constant(term: Term) -> int | None:
    op = term.step and term.step.op
    return int(op.value.scalar) if isinstance(op, core.Constant) else None


def _difference(stop: Term, start: Term) -> int | None:
    """Expands stop - start, the latest term first, to see whether only a constant is left."""
    total, weights = 0, Counter({stop: 1})
    weights[start] -= 1
    while terms := [term for term, weight in weights.items() if weight]:
        term = max(terms, key=lambda t: t.step.serial if t.step else -1)
        weight, step = weights.pop(term), term.step
        if (value := _constant(term)) is not None:
            total += weight * value
        elif step and isinstance(step.op, core.Add | core.Sub):
            weights[step.operands[0]] += weight
            weights[step.operands[1]] += weight if isinstance(step.op, core.Add) else -weight
        elif step and isinstance(step.op, core.Mul):
            other, factor = sorted(step.operands, key=lambda t: _constant(t) is not None)
            if (value := _constant(factor)) is None:
                return None
            weights[other] += weight * value
        else:
            return None
    return total
