"""Normalization layers."""

from typing import ClassVar

from sporec._public import public
from sporec.common.dtype import Type, float32, int64
from sporec.common.initializer import initializer
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.mint._spellings import defined_in
from sporec.mint.nn import functional as F
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._arguments import Sizes, integers, positive
from sporec.ops._creation import zeros_like
from sporec_dialects import ShapeError


def _filled(name: str, value: int, shape: Sizes, dtype: Type | None, trained: bool) -> Parameter:
    return Parameter(initializer(value, shape, dtype or float32), name, requires_grad=trained)


class _BatchNorm(Cell):
    """`momentum` is the weight of the new batch. With None, all batches so far weigh the same."""

    _ranks: ClassVar[tuple[int, ...]]

    @public("BatchNorm")
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: Type | None = None,
    ) -> None:
        super().__init__()
        self.num_features = size = positive(num_features, "num_features")
        self.eps, self.momentum, self.affine = eps, momentum, affine
        self.track_running_stats = tracks = track_running_stats
        self.weight = _filled("weight", 1, size, dtype, True) if affine else None
        self.bias = _filled("bias", 0, size, dtype, True) if affine else None
        self.running_mean = _filled("running_mean", 0, size, dtype, False) if tracks else None
        self.running_var = _filled("running_var", 1, size, dtype, False) if tracks else None
        self.num_batches_tracked = (
            _filled("num_batches_tracked", 0, (), int64, False) if tracks else None
        )

    @replayed
    @public("BatchNorm")
    def construct(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ShapeError(f"needs an input of {ranks} dimensions, got {input._type}")
        mean, variance, count = self.running_mean, self.running_var, self.num_batches_tracked
        affine = self.weight, self.bias
        if mean is None or variance is None or count is None:
            return F.batch_norm(input, None, None, *affine, True, eps=self.eps)
        if not self.training:
            return F.batch_norm(input, mean, variance, *affine, eps=self.eps)
        count.add_(1)
        if self.momentum is not None:
            return F.batch_norm(input, mean, variance, *affine, True, self.momentum, self.eps)
        latest = zeros_like(mean), zeros_like(variance)
        result = F.batch_norm(input, *latest, *affine, True, 1.0, self.eps)
        for running, new in zip((mean, variance), latest, strict=True):
            running.add_((new - running) / count)
        return result


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    _ranks = (5,)


class LayerNorm(Cell):
    @public("LayerNorm")
    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: Type | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape = integers(normalized_shape, "normalized_shape")
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight = _filled("weight", 1, shape, dtype, True) if elementwise_affine else None
        self.bias = _filled("bias", 0, shape, dtype, True) if elementwise_affine and bias else None

    @replayed
    def construct(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(Cell):
    @public("GroupNorm")
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: Type | None = None,
    ) -> None:
        super().__init__()
        if positive(num_channels, "num_channels") % positive(num_groups, "num_groups"):
            raise ShapeError(f"cannot split {num_channels} channels in {num_groups} groups")
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self.weight = _filled("weight", 1, num_channels, dtype, affine)
        self.bias = _filled("bias", 0, num_channels, dtype, affine)

    @replayed
    def construct(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


__all__ = list(defined_in(globals()))
