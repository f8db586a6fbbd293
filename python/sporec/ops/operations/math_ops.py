"""Primitives for arithmetic, logic and matrix products."""

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._operands import tensor
from sporec.ops._primitive import Plain, Primitive
from sporec_dialects import ShapeError


class Add(Plain, function=F.add): ...


class Sub(Plain, function=F.sub): ...


class Mul(Plain, function=F.mul): ...


class Div(Plain, function=F.div): ...


class FloorDiv(Plain, function=F.floor_divide): ...


class FloorMod(Plain, function=F.remainder): ...


class Pow(Plain, function=F.pow): ...


class Maximum(Plain, function=F.maximum): ...


class Minimum(Plain, function=F.minimum): ...


class Neg(Plain, function=F.neg): ...


class Abs(Plain, function=F.abs): ...


class Sqrt(Plain, function=F.sqrt): ...


class Rsqrt(Plain, function=F.rsqrt): ...


class Square(Plain, function=F.square): ...


class Reciprocal(Plain, function=F.reciprocal): ...


class Exp(Plain, function=F.exp): ...


class Expm1(Plain, function=F.expm1): ...


class Log(Plain, function=F.log): ...


class Log1p(Plain, function=F.log1p): ...


class Erf(Plain, function=F.erf): ...


class Floor(Plain, function=F.floor): ...


class Ceil(Plain, function=F.ceil): ...


class Equal(Plain, function=F.equal): ...


class NotEqual(Plain, function=F.not_equal): ...


class Less(Plain, function=F.less): ...


class LessEqual(Plain, function=F.less_equal): ...


class Greater(Plain, function=F.greater): ...


class GreaterEqual(Plain, function=F.greater_equal): ...


class LogicalAnd(Plain, function=F.logical_and): ...


class LogicalOr(Plain, function=F.logical_or): ...


class LogicalNot(Plain, function=F.logical_not): ...


class IsNan(Plain, function=F.isnan): ...


class RealDiv(Plain, function=F.tensor_div): ...


class Sign(Plain, function=F.sign): ...


class Round(Plain, function=F.round): ...


class BatchMatMul(Primitive):
    def __init__(self, transpose_a: bool = False, transpose_b: bool = False) -> None:
        self.transpose_a = transpose_a
        self.transpose_b = transpose_b

    @public("BatchMatMul")
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        a = F.swapaxes(a, -1, -2) if self.transpose_a else a
        return F.bmm(a, F.swapaxes(b, -1, -2) if self.transpose_b else b)


class MatMul(BatchMatMul):
    @public("MatMul")
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        if (tensor(a).ndim, tensor(b).ndim) != (2, 2):
            raise ShapeError(f"needs two matrices, got {a._type} and {b._type}")
        return super().__call__(a, b)


class Mod(Plain, function=F.fmod): ...


class AddN(Plain, function=F.addn): ...


class Sin(Plain, function=F.sin): ...


class Cos(Plain, function=F.cos): ...
