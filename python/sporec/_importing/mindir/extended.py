"""Rules for the operators that `mint` and Tensor's methods leave in a file.

A rule takes a node's inputs in their order. `enums` decodes a number by its parameter's name.
"""

from collections.abc import Callable
from typing import Any

from sporec import mint
from sporec.common.tensor import Tensor
from sporec.mint.nn import functional as N
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._scatters import scattered

Rule = Callable[..., Any]

_NO_AXIS = -65530

# Each operator, and after a colon the function, unless that is its name in lower case.
_AS_IN_MINT = """
    AcosExt:acos AcoshExt:acosh AsinExt:asin AsinhExt:asinh AtanExt:atan Atan2Ext:atan2 Exp2 Log2
    Log10 Frac IsNegInf LogAddExp LogAddExp2 LogSumExp AddExt:add AddScalar:add SubExt:sub
    SubScalar:sub Muls:mul Divs:div DivMod:div DivMods:div FloorDivScalar:floor_divide
    FmodScalar:fmod FmodTensor:fmod RemainderTensorTensor:remainder RemainderTensorScalar:remainder
    RemainderScalarTensor:remainder PowTensorScalar:pow PowScalarTensor:pow XLogYScalarOther:xlogy
    XLogYScalarSelf:xlogy LerpScalar:lerp ClampScalar:clamp ClampTensor:clamp AddcmulExt:addcmul
    AddcdivExt:addcdiv BitwiseNot:bitwise_not BitwiseAndScalar:bitwise_and
    BitwiseAndTensor:bitwise_and BitwiseOrScalar:bitwise_or BitwiseOrTensor:bitwise_or
    BitwiseXorScalar:bitwise_xor BitwiseXorTensor:bitwise_xor EqScalar:eq LessScalar:less
    GreaterEqualScalar:greater_equal SelectV2:where
    MatMulExt:matmul BatchMatMulExt:bmm Mm Mv Dot Vdot:dot Outer Addmm Addmv Addbmm Baddbmm
    MatrixInverseExt:inverse TraceExt:trace DiagExt:diag TrilExt:tril
    SumExt:sum MeanExt:mean ProdExt:prod Nansum Any AnyExt:any Max Min MedianExt:median
    MedianDim:median Std StdMean:std_mean Var VarMean:var_mean
    Norm CountNonZero:count_nonzero CumsumExt:cumsum CumminExt:cummin SortExt:sort ArgSort
    TopkExt:topk Kthvalue HistcExt:histc BincountExt:bincount
    Clone Copy:clone TExt:t View:reshape FlattenExt:flatten TransposeView:permute
    TransposeExtView:transpose ExpandDimsView:unsqueeze BroadcastToView:broadcast_to Narrow
    NarrowView:narrow SelectExtView:select UnstackExtView:unbind Chunk ChunkView:chunk
    SplitTensor:split SplitTensorView:split SplitWithSize:split SplitWithSizeView:split Take
    IndexSelect:index_select IndexAddExt:index_add ScatterAddExt:scatter_add
    RepeatInterleaveInt:repeat_interleave RepeatInterleaveTensor:repeat_interleave
    Arange LinSpaceExt:linspace FillScalar:full FillTensor:full FullLike:full_like
    OnesLikeExt:ones_like ZerosLikeExt:zeros_like
"""
_AS_IN_FUNCTIONAL = """
    EluExt:elu GeluExt:gelu Hardtanh LeakyReLUExt:leaky_relu MishExt:mish SeLUExt:selu Threshold
    SoftplusExt:softplus LogSoftmaxExt:log_softmax Embedding PixelShuffle:pixel_shuffle
    Conv1DExt:conv1d Conv2DExt:conv2d Conv3DExt:conv3d ConvTranspose2D:conv_transpose2d
    AvgPool1D:avg_pool1d AvgPool2D:avg_pool2d AvgPool3DExt:avg_pool3d FuncMaxPool2D:max_pool2d
    AdaptiveAvgPool1D:adaptive_avg_pool1d MaxUnpool2DExt:max_unpool2d Im2ColExt:unfold
    Col2ImExt:fold L1LossExt:l1_loss MSELossExt:mse_loss KLDiv:kl_div
    CosineEmbeddingLoss:cosine_embedding_loss
"""
_AS_IN_OPS = """
    Diagonal DiagonalView:diagonal Swiglu MaskedFillScalar:masked_fill IndexFillScalar:index_fill
    IndexFillTensor:index_fill LinalgVectorNorm:vector_norm GatherNdExt:gather_nd
    Cast Ones Zeros Eye StackExt:stack Repeat:tile ClampMin:clamp GetData:stop_gradient
"""
_METHODS = """
    Contiguous ViewAs:view_as ExpandAs:expand_as NewOnes:new_ones NewZeros:new_zeros
    NewFull:new_full
"""
# After "Inplace", each operator and the one whose result it writes to its first input.
IN_PLACE = """
    AddExt AddsExt:AddScalar SubExt SubScalar Mul Muls Div:Divs Divs DivMod DivMods
    FloorDivide:FloorDivScalar FloorDivides:FloorDivScalar RemainderTensorTensor
    RemainderTensorScalar ClampScalar ClampTensor Addmm Exp Log Floor Sign Erfinv Tanh Sigmoid ReLU
    SiLU Elu:EluExt Hardtanh Threshold MaskedFillScalar MaskedFillTensor:MaskedFillScalar
    IndexFillScalar IndexFillTensor IndexAddExt ScatterAdd:ScatterAddExt ScatterSrc:Scatter
    ScatterSrcReduce:Scatter ScatterValue:Scatter ScatterValueReduce:Scatter
"""


