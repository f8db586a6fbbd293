"""MindSpore's promotion and broadcasting, made explicit for the dialect's ops."""

from collections.abc import Callable, Sequence
from functools import reduce, wraps
from typing import Any, ParamSpec

import numpy as np

from sporec._numbers import Number, kind_of
from sporec._tape import apply, full
from sporec.common.tensor import Tensor
from sporec_dialects import DTypeError, Op, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL, F32, FLOATS, I64, INTEGERS, DType, Ints, compute_dtype

Operand = Tensor | bool | int | float
_P = ParamSpec("_P")


def tensor(x: object) -> Tensor:
    if not isinstance(x, Tensor):
        raise DTypeError(f"needs a Tensor, got {type(x).__name__}")
    return x


def dtype_of(x: Tensor) -> DType:
    return tensor(x)._type.dtype


def shape_of(x: Operand) -> Ints:
    return x._type.shape if isinstance(x, Tensor) else ()


def _scalar_dtype(x: object) -> DType:
    if isinstance(x, Number):
        return F32 if dtype_of(x) in FLOATS else dtype_of(x)
    if isinstance(x, bool | np.bool_):
        return BOOL
    if isinstance(x, int | np.integer):
        return I64
    if isinstance(x, float | np.floating):
        return F32
    raise DTypeError(f"needs a Tensor or a number, got {type(x).__name__}")


def _join(a: DType, b: DType) -> DType:
    if a == b or kind_of(a) != kind_of(b):
        return max(a, b, key=kind_of)
    if a in FLOATS:
        return F32 if a.itemsize == b.itemsize else max(a, b, key=lambda d: d.itemsize)
    if (joined := np.promote_types(a, b)) in FLOATS:
        raise DTypeError(f"has no integer type that holds both {a} and {b}")
    return joined


def promoted(*operands: Operand) -> DType:
    """A number decides the dtype only if its kind (bool, int, float) is above the tensors."""
    tensors = [dtype_of(x) for x in operands if isinstance(x, Tensor) and not x._is_number]
    numbers = [_scalar_dtype(x) for x in operands if not isinstance(x, Tensor) or x._is_number]
    return max([reduce(_join, tensors, BOOL), *numbers], key=kind_of)


def floating(dtype: DType) -> DType:
    return dtype if dtype in FLOATS else F32


def convert(x: Operand, dtype: DType) -> Tensor:
    if not isinstance(x, Tensor):
        _scalar_dtype(x)
        return full(x, dtype)
    return x if dtype_of(x) == dtype else apply(core.Cast(dtype), x)


def widened(x: Tensor) -> Tensor:
    """Half precision as f32, for a composition that should round only once."""
    return convert(x, compute_dtype(dtype_of(x)))


def real(x: Tensor) -> Tensor:
    """`widened`, for an op that has no meaning for integers."""
    if dtype_of(x) not in FLOATS:
        raise DTypeError(f"needs a floating-point tensor, got {x._type}")
    return widened(x)


def in_floats(formula: Callable[_P, Tensor]) -> Callable[_P, Tensor]:
    """Gives a formula its tensors as floats of at least 32 bits, and rounds its result once."""

    def is_operand(x: object) -> bool:
        return isinstance(x, Tensor) and not x._is_number

    @wraps(formula)
    def rounded(*args: Any, **kwargs: Any) -> Tensor:
        dtype = floating(promoted(*filter(is_operand, (*args, *kwargs.values()))))

        def wide(x: Any) -> Any:
            return convert(x, compute_dtype(dtype)) if is_operand(x) else x

        result = formula(*map(wide, args), **{key: wide(x) for key, x in kwargs.items()})
        return convert(result, dtype)

    return rounded


def common_shape(*shapes: Ints) -> Ints:
    if len(distinct := {shape for shape in shapes if shape}) <= 1:
        return distinct.pop() if distinct else ()
    # numpy's own function cannot tell shapes that clash from a shape that is too large.
    common = [1] * max(map(len, distinct))
    for shape in distinct:
        for axis, size in enumerate(shape, -len(shape)):
            if common[axis] == 1:
                common[axis] = size
            elif size not in (1, common[axis]):
                listed = " and ".join(str(list(shape)) for shape in shapes)
                raise ShapeError(f"cannot broadcast the shapes {listed}")
    return tuple(common)


def spread(x: Tensor, axes: Sequence[int], shape: Ints) -> Tensor:
    """Axis i of x becomes axis `axes[i]` of `shape`."""
    return x if x.shape == shape else apply(core.Broadcast(tuple(axes), shape), x)


def fitted(x: Operand, dtype: DType, shape: Ints) -> Tensor:
    if not isinstance(x, Tensor):
        _scalar_dtype(x)
        return full(x, dtype, shape)
    if x.shape != shape and common_shape(x.shape, shape) != shape:
        raise ShapeError(f"cannot broadcast {list(x.shape)} to {list(shape)}")
    return spread(convert(x, dtype), range(len(shape) - x.ndim, len(shape)), shape)


def elementwise(op: Op, *operands: Operand, dtype: DType | None = None) -> Tensor:
    dtype = promoted(*operands) if dtype is None else dtype
    shape = common_shape(*map(shape_of, operands))
    return apply(op, *(fitted(x, dtype, shape) for x in operands))


def is_beyond(x: object, dtype: DType) -> bool:
    """Whether it is an int that the integer dtype cannot hold."""
    is_int = isinstance(x, int | np.integer) and dtype in INTEGERS
    return is_int and not np.iinfo(dtype).min <= x <= np.iinfo(dtype).max  # type: ignore[operator]


def holding(*operands: Operand) -> DType:
    """`promoted`, or int64 where a number might otherwise wrap on its way into an op."""
    dtype = promoted(*operands)
    if dtype not in INTEGERS:
        return dtype
    widest = dtype if dtype.itemsize == I64.itemsize else I64
    for x in operands:
        if is_beyond(x, widest):
            raise DTypeError(f"has no integer type that holds both {dtype} and {x}")
    may_wrap = (is_beyond(x, dtype) or (type(x) is Number and dtype_of(x) == I64) for x in operands)
    return widest if any(may_wrap) else dtype


def unwrapped(op: Op, a: Operand, b: Operand) -> Tensor:
    """`elementwise`, for an op to which 300 is not 44, even beside a uint8."""
    return convert(elementwise(op, a, b, dtype=holding(a, b)), promoted(a, b))


def check_alike(first: Tensor, *others: Tensor) -> None:
    for other in others:
        if tensor(other)._type != tensor(first)._type:
            error = ShapeError if dtype_of(other) == dtype_of(first) else DTypeError
            raise error(
                f"needs tensors of one shape and dtype, got {first._type} and {other._type}"
            )
