"""The products that an AI Core's cube does, on the device's formats, and sums that cores share."""

import math
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from sporec_dialects.ascend.formats import FRACTAL_NZ, FRACTAL_Z, NC1HWC0, SIDE, c0_of
from sporec_dialects.elements import Element, Read, Scalar, Within, guarded
from sporec_dialects.errors import require
from sporec_dialects.graph import Value
from sporec_dialects.index import Index, Indices, flatten, unflatten
from sporec_dialects.op import Op, check_counts, check_dtypes
from sporec_dialects.ops.reductions import Reduce
from sporec_dialects.ops.windows import Windows
from sporec_dialects.tensors import F16, F32, I8, I32, DType, Ints, Literal, TensorType

_SUMS: dict[DType, DType] = {F16: F32, I8: I32}

Factors = tuple[Element, Element]


class Cube(Op):
    """Each element is a sum of products of f16, in f32, or of int8, in int32."""

    formats: ClassVar[tuple[str, str, str]]  # of the operands and the result
    title: ClassVar[str]  # MindSpore's name for it
    arity = 2

    def result_shape(self, a: Ints, b: Ints) -> Ints:
        raise NotImplementedError

    def extents(self, a: Ints, b: Ints) -> Ints:
        """The shape of the box that each sum runs over."""
        raise NotImplementedError

    def factors(self, read: Read, index: Indices, inner: Indices, a: Value, b: Value) -> Factors:
        raise NotImplementedError

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        check_dtypes(frozenset(_SUMS), a, b)
        for x, format_ in zip((a, b), self.formats, strict=False):
            lanes = (c0_of(x.dtype),) if format_ == NC1HWC0 else (SIDE, c0_of(x.dtype))
            fits = x.rank >= 4 and x.shape[-len(lanes) :] == lanes and x.size
            require(fits and (format_ != FRACTAL_Z or x.rank == 4), f"needs {format_}, got {x}")
        return TensorType(self.result_shape(a.shape, b.shape), _SUMS[a.dtype])


class Atomic(Op):
    """Cores share each sum, and add their parts to the result. That must start as zeros."""


class AtomicSum(Atomic, Reduce, name="ascend.atomic_sum"):
    """A sum of f32 whose parts several cores add to the result."""

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(frozenset({F32}), x)
        require(self.kind == "sum", f"knows only sum, got {self.kind!r}")
        return super().infer(x)

    def fold(self, x: Value) -> Value | None:
        return None


class FractalMatMul(Cube, name="ascend.matmul"):
    """[*batch, M, K] times [*batch, K, N], each of which may be given transposed."""

    transpose_a: bool = False
    transpose_b: bool = False
    formats = FRACTAL_NZ, FRACTAL_NZ, FRACTAL_NZ
    title = "MatMul"

    @staticmethod
    def _sides(x: Ints, is_depth_last: bool) -> tuple[Ints, Ints]:
        """The blocks and lanes of an operand's free axis, and of its depth."""
        rows, columns = (x[-3], x[-2]), (x[-4], x[-1])
        return (rows, columns) if is_depth_last else (columns, rows)

    def result_shape(self, a: Ints, b: Ints) -> Ints:
        rows, depth = self._sides(a, not self.transpose_a)
        columns, other = self._sides(b, self.transpose_b)
        require(a[:-4] == b[:-4] and depth == other, "needs equal batches and depths")
        require(rows[1] == columns[1] == SIDE, "needs the depth of int8 as its last axis")
        return (*a[:-4], columns[0], *rows, SIDE)

    def extents(self, a: Ints, b: Ints) -> Ints:
        return self._sides(a, not self.transpose_a)[1]

    def factors(self, read: Read, index: Indices, inner: Indices, a: Value, b: Value) -> Factors:
        *batch, n1, m1, m0, n0 = index

        def element(x: Value, rows: Indices, columns: Indices, is_transposed: bool) -> Element:
            rows, columns = (columns, rows) if is_transposed else (rows, columns)
            return read(x, (*batch, columns[0], *rows, columns[1]))

        return (
            element(a, (m1, m0), inner, self.transpose_a),
            element(b, inner, (n1, n0), self.transpose_b),
        )