def pairs(table: str) -> dict[str, str]:
    return {name: own for name, _, own in (entry.partition(":") for entry in table.split())}


def _taken(source: Any, table: str) -> dict[str, Rule]:
    return {name: getattr(source, own or name.lower()) for name, own in pairs(table).items()}


def _moments(x: Tensor, rows: int, shape: tuple[int, ...], eps: float) -> tuple[Tensor, Tensor]:
    """The mean of each row, and the reciprocal of its deviation."""
    variance, mean = mint.var_mean(x.float().reshape(rows, -1), 1, correction=0)
    return mean.reshape(shape), F.rsqrt(variance + eps).reshape(shape)


def _layer_norm(x: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    outer = x.shape[: x.ndim - len(shape)]
    moments = _moments(x, F.shape_mul(outer), outer + (1,) * len(shape), eps)
    return N.layer_norm(x, shape, weight, bias, eps), *moments


def _group_norm(x: Tensor, groups: int, weight: Any, bias: Any, eps: float) -> Any:
    moments = _moments(x, len(x) * groups, (len(x), groups), eps)
    return N.group_norm(x, groups, weight, bias, eps), *moments


def _batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *settings: Any) -> Any:
    moments = _moments(x.swapaxes(0, 1), x.shape[1], x.shape[1:2], settings[-1])
    return N.batch_norm(x, mean, variance, weight, bias, *settings), *moments


def _conv(function: Rule) -> Rule:
    def padded(x: Tensor, weight: Any, bias: Any, stride: Any, pad_mode: str, *rest: Any) -> Any:
        return function(x, weight, bias, stride, pad_mode, *rest)

    return padded


def _convolution(
    x: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, *rest: Any
) -> Any:
    dilation, is_transposed, output_padding, groups = rest
    if is_transposed:
        return N.conv_transpose2d(
            x, weight, bias, stride, padding, output_padding, groups, dilation
        )
    return getattr(N, f"conv{weight.ndim - 2}d")(x, weight, bias, stride, padding, dilation, groups)


def _max_pool(
    x: Tensor,
    kernel_size: Any,
    strides: Any,
    pads: Any,
    dilation: Any,
    ceil_mode: bool,
    argmax_type: Any,
) -> Any:
    y, indices = N.max_pool2d(x, kernel_size, strides, pads, dilation, ceil_mode, True)
    return y, indices.astype(argmax_type)


