"""Gives integer products the operands that the target's dot product takes."""

import math
from dataclasses import replace

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.op import Rearrangement
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import I16, I32, U8, DType
from sporec_passes.layout import unarranged
from sporec_passes.rewriting import all_nodes, rewritten
from sporec_passes.steadiness import steady_values
from sporec_passes.target import Target
from sporec_passes.targets.cpu.dots import Dot, dots_of
from sporec_passes.winograd import exact_winograd

_Product = ops.IntegerConv | ops.IntegerMatMul


def with_native_integers(function: Function, target: Target) -> Function:
    products = (node for node in all_nodes(function) if isinstance(node.op, _Product))
    dots = {node: dot for node in products if (dot := _dot(node, target))}
    steady = steady_values(function) if dots else set()
    widened = {unarranged(node.operands[0]) for node, dot in dots.items() if dot.left == I16}

    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        if isinstance(op, ops.Requantize) and node.result in widened:
            # So the codes are stored once, for all their readers.
            return ops.Requantize(I16)(*operands).cast(op.dtype)
        if isinstance(op, _Product) and node in dots:
            is_steady = node.operands[1] in steady
            return _product(op, dots[node], target.winograd and is_steady, *operands)
        return op(*operands)

    return rewritten(function, rule) if dots else function


def _dot(node: Node, target: Target) -> Dot | None:
    """The best that holds the operands. A product with one column is no matmul in the end."""
    op, (x, w, *_) = node.op, node.operands
    for dot in dots_of(target):
        is_held = dot.left == I16 or (
            x.dtype.itemsize == dot.left.itemsize == 1 and w.dtype == dot.right
        )
        if isinstance(op, ops.IntegerConv):
            fits = w.shape[-1] > op.groups and (op.groups == 1 or w.shape[-2] % dot.products == 0)
        else:
            assert isinstance(op, ops.MatMul)
            fits = min(map(math.prod, op.shapes(x.shape, w.shape)[2:])) > 1
        if is_held and fits:
            return dot
    return None


def _converted(x: Value, dtype: DType) -> Value:
    """Bytes of the other sign are moved by 128."""
    if isinstance(x.op, Rearrangement):
        return x.op(_converted(x.operands[0], dtype))
    if dtype == I16 and isinstance(x.op, ops.Cast) and x.operands[0].op == ops.Requantize(I16):
        return x.operands[0]
    return x.cast(dtype) if dtype in (x.dtype, I16) else ops.Xor()(x, x.like(128)).cast(dtype)


def _lengthened(x: Value, axis: int, count: int) -> Value:
    high = [-size % count * (at == axis) for at, size in enumerate(x.shape)]
    return pad(x, (0,) * x.type.rank, tuple(high))


def _product(
    op: _Product, dot: Dot, may_transform: bool, x: Value, w: Value, *fill: Value
) -> Value:
    left, *fills = (_converted(each, dot.left) for each in (x, *fill))
    right = w.cast(dot.right)
    if isinstance(op, ops.IntegerConv):
        are_widened = dot.left == I16 != x.dtype and x.shape[-1] % dot.products == 0
        if may_transform and are_widened and (y := exact_winograd(op, left, w, *fills)):
            return y
        depth, none = range(w.type.rank - 1), (0,) * len(op.low)
        left = pad(left, (0, *op.low, 0), (0, *op.high, -x.shape[-1] % dot.products), *fills)
        op, places = replace(op, low=none, high=none), [w.type.rank - 1]
    else:
        depth = range(op.batch, op.batch + op.depth)
        left = _lengthened(left, x.type.rank - 1, dot.products)
        places = [*range(op.batch), *range(depth.stop - w.type.rank, 0)]
    y = op(left, _lengthened(right, depth[-1], dot.products), *fills)
    if dot.left in (x.dtype, I16):
        return y
    moved = w.cast(I32).sum(depth) * (128 if x.dtype == U8 else -128)
    return y + moved.broadcast([axis % y.type.rank for axis in places], y.shape)
