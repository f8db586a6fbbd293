"""Convolution and its two gradients, for any number of spatial axes.

Images are [N, *space, C] and filters [*taps, C / groups, output channels]. The three ops are one
trilinear form, so each one's adjoints are the other two.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from sporec_dialects.errors import require
from sporec_dialects.graph import Value
from sporec_dialects.notation import Dimensions, Factor, Kind, Notation, dimensions, slid
from sporec_dialects.op import Op, check_dtypes
from sporec_dialects.ops.markers import Materialize
from sporec_dialects.ops.matmul import MatMul
from sporec_dialects.ops.views import Slice, flip
from sporec_dialects.ops.windows import OverlapAdd, Padded
from sporec_dialects.tensors import NUMBERS, Array, Ints, TensorType

_SPARSEST = 4  # pixels for each output, up to which padding the outputs to an image is worth it


class _Convolution(Padded):
    groups: int
    _matmul: ClassVar[type[MatMul]] = MatMul

    @property
    def _geometry(self) -> tuple[Ints, Ints, Ints, Ints, int]:
        return self.strides, self.dilations, self.low, self.high, self.groups

    def _output_type(self, x: TensorType, w: TensorType) -> TensorType:
        check_dtypes(NUMBERS, x, w)
        padded = self.padded_type(x)
        require(w.rank == x.rank, f"needs a filter of rank {x.rank}, got {w}")
        require(self.groups >= 1, f"needs at least 1 group, got {self.groups}")
        inputs, outputs = w.shape[-2] * self.groups, w.shape[-1]
        require(x.shape[-1] == inputs, f"needs {inputs} input channels, got {x.shape[-1]}")
        require(
            outputs % self.groups == 0, f"cannot split {outputs} outputs in {self.groups} groups"
        )
        positions = self.windows(w.shape[:-2]).infer(padded).shape[: x.rank - 1]
        return TensorType((*positions, outputs), x.dtype)

    def _check_gradient(self, x: TensorType, w: TensorType, dy: TensorType) -> None:
        check_dtypes(NUMBERS, x, w, dy)
        expected = self._output_type(x, w)
        require(dy == expected, f"needs an output gradient of {expected}, got {dy}")

    def _dimensions(self, x: TensorType, w: TensorType, reduced: str) -> tuple[Dimensions, ...]:
        """The notation of image, filter and output, given which factor is summed over."""

        def factor(name: str, size: int) -> Factor:
            return Factor(size, Kind.REDUCED, "sum") if name == reduced else Factor(size)

        batch, group = factor("batch", x.shape[0]), Factor(self.groups)
        inputs, outputs = (
            factor("inputs", w.shape[-2]),
            factor("outputs", w.shape[-1] // self.groups),
        )
        positions = dimensions(self._output_type(x, w).shape[1:-1], Kind.WINDOWED)
        taps = dimensions(w.shape[:-2], Kind.WINDOWED)
        return (
            ((batch,), *slid(positions, taps), (group, inputs)),
            (*taps, (inputs,), (group, outputs)),
            ((batch,), *positions, (group, outputs)),
        )

    def widened(self, size: int, mapped: Sequence[bool], shape: Ints) -> Op:
        """The one factor that both operands share with the result is the group."""
        grouped = replace(self, groups=self.groups * size) if all(mapped[:2]) else self
        return Op.widened(grouped, size, mapped, shape)

    def _image_and_filter(self, first: Ints, second: Ints, result: Ints) -> tuple[Ints, Ints]:
        return first, second

    def on_slices(self, operands: Sequence[TensorType], shape: Ints) -> Op:
        image, filter_ = self._image_and_filter(operands[0].shape, operands[1].shape, shape)
        fewer = replace(self, groups=image[-1] // filter_[-2]) if filter_[-2] else self
        return Op.on_slices(fewer, operands, shape)

    def _terms(self, padded: Ints, w: Ints) -> Iterator[tuple[Any, Any, Any]]:
        """For each tap and group, numpy keys into the padded image, the filter and the output."""
        inputs, outputs = w[-2], w[-1] // self.groups
        for tap, where in self.windows(w[:-2]).taps(padded):
            for group in range(self.groups):
                ins, outs = (slice(group * n, (group + 1) * n) for n in (inputs, outputs))
                yield (*where, ins), (*tap, slice(None), outs), (..., outs)

    def _split(self, x: Value) -> Value:
        """[..., groups * C] to [groups, ..., C]."""
        rank = x.type.rank
        x = x.reshape(*x.shape[:-1], self.groups, x.shape[-1] // self.groups)
        return x.transpose(rank - 1, *range(rank - 1), rank)

    def _product(self, lhs: Value, rhs: Value, depth: int) -> Value:
        """The product of operands with a leading group axis, with the groups joined again."""
        if self.groups == 1:
            return self._matmul(0, depth)(*(x.reshape(*x.shape[1:]) for x in (lhs, rhs)))
        y = self._matmul(1, depth)(lhs, rhs)
        y = y.transpose(*range(1, y.type.rank - 1), 0, y.type.rank - 1)
        return y.reshape(*y.shape[:-2], self.groups * y.shape[-1])


class Conv(_Convolution, name="conv"):
    """Of an image [N, *space, C] with a filter [*taps, C / groups, output channels]."""

    def infer(self, x: TensorType, w: TensorType) -> TensorType:
        return self._output_type(x, w)

    def evaluate(self, x: Array, w: Array) -> Array:
        y = np.zeros(self.infer(*(TensorType(a.shape, a.dtype) for a in (x, w))).shape, x.dtype)
        x = self.padded_array(x)
        for in_x, in_w, in_y in self._terms(x.shape, w.shape):
            y[in_y] += x[in_x] @ w[in_w]
        return y

    def notation(self, x: TensorType, w: TensorType) -> Notation:
        image, filter_, output = self._dimensions(x, w, "inputs")
        return Notation((image, filter_), output)

    def adjoint(self, position: int, cotangent: Value, x: Value, w: Value) -> Value:
        if position:
            return ConvFilterGrad(*self._geometry, w.shape)(x, cotangent)
        return ConvInputGrad(*self._geometry, x.shape)(cotangent, w)

    def decompose(self, x: Value, w: Value) -> Value:
        return self.of_padded(self.padded(x), w)

    def of_padded(self, x: Value, w: Value) -> Value:
        seen = self.windows(w.shape[:-2])(x)
        return self._product(self._split(seen), self._split(w), x.type.rank - 1)


class ConvInputGrad(_Convolution, name="conv_input_grad"):
    """Also the transposed convolution."""

    shape: Ints

    def infer(self, dy: TensorType, w: TensorType) -> TensorType:
        x = TensorType(self.shape, dy.dtype)
        self._check_gradient(x, w, dy)
        return x

    def _image_and_filter(self, first: Ints, second: Ints, result: Ints) -> tuple[Ints, Ints]:
        return result, second

    def _unpadded(self) -> Slice:
        return Slice((0, *self.low, 0), (1,) * len(self.shape), self.shape)

    def evaluate(self, dy: Array, w: Array) -> Array:
        dx = self.padded_array(np.zeros(self.shape, dy.dtype))
        for in_x, in_w, in_y in self._terms(dx.shape, w.shape):
            dx[in_x] += dy[in_y] @ w[in_w].T
        return self._unpadded().evaluate(dx)

    def notation(self, dy: TensorType, w: TensorType) -> Notation:
        image, filter_, output = self._dimensions(self.infer(dy, w), w, "outputs")
        return Notation((output, filter_), image)

    def adjoint(self, position: int, cotangent: Value, dy: Value, w: Value) -> Value:
        if position:
            return ConvFilterGrad(*self._geometry, w.shape)(cotangent, dy)
        return Conv(*self._geometry)(cotangent, w)

    def as_convolution(self, dy: Value, w: Value) -> tuple[Conv, Value] | None:
        """An equal convolution of dy and its filter, unless that would mostly multiply zeros."""
        sizes, rank = w.shape[:-2], w.type.rank - 2
        reach = [(size - 1) * d for size, d in zip(sizes, self.dilations, strict=True)]
        low, high = (tuple(map(int.__sub__, reach, side)) for side in (self.low, self.high))
        is_dense = math.prod(self.shape[1:-1]) <= _SPARSEST * math.prod(dy.shape[1:-1])
        if max(self.strides) > 1 or min(low + high) < 0 or not is_dense:
            return None
        inputs, outputs = w.shape[-2], w.shape[-1] // self.groups
        flipped = flip(w, list(range(rank))).reshape(*sizes, inputs, self.groups, outputs)
        flipped = flipped.transpose(*range(rank), rank + 2, rank + 1, rank)
        full = Conv(self.strides, self.dilations, low, high, self.groups)
        return full, flipped.reshape(*sizes, outputs, self.groups * inputs)

    def decompose(self, dy: Value, w: Value) -> Value:
        sizes, rank = w.shape[:-2], w.type.rank - 2
        if found := self.as_convolution(dy, w):
            return found[0].decompose(dy, found[1])
        # With a stride or few outputs, each output's window is scattered.
        if w.shape[-2:] == (1, self.groups):  # depthwise: no sum, and the channels stay last
            shape, last = (*dy.shape[:-1], *sizes, self.groups), 2 * rank + 1
            taps = Materialize()(w.reshape(*shape[rank + 1 :]))
            windows = dy.broadcast([*range(rank + 1), last], shape)
            windows *= taps.broadcast(range(rank + 1, last + 1), shape)
        else:
            swapped = self._split(w).transpose(0, rank + 2, *range(1, rank + 2))
            windows = self._product(self._split(dy), swapped, 1)
        padded = self.padded_type(self.infer(dy.type, w.type)).shape
        return self._unpadded()(OverlapAdd(sizes, self.strides, self.dilations, padded)(windows))


class ConvFilterGrad(_Convolution, name="conv_filter_grad"):
    """The gradient of a convolution's filter, from its image and its result's gradient."""

    shape: Ints

    def infer(self, x: TensorType, dy: TensorType) -> TensorType:
        w = TensorType(self.shape, x.dtype)
        self._check_gradient(x, w, dy)
        return w

    def _image_and_filter(self, first: Ints, second: Ints, result: Ints) -> tuple[Ints, Ints]:
        return first, result

    def evaluate(self, x: Array, dy: Array) -> Array:
        x, dw = self.padded_array(x), np.zeros(self.shape, x.dtype)
        summed = list(range(x.ndim - 1))
        for in_x, in_w, in_y in self._terms(x.shape, self.shape):
            dw[in_w] = np.tensordot(x[in_x], dy[in_y], (summed, summed))
        return dw

    def notation(self, x: TensorType, dy: TensorType) -> Notation:
        image, filter_, output = self._dimensions(x, self.infer(x, dy), "batch")
        return Notation((image, output), filter_)

    def adjoint(self, position: int, cotangent: Value, x: Value, dy: Value) -> Value:
        if position:
            return Conv(*self._geometry)(x, cotangent)
        return ConvInputGrad(*self._geometry, x.shape)(dy, cotangent)

    def decompose(self, x: Value, dy: Value) -> Value:
        rank = x.type.rank - 2
        seen = self._split(self.windows(self.shape[:-2])(self.padded(x)))
        # Channels before taps is the order in which parameters are stored, and so updated.
        taps, channel = range(rank + 2, 2 * rank + 2), 2 * rank + 2
        rows_first = seen.transpose(0, channel, *taps, *range(1, rank + 2))
        dw = self._product(rows_first, self._split(dy), rank + 1)
        return dw.transpose(*range(1, rank + 1), 0, rank + 1)


Convolution = Conv | ConvInputGrad | ConvFilterGrad
