"""Primitives that give a tensor with some of its rows changed."""

from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes
from sporec.ops._primitive import Primitive


class _AtRows(Primitive):
    def __init__(self, indices: Sizes) -> None:
        self.indices = indices


class InplaceUpdate(_AtRows):
    def __call__(self, x: Tensor, v: Tensor) -> Tensor:
        return F.inplace_update(x, v, self.indices)


class InplaceAdd(_AtRows):
    def __call__(self, x: Tensor, v: Tensor) -> Tensor:
        return F.inplace_add(x, v, self.indices)


class InplaceSub(_AtRows):
    def __call__(self, x: Tensor, v: Tensor) -> Tensor:
        return F.inplace_sub(x, v, self.indices)


class InplaceUpdateV2(Primitive):
    def __call__(self, x: Tensor, indices: Sizes | Tensor, v: Tensor) -> Tensor:
        return F.inplace_update(x, v, indices)
