"""Tensors made from a shape or from indices."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes

from sporec import _tape, _trees
from sporec._numbers import is_number, number_dtype, number_of
from sporec._tape import apply
from sporec.common.dtype import Type, _to_numpy, bool_, float32, float64, int64
from sporec.common.tensor import Tensor, is_tensor
from sporec.ops._arguments import Sizes, axis_of, choice, integer, integers, positive
from sporec.ops._logic import equal, where
from sporec.ops._operands import Operand, convert, dtype_of, fitted, promoted, spread
from sporec.ops._shapes import expand_dims, several, stack
from sporec.ops._spellings import method, op, primitive
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import F32, F64, FLOATS, I32, I64, INTEGERS, DType, Ints


def _chosen(dtype: Type | None, default: DType) -> DType:
    return default if dtype is None else _to_numpy(dtype)


def scalar(value: Operand) -> Operand:
    if isinstance(value, Tensor) and value.ndim:
        raise ShapeError(f"needs a scalar to fill with, got {value._type}")
    return value


@op("Zeros")
def zeros(size: Sizes, dtype: Type | None = None) -> Tensor:
    return _tape.full(0, _chosen(dtype, F32), integers(size, "size"))


@op("Ones")
def ones(shape: Sizes, dtype: Type | None = None) -> Tensor:
    return _tape.full(1, _chosen(dtype, F32), integers(shape, "shape"))


@op()
def full(size: Sequence[int], fill_value: Operand, *, dtype: Type | None = None) -> Tensor:
    """Without a dtype it gives int64, whatever the value, as in MindSpore."""
    return fitted(fill_value, _chosen(dtype, I64), integers(size, "size"))


@op("Fill")
def fill(type: Type, shape: Sequence[int], value: Operand) -> Tensor:
    return full(shape, value, dtype=type)


@primitive("FillV2")
def _fill_v2(shape: Sizes | Tensor, value: Operand) -> Tensor:
    return fitted(scalar(value), promoted(value), integers(shape, "shape"))


@op()
def full_like(input: Tensor, fill_value: Operand, *, dtype: Type | None = None) -> Tensor:
    return full(input.shape, fill_value, dtype=dtype or input.dtype)


@method("fill")
@op("Fills", method=True)
def fills(x: Tensor, value: Operand) -> Tensor:
    return full_like(x, scalar(value))


@op("Eps")
def eps(x: Tensor) -> Tensor:
    if dtype_of(x) not in FLOATS:
        raise DTypeError(f"needs floats, got {x._type}")
    return full_like(x, float(ml_dtypes.finfo(dtype_of(x)).eps))


@method("new_full")
def _new_full(self: Tensor, size: Sizes, fill_value: Operand, dtype: Type | None = None) -> Tensor:
    return full(integers(size, "size"), fill_value, dtype=dtype or self.dtype)


@method("new_zeros", "new_empty")
def _new_zeros(self: Tensor, size: Sizes, dtype: Type | None = None) -> Tensor:
    return zeros(size, dtype or self.dtype)


@method("new_ones")
def _new_ones(self: Tensor, size: Sizes, dtype: Type | None = None) -> Tensor:
    return ones(size, dtype or self.dtype)


@op("ZerosLike")
def zeros_like(input: Tensor, *, dtype: Type | None = None) -> Tensor:
    return _tape.full(0, _chosen(dtype, dtype_of(input)), input.shape)


@op("OnesLike")
def ones_like(input: Tensor, *, dtype: Type | None = None) -> Tensor:
    return _tape.full(1, _chosen(dtype, dtype_of(input)), input.shape)


def iota(axis: int, shape: Ints, dtype: DType = I64) -> Tensor:
    """Each element is its own index along `axis`."""
    return apply(core.Iota(axis, shape, dtype))


@op("Eye")
def eye(n: int, m: int | None = None, dtype: Type | None = None) -> Tensor:
    shape = integer(n, "n"), integer(n if m is None else m, "m")
    if min(shape) < 0:
        raise ShapeError(f"needs sizes of at least 0, got {list(shape)}")
    rows, columns = (iota(axis, shape) for axis in (0, 1))
    return convert(equal(rows, columns), _chosen(dtype, F32))


@op()
def vander(x: Tensor, N: int | None = None) -> Tensor:
    """The powers of x, from N - 1 down to 0."""
    if x.ndim != 1:
        raise ShapeError(f"needs one dimension, got {x._type}")
    count = x.size if N is None else positive(N, "N")
    return expand_dims(x, 1) ** (count - 1 - iota(0, (count,)))


@op()
def sequence_mask(lengths: Tensor, maxlen: int | None = None) -> Tensor:
    """Without `maxlen` the longest length decides the shape, and so is read."""
    count = int(lengths.max()) if maxlen is None else positive(maxlen, "maxlen")
    return iota(0, (count,)) < expand_dims(convert(lengths, I64), -1)


@op("Identity", also=["deepcopy"])
def identity(x: Any) -> Any:
    """As in a MindSpore graph, it takes any nest of values."""
    return _trees.mapped(Tensor, x, is_tensor)


@primitive("IdentityN")
def _identity_n(x: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(map(Tensor, several(x)))


def _number(value: Any) -> Any:
    if not is_number(value):
        raise DTypeError(f"needs a number, got {type(value).__name__}")
    return value


@op("ScalarCast")
def scalar_cast(input_x: Operand, input_y: Type) -> Any:
    choice(input_y, "input_y", (int64, float64, bool_))
    if isinstance(_number(input_x), Tensor):
        return number_of(convert(input_x, _to_numpy(input_y)))
    return _to_numpy(input_y).type(input_x).item()


@op("ScalarToArray")
def scalar_to_array(input_x: Operand) -> Tensor:
    return tuple_to_array((input_x,))[0]


@op("ScalarToTensor")
def scalar_to_tensor(input_x: Operand, dtype: Type = float32) -> Tensor:
    return convert(_number(input_x), _to_numpy(dtype))


@op("TupleToArray")
def tuple_to_array(input_x: tuple[Operand, ...]) -> Tensor:
    """The first number decides between int32 and float32."""
    if not isinstance(input_x, tuple | range) or not input_x:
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
    return equal(repeated, iota(axis, shape, dtype_of(indices)))


@op("OneHot", attributes=["axis"])
def one_hot(
    indices: Tensor, depth: int, on_value: Operand = 1, off_value: Operand = 0, axis: int = -1
) -> Tensor:
    hot = marks(indices, integer(depth, "depth"), axis_of(axis, indices.ndim + 1))
    return where(hot, on_value, off_value)