def _adaptive(pool: Rule) -> Rule:
    """A size of -1 stands for None."""
    return lambda x, output_size: pool(x, [None if n == -1 else n for n in output_size])


def _position(find: Rule) -> Rule:
    """Without an axis, it keeps none."""
    return lambda x, dim=None, keepdim=False: find(x, dim, keepdim and dim is not None)


def _padding(mode: Any) -> Rule:
    return lambda x, padding: N.pad(x, padding, mode)


def _resizing(mode: Any) -> Rule:
    return lambda x, size, scales, align_corners=None: N.interpolate(
        x, size or None, None if size else scales, mode, align_corners
    )


def _scatter(x: Tensor, dim: int, index: Tensor, source: Any, reduce: str = "none") -> Tensor:
    return scattered(x, dim, index, source, reduce=None if reduce == "none" else reduce)


def _scatter_elements(x: Tensor, index: Tensor, updates: Tensor, axis: int, reduce: str) -> Tensor:
    return F.tensor_scatter_elements(x, index, updates, axis, reduce)


def _one_hot(x: Tensor, depth: int, on: Tensor, off: Tensor, axis: int) -> Tensor:
    return F.one_hot(x, int(x.max()) + 1 if depth == -1 else depth, on, off, axis)


def _key(indices: Any) -> tuple[Any, ...]:
    """An empty tensor of nine axes stands for a whole axis."""
    return tuple(slice(None) if x.shape == (0,) * 9 else x for x in indices)


def _index_put(x: Tensor, indices: Any, values: Tensor, accumulate: bool) -> Tensor:
    if accumulate:
        return x.index_put_(indices, values, True)
    x[_key(indices)] = values
    return x


def _sliced(x: Tensor, dim: int, start: int, end: int, step: int) -> Tensor:
    return x[(slice(None),) * range(x.ndim)[dim] + (slice(start, end, step),)]


def _nll_loss(x: Tensor, target: Tensor, weight: Tensor, reduction: str, ignored: int) -> Any:
    total = F.where(target == ignored, 0, weight[target.clamp(0, len(weight) - 1)]).sum()
    return N.nll_loss(x, target, weight, ignored, reduction), total


def _as_strided(x: Tensor, size: Any, stride: Any, offset: int) -> Tensor:
    at = Tensor(offset)
    for count, step in zip(size, stride, strict=True):
        at = at[..., None] + mint.arange(count) * step
    return x.ravel()[at]


def _patches(x: Tensor, sizes: Any, strides: Any, rates: Any, pad_mode: str) -> Any:
    return P.ExtractImagePatches((1, 1, *sizes), (1, 1, *strides), (1, 1, *rates), pad_mode)(x)


def _empty(size: Any, dtype: Any, device: Any = None, pin_memory: bool = False) -> Tensor:
    return mint.zeros(size, dtype=dtype)


