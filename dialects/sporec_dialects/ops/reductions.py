"""Reductions over axes."""

import math
from collections.abc import Sequence

import numpy as np

from sporec_dialects.elements import Element, Read
from sporec_dialects.errors import require
from sporec_dialects.examples import shifted
from sporec_dialects.graph import Value
from sporec_dialects.index import Indices
from sporec_dialects.notation import Factor, Kind, Notation, kept_where
from sporec_dialects.op import Composite, Monoid, Reduction, check_axes, check_dtypes
from sporec_dialects.ops.arithmetic import Add, Maximum, Minimum, Mul
from sporec_dialects.ops.views import Slice, Transpose, pad
from sporec_dialects.tensors import F32, FLOATS, Array, Ints, TensorType, compute_dtype

_COMBINERS = {"sum": Add(), "prod": Mul(), "max": Maximum(), "min": Minimum()}
UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def _others(axes: Ints, rank: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


def _spread(reduced: Value, axes: Ints, x: Value) -> Value:
    """Repeats a reduction of x along the axes that it lost."""
    return reduced.broadcast(_others(axes, x.type.rank), x.shape)


class Reduce(Reduction, name="reduce"):
    """Drops `axes`. Half precision accumulates in f32. Tied extremes share the gradient."""

    kind: str
    axes: Ints

    @property
    def combiner(self) -> Monoid:
        return _COMBINERS[self.kind]

    @property
    def selects(self) -> bool:
        return self.combiner.selects

    def infer(self, x: TensorType) -> TensorType:
        require(self.kind in _COMBINERS, f"knows {', '.join(_COMBINERS)}, got {self.kind!r}")
        check_dtypes(self.combiner.accepts, x)
        check_axes(self.axes, x.rank)
        return TensorType(tuple(x.shape[axis] for axis in _others(self.axes, x.rank)), x.dtype)

    def evaluate(self, x: Array) -> Array:
        initial = self.combiner.identity(x.dtype)
        return np.asarray(UFUNCS[self.kind].reduce(x, self.axes, x.dtype, initial=initial))

    def notation(self, x: TensorType) -> Notation:
        operand = tuple(
            (Factor(size, Kind.REDUCED, self.kind) if axis in self.axes else Factor(size),)
            for axis, size in enumerate(x.shape)
        )
        return Notation((operand,), tuple(operand[axis] for axis in _others(self.axes, x.rank)))

    def extents(self, x: TensorType) -> Ints:
        return tuple(x.shape[axis] for axis in self.axes)

    def term(self, read: Read, index: Indices, inner: Indices, x: Value) -> Element:
        outer, reduced = iter(index), iter(inner)
        return read(
            x, tuple(next(reduced if a in self.axes else outer) for a in range(x.type.rank))
        )

    def jvp(self, position: int, tangent: Value, result: Value) -> Value | None:
        (x,) = result.operands
        if self.kind == "sum":
            return self(tangent)
        if self.kind == "prod":
            return self._product_jvp(x, tangent)
        wins = x.equals(_spread(result, self.axes, x))
        ties = wins.cast(F32).sum(self.axes).cast(x.dtype)
        return wins.where(tangent, 0).sum(self.axes) / ties

    def _product_jvp(self, x: Value, tangent: Value) -> Value | None:
        """The product rule on a tree of halves, which needs no division and so allows zeros."""
        shape, count = self.infer(x.type).shape, math.prod(self.extents(x.type))
        if not x.type.size:
            return None
        order = (*self.axes, *_others(self.axes, x.type.rank))
        x, tangent = (v.transpose(*order).reshape(count, math.prod(shape)) for v in (x, tangent))
        while count > 1:
            odd, count = (count % 2, 0), -(-count // 2)
            x, tangent = pad(x, (0, 0), odd, 1), pad(tangent, (0, 0), odd)
            first, second = (Slice((at, 0), (1, 1), (count, x.shape[1])) for at in (0, count))
            tangent = first(tangent) * second(x) + second(tangent) * first(x)
            x = first(x) * second(x)
        return tangent.reshape(*shape)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return _spread(cotangent, self.axes, x)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [Reduce(self.kind, shifted(self.axes))(*operands)]

    def fold(self, x: Value) -> Value | None:
        if all(size == 1 for size in self.extents(x.type)):
            return x.reshape(*self.infer(x.type).shape)
        if isinstance(x.op, Transpose):
            axes = tuple(sorted(x.op.permutation[axis] for axis in self.axes))
            kept = [axis for axis in x.op.permutation if axis not in axes]
            return Reduce(self.kind, axes)(x.operands[0]).transpose(*map(sorted(kept).index, kept))
        return None


class Variance(Composite, name="variance"):
    """The mean squared deviation over `axes`.

    Deviations sum to zero, so its derivative needs no pass for the mean's part.
    """

    axes: Ints

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(FLOATS, x)
        return Reduce("sum", self.axes).infer(x)

    def evaluate(self, x: Array) -> Array:
        count = math.prod(x.shape[axis] for axis in self.axes)
        deviation = x - x.sum(self.axes, keepdims=True) / count
        return np.asarray((deviation * deviation).sum(self.axes) / count)

    def notation(self, x: TensorType) -> Notation:
        operand = kept_where(x.shape, [axis not in self.axes for axis in range(x.rank)])
        return Notation((operand,), tuple(operand[axis] for axis in _others(self.axes, x.rank)))

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [Variance(shifted(self.axes))(*operands)]

    def _mean(self, x: Value) -> Value:
        return x.sum(self.axes) / math.prod(x.shape[axis] for axis in self.axes)

    def _deviation(self, x: Value) -> Value:
        wide = x.cast(compute_dtype(x.dtype))
        return wide - _spread(self._mean(wide), self.axes, wide)

    def decompose(self, x: Value) -> Value:
        deviation = self._deviation(x)
        return self._mean(deviation * deviation).cast(x.dtype)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        deviation = self._deviation(result.operands[0])
        return (self._mean(tangent.cast(deviation.dtype) * deviation) * 2).cast(result.dtype)
