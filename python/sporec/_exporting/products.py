"""The rules of matmuls, convolutions and pooling. The core ops have their channels last."""

import math
from dataclasses import replace
from typing import Any

from sporec._exporting.layouts import Laid
from sporec._exporting.lowering import Lowering, Rules
from sporec._exporting.vocabulary import InexpressibleError
from sporec_dialects import Value, ops
from sporec_dialects.bodies import picked
from sporec_dialects.ops.windows import Padded
from sporec_dialects.tensors import Ints, compute_dtype


def _is_of_matrices(op: ops.MatMul, lhs: Value, rhs: Value) -> bool:
    _, rows, depth, columns = op.shapes(lhs.shape, rhs.shape)
    return len(depth) == len(columns) == 1 and (len(rows) == 1 or bool(rows and not op.batch))


def matmul(lowering: Lowering, op: ops.MatMul, lhs: Value, rhs: Value, *bias: Value) -> Laid:
    result = op.infer(lhs.type, rhs.type)
    if not _is_of_matrices(op, lhs, rhs) or result.dtype != lhs.dtype:
        raise InexpressibleError
    left, right, batch = lowering[lhs], lowering[rhs], tuple(range(op.batch))
    if op.batch and right.held.keys().isdisjoint(batch):  # one matrix serves the whole batch
        right = right.relabelled({op.batch: 0, op.batch + 1: 1}, rhs.shape[-2:])
        batch = ()
    swapped = (*batch, len(batch) + 1, len(batch))
    is_swapped = right.order == swapped
    others = right.whole(swapped if is_swapped else None), *(lowering[x].whole() for x in bias)
    return Laid.of(left.whole().step("MatMul", result.shape, *others, is_swapped=is_swapped))


def _as_matrices(lowering: Lowering, op: ops.MatMul, lhs: Value, rhs: Value) -> Value:
    result = op.infer(lhs.type, rhs.type)
    batch, *sizes = op.shapes(lhs.shape, rhs.shape)
    rows, depth, columns = map(math.prod, sizes)
    left, right = lhs.reshape(*batch, rows, depth), rhs.reshape(*batch, depth, columns)
    if lowering.builder.has("MatMul", result.dtype):
        if _is_of_matrices(op, lhs, rhs) and result.dtype == lhs.dtype:
            raise InexpressibleError
        product = ops.MatMul(op.batch, 1)(left.cast(result.dtype), right.cast(result.dtype))
    else:
        shape, at = (*batch, rows, depth, columns), op.batch
        terms = left.broadcast(range(at + 2), shape).cast(compute_dtype(lhs.dtype))
        terms *= right.broadcast([*range(at), at + 1, at + 2], shape).cast(terms.dtype)
        product = terms.sum([at + 1]).cast(result.dtype)
    return product.reshape(*result.shape)


def on_image(x: Laid, kind: str, shape: Ints, *others: Any, **attributes: Any) -> Laid:
    """A step that takes and gives its channels second. `shape` has them last."""
    order = (0, len(shape) - 1, *range(1, len(shape) - 1))
    return Laid.of(x.whole(order).step(kind, picked(shape, order), *others, **attributes), order)


def _geometry(op: Padded) -> dict[str, Ints]:
    return {name: getattr(op, name) for name in ("strides", "dilations", "low", "high")}


def convolution(
    lowering: Lowering, op: ops.Conv | ops.ConvInputGrad, x: Value, w: Value, *bias: Value
) -> Laid:
    rank, shape = w.type.rank - 2, op.infer(x.type, w.type).shape
    filter_ = lowering[w].whole((rank + 1, rank, *range(rank)))
    kind = "Conv" if isinstance(op, ops.Conv) else "ConvTranspose"
    others = filter_, *(lowering[each].whole() for each in bias)
    return on_image(lowering[x], kind, shape, *others, groups=op.groups, **_geometry(op))


def _max_pool(lowering: Lowering, op: ops.MaxPool, x: Value) -> Laid:
    shape = op.infer(x.type).shape
    return on_image(lowering[x], "MaxPool", shape, sizes=op.sizes, **_geometry(op))


def _padded_first(lowering: Lowering, op: ops.MaxPool, x: Value) -> Value:
    if not any(op.low + op.high):
        raise InexpressibleError
    none = (0,) * len(op.low)
    return replace(op, low=none, high=none)(op.padded(x, ops.Maximum().identity(x.dtype)))


def _on_one_row(lowering: Lowering, op: Padded, x: Value, *filter_: Value) -> Value:
    """One spatial axis as two, for a format that knows only images."""
    if x.type.rank != 3:
        raise InexpressibleError
    firsts = {"strides": 1, "dilations": 1, "sizes": 1, "low": 0, "high": 0}
    changes: Any = {name: (n, *vars(op)[name]) for name, n in firsts.items() if name in vars(op)}
    batch, *rest = op.infer(x.type, *(w.type for w in filter_)).shape
    if isinstance(op, ops.ConvInputGrad):
        changes["shape"] = (batch, 1, *rest)
    operands = x.reshape(batch, 1, *x.shape[1:]), *(w.reshape(1, *w.shape) for w in filter_)
    return replace(op, **changes)(*operands).reshape(batch, *rest)


def _on_windows(lowering: Lowering, op: Any, *operands: Value) -> Value:
    made: Value = op.decompose(*operands)
    return made


RULES: Rules = {
    ops.MatMul: [matmul, _as_matrices],
    ops.Conv: [convolution, _on_one_row, _on_windows],
    ops.ConvInputGrad: [convolution, _on_one_row, _on_windows],
    ops.ConvFilterGrad: [_on_windows],
    ops.MaxPool: [_max_pool, _on_one_row, _padded_first, _on_windows],
}
