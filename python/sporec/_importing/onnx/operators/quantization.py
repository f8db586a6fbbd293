"""Operators on quantized tensors."""

from typing import Any

import numpy as np

from sporec._importing.onnx.constants import constant
from sporec._importing.onnx.model import dtype_for
from sporec._importing.onnx.operators.windows import conv
from sporec._importing.onnx.rules import Fixed, rule
from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of
from sporec.ops._operands import convert, dtype_of, spread, widened
from sporec.ops._regions import along
from sporec_dialects import ops as core
from sporec_dialects.tensors import F32, FLOATS, I8, I32, U8, Array, DType


@rule("sporec.FakeQuant")
def _fake_quant(
    x: Tensor, *, step: Array, zero: Array, axis: int | None, is_narrow: bool
) -> Tensor:
    """What `pairs` makes of a QuantizeLinear and its DequantizeLinear."""
    axes = () if axis is None else (axis_of(axis, x.ndim),)
    op = core.FakeQuantByStep(8, is_narrow, is_narrow, axes)
    x = x if dtype_of(x) in FLOATS else convert(x, F32)
    return apply(op, x, constant(step), constant(zero))


def _for(x: Tensor, values: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Scales or zero points, so that they broadcast against x."""
    if values.size == 1:
        return F.reshape(values, ())
    axis = axis_of(axis, x.ndim)
    if block_size:
        return along(F.repeat_interleave(values, block_size, axis), axis, range(x.shape[axis]))
    return spread(values, (axis,), x.shape) if values.ndim == 1 else values


def _codes(steps: Tensor, zero: Tensor | int, dtype: DType) -> Tensor:
    ends = np.iinfo(dtype)
    return convert(F.clamp(F.round(widened(steps)) + convert(zero, F32), ends.min, ends.max), dtype)


def _centred(x: Tensor, zero: Tensor | None, axis: int, block_size: int = 0) -> Tensor:
    x = convert(x, I32)
    return x if zero is None else x - convert(_for(x, zero, axis, block_size), I32)


@rule("QuantizeLinear")
def _quantize(
    x: Tensor,
    scale: Fixed,
    zero: Fixed | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # which concerns only 8-bit floats
) -> Tensor:
    dtype = dtype_for(output_dtype) if output_dtype else U8 if zero is None else dtype_of(zero)
    own = (
        dtype_for(precision) if precision else dtype_of(scale) if dtype_of(scale) in FLOATS else F32
    )
    steps = convert(x, own) / convert(_for(x, scale, axis, block_size), own)
    return _codes(steps, 0 if zero is None else _for(x, zero, axis, block_size), dtype)


@rule("DequantizeLinear")
def _dequantize(
    x: Tensor,
    scale: Fixed,
    zero: Fixed | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    steps = convert(_centred(x, zero, axis, block_size), F32)
    dtype = dtype_for(output_dtype) if output_dtype else dtype_of(scale)
    return convert(steps * widened(_for(x, scale, axis, block_size)), dtype)


@rule("MatMulInteger")
def _matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    if a.ndim < 2 or b.ndim != 2 or not {dtype_of(a), dtype_of(b)} <= {I8, U8}:
        return F.matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1))
    # The codes are multiplied as bytes, and their zero points taken off afterwards.
    y = apply(core.IntegerMatMul(0, 1), a, b)
    if b_zero is not None:
        y = y - _summed(convert(a, I32), -1) * convert(_for(y, b_zero, -1), I32)
    if a_zero is not None:
        y = y - _summed(_centred(b, b_zero, -1), 0) * convert(_for(y, a_zero, -2), I32)
    return y


def _summed(x: Tensor, axis: int) -> Tensor:
    return F.sum(x, axis, True, dtype=x.dtype)


@rule("QLinearMatMul")
def _quantized_matmul(
    a: Tensor,
    a_scale: Fixed,
    a_zero: Fixed,
    b: Tensor,
    b_scale: Fixed,
    b_zero: Fixed,
    scale: Fixed,
    zero: Fixed,
) -> Tensor:
    y = convert(_matmul_integer(a, b, a_zero, b_zero), F32)
    factor = widened(_for(y, a_scale, -2)) * _for(y, b_scale, -1) / _for(y, scale, -2)
    return _codes(y * factor, _for(y, zero, -2), dtype_of(zero))


@rule("ConvInteger", passes_to=conv)
def _conv_integer(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **window: Any
) -> Tensor:
    return conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **window)


@rule("QLinearConv", passes_to=conv)
def _quantized_conv(
    x: Tensor,
    x_scale: Fixed,
    x_zero: Fixed,
    w: Tensor,
    w_scale: Fixed,
    w_zero: Fixed,
    scale: Fixed,
    zero: Fixed,
    bias: Tensor | None = None,
    **window: Any,
) -> Tensor:
    y = convert(conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), bias, **window), F32)
    return _codes(y * (x_scale * _for(y, w_scale, 1) / scale), zero, dtype_of(zero))
