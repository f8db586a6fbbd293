"""Operators that make a tensor from shapes and numbers."""

import math
from typing import Any

import numpy as np

from sporec._importing.onnx.constants import constant
from sporec._importing.onnx.model import dtype_for
from sporec._importing.onnx.rules import Ints, Known, rule
from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._operands import convert
from sporec_dialects import Literal
from sporec_dialects import ops as core
from sporec_dialects.tensors import F32, F64, FLOATS, I64, Array


def constant_array(**given: Any) -> Array:
    if len(given) != 1:
        raise ValueError(f"a Constant needs one value, got {len(given)}")
    ((name, value),) = given.items()
    return np.asarray(value, None if name == "value" else F32 if "float" in name else I64)


@rule("Constant")
def _constant(
    *,
    value: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Tensor:
    given = {name: x for name, x in locals().items() if x is not None}
    return constant(constant_array(**given))


@rule("ConstantOfShape")
def _constant_of_shape(shape: Ints, *, value: Array | None = None) -> Tensor:
    fill = np.zeros((), F32) if value is None else value.reshape(())
    return apply(core.Constant(Literal.splat(fill, fill.dtype, shape)))


@rule("Shape")
def _shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return constant(x.shape[start:end], I64)


@rule("Size")
def _size(x: Tensor) -> Tensor:
    return constant(x.size, I64)


@rule("Range")
def _range(start: Known, limit: Known, delta: Known, *, stash_type: int = 1) -> Tensor:
    first, end, step = (x.item() for x in (start, limit, delta))
    is_float = start.dtype in FLOATS
    count = math.ceil((end - first) / step) if is_float else len(range(first, end, step))
    wide = (F64 if start.dtype == F64 else dtype_for(stash_type)) if is_float else I64
    steps = apply(core.Iota(0, (max(count, 0),), I64))
    return convert(convert(steps, wide) * convert(step, wide) + convert(first, wide), start.dtype)


@rule("EyeLike")
def _eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    rows, columns = (apply(core.Iota(axis, x.shape, I64)) for axis in (0, 1))
    return convert(rows + k == columns, x._type.dtype if dtype is None else dtype_for(dtype))


@rule("RandomNormal", "RandomNormalLike")
def _random_normal(
    like: Tensor | None = None,
    *,
    dtype: int | None = None,
    mean: float = 0,
    scale: float = 1,
    shape: tuple[int, ...] = (),
) -> Tensor:
    usual = F32 if like is None else like._type.dtype
    drawn = F.standard_normal(shape if like is None else like.shape) * scale + mean
    return convert(drawn, usual if dtype is None else dtype_for(dtype))
