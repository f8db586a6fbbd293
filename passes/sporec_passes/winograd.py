"""3×3 convolutions by Winograd's F(2×2, 3×3): 16 products for 4 outputs, in place of 36.

With 4×4 windows d and filters g, each 2×2 output is A'[(G g G') · (B' d B)]A. The matrices hold
only 0, ±1 and ±1/2, so the error stays near that of the direct sum, and a NaN reaches no output
whose window lacks it. Larger tiles would lose both. With 2G in place of G, bytes stay within int16
and the result is exact.
"""

import math

import numpy as np

from sporec_dialects import Function, Literal, Node, Value, ops
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import F32, I8, I16, Array, Ints
from sporec_passes.layout import rewritten
from sporec_passes.steadiness import steady_values

_IMAGE = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]], F32)
_FILTER = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], F32) / 2
_OUTPUT = np.array([[1, 1, 1, 0], [0, 1, -1, -1]], F32)

# In multiply-adds, for one transformed element: of an image, of a new filter, of a prepared one.
_IMAGE_COST, _FILTER_COST, _STEADY_COST = 20, 24, 8

_Convolution = ops.Conv | ops.ConvInputGrad | ops.ConvFilterGrad


def winograd(function: Function) -> Function:
    steady = steady_values(function)

    def rule(node: Node, operands: list[Value]) -> Value:
        op, shape = node.op, node.result.shape
        if not isinstance(op, _Convolution) or node.result.dtype != F32:
            return op(*operands)
        x, other = operands
        if isinstance(op, ops.ConvFilterGrad):
            if _pays(op, other.shape, shape, is_steady=False):
                return _filter_gradient(op, x, other)
        elif _pays(op, shape, other.shape, node.operands[1] in steady):
            found = (op, other) if isinstance(op, ops.Conv) else op.as_convolution(x, other)
            if found:
                return _convolution(found[0], x, found[1], shape)
        return op(*operands)

    return rewritten(function, rule, only_with=_Convolution)


def exact_winograd(op: ops.IntegerConv, x: Value, w: Value, fill: Value) -> Value | None:
    """If it pays. The image and the fill are bytes held as int16, and the filter is steady."""
    shape = op.infer(x.type, w.type, fill.type).shape
    fits = w.dtype == I8 and 4 * math.prod(w.shape[:-1]) * 255 * 128 < 1 << 31
    if not fits or not _pays(op, shape, w.shape, is_steady=True):
        return None
    image = _transformed(_padded(op, x, shape, fill))
    y = _restored(ops.IntegerMatMul(2, 1)(image, _mixed(w.cast(I16), 2 * _FILTER, (0, 1))), shape)
    return ops.ShiftRight()(y, y.like(2))


def _tiles(output: Ints) -> Ints:
    return tuple(-(-size // 2) for size in output[1:-1])


def _pays(op: _Convolution, output: Ints, filter_: Ints, is_steady: bool) -> bool:
    if (filter_[:-2], op.strides, op.dilations, op.groups) != ((3, 3), (1, 1), (1, 1), 1):
        return False
    tiles, (inputs, outputs) = output[0] * math.prod(_tiles(output)), filter_[-2:]
    extra = _IMAGE_COST * tiles * (inputs + outputs)
    extra += (_STEADY_COST if is_steady else _FILTER_COST) * inputs * outputs
    return 16 * (tiles * inputs * outputs + extra) < 9 * math.prod(output[:-1]) * inputs * outputs


def _mixed(x: Value, matrix: Array, axes: Ints) -> Value:
    for axis in axes:
        x = ops.Mix(axis, Literal.of(matrix.astype(x.dtype)))(x)
    return x


def _padded(op: _Convolution, x: Value, output: Ints, fill: Value | float = 0) -> Value:
    high = (edge + size % 2 for edge, size in zip(op.high, output[1:-1], strict=True))
    return pad(x, (0, *op.low, 0), (0, *high, 0), fill)


def _transformed(padded: Value) -> Value:
    """[4, 4, N, *tiles, C]"""
    windows = ops.Windows((4, 4), (2, 2), (1, 1))(padded)
    return _mixed(windows.transpose(3, 4, 0, 1, 2, 5), _IMAGE, (0, 1))


def _convolution(op: ops.Conv, x: Value, w: Value, output: Ints) -> Value:
    products = ops.MatMul(2, 1)(_transformed(_padded(op, x, output)), _mixed(w, _FILTER, (0, 1)))
    return _restored(products, output)


def _restored(products: Value, output: Ints) -> Value:
    y = _mixed(products.transpose(2, 3, 0, 4, 1, 5), _OUTPUT, (2, 4))
    y = y.reshape(output[0], *(2 * count for count in _tiles(output)), output[-1])
    return ops.Slice((0,) * 4, (1,) * 4, output)(y)


def _filter_gradient(op: ops.ConvFilterGrad, x: Value, dy: Value) -> Value:
    """It transforms x again, since the forward pass's copy is four times as large."""
    (batch, *space, outputs), (rows, columns) = dy.shape, _tiles(dy.shape)
    image = _transformed(ops.Afresh()(_padded(op, x, dy.shape)))
    dy = pad(dy, (0,) * 4, (0, *(size % 2 for size in space), 0))
    dy = dy.reshape(batch, rows, 2, columns, 2, outputs).transpose(2, 4, 0, 1, 3, 5)
    products = ops.MatMul(2, 3)(image.transpose(0, 1, 5, 2, 3, 4), _mixed(dy, _OUTPUT.T, (0, 1)))
    # Channels before taps is the order in which parameters are stored, and so updated.
    dw = _mixed(products.transpose(2, 0, 1, 3), _FILTER.T, (1, 2))
    return ops.Materialize()(dw).transpose(1, 2, 0, 3)
