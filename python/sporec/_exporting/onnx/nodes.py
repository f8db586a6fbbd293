"""Each step as ONNX's operators, and which steps an opset and ONNX Runtime have between them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, defs, helper

from sporec._exporting.vocabulary import Call, Format, Step, Var, kernel_table
from sporec_dialects.tensors import F64, I64, Array, DType, Ints

_FIRST = np.iinfo(I64).min  # as the end of a slice that runs backward
_RENAMED = {"Flip": "Slice", "Quotient": "Div", "BatchNorm": "BatchNormalization"}
_RENAMED |= {"Bitcast": "BitCast"}
_RENAMED |= {"LayerNorm": "LayerNormalization", "Remainder": "Mod", "Relu6": "Clip"}
_RENAMED |= {"Quantize": "QuantizeLinear", "Dequantize": "DequantizeLinear", "ArgSort": "TopK"}
_RENAMED |= dict.fromkeys(("ShiftLeft", "ShiftRight"), "BitShift")
_REDUCTIONS = {"Set": "", "Sum": "add", "Prod": "mul", "Max": "max", "Min": "min"}
_RENAMED |= {f"Scatter{kind}": "ScatterElements" for kind in _REDUCTIONS}
_SINCE = {"ScatterSum": 16, "ScatterProd": 16, "ScatterMax": 18, "ScatterMin": 18}
_AXES_AS_INPUT = 18  # the opset from which every reduction takes them so, and not only the sum

# What ONNX Runtime computes on a CPU. It widens float16 itself, where it has no kernel.
_KERNELS = kernel_table(
    {
        "b1": "Not And Or Xor",
        "f4": "Quantize",
        "i1 u1": "Dequantize",
        "f2 f4": "Atan Erf Conv ConvTranspose AveragePool Relu6",
        "f2 f4 f8": """Div Floor Round Sqrt Exp Log Sigmoid Tanh Sin Cos Pow Remainder Neg Relu
            ReduceMean BatchNorm LayerNorm Softmax LogSoftmax ReduceProd""",
        "f2 f4 f8 i1 u1": "MaxPool",
        "f2 f4 f8 i4 i8": "Where MatMul ArgSort Max Min",
        "f2 f4 f8 i4 i8 u1": "ReduceMax ReduceMin",
        "f2 f4 f8 i8": "ReduceSum",
        "f4 f8 i4 i8": "CumSum ScatterSum ScatterProd ScatterMax ScatterMin",
        "f2 f4 f8 i4 i8 u4 u8": "Add Sub Mul Abs Less LessOrEqual Pad",
        "b1 f2 f4 f8 i4 i8": "Equal",
        "i4 i8 u4 u8": "Quotient",
        "i1 i2 i4 i8 u1 u2 u4 u8": "BitwiseAnd BitwiseOr BitwiseXor",
        "u1 u4 u8": "ShiftLeft ShiftRight",
        "b1 f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8": "Expand ScatterSet",
        "b1 bfloat16 f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8": """Cast Bitcast Reshape Transpose Slice
            Concat Gather Flip""",
    }
)


def code_of(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


@functools.cache
def format_of(opset: int, keeps_codes: bool) -> Format:
    """Without `keeps_codes`, fake-quant is written as float ops."""

    def exists(kind: str) -> bool:
        operator = _RENAMED.get(kind, kind)
        is_wanted = keeps_codes or kind != "Quantize"
        return is_wanted and opset >= _SINCE.get(kind, 0) and defs.has(operator, opset)

    kernels = {kind: dtypes for kind, dtypes in _KERNELS.items() if exists(kind)}
    return Format(f"ONNX (opset {opset})", kernels, _fits, has_state=False)


def _fits(step: Step) -> bool:
    """ONNX Runtime pools over at most three axes, and no window may begin in the padding alone."""
    if step.kind not in ("MaxPool", "AveragePool"):
        return True
    sizes = step.attributes["sizes"]
    pads = (step.attributes.get(side, [0] * len(sizes)) for side in ("low", "high"))
    return len(sizes) <= 3 and all(max(pad) < size for size, *pad in zip(sizes, *pads, strict=True))


def _ints(numbers: Any) -> Array:
    return np.array(numbers, I64)


def _slice(x: Var, y: Var, *, ranges: tuple[range, ...]) -> Call:
    cuts = [
        (cut.start, cut.stop, axis, cut.step)
        for axis, cut in enumerate(ranges)
        if cut != range(x.shape[axis])
    ]
    return Call("Slice", x, *map(_ints, zip(*cuts, strict=True)))


def _flip(x: Var, y: Var, *, axes: Ints) -> Call:
    back = _ints([-1] * len(axes))
    return Call("Slice", x, back, _ints([_FIRST] * len(axes)), _ints(axes), back)


def _matmul(a: Var, b: Var, *others: Var, is_swapped: bool) -> Call:
    *bias, y = others
    if y.type.rank == 2 and y.dtype.kind == "f" and (bias or is_swapped):
        return Call("Gemm", a, b, *bias, transB=int(is_swapped))
    *batch, rows, columns = range(b.type.rank)
    right = Call("Transpose", b, perm=(*batch, columns, rows)) if is_swapped else b
    return Call("Add", Call("MatMul", a, right), *bias) if bias else Call("MatMul", a, right)


def _windowed(
    operator: str, *tensors: Var, sizes: Ints, low: Ints = (), high: Ints = (), **others: Any
) -> Call:
    pads = {"pads": low + high} if low else {}
    return Call(operator, *tensors[:-1], kernel_shape=sizes, **pads, **others)


def _conv(x: Var, w: Var, *others: Var, groups: int, **geometry: Any) -> Call:
    return _windowed("Conv", x, w, *others, sizes=w.shape[2:], group=groups, **geometry)


def _conv_transpose(x: Var, w: Var, *others: Var, groups: int, **geometry: Any) -> Call:
    strides, dilations, low, high = map(geometry.get, ("strides", "dilations", "low", "high"))
    reached = (_ints(x.shape[2:]) - 1) * strides + (_ints(w.shape[2:]) - 1) * dilations + 1
    geometry["output_padding"] = (_ints(others[-1].shape[2:]) + low + high - reached).tolist()
    return _windowed("ConvTranspose", x, w, *others, sizes=w.shape[2:], group=groups, **geometry)


def _scatter(reduction: str, x: Var, at: Var, rows: Var, y: Var) -> Call:
    """ScatterND may be shared among threads, which then race where an index repeats."""
    column = Call("Reshape", at, _ints(at.shape + (1,) * (rows.type.rank - 1)))
    indices = Call("Expand", column, _ints(rows.shape)) if rows.shape[1:] else at
    return Call(
        "ScatterElements", x, indices, rows, **{"reduction": reduction} if reduction else {}
    )


def _arg_sort(x: Var, y: Var, *, axis: int, descending: bool) -> Call:
    return Call("TopK", x, _ints([y.shape[axis]]), axis=axis, largest=int(descending)).item(1)


def _seed(y: Var) -> Call:
    drawn = Call("RandomUniform", dtype=code_of(F64), high=2.0**53, shape=[1])
    return Call("Reshape", Call("Cast", drawn, to=TensorProto.UINT64), _ints(y.shape))


# Each takes a step's inputs, its output and its attributes.
_RULES: dict[str, Callable[..., Call]] = {
    "Cast": lambda x, y: Call("Cast", x, to=code_of(y.dtype)),
    "Bitcast": lambda x, y: Call("BitCast", x, to=code_of(y.dtype)),
    "Remainder": lambda a, b, y: Call("Mod", a, b, fmod=1),
    "ShiftLeft": lambda a, b, y: Call("BitShift", a, b, direction="LEFT"),
    "ShiftRight": lambda a, b, y: Call("BitShift", a, b, direction="RIGHT"),
    "Relu6": lambda x, y: Call("Clip", x, x.like(0), x.like(6)),
    "Reshape": lambda x, y: Call("Reshape", x, _ints(y.shape)),
    "Expand": lambda x, y: Call("Expand", x, _ints(y.shape)),
    "Transpose": lambda x, y, order: Call("Transpose", x, perm=order),
    "Slice": _slice,
    "Flip": _flip,
    "Pad": lambda x, fill, y, low, high: Call("Pad", x, _ints(low + high), fill),
    "CumSum": lambda x, y, axis, reverse: Call("CumSum", x, _ints(axis), reverse=int(reverse)),
    "ArgSort": _arg_sort,
    "MatMul": _matmul,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Seed": _seed,
    **{kind: functools.partial(_windowed, kind) for kind in ("MaxPool", "AveragePool")},
    **{f"Scatter{kind}": functools.partial(_scatter, name) for kind, name in _REDUCTIONS.items()},
}


def call_of(step: Step, opset: int) -> Call:
    """Of a step without bodies. One with no rule has ONNX's own inputs and attributes."""
    if rule := _RULES.get(step.kind):
        return rule(*step.inputs, *step.outputs, **step.attributes)
    if step.kind == "ReduceSum" or (step.kind.startswith("Reduce") and opset >= _AXES_AS_INPUT):
        return Call(step.kind, *step.inputs, _ints(step.attributes["axes"]))
    return Call(_RENAMED.get(step.kind, step.kind), *step.inputs, **step.attributes)
