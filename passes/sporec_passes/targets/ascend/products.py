"""Matmuls and convolutions as the cube's ops, between Casts and TransData."""

import math

import numpy as np

from sporec_dialects import Literal, Op, Value, ops
from sporec_dialects.ascend import cube
from sporec_dialects.ascend.formats import (
    FRACTAL_NZ,
    FRACTAL_Z,
    NC1HWC0,
    SIDE,
    c0_of,
    from_format,
    stored_type,
    to_format,
)
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.ops.matmul import swapped
from sporec_dialects.tensors import F16, I8, I32, U8, Ints, TensorType
from sporec_passes.layout import viewed_axis

Product = ops.MatMul | ops.Convolution


def in_half(op: Product, result: TensorType, a: Value, b: Value, minor: int) -> Value:
    """A matmul is turned if its rows are the `minor` axis, as those of a weight's gradient are."""
    a, b = _narrowed(a), _narrowed(b)
    if isinstance(op, ops.MatMul):
        batch, rows, _, columns = op.shapes(a.shape, b.shape)
        if columns and op.batch <= minor < op.batch + len(rows):
            a, b = swapped(b, op.batch, op.depth), swapped(a, op.batch, len(rows))
            turned = _product(op, batch + columns + rows, a, b).cast(result.dtype)
            return swapped(turned, op.batch, len(columns))
    return _product(op, result.shape, a, b).cast(result.dtype)


def _narrowed(x: Value) -> Value:
    """Before the views, so that the gradient's product finds the same Cast."""
    if isinstance(x.op, ops.Transpose | ops.Reshape):
        return x.op(_narrowed(*x.operands))
    return x.cast(F16)


def takes_integers(op: Op, a: Value, b: Value) -> bool:
    is_integer = isinstance(op, ops.IntegerMatMul | ops.IntegerConv)
    return is_integer and a.dtype in (I8, U8) and b.dtype == I8


def in_integers(op: Product, result: TensorType, a: Value, b: Value, *fill: Value) -> Value:
    """The cube's factors are signed: Σ a·b = Σ (a - 128)·b + 128·Σ b."""
    if isinstance(op, ops.MatMul):
        depth = range(op.batch, op.batch + op.depth)
        kept = [*range(op.batch), *range(result.rank + depth.stop - b.type.rank, result.rank)]
    else:
        none = (0,) * len(op.low)
        a = ops.pad(a, (0, *op.low, 0), (0, *op.high, 0), *fill)
        op = ops.Conv(op.strides, op.dilations, none, none, op.groups)
        depth, kept = range(b.type.rank - 1), [result.rank - 1]
    if a.dtype == I8:
        return _product(op, result.shape, a, b)
    total = _product(op, result.shape, (a.cast(I32) - 128).cast(I8), b)
    return total + (b.cast(I32).sum(depth) * 128).broadcast(kept, result.shape)


def _product(op: Product, shape: Ints, a: Value, b: Value) -> Value:
    return (
        _matmul(op, a, b).reshape(*shape) if isinstance(op, ops.MatMul) else _conv(op, shape, a, b)
    )


def _matmul(op: ops.MatMul, a: Value, b: Value) -> Value:
    """Each operand is taken as it lies in memory, since the cube transposes f16 at no cost."""
    batch, *sides = op.shapes(a.shape, b.shape)
    m, k, n = map(math.prod, sides)
    is_half, first = a.dtype == F16, len(batch)
    transpose_a = is_half and first <= viewed_axis(a) < first + len(sides[0]) and k > 1
    transpose_b = not is_half or (first <= viewed_axis(b) < first + op.depth and n > 1)

    def fractal(x: Value, leading: int, rows: int, columns: int, is_transposed: bool) -> Value:
        if is_transposed:
            x, rows, columns = swapped(x, first, leading), columns, rows
        return to_format(FRACTAL_NZ, x.reshape(*batch, rows, columns))

    total = cube.FractalMatMul(transpose_a, transpose_b)(
        fractal(a, len(sides[0]), m, k, transpose_a), fractal(b, op.depth, k, n, transpose_b)
    )
    return from_format(FRACTAL_NZ, total, (*batch, m, n))


class _Groups:
    """Joins groups until each fills whole blocks. Its filter is then zero off the diagonal."""

    def __init__(self, groups: int, w: TensorType) -> None:
        self._shape, c0 = w.shape, c0_of(w.dtype)
        inputs, outputs = w.shape[-2], w.shape[-1] // groups
        joined = math.lcm(c0 // math.gcd(inputs, c0), SIDE // math.gcd(outputs, SIDE))
        count = -(-groups // joined)
        # The last may be short, if padding alone makes it whole.
        missing = count * joined - groups
        fits = count > 1 and missing * inputs < c0 and missing * outputs < SIDE
        self.count, self._joined = (count, joined) if fits else (1, groups)
        own = np.arange(w.shape[-1]) // outputs % self._joined
        self._is_own = ops.Constant(Literal.of(np.arange(self._joined)[:, None] == own))()
        self.dense = (*w.shape[:-2], self._joined * inputs, w.shape[-1])

    def _masked(self, x: Value) -> Value:
        rank = len(self._shape)
        return self._is_own.broadcast((rank - 2, rank), x.shape).where(x, 0)

    @property
    def _spread(self) -> Ints:
        return (*self._shape[:-2], self._joined, *self._shape[-2:])

    def widened(self, w: Value) -> Value:
        if self._joined == 1:
            return w
        axes = [axis for axis in range(w.type.rank + 1) if axis != w.type.rank - 2]
        return self._masked(w.broadcast(axes, self._spread)).reshape(*self.dense)

    def narrowed(self, dw: Value) -> Value:
        if self._joined == 1:
            return dw
        return self._masked(dw.reshape(*self._spread)).sum([dw.type.rank - 2])


def _conv(op: ops.Convolution, shape: Ints, a: Value, b: Value) -> Value:
    last = len(shape) - 1
    w = TensorType(shape, a.dtype) if isinstance(op, ops.ConvFilterGrad) else b.type
    groups, order = _Groups(op.groups, w), (last, last - 1, *range(last - 1))
    geometry = w.shape[:-2], op.strides, op.dilations, op.low, op.high, groups.count

    def image(x: Value) -> Value:
        return to_format(NC1HWC0, with_axis_moved(x, last, 1))

    if isinstance(op, ops.ConvFilterGrad):
        total = cube.FractalConvFilterGrad(*geometry)(image(a), image(b))
        dw = from_format(FRACTAL_Z, total, tuple(groups.dense[axis] for axis in order))
        return groups.narrowed(dw.transpose(*map(order.index, range(last + 1))))
    logical = TensorType((shape[0], shape[-1], *shape[1:-1]), F16)
    if isinstance(op, ops.ConvInputGrad):
        own: cube.Cube = cube.FractalConvInputGrad(*geometry, stored_type(NC1HWC0, logical).shape)
    else:
        own = cube.FractalConv(*geometry)
    total = own(image(a), to_format(FRACTAL_Z, groups.widened(b).transpose(*order)))
    return with_axis_moved(from_format(NC1HWC0, total, logical.shape), 1, last)
