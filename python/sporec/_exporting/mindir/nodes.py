"""Each step as MindSpore's primitives, and which steps its CPU build has kernels for."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sporec._exporting.vocabulary import Call, Format, Step, Var, kernel_table
from sporec_dialects import TensorType
from sporec_dialects.tensors import BF16, F64, I32, DType, Ints

# These keep their settings as attributes. The others take them as their last inputs.
WITH_ATTRIBUTES = frozenset(
    """Conv2D Conv2DTranspose Conv3D MaxPool MaxPool3D Pad Sort Mod BitwiseAnd BitwiseOr
    BitwiseXor TensorScatterUpdate TensorScatterMul TensorScatterMax TensorScatterMin MakeTuple
    make_list TupleGetItem Load Depend UpdateState Partial Switch TensorMove""".split()
)
_RENAMED = {"Div": "RealDiv", "Quotient": "RealDiv", "Remainder": "Mod", "Where": "Select"}
_RENAMED |= {"Max": "Maximum", "Min": "Minimum", "Relu": "ReLU", "Relu6": "ReLU6"}
_RENAMED |= {"LessOrEqual": "LessEqual", "ShiftLeft": "LeftShift", "ShiftRight": "RightShift"}
_RENAMED |= {kind: f"Logical{kind}" for kind in ("Not", "And", "Or", "Xor")}
_SCATTERS = {"Set": "Update", "Sum": "Add", "Prod": "Mul", "Max": "Max", "Min": "Min"}
_TYPE_IDS = {  # MindSpore's `TypeId`
    np.dtype(name): number
    for first, names in {30: "?", 32: "bhil", 37: "BHIL", 42: "efd"}.items()
    for number, name in enumerate(names, first)
} | {np.dtype(BF16): 45}
_NCHW, _VALID = 0, 2

_KERNELS = kernel_table(
    {
        "b1": "Not And Or Xor",
        "f4": """Conv ConvTranspose MaxPool AveragePool BatchNorm LayerNorm Softmax LogSoftmax
            Relu Relu6""",
        "f4 f8": """Div Floor Round Sqrt Exp Expm1 Log Log1p Sigmoid Tanh Sin Cos Atan2 Erf Erfc Pow
            Remainder Neg ReduceMean MatMul Pad""",
        "f4 f8 i4 i8": """Add Sub Mul Abs Where ReduceProd ReduceMax ReduceMin CumSum
            ScatterSet ScatterSum ScatterProd ScatterMax ScatterMin""",
        "i4 i8": "Max Min",  # of floats, they would skip a NaN
        "f4 f8 i8": "ReduceSum",
        "f4 i4 i8": "ArgSort",  # it would compare doubles as floats
        "f4 f8 i4 i8 u8": "Less LessOrEqual",
        "b1 f4 f8 i4 i8": "Equal",
        "i4 i8 u8": "Quotient",
        "i4 i8 u1 u4 u8": "BitwiseAnd BitwiseOr BitwiseXor",
        "u4 u8": "ShiftLeft ShiftRight",
        "b1 f2 f4 f8 i1 i4 i8 u1": "Expand Transpose Slice Flip Concat Gather",
        "b1 f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8": "Reshape",
        "b1 bfloat16 f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8": "Cast",
    }
)


def _fits(step: Step) -> bool:
    settings, rank = step.attributes, step.outputs[0].type.rank
    match step.kind:
        case "Scan":
            return False
        case "Conv":
            return rank == 4 or (rank == 5 and settings["groups"] == 1)
        case "ConvTranspose" | "AveragePool":
            return rank == 4
        case "MaxPool":
            return rank in (4, 5) and {*settings["dilations"]} == {1} and bool(_pad_mode(step))
        case "BatchNorm":
            return rank in (2, 4)
        case "Pad":
            return step.inputs[1].data is not None and not any(step.inputs[1].data.tobytes())
    return True


FORMAT = Format("MindIR", _KERNELS, _fits, has_state=True)


def _pad_mode(step: Step) -> str:
    """The mode that pads as a pooling does, if there is one."""
    low, high, sizes, strides = (step.attributes[x] for x in ("low", "high", "sizes", "strides"))
    if not any(low + high):
        return "VALID"
    space = np.array(step.inputs[0].shape[2:])
    total = np.maximum((-(-space // strides) - 1) * strides + sizes - space, 0)
    return "SAME" if (low, high) == (tuple(total // 2), tuple(total - total // 2)) else ""


def _cast(x: Var | Call, dtype: DType) -> Call:
    return Call("Cast", x, _TYPE_IDS[dtype])


def _slice(x: Var, y: Var, *, ranges: tuple[range, ...]) -> Call:
    cuts = [(cut.start, cut[-1] + 1, cut.step) for cut in ranges]
    return Call("StridedSlice", x, *zip(*cuts, strict=True), *[0] * 5)  # with no masks


def _with_bias(product: Call, *bias: Var) -> Call:
    return Call("BiasAdd", product, *bias, _NCHW) if bias else product


def _matmul(a: Var, b: Var, *others: Var, is_swapped: bool) -> Call:
    *bias, y = others
    if b.type.rank > 2:
        return Call("BatchMatMul", a, b, False, is_swapped)
    if a.type.rank == 2:
        return _with_bias(Call("MatMul", a, b, False, is_swapped), *bias)
    count = a.type.size // a.shape[-1]
    rows = Call("Reshape", a, (count, a.shape[-1])).giving(a.retyped((count, a.shape[-1])))
    product = Call("MatMul", rows, b, False, is_swapped).giving(y.retyped((count, y.shape[-1])))
    return Call("Reshape", product, y.shape)


def _filtering(w: Var, groups: int, strides: Ints, dilations: Ints, low: Ints, high: Ints) -> Any:
    pads = tuple(size for pair in zip(low, high, strict=True) for size in pair)
    plural = "s" * (len(low) == 3)
    return {
        "kernel_size": w.shape[2:],
        "out_channel": w.shape[0],
        "mode": 1,
        "pad_mode": "pad",
        "pad": pads,
        "pad_list": pads,
        "group": groups,
        "groups": groups,
        f"stride{plural}": (1, 1, *strides),
        f"dilation{plural}": (1, 1, *dilations),
        "format": "NCDHW" if plural else "NCHW",
    }


def _conv(x: Var, w: Var, *others: Var, **geometry: Any) -> Call:
    product = Call(f"Conv{w.type.rank - 2}D", x, w, **_filtering(w, **geometry))
    return _with_bias(product, *others[:-1])


def _conv_transpose(x: Var, w: Var, *others: Var, **geometry: Any) -> Call:
    settings = _filtering(w, **geometry) | {"pad_mode": "PAD"}
    return _with_bias(Call("Conv2DTranspose", x, w, others[-1].shape, **settings), *others[:-1])


def _max_pool(step: Step) -> Call:
    sizes, strides = ((1, 1, *step.attributes[name]) for name in ("sizes", "strides"))
    settings = {"kernel_size": sizes, "strides": strides, "pad_mode": _pad_mode(step)}
    if len(sizes) == 4:
        return Call("MaxPool", *step.inputs, **settings, format="NCHW")
    return Call(
        "MaxPool3D", *step.inputs, **settings, format="NCDHW", pad_list=(0,) * 6, ceil_mode=0
    )


def _batch_norm(x: Var, *others: Var, epsilon: float) -> Call:
    *vectors, y = others
    call = Call("BatchNorm", x, *vectors, False, epsilon, 0.1, _NCHW)  # not training
    return call.giving((y.type, *[vectors[0].type] * 4)).item(0)


def _layer_norm(x: Var, gamma: Var, beta: Var, y: Var, *, axis: int, epsilon: float) -> Call:
    moment = x.retyped(x.shape[:axis] + (1,) * gamma.type.rank)
    call = Call("LayerNorm", x, gamma, beta, axis, axis, epsilon)
    return call.giving((y.type, moment, moment)).item(0)


def _arg_sort(x: Var, y: Var, *, axis: int, descending: bool) -> Call:
    positions = TensorType(x.shape, I32)
    call = Call("Sort", x, axis=axis, descending=descending).giving((x.type, positions)).item(1)
    if y.shape != x.shape:
        zeros, ones = (0,) * x.type.rank, (1,) * x.type.rank
        call = Call("StridedSlice", call, zeros, y.shape, ones, *[0] * 5)
        call = call.giving(positions._replace(shape=y.shape))
    return _cast(call, y.dtype)


def _scatter(operator: str, x: Var, at: Var, rows: Var, y: Var) -> Call:
    column = at.retyped((*at.shape, 1))
    return Call(operator, x, Call("Reshape", at, column.shape).giving(column), rows)


def _reduce(operator: str, x: Var, y: Var, *, axes: Ints) -> Call:
    skips = [False] if operator == "ReduceSum" else []
    return Call(operator, x, axes, True, *skips)


def _concat(*tensors: Var, axis: int) -> Call:
    return Call("Concat", packed(*tensors[:-1]), axis)


def copy_of(x: Call, dtype: DType) -> Call:
    """TensorMove would round a double to a float."""
    return Call("Neg", Call("Neg", x)) if dtype == F64 else Call("TensorMove", x)


def packed(*tensors: Var) -> Call:
    return Call("MakeTuple", *tensors).giving(tuple(x.type for x in tensors))


# Each takes a step's inputs, its output and its attributes.
_RULES: dict[str, Callable[..., Call]] = {
    "Cast": lambda x, y: _cast(x, y.dtype),
    "Round": lambda x, y: Call("Round", x, 0),
    "Reshape": lambda x, y: Call("Reshape", x, y.shape),
    "Expand": lambda x, y: Call("BroadcastTo", x, y.shape),
    "Transpose": lambda x, y, order: Call("Transpose", x, order),
    "Slice": _slice,
    "Flip": lambda x, y, axes: Call("ReverseV2", x, axes),
    "Pad": lambda x, _, y, low, high: Call("Pad", x, paddings=tuple(zip(low, high, strict=True))),
    "Concat": _concat,
    "Gather": lambda x, at, y, axis: Call("Gather", x, at, axis, 0),
    "CumSum": lambda x, y, axis, reverse: Call("CumSum", x, axis, False, reverse),
    "Softmax": lambda x, y, axis: Call("Softmax", x, (axis,)),
    "LogSoftmax": lambda x, y, axis: Call("LogSoftmax", x, axis),
    "AveragePool": lambda x, y, sizes, strides: Call("AvgPool", x, sizes, strides, _VALID, _NCHW),
    "ArgSort": _arg_sort,
    "MatMul": _matmul,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "BatchNorm": _batch_norm,
    "LayerNorm": _layer_norm,
    **{
        f"Scatter{x}": functools.partial(_scatter, f"TensorScatter{y}")
        for x, y in _SCATTERS.items()
    },
    **{x: functools.partial(_reduce, x) for x in _KERNELS if x.startswith("Reduce")},
}


def call_of(step: Step) -> Call:
    """Of a step without bodies. A call that names no type gives that of the step."""
    if rule := _RULES.get(step.kind):
        return rule(*step.inputs, *step.outputs, **step.attributes)
    if step.kind == "MaxPool":
        return _max_pool(step)
    return Call(_RENAMED.get(step.kind, step.kind), *step.inputs)
