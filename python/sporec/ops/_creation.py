"""Tensors made from a shape or from indices."""

from typing import Any

from sporec import _tape
from sporec._numbers import is_number, number_dtype
from sporec._tape import apply
from sporec.common.dtype import _to_numpy, float32
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, axis_of, integer, integers
from sporec.ops._logic import equal, where
from sporec.ops._operands import Operand, convert, dtype_of, fitted, spread, tensor
from sporec.ops._shapes import stack
from sporec.ops._spellings import export, op
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import F32, F64, I32, I64, INTEGERS, DType, Ints


def _chosen(dtype: Any, default: DType) -> DType:
    return default if dtype is None else _to_numpy(dtype)


@op("Zeros")
def zeros(size: Sizes, dtype: Any = None) -> Tensor:
    return _tape.full(0, _chosen(dtype, F32), integers(size, "size"))


@op("Ones")
def ones(shape: Sizes, dtype: Any = None) -> Tensor:
    return _tape.full(1, _chosen(dtype, F32), integers(shape, "shape"))


@op()
def full(size: Sizes, fill_value: Operand, *, dtype: Any = None) -> Tensor:
    """Without a dtype it gives int64, whatever the value, as in MindSpore."""
    return fitted(fill_value, _chosen(dtype, I64), integers(size, "size"))


@export("Fill")
def fill(type: Any, shape: Sizes, value: Operand) -> Tensor:
    return full(shape, value, dtype=type)


@op("ZerosLike")
def zeros_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    return _tape.full(0, _chosen(dtype, dtype_of(input)), input.shape)


@op("OnesLike")
def ones_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    return _tape.full(1, _chosen(dtype, dtype_of(input)), input.shape)


def iota(axis: int, shape: Ints, dtype: DType = I64) -> Tensor:
    """Each element is its own index along `axis`."""
    return apply(core.Iota(axis, shape, dtype))


@op("Eye")
def eye(n: int, m: int | None = None, dtype: Any = None) -> Tensor:
    shape = integer(n, "n"), integer(n if m is None else m, "m")
    if min(shape) < 0:
        raise ShapeError(f"needs sizes of at least 0, got {list(shape)}")
    rows, columns = (apply(core.Iota(axis, shape, I64)) for axis in (0, 1))
    return convert(equal(rows, columns), _chosen(dtype, F32))


@op("Identity")
def identity(x: Tensor) -> Tensor:
    return Tensor(tensor(x))


def _number(value: Any) -> Any:
    if not is_number(value):
        raise DTypeError(f"needs a number, got {type(value).__name__}")
    return value


@op("ScalarToTensor")
def scalar_to_tensor(input_x: Operand, dtype: Any = float32) -> Tensor:
    return convert(_number(input_x), _to_numpy(dtype))


@op("TupleToArray")
def tuple_to_array(input_x: tuple[Operand, ...]) -> Tensor:
    """The first number decides between int32 and float32."""
    if not isinstance(input_x, tuple) or not input_x:
        raise DTypeError("needs a tuple of at least one number")
    dtype = F32 if number_dtype(_number(input_x[0])) == F64 else I32
    return stack([convert(_number(x), dtype) for x in input_x])


def marks(indices: Tensor, depth: int, axis: int) -> Tensor:
    """A bool tensor with a new axis of size `depth`, true at each of the indices."""
    if dtype_of(indices) not in INTEGERS:
        raise DTypeError(f"needs integer indices, got {indices._type}")
    if dtype_of(indices).itemsize < I32.itemsize:
        indices = convert(indices, I32)
    shape = (*indices.shape[:axis], depth, *indices.shape[axis:])
    repeated = spread(indices, [a for a in range(len(shape)) if a != axis], shape)
    return equal(repeated, apply(core.Iota(axis, shape, dtype_of(indices))))


@op()
def one_hot(
    indices: Tensor, depth: int, on_value: Operand = 1, off_value: Operand = 0, axis: int = -1
) -> Tensor:
    hot = marks(indices, integer(depth, "depth"), axis_of(axis, tensor(indices).ndim + 1))
    return where(hot, on_value, off_value)
