"""Matrix products."""

from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import add
from sporec.ops._operands import common_shape, dtype_of, fitted, spread, tensor
from sporec.ops._shapes import transpose
from sporec.ops._spellings import op
from sporec_dialects import ShapeError
from sporec_dialects import ops as core


@op(method=True)
def matmul(input: Tensor, other: Tensor) -> Tensor:
    a, b = tensor(input), tensor(other)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ShapeError(f"cannot multiply {a._type} by {b._type}")
    if b.ndim <= 2:
        return apply(core.MatMul(0, 1), a, b)
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    a, b = (fitted(x, dtype_of(x), batch + x.shape[-2:]) for x in (a, b))
    return apply(core.MatMul(len(batch), 1), a, b)


@op(method=True)
def bmm(input_x: Tensor, mat2: Tensor) -> Tensor:
    if min(tensor(input_x).ndim, tensor(mat2).ndim) < 2:
        raise ShapeError(f"needs batches of matrices, got {input_x._type} and {mat2._type}")
    return matmul(input_x, mat2)


@op()
def dense(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if tensor(weight).ndim not in (1, 2) or tensor(input).shape[-1:] != weight.shape[-1:]:
        raise ShapeError(f"cannot apply a weight of {weight._type} to {tensor(input)._type}")
    y = matmul(input, transpose(weight, (1, 0)) if weight.ndim == 2 else weight)
    return y if bias is None else add(y, bias)


@op("BiasAdd")
def bias_add(input_x: Tensor, bias: Tensor) -> Tensor:
    if tensor(input_x).ndim < 2 or tensor(bias).shape != input_x.shape[1:2]:
        raise ShapeError(f"needs one bias for each channel of {input_x._type}, got {bias._type}")
    return add(input_x, spread(bias, (1,), input_x.shape))
