"""Ops that carry a total along one axis. Half precision carries it in f32."""

from dataclasses import replace
from typing import Any

import numpy as np

from sporec_dialects.examples import with_axis_moved
from sporec_dialects.graph import Value
from sporec_dialects.lanes import Lanes
from sporec_dialects.op import AlongAxis, Elementwise, Monoid, check_axes, check_dtypes
from sporec_dialects.ops.indexing import Gather
from sporec_dialects.ops.reductions import UFUNCS, Reduce
from sporec_dialects.ops.sources import Iota
from sporec_dialects.ops.views import Slice, pad
from sporec_dialects.tensors import F64, FLOATS, I64, Array, DType, TensorType


class Running(AlongAxis):
    """Each element of the result is a `step` from the one before it; with `reverse`, after it."""

    reverse: bool

    def initial(self, dtype: DType) -> Any:
        raise NotImplementedError

    def step(self, total: Lanes, *elements: Any, **_: Any) -> Lanes:
        raise NotImplementedError

    def _oriented(self, x: Array) -> Array:
        return np.flip(x, self.axis) if self.reverse else x

    def previous(self, x: Value, first: float) -> Value:
        """What x held one step earlier."""
        rank, none = x.type.rank, (0,) * x.type.rank
        one = tuple(int(axis == self.axis) for axis in range(rank))
        low, high = (none, one) if self.reverse else (one, none)
        return Slice(high, (1,) * rank, x.shape)(pad(x, low, high, first))


class Cumulative(Running, name="cumulative"):
    """A reduction of each prefix. Of tied extremes, the latest takes the gradient."""

    kind: str

    @property
    def _reduction(self) -> Reduce:
        return Reduce(self.kind, (self.axis,))

    @property
    def combiner(self) -> Monoid:
        return self._reduction.combiner

    def infer(self, x: TensorType) -> TensorType:
        self._reduction.infer(x)
        return x

    def evaluate(self, x: Array) -> Array:
        return self._oriented(UFUNCS[self.kind].accumulate(self._oriented(x), self.axis, x.dtype))

    def initial(self, dtype: DType) -> Any:
        return self.combiner.identity(dtype)

    def step(self, total: Lanes, x: Lanes) -> Lanes:
        return self.combiner.lower(total, x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        (x,) = result.operands
        if self.kind == "sum":
            return self(tangent)
        if self.kind == "prod":  # with no division, so that zeros are exact
            wide, term = x.dtype if x.dtype in FLOATS else F64, tangent * self.previous(result, 1)
            return Recurrence(self.axis, self.reverse)(x.cast(wide), term.cast(wide)).cast(x.dtype)
        latest = replace(self, kind="min" if self.reverse else "max")
        winners = latest(
            x.equals(result).where(Iota(self.axis, x.shape, I64)(), latest.initial(I64))
        )
        last = x.type.rank - 1
        moved = (with_axis_moved(each, self.axis, last) for each in (tangent, winners))
        return with_axis_moved(Gather(last)(*moved), last, self.axis)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return replace(self, reverse=not self.reverse)(cotangent)


class Recurrence(Running, name="recurrence"):
    """h[i] = factor[i] * h[i - 1] + term[i], from zero. Its derivatives are recurrences too."""

    def infer(self, factor: TensorType, term: TensorType) -> TensorType:
        check_axes((self.axis,), term.rank)
        check_dtypes(FLOATS, term)
        return Elementwise().infer(factor, term)

    def evaluate(self, factor: Array, term: Array) -> Array:
        result, total = np.empty_like(term), np.zeros((), term.dtype)
        lines = (np.moveaxis(self._oriented(x), self.axis, 0) for x in (factor, term, result))
        factors, terms, totals = lines
        for at in range(len(totals)):
            totals[at] = total = factors[at] * total + terms[at]
        return result

    def initial(self, dtype: DType) -> Any:
        return 0

    def step(self, total: Lanes, factor: Lanes, term: Lanes) -> Lanes:
        return factor.multiply_add(total, term)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        term = tangent if position else tangent * self.previous(result, 0)
        return self(result.operands[0], term)

    def adjoint(self, position: int, cotangent: Value, factor: Value, term: Value) -> Value:
        backward = replace(self, reverse=not self.reverse)
        return backward(backward.previous(factor, 0), cotangent)
