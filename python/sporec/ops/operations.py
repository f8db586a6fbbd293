"""Every op as a Primitive class."""

import math
from collections.abc import Sequence
from typing import Any

from sporec._tape import public
from sporec.common.dtype import int32
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import Axes, Sizes, choice
from sporec.ops._convolution import convolve
from sporec.ops._operands import Operand, promoted, tensor
from sporec.ops._pooling import avg_pool, max_pool
from sporec.ops._primitive import Plain, Primitive
from sporec.ops._reductions import reduce
from sporec.ops._windows import Window
from sporec_dialects import ShapeError
from sporec_dialects.tensors import FLOATS

__all__ = [
    "Abs",
    "Add",
    "Argmax",
    "Argmin",
    "Assign",
    "AssignAdd",
    "AssignSub",
    "AvgPool",
    "BatchMatMul",
    "BiasAdd",
    "BroadcastTo",
    "Cast",
    "Ceil",
    "Concat",
    "Conv2D",
    "DType",
    "Depend",
    "Div",
    "Equal",
    "Erf",
    "Exp",
    "ExpandDims",
    "Expm1",
    "Fill",
    "Flatten",
    "Floor",
    "FloorDiv",
    "FloorMod",
    "GeLU",
    "Greater",
    "GreaterEqual",
    "HSigmoid",
    "HSwish",
    "IsNan",
    "Less",
    "LessEqual",
    "Log",
    "Log1p",
    "LogSoftmax",
    "LogicalAnd",
    "LogicalNot",
    "LogicalOr",
    "MatMul",
    "MaxPool",
    "Maximum",
    "Minimum",
    "Mul",
    "Neg",
    "NotEqual",
    "OneHot",
    "Ones",
    "OnesLike",
    "Pow",
    "ReLU",
    "ReLU6",
    "RealDiv",
    "Reciprocal",
    "ReduceAll",
    "ReduceAny",
    "ReduceMax",
    "ReduceMean",
    "ReduceMin",
    "ReduceProd",
    "ReduceSum",
    "Reshape",
    "Rsqrt",
    "Select",
    "Shape",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Sqrt",
    "Square",
    "Squeeze",
    "Stack",
    "StopGradient",
    "Sub",
    "Tanh",
    "Tile",
    "Transpose",
    "Zeros",
    "ZerosLike",
]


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


class Sigmoid(Plain, function=F.sigmoid): ...


class Tanh(Plain, function=F.tanh): ...


class ReLU(Plain, function=F.relu): ...


class ReLU6(Plain, function=F.relu6): ...


class HSigmoid(Plain, function=F.hardsigmoid): ...


class HSwish(Plain, function=F.hardswish): ...


class Softplus(Plain, function=F.softplus): ...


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


class Select(Plain, function=F.where): ...


class Cast(Plain, function=F.cast): ...


class Shape(Plain, function=F.shape): ...


class Reshape(Plain, function=F.reshape): ...


class Transpose(Plain, function=F.transpose): ...


class ExpandDims(Plain, function=F.expand_dims): ...


class Tile(Plain, function=F.tile): ...


class Zeros(Plain, function=F.zeros): ...


class Ones(Plain, function=F.ones): ...


class Fill(Plain, function=F.fill): ...


class ZerosLike(Plain, function=F.zeros_like): ...


class OnesLike(Plain, function=F.ones_like): ...


class BiasAdd(Plain, function=F.bias_add): ...


class Assign(Plain, function=F.assign): ...


class AssignAdd(Plain, function=F.assign_add): ...


class AssignSub(Plain, function=F.assign_sub): ...


class Depend(Plain, function=F.depend): ...


class StopGradient(Plain, function=F.stop_gradient): ...


class RealDiv(Primitive):
    @public("RealDiv")
    def __call__(self, x: Operand, y: Operand) -> Tensor:
        return F.div(x, y, rounding_mode=None if promoted(x, y) in FLOATS else "trunc")


class DType(Primitive):
    @public("DType")
    def __call__(self, x: Tensor) -> Any:
        return tensor(x).dtype


class GeLU(Primitive):
    def __call__(self, x: Tensor) -> Tensor:
        return F.gelu(x, "tanh")