class _Convolution(Cube):
    """As `ms.conv`, with taps of `sizes`. Each group has whole blocks of channels."""

    sizes: Ints
    strides: Ints
    dilations: Ints
    low: Ints
    high: Ints
    groups: int

    def _output_shape(self, x: Ints, w: Ints) -> Ints:
        check_counts(len(x) - 3, 0, low=self.low, high=self.high)
        space = map(sum, zip(self.low, x[2:-1], self.high, strict=True))
        windows = Windows(self.sizes, self.strides, self.dilations)
        positions = windows.infer(TensorType((1, *space, 1), F16)).shape[1 : len(x) - 2]
        require(
            self.groups > 0 and x[1] % self.groups == w[1] % self.groups == 0,
            f"cannot split its blocks in {self.groups} groups",
        )
        rows = x[1] // self.groups * math.prod(self.sizes)
        require(w[0] == rows, f"needs a filter of {rows} rows of blocks, got {w[0]}")
        return (x[0], w[1], *positions, SIDE)

    def _check_gradient(self, x: Ints, w: Ints, dy: Ints) -> None:
        expected = self._output_shape(x, w)
        require(dy == expected and w[-1] == SIDE, f"needs a gradient of float16{list(expected)}")

    def _axes(self, *indices: Indices) -> list[tuple[Index, Index, int, int, int]]:
        return [*zip(*indices, self.strides, self.dilations, self.low, strict=True)]

    def _seen(
        self, read: Read, x: Value, channel: Indices, positions: Indices, taps: Indices
    ) -> Element:
        """What a tap of a window sees. `channel` has the image's number, the block and the lane."""
        space = [at * s + tap * d - low for at, tap, s, d, low in self._axes(positions, taps)]
        return _or_zero(read, x, (*channel[:2], *space, channel[2]), [])


def _or_zero(read: Read, x: Value, index: Indices, conditions: Sequence[Within]) -> Element:
    inside = [*conditions, *map(Within, index[2:-1], x.shape[2:-1])]
    return guarded(inside, partial(read, x, index), Scalar(x.dtype, Literal.splat(0, x.dtype)))


class FractalConv(_Convolution, name="ascend.conv"):
    """`ms.conv` of an image in NC1HWC0 and a filter in FRACTAL_Z."""

    formats = NC1HWC0, FRACTAL_Z, NC1HWC0
    title = "Conv2D"

    def result_shape(self, x: Ints, w: Ints) -> Ints:
        return self._output_shape(x, w)

    def extents(self, x: Ints, w: Ints) -> Ints:
        return (x[1] // self.groups, *self.sizes, x[-1])

    def factors(self, read: Read, index: Indices, inner: Indices, x: Value, w: Value) -> Factors:
        (n, o1, *positions, o0), (c1, *taps, c0) = index, inner
        rows = self.extents(x.shape, w.shape)[:-1]
        block = o1 // (w.shape[1] // self.groups) * rows[0] + c1
        image = self._seen(read, x, (n, block, c0), tuple(positions), tuple(taps))
        return image, read(w, (flatten(inner[:-1], rows), o1, o0, c0))


class FractalConvInputGrad(_Convolution, name="ascend.conv_input_grad"):
    """`ms.conv_input_grad` of a gradient in NC1HWC0 and a filter in FRACTAL_Z."""

    shape: Ints
    formats = NC1HWC0, FRACTAL_Z, NC1HWC0
    title = "Conv2DBackpropInput"

    def result_shape(self, dy: Ints, w: Ints) -> Ints:
        require(len(self.shape) == len(dy) and self.shape[-1] == SIDE, f"must give {NC1HWC0}")
        self._check_gradient(self.shape, w, dy)
        return self.shape

    def extents(self, dy: Ints, w: Ints) -> Ints:
        return (*self.sizes, dy[1] // self.groups, SIDE)

    def factors(self, read: Read, index: Indices, inner: Indices, dy: Value, w: Value) -> Factors:
        (n, c1, *space, c0), (*taps, o1, o0) = index, inner
        blocks = self.shape[1] // self.groups
        group, c1 = divmod(c1, blocks)
        o1 += group * (dy.shape[1] // self.groups)
        axes = self._axes(tuple(space), tuple(taps))
        parts = [divmod(at + low - tap * d, s) for at, tap, s, d, low in axes]
        is_hit = [Within(phase, 1) for _, phase in parts]
        gradient = _or_zero(read, dy, (n, o1, *(at for at, _ in parts), o0), is_hit)
        return gradient, read(w, (flatten((c1, *taps), (blocks, *self.sizes)), o1, o0, c0))


class FractalConvFilterGrad(Atomic, _Convolution, name="ascend.conv_filter_grad"):
    """`ms.conv_filter_grad` of two tensors in NC1HWC0. Several cores add to its result."""

    formats = NC1HWC0, NC1HWC0, FRACTAL_Z
    title = "Conv2DBackpropFilter"

    def result_shape(self, x: Ints, dy: Ints) -> Ints:
        shape = (x[1] // max(self.groups, 1) * math.prod(self.sizes), dy[1], SIDE, x[-1])
        self._check_gradient(x, shape, dy)
        return shape

    def extents(self, x: Ints, dy: Ints) -> Ints:
        return (dy[0], *dy[2:-1])

    def factors(self, read: Read, index: Indices, inner: Indices, x: Value, dy: Value) -> Factors:
        (row, o1, o0, c0), (n, *positions) = index, inner
        blocks = x.shape[1] // self.groups
        c1, *taps = unflatten(row, (blocks, *self.sizes))
        block = o1 // (dy.shape[1] // self.groups) * blocks + c1
        image = self._seen(read, x, (n, block, c0), tuple(positions), tuple(taps))
        return image, read(dy, (n, o1, *positions, o0))
