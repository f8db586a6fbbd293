"""Primitives for arithmetic, logic and matrix products."""

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._operands import tensor
from sporec.ops._primitive import Primitive
from sporec.ops._spellings import primitive
from sporec_dialects import ShapeError


@primitive("BatchMatMul")
class BatchMatMul(Primitive):
    def __init__(self, transpose_a: bool = False, transpose_b: bool = False) -> None:
        self.transpose_a = transpose_a
        self.transpose_b = transpose_b

    @public("BatchMatMul")
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        a = F.swapaxes(a, -1, -2) if self.transpose_a else a
        return F.bmm(a, F.swapaxes(b, -1, -2) if self.transpose_b else b)


@primitive("MatMul")
class MatMul(BatchMatMul):
    @public("MatMul")
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        if (tensor(a).ndim, tensor(b).ndim) != (2, 2):
            raise ShapeError(f"needs two matrices, got {a._type} and {b._type}")
        return super().__call__(a, b)
