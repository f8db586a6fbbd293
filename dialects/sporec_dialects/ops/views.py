"""Ops that move elements and compute nothing."""

import itertools
import math
import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from sporec_dialects.elements import Element, Read, Scalar, Within, guarded
from sporec_dialects.errors import DTypeError, require
from sporec_dialects.examples import all_mapped, shifted
from sporec_dialects.graph import Node, Value
from sporec_dialects.index import Index, Indices, flatten, unflatten
from sporec_dialects.notation import Dimensions, Factor, Kind, Notation, dimensions, kept_where
from sporec_dialects.op import (
    Inlinable,
    Rearrangement,
    View,
    check_axes,
    check_counts,
    check_dtypes,
    listed,
)
from sporec_dialects.rules import Changes, Derivatives
from sporec_dialects.tensors import DTYPES, INTEGERS, Array, Ints, Literal, TensorType


class Reshape(Rearrangement, name="reshape"):
    """The same elements, in row-major order."""

    shape: Ints

    def infer(self, x: TensorType) -> TensorType:
        result = TensorType(self.shape, x.dtype)
        require(result.size == x.size, f"cannot give {x} the shape {list(self.shape)}")
        return result

    def evaluate(self, x: Array) -> Array:
        return x.reshape(self.shape)

    def notation(self, x: TensorType) -> Notation:
        """Factors lie between the running products of both shapes, where those divide."""
        if not x.size:
            whole = (Factor(0, Kind.UNSPLITTABLE),)
            return Notation(((whole,) * x.rank,), (whole,) * len(self.shape))
        old, new = ([1, *itertools.accumulate(s, operator.mul)] for s in (x.shape, self.shape))
        spans: dict[tuple[int, int], Factor] = {}
        for start, end in itertools.pairwise(sorted({*old} & {*new})):
            steps = list(itertools.pairwise(sorted(c for c in {*old, *new} if start <= c <= end)))
            if all(b % a == 0 for a, b in steps):
                spans |= {(a, b): Factor(b // a) for a, b in steps}
            else:
                # Equal parts of both first axes still hold the same elements.
                firsts = [min(c for c in cuts if c > start) // start for cuts in (old, new)]
                middle = start * math.gcd(*firsts)
                spans |= {(start, middle): Factor(middle // start)} if middle > start else {}
                spans[middle, end] = Factor(end // middle, Kind.UNSPLITTABLE)

        def grouped(cuts: list[int]) -> Dimensions:
            return tuple(
                tuple(factor for (a, b), factor in spans.items() if max(a, low) < min(b, high))
                for low, high in itertools.pairwise(cuts)
            )

        return Notation((grouped(old),), grouped(new))

    def source(self, index: Indices, x: TensorType) -> Indices:
        return unflatten(flatten(index, self.shape), x.shape)

    def inverse(self, x: TensorType) -> Rearrangement:
        return Reshape(x.shape)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [Reshape((size, *self.shape))(*operands)]

    def fold(self, x: Value) -> Value | None:
        if x.shape == self.shape:
            return x
        return self(x.operands[0]) if isinstance(x.op, Reshape) else None


class Transpose(Rearrangement, name="transpose"):
    """Result axis i is operand axis `permutation[i]`."""

    permutation: Ints

    def infer(self, x: TensorType) -> TensorType:
        if sorted(self.permutation) != list(range(x.rank)):
            require(False, f"needs a permutation of the axes of {x}, got {list(self.permutation)}")
        return TensorType(tuple(x.shape[axis] for axis in self.permutation), x.dtype)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.permutation)

    def notation(self, x: TensorType) -> Notation:
        operand = dimensions(x.shape)
        return Notation((operand,), tuple(operand[axis] for axis in self.permutation))

    def source(self, index: Indices, x: TensorType) -> Indices:
        return tuple(index[self.permutation.index(axis)] for axis in range(x.rank))

    def inverse(self, x: TensorType) -> Rearrangement:
        return Transpose(tuple(map(self.permutation.index, range(x.rank))))

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [Transpose((0, *shifted(self.permutation)))(*operands)]

    def fold(self, x: Value) -> Value | None:
        if self.permutation == tuple(range(x.type.rank)):
            return x
        if isinstance(x.op, Transpose):
            return x.operands[0].transpose(*(x.op.permutation[a] for a in self.permutation))
        if isinstance(x.op, Broadcast):
            axes = [self.permutation.index(axis) for axis in x.op.axes]
            if axes == sorted(axes):
                return x.operands[0].broadcast(axes, self.infer(x.type).shape)
        return None


class Broadcast(View, name="broadcast"):
    """Operand axis i becomes result axis `axes[i]`, and is repeated if its size is 1."""

    axes: Ints
    shape: Ints

    def infer(self, x: TensorType) -> TensorType:
        check_counts(x.rank, 0, axes=self.axes)
        check_axes(self.axes, len(self.shape))
        if any(size not in (1, self.shape[a]) for size, a in zip(x.shape, self.axes, strict=True)):
            require(False, f"cannot broadcast {x} to {list(self.shape)} at axes {list(self.axes)}")
        return TensorType(self.shape, x.dtype)

    def evaluate(self, x: Array) -> Array:
        added = [axis for axis in range(len(self.shape)) if axis not in self.axes]
        return np.broadcast_to(np.expand_dims(x, added), self.shape)

    def _kept(self, x: TensorType) -> list[int]:
        return [a for size, a in zip(x.shape, self.axes, strict=True) if size == self.shape[a]]

    def notation(self, x: TensorType) -> Notation:
        result, kept = dimensions(self.shape), self._kept(x)
        return Notation((tuple(result[a] if a in kept else () for a in self.axes),), result)

    def source(self, index: Indices, x: TensorType) -> Indices:
        kept = self._kept(x)
        return tuple(index[axis] if axis in kept else Index() for axis in self.axes)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        kept = self._kept(x.type)
        return cotangent.sum(a for a in range(len(self.shape)) if a not in kept).reshape(*x.shape)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [Broadcast((0, *shifted(self.axes)), (size, *self.shape))(*operands)]

    def fold(self, x: Value) -> Value | None:
        if self.infer(x.type).size == x.type.size and x.type.size:
            return x.reshape(*self.shape)
        if isinstance(x.op, Broadcast):
            return x.operands[0].broadcast((self.axes[a] for a in x.op.axes), self.shape)
        # With no axis of size 1, equal broadcasts are spelled alike and merge.
        axes = [axis for size, axis in zip(x.shape, self.axes, strict=True) if size != 1]
        if len(axes) < x.type.rank:
            return x.reshape(*(self.shape[axis] for axis in axes)).broadcast(axes, self.shape)
        return None


class Slice(View, name="slice"):
    """Result index i is operand index `start + i * step`. A negative step reverses."""

    starts: Ints
    steps: Ints
    shape: Ints

    def _ranges(self) -> list[range]:
        axes = zip(self.starts, self.steps, self.shape, strict=True)
        return [range(start, start + step * count, step) for start, step, count in axes]

    def infer(self, x: TensorType) -> TensorType:
        check_counts(x.rank, None, starts=self.starts, steps=self.steps, shape=self.shape)
        require(all(self.steps), "needs steps other than 0")
        for taken, size in zip(self._ranges(), x.shape, strict=True):
            if taken and not (0 <= taken[0] < size and 0 <= taken[-1] < size):
                require(False, f"reads from {taken[0]} to {taken[-1]} on an axis of size {size}")
        return TensorType(self.shape, x.dtype)

    def evaluate(self, x: Array) -> Array:
        if 0 in self.shape:
            return np.empty(self.shape, x.dtype)
        return x[
            tuple(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in self._ranges())
        ]

    def _whole(self, x: TensorType) -> list[bool]:
        return [taken == range(size) for taken, size in zip(self._ranges(), x.shape, strict=True)]

    def notation(self, x: TensorType) -> Notation:
        shared = kept_where(self.shape, self._whole(x))
        return Notation((shared,), shared)

    def source(self, index: Indices, x: TensorType) -> Indices:
        axes = zip(index, self.starts, self.steps, strict=True)
        return tuple(i * step + start for i, start, step in axes)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        if 0 in self.shape:
            return x.like(0)
        ends = [sorted((taken[0], taken[-1])) for taken in self._ranges()]
        low = tuple(first for first, _ in ends)
        high = tuple(size - 1 - last for (_, last), size in zip(ends, x.shape, strict=True))
        gaps = tuple(abs(step) - 1 for step in self.steps)
        forward = flip(cotangent, [axis for axis, step in enumerate(self.steps) if step < 0])
        return Pad(low, high, gaps, Literal.splat(0, x.dtype))(forward)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [Slice((0, *self.starts), (1, *self.steps), (size, *self.shape))(*operands)]

    def fold(self, x: Value) -> Value | None:
        return x if all(self._whole(x.type)) else None


def flip(x: Value, axes: list[int]) -> Value:
    starts = tuple(size - 1 if axis in axes else 0 for axis, size in enumerate(x.shape))
    return Slice(starts, tuple(-1 if a in axes else 1 for a in range(x.type.rank)), x.shape)(x)


def check_fill(x: TensorType, fill: TensorType) -> None:
    if fill != TensorType((), x.dtype):
        raise DTypeError(f"needs a scalar {x.dtype.name} to fill with, got {fill}")


class Padding(Inlinable):
    """Puts one number before, after and between the elements of each axis."""

    low: Ints
    high: Ints
    gaps: Ints
    cost = 1
    rereads = slice(1, None)  # a fill

    def filler(self, read: Read, result: Value) -> Element:
        raise NotImplementedError

    def _padded_type(self, x: TensorType) -> TensorType:
        check_counts(x.rank, 0, low=self.low, high=self.high, gaps=self.gaps)
        axes = zip(x.shape, self.low, self.high, self.gaps, strict=True)
        return x._replace(shape=tuple(n + lo + hi + max(n - 1, 0) * g for n, lo, hi, g in axes))

    def _padded_array(self, x: Array, fill: Array) -> Array:
        shape = self._padded_type(TensorType(x.shape, x.dtype)).shape
        result = np.full(shape, fill, x.dtype)
        axes = zip(shape, self.low, self.high, self.gaps, strict=True)
        result[tuple(slice(lo, size - hi, gap + 1) for size, lo, hi, gap in axes)] = x
        return result

    def notation(self, x: TensorType, *fill: TensorType) -> Notation:
        shape = self._padded_type(x).shape
        shared = kept_where(shape, list(map(operator.eq, shape, x.shape)))
        return Notation((shared, *[()] * len(fill)), shared)

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        x = result.operands[0]
        parts = [divmod(i - lo, g + 1) for i, lo, g in zip(index, self.low, self.gaps, strict=True)]
        source = tuple(quotient for quotient, _ in parts)
        conditions = [Within(remainder, 1) for _, remainder in parts]
        conditions += [
            Within(i, size)
            for i, size, padded in zip(source, x.shape, result.shape, strict=True)
            if padded != size
        ]
        return guarded(conditions, partial(read, x, source), self.filler(read, result))

    def fold(self, x: Value, *fill: Value) -> Value | None:
        return x if self._padded_type(x.type) == x.type else None


class Pad(Padding, name="pad"):
    """Puts `low` fills before each axis, `high` after it, and `gaps` between its elements."""

    fill: Literal

    def infer(self, x: TensorType) -> TensorType:
        check_fill(x, self.fill.type)
        return self._padded_type(x)

    def evaluate(self, x: Array) -> Array:
        return self._padded_array(x, self.fill.scalar)

    def filler(self, read: Read, result: Value) -> Element:
        return Scalar(result.dtype, self.fill)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return Pad(self.low, self.high, self.gaps, Literal.splat(0, tangent.dtype))(tangent)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return Slice(self.low, tuple(gap + 1 for gap in self.gaps), x.shape)(cotangent)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [Pad((0, *self.low), (0, *self.high), (0, *self.gaps), self.fill)(*operands)]


class PadCodes(Padding, name="pad_codes"):
    """Pads integers with a scalar operand: their zero point."""

    def infer(self, x: TensorType, fill: TensorType) -> TensorType:
        check_dtypes(INTEGERS, x)
        check_fill(x, fill)
        return self._padded_type(x)

    def evaluate(self, x: Array, fill: Array) -> Array:
        return self._padded_array(x, fill)

    def filler(self, read: Read, result: Value) -> Element:
        return read(result.operands[1], ())

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value] | None:
        padded = PadCodes((0, *self.low), (0, *self.high), (0, *self.gaps))
        return None if mapped[1] else [padded(*operands)]

    def varies_with(self, position: int) -> bool:
        return False


def pad(x: Value, low: Ints, high: Ints, fill: Value | float = 0) -> Value:
    gaps = (0,) * x.type.rank
    if isinstance(fill, Value):
        return PadCodes(low, high, gaps)(x, fill)
    return Pad(low, high, gaps, Literal.splat(fill, x.dtype))(x)


class Concat(Inlinable, name="concat"):
    """Joins any number of operands along `axis`."""

    axis: int
    cost = 1
    selects = True

    def infer(self, *parts: TensorType) -> TensorType:
        require(parts, "needs at least one operand")
        check_dtypes(DTYPES, *parts)
        check_axes((self.axis,), min(part.rank for part in parts))
        before, after = parts[0].shape[: self.axis], parts[0].shape[self.axis + 1 :]
        if any(part.shape != (*before, part.shape[self.axis], *after) for part in parts):
            require(
                False, f"needs shapes that differ only at axis {self.axis}, got {listed(parts)}"
            )
        length = sum(part.shape[self.axis] for part in parts)
        return TensorType((*before, length, *after), parts[0].dtype)

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def notation(self, *parts: TensorType) -> Notation:
        shape = self.infer(*parts).shape
        shared = kept_where(shape, [axis != self.axis for axis in range(len(shape))])
        return Notation((shared,) * len(parts), shared)

    def _on_axis(self, rank: int, amount: int) -> Ints:
        return tuple(amount if axis == self.axis else 0 for axis in range(rank))

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        def among(parts: list[Value], at: Index) -> Element:
            """Bisects, so that many parts nest only a few guards."""
            if len(parts) == 1:
                return read(parts[0], (*index[: self.axis], at, *index[self.axis + 1 :]))
            first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
            length = sum(part.shape[self.axis] for part in first)
            return guarded(
                [Within(at, length)], partial(among, first, at), among(second, at - length)
            )

        return among([part for part in result.operands if part.type.size], index[self.axis])

    # All parts at once: one by one, the work would be quadratic in their number.
    def push(
        self, rules: Derivatives, node: Node, tangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        return [self(*(t or x.like(0) for x, t in zip(node.operands, tangents, strict=True)))]

    def pull(
        self, rules: Derivatives, node: Node, cotangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        (seed,), rank = cotangents, node.result.type.rank
        assert seed
        starts = itertools.accumulate((x.shape[self.axis] for x in node.operands), initial=0)
        return [
            Slice(self._on_axis(rank, start), (1,) * rank, x.shape)(seed) if is_wanted else None
            for x, is_wanted, start in zip(node.operands, wanted, starts, strict=False)
        ]

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [Concat(self.axis + 1)(*all_mapped(size, operands, mapped))]

    def fold(self, *parts: Value) -> Value | None:
        return parts[0] if len(parts) == 1 else None