RULES: dict[str, Rule] = {
    **_taken(mint, _AS_IN_MINT),
    **_taken(N, _AS_IN_FUNCTIONAL),
    **_taken(F, _AS_IN_OPS),
    **_taken(Tensor, _METHODS),
    "ExtractImagePatches": _patches,
    "LayerNormExt": _layer_norm,
    "GroupNorm": _group_norm,
    "BatchNormExt": _batch_norm,
    "LpNormV2": lambda x, p, dim, keepdim, epsilon: F.vector_norm(x, p, dim, keepdim).clamp(
        epsilon
    ),
    "LogSigmoid": lambda x: (N.logsigmoid(x), F.exp(-x.abs())),
    "NLLLoss2d": _nll_loss,
    **{f"Conv{n}DPadding": _conv(getattr(N, f"conv{n}d")) for n in (1, 2, 3)},
    "Convolution": _convolution,
    "ConvolutionStr": _conv(_convolution),
    **dict.fromkeys(("MaxPoolWithIndices", "MaxPoolWithMask"), _max_pool),
    "AdaptiveAvgPool2DExt": _adaptive(N.adaptive_avg_pool2d),
    "AdaptiveAvgPool3DExt": _adaptive(N.adaptive_avg_pool3d),
    "AdaptiveMaxPool1D": lambda x, size: N.adaptive_max_pool1d(x, size[0], True),
    "ConstantPadND": lambda x, padding, value: N.pad(x, padding, "constant", value),
    **{f"ReflectionPad{n}D": _padding("reflect") for n in (1, 2, 3)},
    **{f"ReplicationPad{n}D": _padding("replicate") for n in (1, 2, 3)},
    **{f"UpsampleNearest{n}D": _resizing("nearest") for n in (1, 2)},
    "UpsampleLinear1D": _resizing("linear"),
    "UpsampleBilinear2D": _resizing("bilinear"),
    "UpsampleBicubic2D": _resizing("bicubic"),
    "ArgMaxExt": _position(mint.argmax),
    "ArgMinExt": _position(mint.argmin),
    "MaxDim": lambda x, dim, keepdim: tuple(mint.max(x, dim, keepdim)),
    "MinDim": lambda x, dim, keepdim: tuple(mint.min(x, dim, keepdim)),
    "EqualExt": lambda x, other: (x == other).all() if x.shape == other.shape else Tensor(False),
    "LinalgQr": lambda x, mode: F.qr(x, ("reduced", "complete", "r")[mode]),
    "TraceV2": lambda x, offset, first, second, dtype: x.trace(offset, first, second, dtype),
    "EinsumExt": lambda equation, operands: mint.einsum(equation, *operands),
    "OneHotExt": _one_hot,
    "Cross": lambda x, other, dim: F.cross(x, other, None if dim == _NO_AXIS else dim),
    "TensorScatterElements": _scatter_elements,
    "TypeAs": lambda x, other: x.astype(other.dtype),
    # A graph has one device.
    **dict.fromkeys(("CopyToHost", "CopyToDevice", "MoveTo"), lambda x, *place: x),
    "NonZeroExt": lambda x: mint.nonzero(x, as_tuple=True),
    "InnerNonZero": lambda x: mint.nonzero(x).T,
    "Unique2": lambda x, is_sorted, inverse, counts: mint.unique(x, is_sorted, True, True),
    "UniqueDim": lambda x, is_sorted, inverse, dim: mint.unique(x, is_sorted, True, True, dim),
    **dict.fromkeys(("Scatter", "ScatterValue"), _scatter),
    **dict.fromkeys(("Index", "InnerIndex"), lambda x, indices: x[_key(indices)]),
    **dict.fromkeys(("InplaceIndexPut", "InnerInplaceIndexPut"), _index_put),
    **dict.fromkeys(("SliceExt", "SliceExtView"), _sliced),
    "AsStrided": _as_strided,
    "ToDtype": lambda x, dtype, non_blocking, copy: x.to(dtype, copy=copy),
    "ToOther": lambda x, other, non_blocking, copy: x.to(other.dtype, copy=copy),
    "ViewDtype": lambda x, dtype: x.view(dtype),
    "Empty": _empty,
    "EmptyLike": lambda x, dtype, *place: _empty(x.shape, dtype or x.dtype),
    "NewEmpty": lambda x, size, dtype, *place: _empty(size, dtype or x.dtype),
    "InplaceCopy": lambda x, source, non_blocking=False: x.copy_(source),
    **dict.fromkeys(("InplaceFillScalar", "InplaceFillTensor"), lambda x, value: x.fill_(value)),
    "InplaceZero": lambda x: x.zero_(),
    "InplaceFillDiagonal": lambda x, value, wrap: x.fill_diagonal_(value, wrap),
    "InplaceIndexCopy": lambda x, dim, index, source: x.index_copy_(dim, index, source),
    "InplaceMaskedScatter": lambda x, mask, source: x.masked_scatter_(mask, source),
    "InplacePut": lambda x, index, source, accumulate: x.put_(index, source, accumulate),
}
