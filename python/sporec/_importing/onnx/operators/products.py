"""Matrix products."""

from sporec._importing.onnx.rules import rule
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._operands import convert, dtype_of


@rule("MatMul")
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    return F.matmul(a, b)


@rule("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a = F.swapaxes(a, -1, -2) if transA and a.ndim > 1 else a
    y = F.matmul(a, F.t(b) if transB else b)
    y = y if alpha == 1 else y * alpha
    if c is not None and beta:
        y = y + (c if beta == 1 else c * beta)
    return convert(y, dtype_of(a))


@rule("Einsum")
def _einsum(*inputs: Tensor, equation: str) -> Tensor:
    return F.einsum(equation, *inputs)


@rule("Det")
def _det(x: Tensor) -> Tensor:
    return F.det(x)
