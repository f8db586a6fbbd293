"""Sliding windows over the spatial axes of a channels-last tensor, and pooling."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from sporec_dialects.elements import Element, Read, Scalar, Within, guarded
from sporec_dialects.errors import require
from sporec_dialects.graph import Value
from sporec_dialects.index import Indices
from sporec_dialects.notation import Dimensions, Kind, Notation, dimensions, slid
from sporec_dialects.op import Composite, Monoid, Reduction, View, check_counts, check_dtypes
from sporec_dialects.ops.arithmetic import Add, Maximum
from sporec_dialects.ops.logic import Compare, Or
from sporec_dialects.ops.reductions import Reduce
from sporec_dialects.ops.sources import Iota
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import I32, NUMBERS, Array, Ints, Literal, TensorType


class Windows(View, name="windows"):
    """[N, *space, C] to [N, *positions, *taps, C]: each window that fits."""

    sizes: Ints
    strides: Ints
    dilations: Ints

    @property
    def tap_axes(self) -> Ints:
        return tuple(range(1 + len(self.sizes), 1 + 2 * len(self.sizes)))

    def infer(self, x: TensorType) -> TensorType:
        require(x.rank >= 3, f"needs batch, spatial and channel axes, got {x}")
        check_counts(
            x.rank - 2, 1, sizes=self.sizes, strides=self.strides, dilations=self.dilations
        )
        spans = [(size - 1) * d + 1 for size, d in zip(self.sizes, self.dilations, strict=True)]
        axes = list(zip(x.shape[1:-1], spans, self.strides, strict=True))
        if any(size < span for size, span, _ in axes):
            require(False, f"cannot fit a window of {spans} in a padded {list(x.shape[1:-1])}")
        positions = [(size - span) // stride + 1 for size, span, stride in axes]
        return TensorType((x.shape[0], *positions, *self.sizes, x.shape[-1]), x.dtype)

    def taps(self, x_shape: Ints) -> Iterator[tuple[Ints, tuple[slice, ...]]]:
        """Each tap, with the numpy slice of the input that it sees."""
        positions = self.infer(TensorType(x_shape, I32)).shape[1 : 1 + len(self.sizes)]
        for tap in np.ndindex(self.sizes):
            axes = zip(tap, positions, self.strides, self.dilations, strict=True)
            yield tap, (slice(None), *(slice(t * d, t * d + n * s, s) for t, n, s, d in axes))

    def evaluate(self, x: Array) -> Array:
        seen = np.stack([x[where] for _, where in self.taps(x.shape)], -2)
        return seen.reshape(self.infer(TensorType(x.shape, x.dtype)).shape)

    def dimensions(self, x: TensorType) -> tuple[Dimensions, Dimensions]:
        """The notation of the input and of its windows."""
        rank, shape = len(self.sizes), self.infer(x).shape
        batch, channels = dimensions((shape[0], shape[-1]))
        inner = dimensions(shape[1:-1], Kind.WINDOWED)
        return (batch, *slid(inner[:rank], inner[rank:]), channels), (batch, *inner, channels)

    def notation(self, x: TensorType) -> Notation:
        operand, result = self.dimensions(x)
        return Notation((operand,), result)

    def source(self, index: Indices, x: TensorType) -> Indices:
        rank = len(self.sizes)
        axes = zip(index[1:], index[1 + rank :], self.strides, self.dilations, strict=False)
        return (index[0], *(at * s + tap * d for at, tap, s, d in axes), index[-1])

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return OverlapAdd(self.sizes, self.strides, self.dilations, x.shape)(cotangent)


class OverlapAdd(Reduction, name="overlap_add"):
    """The transpose of `Windows`: adds each window back where it came from."""

    sizes: Ints
    strides: Ints
    dilations: Ints
    shape: Ints

    @property
    def _windows(self) -> Windows:
        return Windows(self.sizes, self.strides, self.dilations)

    @property
    def combiner(self) -> Monoid:
        return Add()

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(NUMBERS, x)
        result = TensorType(self.shape, x.dtype)
        windows = self._windows.infer(result)
        require(x == windows, f"needs the windows {windows}, got {x}")
        return result

    def evaluate(self, x: Array) -> Array:
        total = np.zeros(self.shape, x.dtype)
        for tap, where in self._windows.taps(self.shape):
            key: Any = (..., *tap, slice(None))
            total[where] += x[key]
        return total

    def notation(self, x: TensorType) -> Notation:
        result, operand = self._windows.dimensions(self.infer(x))
        return Notation((operand,), result)

    def extents(self, x: TensorType) -> Ints:
        """Along each axis, the taps that can reach an element, or the windows if they are fewer.

        Without dilation, only every stride-th tap can.
        """
        axes = zip(self.sizes, self.strides, self.dilations, x.shape[1:], strict=False)
        return tuple(min(-(-size // s) if d == 1 else size, count) for size, s, d, count in axes)

    def term(self, read: Read, index: Indices, inner: Indices, x: Value) -> Element:
        positions, taps, conditions, extents = [], [], [], self.extents(x.type)
        for axis, (stride, dilation) in enumerate(zip(self.strides, self.dilations, strict=True)):
            if extents[axis] == x.shape[1 + axis]:
                position = inner[axis]
                tap, phase = divmod(index[1 + axis] - position * stride, dilation)
                conditions.append(Within(phase, 1))
            elif dilation == 1:
                position, phase = divmod(index[1 + axis], stride)
                position, tap = position - inner[axis], phase + inner[axis] * stride
            else:
                tap = inner[axis]
                position, phase = divmod(index[1 + axis] - tap * dilation, stride)
                conditions.append(Within(phase, 1))
            conditions += [Within(position, x.shape[1 + axis]), Within(tap, self.sizes[axis])]
            positions.append(position)
            taps.append(tap)
        inside = partial(read, x, (index[0], *positions, *taps, index[-1]))
        return guarded(conditions, inside, Scalar(x.dtype, Literal.splat(0, x.dtype)))

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return self._windows(cotangent)


class Padded(Composite):
    """An op on the windows of a channels-last input that is first padded in space."""

    strides: Ints
    dilations: Ints
    low: Ints
    high: Ints

    def windows(self, sizes: Ints) -> Windows:
        return Windows(sizes, self.strides, self.dilations)

    def padded_type(self, x: TensorType) -> TensorType:
        require(x.rank >= 3, f"needs batch, spatial and channel axes, got {x}")
        check_counts(x.rank - 2, 0, low=self.low, high=self.high)
        space = map(sum, zip(self.low, x.shape[1:-1], self.high, strict=True))
        return TensorType((x.shape[0], *space, x.shape[-1]), x.dtype)

    def padded_array(self, x: Array, fill: float = 0) -> Array:
        widths = [(0, 0), *zip(self.low, self.high, strict=True), (0, 0)]
        return np.pad(x, widths, constant_values=x.dtype.type(fill))

    def padded(self, x: Value, fill: float = 0) -> Value:
        return pad(x, (0, *self.low, 0), (0, *self.high, 0), fill)


class MaxPool(Padded, name="max_pool"):
    """Padding never wins. The first of tied elements takes the whole gradient."""

    sizes: Ints
    selects = True

    def _reduce(self, kind: str) -> Reduce:
        return Reduce(kind, self.windows(self.sizes).tap_axes)

    def _seen(self, x: Value, fill: float) -> Value:
        return self.windows(self.sizes)(self.padded(x, fill))

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(NUMBERS, x)
        return self._reduce("max").infer(self.windows(self.sizes).infer(self.padded_type(x)))

    def evaluate(self, x: Array) -> Array:
        padded = self.padded_array(x, Maximum().identity(x.dtype))
        taps = self.windows(self.sizes).taps(padded.shape)
        return np.asarray(np.max([padded[where] for _, where in taps], axis=0))

    def notation(self, x: TensorType) -> Notation:
        operand, windows = self.windows(self.sizes).dimensions(self.padded_type(x))
        return Notation((operand,), (*windows[: x.rank - 1], windows[-1]))

    def decompose(self, x: Value) -> Value:
        return self._reduce("max")(self._seen(x, Maximum().identity(x.dtype)))

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        seen = self._seen(result.operands[0], Maximum().identity(result.dtype))
        tap_axes = self.windows(self.sizes).tap_axes
        kept = [axis for axis in range(seen.type.rank) if axis not in tap_axes]
        tap = Iota(0, (math.prod(self.sizes),), I32)().reshape(*self.sizes)
        tap = tap.broadcast(tap_axes, seen.shape)
        wins = Or()(seen.equals(result.broadcast(kept, seen.shape)), Compare("ne")(seen, seen))
        first = self._reduce("min")(wins.where(tap, math.prod(self.sizes)))
        chosen = tap.equals(first.broadcast(kept, seen.shape))
        return chosen.where(self._seen(tangent, 0), 0).sum(tap_axes)
