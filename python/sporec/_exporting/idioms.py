"""Finds the compositions that a format has one step for, which its runtimes run best.

These rules come before the others. Each looks back from the composition's last op.
"""

import math
from typing import Any

import numpy as np

from sporec._exporting.layouts import Laid
from sporec._exporting.lowering import Lowering, Rules
from sporec._exporting.moving import only_adds_or_drops_ones
from sporec._exporting.products import convolution, matmul, on_image
from sporec._exporting.reducing import reduced
from sporec._exporting.vocabulary import InexpressibleError, Var
from sporec_dialects import Op, Value, ops
from sporec_dialects.bodies import picked
from sporec_dialects.tensors import F32, FLOATS, I8, U8, Ints


def _need(condition: object) -> None:
    if not condition:
        raise InexpressibleError


def _parts(x: Value, kind: Any) -> tuple[Value, ...]:
    """The operands of x, if it comes from that op or from one of that class."""
    _need(x.op == kind if isinstance(kind, Op) else isinstance(x.op, kind))
    return x.operands


def _source(x: Value) -> Value:
    """What x repeats. Simplifying takes the axes of size 1 out of a broadcast, with a reshape."""
    x = x.operands[0] if isinstance(x.op, ops.Broadcast) else x
    is_squeezed = isinstance(x.op, ops.Reshape) and only_adds_or_drops_ones(x.op, *x.operands)
    return x.operands[0] if is_squeezed else x


def _spread(x: Value, axes: Ints) -> Value:
    """What x repeats, if that has just these of its axes."""
    held = x.op.axes if isinstance(x.op, ops.Broadcast) else range(x.type.rank)
    _need(all(x.shape[axis] == 1 for axis in {*held} ^ {*axes}))
    _need(list(_source(x).shape) == picked(x.shape, axes))
    return _source(x)


def _number(x: Value) -> float:
    if not (x.literal and x.literal.is_splat):
        raise InexpressibleError
    return float(x.literal.scalar)


def _with_bias(lowering: Lowering, _: Op, y: Value, spread: Value) -> Laid:
    _need(y.type.rank and lowering.is_read_once(y))
    op, bias = y.op, _spread(spread, (y.type.rank - 1,))
    if type(op) is ops.MatMul and y.type.rank == 2 and not op.batch:
        return matmul(lowering, op, *y.operands, bias)
    if type(op) is ops.Conv or type(op) is ops.ConvInputGrad:
        return convolution(lowering, op, *y.operands, bias)
    raise InexpressibleError


def _deviation(root: Value) -> tuple[Value, float]:
    """The variance and the epsilon under a root. A format holds the second as a float32."""
    (total,) = _parts(root, ops.Sqrt)
    variance, epsilon = _parts(total, ops.Add)
    _need(root.dtype == F32)
    return variance, _number(epsilon)


def _batch_norm(lowering: Lowering, _: Op, scaled: Value, shift: Value) -> Laid:
    centred, scale = _parts(scaled, ops.Mul)
    x, centre = _parts(centred, ops.Sub)
    order = lowering[x].order
    _need(len(order) > 1)
    mean, factor, beta = (_spread(each, order[1:2]) for each in (centre, scale, shift))
    gamma, root = _parts(factor, ops.Div)
    variance, epsilon = _deviation(root)
    var, vectors = lowering[x].whole(order), (gamma, beta, mean, variance)
    inputs = (lowering[each].whole() for each in vectors)
    return Laid.of(var.step("BatchNorm", var.shape, *inputs, epsilon=epsilon), order)


def _layer_norm(lowering: Lowering, _: Op, scaled: Value, shift: Value) -> Laid:
    normal, scale = _parts(scaled, ops.Mul)
    centred, factor = _parts(normal, ops.Mul)
    x, centre = _parts(centred, ops.Sub)
    first = _source(centre).type.rank
    _need(first < x.type.rank)
    outer, inner = tuple(range(first)), tuple(range(first, x.type.rank))
    total, count = _parts(_spread(centre, outer), ops.Div)
    one, root = _parts(_spread(factor, outer), ops.Div)
    variance, epsilon = _deviation(root)
    _need(_parts(total, ops.Reduce("sum", inner)) == _parts(variance, ops.Variance(inner)) == (x,))
    _need((_number(one), _number(count)) == (1, math.prod(x.shape[first:])))
    inputs = (lowering[_spread(each, inner)].whole() for each in (scale, shift))
    var = lowering[x].whole().step("LayerNorm", x.shape, *inputs, axis=first, epsilon=epsilon)
    return Laid.of(var)


def _normalized(lowering: Lowering, kind: str, shifted: Value, total: Value, spread: Value) -> Laid:
    """`total` should sum the powers of logits less their maximum, and `spread` have its axes."""
    (x, tops), op = _parts(shifted, ops.Sub), total.op
    if not (isinstance(op, ops.Reduce) and op.kind == "sum" and len(op.axes) == 1):
        raise InexpressibleError
    kept = tuple(axis for axis in range(x.type.rank) if axis not in op.axes)
    _spread(spread, kept)
    (seen,) = _parts(_spread(tops, kept), ops.Reduce("max", op.axes))
    _need(seen is x or _parts(seen, ops.StopGradient) == (x,))
    _need(_parts(total.operands[0], ops.Exp) == (shifted,))
    var = lowering[x].whole(order := lowering[x].order)
    return Laid.of(var.step(kind, var.shape, axis=order.index(op.axes[0])), order)