class Flatten(Primitive):
    @public("Flatten")
    def __call__(self, x: Tensor) -> Tensor:
        return F.reshape(x, (*tensor(x).shape[:1], math.prod(x.shape[1:])))


class Softmax(Primitive):
    def __init__(self, axis: Sizes = -1) -> None:
        self.axis = axis

    def __call__(self, x: Tensor) -> Tensor:
        return F.softmax(x, self.axis)


class LogSoftmax(Primitive):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self.axis)


class Squeeze(Primitive):
    def __init__(self, axis: Axes = ()) -> None:
        self.axis = axis

    def __call__(self, x: Tensor) -> Tensor:
        return F.squeeze(x, self.axis)


class BroadcastTo(Primitive):
    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = shape

    def __call__(self, x: Tensor) -> Tensor:
        return F.broadcast_to(x, self.shape)


class Concat(Primitive):
    def __init__(self, axis: int = 0) -> None:
        self.axis = axis

    def __call__(self, tensors: Sequence[Tensor]) -> Tensor:
        return F.concat(tensors, self.axis)


class Stack(Primitive):
    def __init__(self, axis: int = 0) -> None:
        self.axis = axis

    def __call__(self, tensors: Sequence[Tensor]) -> Tensor:
        return F.stack(tensors, self.axis)


class OneHot(Primitive):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(
        self, indices: Tensor, depth: int, on_value: Operand, off_value: Operand
    ) -> Tensor:
        return F.one_hot(indices, depth, on_value, off_value, self.axis)


class Argmax(Primitive):
    def __init__(self, axis: int = -1, output_type: Any = int32) -> None:
        self.axis = axis
        self.output_type = output_type

    def __call__(self, x: Tensor) -> Tensor:
        return F.cast(F.argmax(x, self.axis), self.output_type)


class Argmin(Primitive):
    def __init__(self, axis: int = -1, output_type: Any = int32) -> None:
        self.axis = axis
        self.output_type = output_type

    def __call__(self, x: Tensor) -> Tensor:
        return F.cast(F.argmin(x, self.axis), self.output_type)


class ReduceSum(Primitive):
    def __init__(self, keep_dims: bool = False, skip_mode: bool = False) -> None:
        self.keep_dims = keep_dims
        self.skip_mode = skip_mode

    @public("ReduceSum")
    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return x if self.skip_mode and axis in ((), []) else reduce("sum", x, axis, self.keep_dims)


class ReduceMean(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return F.mean(x, axis, self.keep_dims)


class ReduceMax(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return F.amax(x, axis, self.keep_dims)


class ReduceMin(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return F.amin(x, axis, self.keep_dims)


class ReduceProd(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    @public("ReduceProd")
    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return reduce("prod", x, axis, self.keep_dims)


class ReduceAll(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return F.all(x, axis, self.keep_dims)


class ReduceAny(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return F.any(x, axis, self.keep_dims)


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


class Conv2D(Primitive):
    def __init__(
        self,
        out_channel: int,
        kernel_size: Sizes,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Sizes = 0,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        group: int = 1,
        data_format: str = "NCHW",
    ) -> None:
        choice(mode, "mode", (1,))
        self.out_channel, self.group, self.format = out_channel, group, data_format
        self._window = Window.of(kernel_size, stride, pad_mode, pad, dilation)

    @public("Conv2D")
    def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
        if tensor(weight).shape[:1] != (self.out_channel,):
            raise ShapeError(f"needs {self.out_channel} filters, got {weight._type}")
        return convolve(x, weight, None, self._window, self.group, self.format)


class _Pool(Primitive):
    def __init__(
        self,
        kernel_size: Sizes = 1,
        strides: Sizes = 1,
        pad_mode: str = "valid",
        data_format: str = "NCHW",
    ) -> None:
        self._window, self.format = Window.of(kernel_size, strides, pad_mode), data_format


class MaxPool(_Pool):
    def __call__(self, x: Tensor) -> Tensor:
        return max_pool(x, self._window, self.format)


class AvgPool(_Pool):
    def __call__(self, x: Tensor) -> Tensor:
        return avg_pool(x, self._window, self.format)
