"""Primitives that give a tensor with some of its rows changed."""

from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes
from sporec.ops._primitive import Primitive
from sporec.ops._spellings import primitive


class _AtRows(Primitive):
    def __init__(self, indices: Sizes) -> None:
        self.indices = indices


@primitive("InplaceUpdate")
class InplaceUpdate(_AtRows):
    def __call__(self, x: Tensor, v: Tensor) -> Tensor:
        return F.inplace_update(x, v, self.indices)


@primitive("InplaceAdd")
class InplaceAdd(_AtRows):
    def __call__(self, x: Tensor, v: Tensor) -> Tensor:
        return F.inplace_add(x, v, self.indices)


@primitive("InplaceSub")
class InplaceSub(_AtRows):
    def __call__(self, x: Tensor, v: Tensor) -> Tensor:
        return F.inplace_sub(x, v, self.indices)


@primitive("InplaceUpdateV2")
class InplaceUpdateV2(Primitive):
    def __call__(self, x: Tensor, indices: Sizes | Tensor, v: Tensor) -> Tensor:
        return F.inplace_update(x, v, indices)
