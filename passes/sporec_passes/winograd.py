"""3×3 convolutions by Winograd's algorithms, which take fewer products for a tile of outputs.

With windows d and filters g, a tile is A'[(G g G') · (B' d B)]A. Floats use F(2×2, 3×3): 16
products in place of 36. Its matrices hold only 0, ±1 and ±1/2, so the error stays near that of the
direct sum, and a NaN reaches no output whose window lacks it. Larger tiles would lose both.

Bytes are transformed within int16 and the result is exact, so they may take any tile that fits.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sporec_dialects import Function, Literal, Node, Value, ops
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import F32, I8, I16, Array, Ints
from sporec_passes.rewriting import rewritten
from sporec_passes.steadiness import steady_values


class _Rule(NamedTuple):
    """For three taps along one axis. The outputs come out `scale` times too large."""

    stride: int
    scale: int
    image: Array
    filter: Array
    output: Array


def _rule(stride: int, scale: int, *matrices: str) -> _Rule:
    rows = ([row.split() for row in matrix.split(",")] for matrix in matrices)
    return _Rule(stride, scale, *(np.array(each, F32) for each in rows))


_TWO = _rule(
    *(1, 2),
    "1 0 -1 0, 0 1 1 0, 0 -1 1 0, 0 1 0 -1",
    "2 0 0, 1 1 1, 1 -1 1, 0 0 2",
    "1 1 1 0, 0 1 -1 -1",
)
_FOUR = _rule(
    *(1, 24),
    "4 0 -5 0 1 0, 0 -4 -4 1 1 0, 0 4 -4 -1 1 0, 0 -2 -1 2 1 0, 0 2 -1 -2 1 0, 0 4 0 -5 0 1",
    "6 0 0, -4 -4 -4, -4 4 -4, 1 2 4, 1 -2 4, 0 0 24",
    "1 1 1 1 1 0, 0 1 -1 2 -2 0, 0 1 1 4 4 0, 0 1 -1 8 -8 1",
)
_STRIDED = _rule(  # two outputs share one of their five pixels
    *(2, 1),
    "1 0 -1 0 0, 0 1 0 0 0, 0 0 1 0 0, 0 0 0 1 0, 0 0 -1 0 1",
    "1 0 0, 0 1 0, 1 0 1, 0 1 0, 0 0 1",
    "1 1 1 0 0, 0 0 1 1 1",
)
_Tile = Sequence[_Rule]
_FLOAT = (_TWO._replace(scale=1, filter=_TWO.filter / 2),) * 2
_EXACT = [(_TWO, _TWO), (_FOUR, _TWO), (_STRIDED, _STRIDED)]  # `_FOUR` twice would pass int16

# In multiply-adds, for one transformed element: of an image, of a new filter, of a prepared one.
_IMAGE_COST, _FILTER_COST, _STEADY_COST = 20, 24, 8


def winograd(function: Function) -> Function:
    steady = steady_values(function)

    def rule(node: Node, operands: list[Value]) -> Value:
        op, shape = node.op, node.result.shape
        if not isinstance(op, ops.Convolution) or node.result.dtype != F32:
            return op(*operands)
        x, other = operands
        if isinstance(op, ops.ConvFilterGrad):
            if _saving(op, _FLOAT, other.shape, shape, is_steady=False) > 0:
                return _filter_gradient(op, x, other)
        elif _saving(op, _FLOAT, shape, other.shape, node.operands[1] in steady) > 0:
            found = (op, other) if isinstance(op, ops.Conv) else op.as_convolution(x, other)
            if found:
                image = _transformed(_FLOAT, _padded(found[0], _FLOAT, x, shape))
                return _outputs(_FLOAT, ops.MatMul(2, 1), image, found[1], shape)
        return op(*operands)

    return rewritten(function, rule, only_with=ops.Convolution)


def exact_winograd(op: ops.IntegerConv, x: Value, w: Value, fill: Value) -> Value | None:
    """If it pays. The image and the fill are bytes held as int16, and the filter is steady."""
    shape, largest = op.infer(x.type, w.type, fill.type).shape, math.prod(w.shape[:-1]) * 255 * 128
    savings = [
        _saving(op, tile, shape, w.shape, is_steady=True) * (largest << _twos(tile) < 1 << 31)
        for tile in _EXACT
    ]
    if w.dtype != I8 or max(savings) <= 0:
        return None
    tile = _EXACT[savings.index(max(savings))]
    image = _transformed(tile, _padded(op, tile, x, shape, fill))
    y = _outputs(tile, ops.IntegerMatMul(2, 1), image, w.cast(I16), shape)
    # The sums may have wrapped. An odd factor has an inverse all the same, and the rest fits.
    odd = math.prod(rule.scale for rule in tile) >> _twos(tile)
    y *= pow(odd, -1, 1 << 32)
    return ops.ShiftRight()(y, y.like(_twos(tile))) if _twos(tile) else y


def _twos(tile: _Tile) -> int:
    """How often 2 divides its scale."""
    return sum((rule.scale & -rule.scale).bit_length() - 1 for rule in tile)


def _counts(tile: _Tile, output: Ints) -> Ints:
    return tuple(-(-size // len(r.output)) for r, size in zip(tile, output[1:-1], strict=True))


def _covered(tile: _Tile, output: Ints) -> Ints:
    """The sizes of the outputs that whole tiles give."""
    return tuple(len(rule.output) * n for rule, n in zip(tile, _counts(tile, output), strict=True))


def _saving(op: ops.Convolution, tile: _Tile, output: Ints, filter_: Ints, is_steady: bool) -> int:
    """In multiply-adds."""
    strides = tuple(rule.stride for rule in tile)
    if (filter_[:-2], op.strides, op.dilations, op.groups) != ((3, 3), strides, (1, 1), 1):
        return 0
    tiles, (inputs, outputs) = output[0] * math.prod(_counts(tile, output)), filter_[-2:]
    each = tiles * inputs * outputs + _IMAGE_COST * tiles * (inputs + outputs)
    each += (_STEADY_COST if is_steady else _FILTER_COST) * inputs * outputs
    direct = 9 * math.prod(output[:-1]) * inputs * outputs
    return direct - math.prod(len(rule.image) for rule in tile) * each


def _mixed(x: Value, matrices: Sequence[Array], axes: Ints = (0, 1)) -> Value:
    for matrix, axis in zip(matrices, axes, strict=True):
        x = ops.Mix(axis, Literal.of(matrix.astype(x.dtype)))(x)
    return x


def _padded(
    op: ops.Convolution, tile: _Tile, x: Value, output: Ints, fill: Value | float = 0
) -> Value:
    axes = zip(op.strides, _covered(tile, output), op.low, x.shape[1:-1], strict=True)
    high = (max((n - 1) * stride + 3 - low - size, 0) for stride, n, low, size in axes)
    return pad(x, (0, *op.low, 0), (0, *high, 0), fill)


def _transformed(tile: _Tile, padded: Value) -> Value:
    """[*products, N, *tiles, C]"""
    sizes = tuple(len(rule.image) for rule in tile)
    steps = tuple(len(rule.output) * rule.stride for rule in tile)
    windows = ops.Windows(sizes, steps, (1, 1))(padded)
    return _mixed(windows.transpose(3, 4, 0, 1, 2, 5), [rule.image for rule in tile])


def _outputs(tile: _Tile, matmul: ops.MatMul, image: Value, w: Value, output: Ints) -> Value:
    products = matmul(image, _mixed(w, [rule.filter for rule in tile]))
    y = _mixed(products.transpose(2, 3, 0, 4, 1, 5), [rule.output for rule in tile], (2, 4))
    y = y.reshape(output[0], *_covered(tile, output), output[-1])
    return ops.Slice((0,) * 4, (1,) * 4, output)(y)


def _filter_gradient(op: ops.ConvFilterGrad, x: Value, dy: Value) -> Value:
    """It transforms x again, since the forward pass's copy is four times as large."""
    (batch, *space, outputs), (rows, columns) = dy.shape, _counts(_FLOAT, dy.shape)
    image = _transformed(_FLOAT, ops.Afresh()(_padded(op, _FLOAT, x, dy.shape)))
    dy = pad(dy, (0,) * 4, (0, *(size % 2 for size in space), 0))
    dy = dy.reshape(batch, rows, 2, columns, 2, outputs).transpose(2, 4, 0, 1, 3, 5)
    dy = _mixed(dy, [rule.output.T for rule in _FLOAT])
    products = ops.MatMul(2, 3)(image.transpose(0, 1, 5, 2, 3, 4), dy)
    # Channels before taps is the order in which parameters are stored, and so updated.
    dw = _mixed(products.transpose(2, 0, 1, 3), [rule.filter.T for rule in _FLOAT], (1, 2))
    return ops.Materialize()(dw).transpose(1, 2, 0, 3)
