"""A convolution or matmul of codes, as an integer product with its zero-point terms.

Σ (x - zx)(w - zw) = Σ x·w - zw·Σ x - zx·Σ (w - zw). The last sum needs only the weights, and the
one before it goes if they are symmetric.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import NamedTuple

from sporec_dialects import Literal, Value, ops
from sporec_dialects.tensors import F32, I8, I16, I32, Ints
from sporec_passes.quant.coefficients import along, joined, spread
from sporec_passes.quant.forms import Affine, Codes

_FEW_COLUMNS = 8  # of a group, for which summing the input too would cost more than wider weights


class StaysFloat(Exception):
    """Its message is the reason."""


class _Product(NamedTuple):
    multiply: Callable[[Value], Value]  # the input by these weights
    depth: Sequence[int]  # the axes of the weights that it sums over
    places: Sequence[int]  # of their other axes in the result
    groups: Ints  # the shape of weights that have one column for each group


def _described(op: ops.Conv | ops.MatMul, x: Codes, w: Ints, rank: int) -> _Product:
    if isinstance(op, ops.Conv):
        conv, last = ops.IntegerConv(*astuple(op)), len(w) - 1
        return _Product(
            lambda w: conv(x.elements, w, x.grid.zero_code),
            range(last),
            [last],
            (*w[:last], op.groups),
        )
    matmul, end = ops.IntegerMatMul(*astuple(op)), op.batch + op.depth
    return _Product(
        lambda w: matmul(x.elements, w),
        range(op.batch, end),
        [*range(op.batch), *range(rank - len(w[end:]), rank)],
        (*w[:end], *[1] * len(w[end:])),
    )


def integer_product(op: ops.Conv | ops.MatMul, x: Codes, w: Codes, shape: Ints) -> Affine:
    own, rank = w.elements.shape, len(shape)
    product = _described(op, x, own, rank)
    depth = math.prod(own[axis] for axis in product.depth)
    largest = x.grid.last * (-(-w.grid.last // 2) if w.grid.is_symmetric else w.grid.last)
    if not x.grid.is_per_tensor:
        raise StaysFloat("its input has a range for each channel")
    if any(w.grid.step.shape[axis] > 1 for axis in product.depth):
        raise StaysFloat("its weights have a range for each input channel, not each output")
    if depth * largest >= 1 << 31:
        raise StaysFloat(f"a sum of {depth} products could overflow int32")

    def in_result(of_weights: Value) -> Value:
        kept = [n for axis, n in enumerate(of_weights.shape) if axis not in product.depth]
        return along(of_weights.reshape(*kept), product.places, rank)

    step, zero = w.grid.step, w.grid.zero
    centred, columns = w.elements.cast(F32) - spread(zero, own), w.elements.type.size // depth
    groups = math.prod(product.groups) // depth
    if w.grid.is_symmetric:
        # Rounding may leave the codes from -127 to 128. Their negations fit.
        sign = (w.grid.last - zero > 127).where(zero.like(-1), 1)
        weights, step = (centred * spread(sign, own)).cast(I8), step * sign
        total, sums = product.multiply(weights), weights.cast(I32).sum(product.depth)
    elif groups > 1 and columns < _FEW_COLUMNS * groups:
        weights = centred.cast(I16)
        total, sums = product.multiply(weights), weights.cast(I32).sum(product.depth)
    else:
        weights, offset = (w.elements.cast(F32) - 128).cast(I8), (zero - 128).cast(I32)
        inputs = product.multiply(ops.Constant(Literal.splat(1, I8, product.groups))())
        total = product.multiply(weights)
        total -= _by_group(inputs, shape) * spread(in_result(offset), shape)
        sums = (weights.cast(I32) - spread(offset, own)).sum(product.depth)
    grid = x.grid.of_rank(rank)
    constant = joined(ops.Mul(), grid.zero.cast(I32), along(sums, product.places, rank))
    scale = joined(ops.Mul(), grid.step, in_result(step))
    if depth * 255 * 255 < 1 << 24:  # f32 holds such sums, so the offset can take this term
        return Affine.of(total, scale).shifted(joined(ops.Mul(), -constant.cast(F32), scale))
    return Affine.of(total - spread(constant, shape), scale)


def _by_group(x: Value, shape: Ints) -> Value:
    """Repeats each column of x for those of its group."""
    if not shape or x.shape[-1] in (1, shape[-1]):
        return spread(x, shape)
    return x.broadcast(range(len(shape)), (*x.shape, shape[-1] // x.shape[-1])).reshape(*shape)