def _softmax(lowering: Lowering, _: Op, powers: Value, spread: Value) -> Laid:
    (shifted,) = _parts(powers, ops.Exp)
    return _normalized(lowering, "Softmax", shifted, _source(spread), spread)


def _log_softmax(lowering: Lowering, _: Op, shifted: Value, spread: Value) -> Laid:
    (total,) = _parts(_source(spread), ops.Log)
    return _normalized(lowering, "LogSoftmax", shifted, total, spread)


def _average(lowering: Lowering, op: ops.Reduce, x: Value) -> Laid:
    """The mean of what the op sums."""
    windows, shape = x.op, op.infer(x.type).shape
    if not (isinstance(windows, ops.Windows) and op.axes == windows.tap_axes):
        return reduced(lowering[x], "mean", op.axes)
    (image,) = x.operands
    if windows.sizes == image.shape[1:-1]:
        mean = reduced(lowering[image], "mean", tuple(range(1, len(shape) - 1)))
        return mean.relabelled({0: 0, 1: len(shape) - 1}, shape)
    _need({*windows.dilations} == {1})
    sizes, strides = windows.sizes, windows.strides
    return on_image(lowering[image], "AveragePool", shape, sizes=sizes, strides=strides)


def _mean(lowering: Lowering, _: Op, total: Value, count: Value) -> Laid:
    op = total.op
    if not (isinstance(op, ops.Reduce) and op.kind == "sum" and op.axes):
        raise InexpressibleError
    (x,) = total.operands
    _need(x.type.size and _number(count) == math.prod(op.extents(x.type)))
    return _average(lowering, op, x)


def _window_sums(lowering: Lowering, op: ops.Reduce, x: Value) -> Laid:
    _need(op.kind == "sum" and x.dtype == F32 and isinstance(x.op, ops.Windows) and op.axes)
    mean = _average(lowering, op, x)
    return mean._replace(var=mean.var * math.prod(op.extents(x.type)))


def _capped_relu(lowering: Lowering, _: Op, exceeds: Value, cap: Value, relu: Value) -> Laid:
    (x,) = _parts(relu, ops.Relu)
    _need(_parts(exceeds, ops.Compare("lt")) == (cap, relu) and _number(cap) == 6)
    return lowering[x]._replace(var=lowering[x].var.apply("Relu6"))


def _sign_bit(lowering: Lowering, op: ops.Compare, bits: Value, zero: Value) -> Laid:
    """Few formats can read a float's bits. This takes a NaN to be positive."""
    (x,) = _parts(bits, ops.Bitcast)
    _need(op.predicate == "lt" and _number(zero) == 0 and bits.dtype.kind == "i")
    _need(x.dtype in FLOATS and not lowering.builder.has("Bitcast", x.dtype))
    var = lowering[x].var
    return lowering[x]._replace(var=(var < 0) | (1 / var < 0))


def _quantized(lowering: Lowering, op: ops.FakeQuant, x: Value, low: Value, high: Value) -> Laid:
    """As codes and back, for a range that weights alone decide."""
    _need(lowering.builder.has("Quantize", F32) and op.bits <= 8 and len(op.axes) <= 1)
    if op.flaw:
        raise InexpressibleError(f"{op.layer or 'a range of fake-quant'} {op.flaw}")
    step, zero, *ends = lowering.known(op.levels(low, high)[:4])
    _need(np.isfinite(step).all() and (step > 0).all())
    order, constant = lowering[x].order, lowering.builder.constant
    axis = {"axis": order.index(op.axes[0])} if op.axes else {}
    # Runtimes expect a symmetric grid to be signed, with its zero at 0.
    dtype, offset = (I8, 1 << op.bits - 1) if op.symmetric else (U8, 0)
    grid = constant(step), constant((zero - offset).astype(dtype))
    var: Var = lowering[x].whole(order).cast(F32)
    if (op.first_code, op.last_code) != (0, 255):
        lowest, highest = (Laid(constant(end), op.axes, x.shape).arranged(order) for end in ends)
        var = var.apply("Max", lowest).apply("Min", highest)
    codes = lowering.builder.add("Quantize", [var, *grid], var.type._replace(dtype=dtype), **axis)
    values = lowering.builder.add("Dequantize", [codes, *grid], var.type, **axis)
    return Laid.of(values.cast(x.dtype), order)


RULES: Rules = {
    ops.Add: [_with_bias, _batch_norm, _layer_norm],
    ops.Sub: [_log_softmax],
    ops.Div: [_softmax, _mean],
    ops.Reduce: [_window_sums],
    ops.Select: [_capped_relu],
    ops.Compare: [_sign_bit],
    ops.FakeQuant: [_quantized],
    ops.FakeQuantByStep: [_quantized],
}
