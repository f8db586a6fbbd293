"""Attention with several heads."""

import math

from sporec._tape import public
from sporec.common.dtype import Type, bool_, float32, uint8
from sporec.common.initializer import initializer
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._linear import Dense
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import positive, within
from sporec.ops._operands import convert, dtype_of
from sporec_dialects import ShapeError
from sporec_dialects.tensors import F16, F32, FLOATS, Ints

__all__ = ["MultiheadAttention"]


def _masked(scores: Tensor, mask: Tensor | None, name: str, shapes: dict[Ints, Ints]) -> Tensor:
    """A float mask is added, and a bool one forbids where it is true.

    `shapes` has each shape that the mask may have, with the one that then fits the scores.
    """
    if mask is None:
        return scores
    if mask.shape not in shapes:
        allowed = " or ".join(str(list(shape)) for shape in shapes)
        raise ShapeError(f"needs '{name}' of shape {allowed}, got {mask._type}")
    mask = mask.reshape(shapes[mask.shape])
    if dtype_of(mask) in FLOATS:
        if dtype_of(scores) == F16 and dtype_of(mask) != F16:
            scores = convert(scores, F32)  # or -1e9 is infinite, and a row of it gives NaN
        return scores + convert(mask, dtype_of(scores))
    if mask.dtype not in (bool_, uint8):
        raise ShapeError(f"needs a bool or floating-point '{name}', got {mask._type}")
    return F.where(mask.astype(bool_), -math.inf, scores)


class MultiheadAttention(Cell):
    """Gives a tuple: the output and, if they are needed, the weights of the keys."""

    @public("MultiheadAttention")
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        has_bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: Type = float32,
    ) -> None:
        super().__init__()
        within("[0, 1]", dropout=dropout)
        if positive(embed_dim, "embed_dim") % positive(num_heads, "num_heads"):
            raise ShapeError(f"cannot split {embed_dim} features among {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        self.dtype = dtype

        def parameter(is_used: bool, init: str, *shape: int) -> Parameter | None:
            return Parameter(initializer(init, shape, dtype)) if is_used else None

        is_packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = parameter(is_packed, "xavier_uniform", 3 * embed_dim, embed_dim)
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            parameter(not is_packed, "xavier_uniform", embed_dim, width)
            for width in (embed_dim, self.kdim, self.vdim)
        )
        self.in_proj_bias = parameter(has_bias, "zeros", 3 * embed_dim)
        self.bias_k = parameter(add_bias_kv, "xavier_normal", 1, 1, embed_dim)
        self.bias_v = parameter(add_bias_kv, "xavier_normal", 1, 1, embed_dim)
        self.out_proj = Dense(embed_dim, embed_dim, has_bias=has_bias, dtype=dtype)

    @public("MultiheadAttention")
    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:
        if not (query.ndim == key.ndim in (2, 3) and key.shape[:-1] == value.shape[:-1]):
            given = ", ".join(str(x._type) for x in (query, key, value))
            raise ShapeError(f"needs sequences or batches of them, and a value a key, got {given}")
        is_time_major = query.ndim == 3 and not self.batch_first
        q, k, v = self._projected(
            [x.swapaxes(0, 1) if is_time_major else x for x in (query, key, value)]
        )
        if q.shape[:-2] != k.shape[:-2]:
            raise ShapeError(f"needs batches of one size, got {query._type} and {key._type}")
        q = self._heads(q) / math.sqrt(self.head_dim)
        scores = F.matmul(q, self._heads(k).swapaxes(-1, -2))
        *batch, heads, queries, keys = scores.shape
        pair, each_head = (queries, keys), (math.prod(batch) * heads, queries, keys)
        dtype = dtype_of(scores)
        scores = _masked(scores, attn_mask, "attn_mask", {pair: pair, each_head: scores.shape})
        each_row = {(*batch, keys): (*batch, 1, 1, keys)}
        scores = _masked(scores, key_padding_mask, "key_padding_mask", each_row)
        scores, v = self._with_own_keys(q, scores, self._heads(v))
        is_widened = dtype_of(scores) != dtype
        weights = convert(F.softmax(scores), dtype) if is_widened else F.softmax(scores)
        weights = F.dropout(weights, self.dropout, self.training)
        y = F.matmul(weights, v).swapaxes(-2, -3).reshape(*batch, queries, self.embed_dim)
        y = self.out_proj(y.swapaxes(0, 1) if is_time_major else y)
        if not need_weights:
            return (y,)
        return y, weights.mean(-3) if average_attn_weights else weights

    def _projected(self, inputs: list[Tensor]) -> list[Tensor]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        apart = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = apart if packed is None else F.chunk(packed, 3)
        return list(map(F.dense, inputs, weights, [None] * 3 if bias is None else F.chunk(bias, 3)))

    def _heads(self, x: Tensor) -> Tensor:
        """From [..., position, feature] to [..., head, position, feature]."""
        return x.reshape(*x.shape[:-1], self.num_heads, self.head_dim).swapaxes(-2, -3)

    def _with_own_keys(self, q: Tensor, scores: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Appends the learned key and value, and then those of zeros. No mask hides them."""
        pairs = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        if self.add_zero_attn:
            pairs.append((F.zeros(self.embed_dim), F.zeros(self.embed_dim)))
        for pair in pairs:
            key, value = (F.reshape(x, (self.num_heads, 1, -1)).astype(q.dtype) for x in pair)
            scores = F.concat([scores, (q * key).sum(-1, keepdims=True)], -1)
            v = F.concat([v, F.broadcast_to(value, (*v.shape[:-2], 1, self.head_dim))], -2)
        return scores, v
