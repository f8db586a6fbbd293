"""The two halves of attention, for a target that never stores its scores.

A rewrite makes them once derivatives are expanded. Elementwise ops may stand between the two.
"""

from dataclasses import astuple

import numpy as np

from sporec_dialects.elements import Apply, Contracted, Element, Read, Scalar
from sporec_dialects.errors import require
from sporec_dialects.graph import Value
from sporec_dialects.index import Index, Indices, Variable
from sporec_dialects.notation import Notation, dimensions, kept_where
from sporec_dialects.op import Composite, Inlinable, check_dtypes
from sporec_dialects.ops.arithmetic import Mul
from sporec_dialects.ops.logic import Cast
from sporec_dialects.ops.matmul import MatMul
from sporec_dialects.ops.reductions import Reduce
from sporec_dialects.ops.transcendental import Exp
from sporec_dialects.tensors import FLOATS, I64, Array, Literal, TensorType, compute_dtype


def softmax(x: Value) -> Value:
    """Along the last axis, as the frontend composes it."""
    last = x.type.rank - 1
    weights = Exp()(x - Reduce("max", (last,))(x).broadcast(range(last), x.shape))
    return weights / weights.sum([last]).broadcast(range(last), x.shape)


class _OneDepth(MatMul, Composite):
    def infer(self, lhs: TensorType, rhs: TensorType) -> TensorType:
        check_dtypes(FLOATS, rhs)
        require(self.depth == 1 and rhs.size, f"needs one axis of depth, got {lhs} and {rhs}")
        return super().infer(lhs, rhs)


class InlineMatMul(_OneDepth, Inlinable, name="inline_matmul"):
    """A matmul whose elements are computed within the kernel that reads them."""

    cost = 256

    def decompose(self, lhs: Value, rhs: Value) -> Value:
        return MatMul(*astuple(self))(lhs, rhs)

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        lhs, rhs = result.operands
        rows, columns = index[: lhs.type.rank - 1], index[lhs.type.rank - 1 :]
        depth, wide = Variable(lhs.shape[-1]), compute_dtype(lhs.dtype)
        factors = (
            read(lhs, (*rows, Index.of(depth))),
            read(rhs, (*rows[: self.batch], Index.of(depth), *columns)),
        )
        term = Apply(wide, Mul(), tuple(Apply(wide, Cast(wide), (x,)) for x in factors))
        start, end = (Scalar(I64, Literal.splat(n, I64)) for n in (0, depth.extent))
        return Contracted(result.dtype, start, end, depth, term, *factors)


class SoftmaxMatMul(_OneDepth, name="softmax_matmul"):
    """The softmax of each row of `scores`, times `values`. The scores have the dtype of sums."""

    rereads = slice(1, None)

    def infer(self, scores: TensorType, values: TensorType) -> TensorType:
        check_dtypes(frozenset({compute_dtype(values.dtype)}), scores)
        return super().infer(scores._replace(dtype=values.dtype), values)

    def evaluate(self, scores: Array, values: Array) -> Array:
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return super().evaluate(weights / weights.sum(-1, keepdims=True), values)

    def notation(self, scores: TensorType, values: TensorType) -> Notation:
        *leading, keys = kept_where(scores.shape, [True] * (scores.rank - 1) + [False])
        batch, columns = leading[: self.batch], dimensions(values.shape[self.batch + 1 :])
        return Notation(((*leading, keys), (*batch, keys, *columns)), (*leading, *columns))

    def decompose(self, scores: Value, values: Value) -> Value:
        return MatMul(*astuple(self))(softmax(scores).cast(values.dtype), values)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        scores, values = result.operands
        weights, last = softmax(scores), scores.type.rank - 1
        if position:
            return MatMul(*astuple(self))(weights.cast(values.dtype), tangent)
        change = tangent - (weights * tangent).sum([last]).broadcast(range(last), scores.shape)
        return MatMul(*astuple(self))((weights * change).cast(values.dtype), values)
