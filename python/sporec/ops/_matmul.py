"""Matrix products."""

from typing import Literal

from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import add
from sporec.ops._operands import common_shape, dtype_of, fitted, spread, tensor
from sporec.ops._shapes import swapaxes, transpose
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError
from sporec_dialects import ops as core


def check_ranks(a: Tensor, a_rank: int, b: Tensor, b_rank: int) -> None:
    if (a.ndim, b.ndim) != (a_rank, b_rank):
        raise ShapeError(
            f"needs tensors of {a_rank} and {b_rank} axes, got {a._type} and {b._type}"
        )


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


@op(method=True)
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    check_ranks(input, 2, mat2, 2)
    return matmul(input, mat2)


@op()
def mv(mat: Tensor, vec: Tensor) -> Tensor:
    check_ranks(mat, 2, vec, 1)
    return matmul(mat, vec)


def _transposed(x: Tensor, is_wanted: bool) -> Tensor:
    return swapaxes(x, -1, -2) if is_wanted else x


@primitive("MatMul")
def _mat_mul(
    a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    return mm(_transposed(a, transpose_a), _transposed(b, transpose_b))


@primitive("BatchMatMul")
def _batch_mat_mul(
    x: Tensor, y: Tensor, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    return bmm(_transposed(x, transpose_a), _transposed(y, transpose_b))


@op("Dense")
def dense(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if tensor(weight).ndim not in (1, 2) or tensor(input).shape[-1:] != weight.shape[-1:]:
        raise ShapeError(f"cannot apply a weight of {weight._type} to {tensor(input)._type}")
    y = matmul(input, transpose(weight, (1, 0)) if weight.ndim == 2 else weight)
    return y if bias is None else add(y, bias)


@op("BiasAdd", attributes=["data_format"])
def bias_add(
    input_x: Tensor, bias: Tensor, *, data_format: Literal["NCHW", "NHWC", "NCDHW"] = "NCHW"
) -> Tensor:
    axis = tensor(input_x).ndim - 1 if data_format == "NHWC" else 1
    if input_x.ndim < 2 or tensor(bias).shape != (input_x.shape[axis],):
        raise ShapeError(f"needs one bias for each channel of {input_x._type}, got {bias._type}")
    return add(input_x, spread(bias, (axis,), input_x.shape))
