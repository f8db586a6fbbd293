"""Convolution layers, embeddings and PReLU."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

from sporec._public import public
from sporec.common.dtype import Type, float32
from sporec.common.initializer import Normal, initializer
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.mint._spellings import defined_in
from sporec.mint.nn import functional as F
from sporec.mint.nn._windows import Padding, conv, window_of
from sporec.nn._linear import weight_named
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._arguments import Sizes, integers, positive, refuse, within
from sporec.ops._windows import per_axis
from sporec_dialects import ShapeError


class _Conv(Cell):
    _rank: ClassVar[int]
    transposed: ClassVar[bool] = False

    @public("Conv")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
        dtype: Type | None = None,
    ) -> None:
        super().__init__()
        self.in_channels = positive(in_channels, "in_channels")
        self.out_channels = positive(out_channels, "out_channels")
        self.groups, self.padding_mode = positive(groups, "groups"), padding_mode
        if in_channels % groups or out_channels % groups:
            raise ShapeError(
                f"cannot split {in_channels} and {out_channels} channels in {groups} groups"
            )
        self._window = window = window_of(self._rank, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride, self.dilation = window[:3]
        self.padding = padding if isinstance(padding, str) else window.low
        filters, depth = (out_channels, in_channels)[:: -1 if self.transposed else 1]
        shape = (filters, depth // groups, *window.sizes)
        fan_in, dtype = math.prod(shape[1:]), dtype or float32
        self.weight = weight_named("weight", None, shape, fan_in, dtype)
        self.bias = weight_named("bias", None, (out_channels,), fan_in, dtype) if bias else None

    @replayed
    def construct(self, input: Tensor) -> Tensor:
        padding: Padding = self.padding
        if self.padding_mode != "zeros":
            pairs = list(zip(*self._window.padding(input.shape[-self._rank :]), strict=True))
            input, padding = F.pad(input, sum(pairs[::-1], ()), self.padding_mode), 0
        geometry = self.stride, padding, self.dilation
        return conv(self._rank, input, self.weight, self.bias, *geometry, self.groups)


class Conv1d(_Conv):
    _rank = 1


class Conv2d(_Conv):
    _rank = 2


class Conv3d(_Conv):
    _rank = 3


class ConvTranspose2d(_Conv):
    _rank, transposed = 2, True

    @public("ConvTranspose2d")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: Literal["zeros"] = "zeros",
        dtype: Type | None = None,
    ) -> None:
        geometry = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *geometry, groups, bias, padding_mode, dtype)
        self.output_padding = per_axis(output_padding, "output_padding", 2, least=0)

    @replayed
    @public("ConvTranspose2d")
    def construct(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding
        if output_size is not None:
            least = self._window.covered(input.shape[-2:])
            extra = tuple(map(int.__sub__, integers(output_size, "output_size")[-2:], least))
            if not all(n in range(step) for n, step in zip(extra, self.stride, strict=True)):
                raise ShapeError(f"cannot make a size of {output_size} from {input._type}")
        geometry = self.stride, self.padding, extra, self.groups, self.dilation
        return F.conv_transpose2d(input, self.weight, self.bias, *geometry)


class Embedding(Cell):
    @public("Embedding")
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        dtype: Type | None = None,
    ) -> None:
        super().__init__()
        refuse("Embedding", sparse=sparse)
        self.num_embeddings = positive(num_embeddings, "num_embeddings")
        self.embedding_dim = positive(embedding_dim, "embedding_dim")
        shape = num_embeddings, embedding_dim
        if _weight is not None and _weight.shape != shape:
            raise ShapeError(f"needs '_weight' of shape {list(shape)}, got {_weight._type}")
        table = initializer(Normal(1.0), shape, dtype or float32) if _weight is None else _weight
        self.weight = Parameter(table, "weight", requires_grad=not _freeze)
        if padding_idx is not None:
            within(f"[{-num_embeddings}, {num_embeddings})", padding_idx=padding_idx)
            padding_idx %= num_embeddings
            if _weight is None:
                self.weight[padding_idx] = 0
        self.padding_idx, self.max_norm, self.norm_type = padding_idx, max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse

    @replayed
    def construct(self, input: Tensor) -> Tensor:
        options = self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq
        return F.embedding(input, self.weight, *options)


class PReLU(Cell):
    @public("PReLU")
    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, dtype: Type | None = None
    ) -> None:
        super().__init__()
        size = positive(num_parameters, "num_parameters")
        self.weight = Parameter(initializer(init, size, dtype or float32), "weight")

    @replayed
    def construct(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)


__all__ = list(defined_in(globals()))
