"""Normalization layers."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from sporec._parallel import context as parallel
from sporec._sites import current_site
from sporec._tape import public
from sporec.common.dtype import float32
from sporec.common.initializer import initializer
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.communication.management import create_group, get_process_group_ranks, get_rank
from sporec.nn._replay import replayed
from sporec.nn._sharding import INPUT, Part
from sporec.nn.cell import Cell
from sporec.ops._arguments import Axes, Sizes, axes_of, positive, within
from sporec.ops._collectives import WORLD, AllReduce
from sporec.ops._normalization import (
    batch_norm_with_moments,
    by_channel,
    group_norm,
    layer_norm_with_moments,
    lrn,
    moments,
    track,
)
from sporec.ops._operands import convert, dtype_of, real
from sporec.ops._shapes import reshape
from sporec_dialects import ShapeError

__all__ = [
    "LRN",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "Moments",
    "SyncBatchNorm",
]


class _Affine(Cell):
    def _add_affine(self, inits: Sequence[Any], shape: Sizes, dtype: Any, trained: bool) -> None:
        self.gamma, self.beta = (
            Parameter(initializer(init, shape, dtype), name, requires_grad=trained)
            for name, init in zip(("gamma", "beta"), inits, strict=True)
        )


class _Tracking(_Affine):
    """A layer with a running mean and variance of each channel."""

    _ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self, size: int, eps: float, momentum: float, affine: bool, inits: Sequence[Any], dtype: Any
    ) -> None:
        super().__init__()
        within("[0, 1]", momentum=momentum)
        self.num_features, self.eps, self.momentum = positive(size, "num_features"), eps, momentum
        self.gamma_init, self.beta_init, self.moving_mean_init, self.moving_var_init = inits
        self.moving_mean, self.moving_variance = (
            Parameter(initializer(init, size, dtype), name, requires_grad=False)
            for name, init in zip(("mean", "variance"), inits[2:], strict=True)
        )
        self._add_affine(inits[:2], size, dtype, affine)

    def _check_rank(self, x: Tensor) -> None:
        if x.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ShapeError(f"needs an input of {ranks} dimensions, got {x._type}")


class _BatchNorm(_Tracking):
    """`momentum` is the weight of the old moving statistics."""

    bn_train = Part("BatchNorm", INPUT, "gamma", "beta", "moving_mean", "moving_variance")
    bn_infer = Part("BatchNorm", *bn_train.operands)

    @public("BatchNorm")
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        data_format: Literal["NCHW", "NHWC"] = "NCHW",
        dtype: Any = float32,
    ) -> None:
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        super().__init__(num_features, eps, momentum, affine, inits, dtype)
        self.momentum = 1.0 - momentum  # the attribute is the complement in MindSpore too
        self.format, self.use_batch_statistics = data_format, use_batch_statistics

    @public("BatchNorm")
    def _normalize(self, x: Tensor) -> Tensor:
        self._check_rank(x)
        chosen = self.use_batch_statistics
        return batch_norm_with_moments(
            x,
            *(self.gamma, self.beta, self.moving_mean, self.moving_variance),
            is_training=self.training if chosen is None else chosen,
            epsilon=self.eps,
            momentum=self.momentum,
            data_format=self.format,
        )[0]

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return self._normalize(x)


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class SyncBatchNorm(_BatchNorm):
    """Takes its statistics over the batches of all ranks, or of its list in `process_groups`."""

    _ranks = (2, 3, 4, 5)

    @public("SyncBatchNorm")
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        process_groups: Sequence[Sequence[int]] | None = None,
        dtype: Any = float32,
    ) -> None:
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        super().__init__(
            num_features, eps, momentum, affine, *inits, use_batch_statistics, dtype=dtype
        )
        self.group_name = WORLD
        if process_groups is not None:
            everyone = get_process_group_ranks()
            if sorted(rank for ranks in process_groups for rank in ranks) != everyone:
                raise ShapeError(f"needs 'process_groups' to hold each of {everyone} once")
            (own,) = (ranks for ranks in process_groups if get_rank() in ranks)
            self.group_name = f"sync_bn_group{list(own)}"
            create_group(self.group_name, own)

    @public("SyncBatchNorm")
    def _normalize(self, x: Tensor) -> Tensor:
        is_training = (
            self.training if self.use_batch_statistics is None else self.use_batch_statistics
        )
        total = AllReduce(group=self.group_name)
        if parallel.job or total.rank_size == 1 or not is_training:  # a partitioned batch is whole
            return super()._normalize(x)
        self._check_rank(x)
        own_mean, own_variance = moments(real(x), (0, *range(2, x.ndim)))
        mean = total(own_mean) / total.rank_size
        variance = total(own_variance + (own_mean - mean) ** 2) / total.rank_size
        count = x.size // self.num_features * total.rank_size
        track((self.moving_mean, self.moving_variance), mean, variance, count, self.momentum)
        factor = self.gamma / (variance + self.eps).sqrt()
        return convert(by_channel(real(x), 1, mean, factor, self.beta), dtype_of(x))


class BatchNorm3d(Cell):
    """Its parameters are those of the child `bn2d`, as in MindSpore's checkpoints."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        self.bn2d = BatchNorm2d(
            num_features, eps, momentum, affine, *inits, use_batch_statistics, dtype=dtype
        )

    def construct(self, x: Tensor) -> Tensor:
        if x.ndim != 5:
            raise ShapeError(f"{current_site('BatchNorm3d')} needs 5 dimensions, got {x._type}")
        batch, channels, depth, height, width = x.shape
        return reshape(self.bn2d(reshape(x, (batch, channels, depth * height, width))), x.shape)


class _InstanceNorm(_Tracking):
    """It tracks statistics in training, but always normalizes with those of the sample."""

    @public("InstanceNorm")
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = float32,
    ) -> None:
        inits = gamma_init, beta_init, "zeros", "ones"
        super().__init__(num_features, eps, momentum, affine, inits, dtype)

    @public("InstanceNorm")
    def _normalize(self, x: Tensor) -> Tensor:
        self._check_rank(x)
        y = group_norm(x, self.num_features, self.gamma, self.beta, self.eps)
        if self.training and x.size:
            mean, variance = (v.mean(0) for v in moments(real(x), tuple(range(2, x.ndim))))
            running, count = (self.moving_mean, self.moving_variance), math.prod(x.shape[2:])
            track(running, mean, variance, count, 1 - self.momentum)
        return y

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return self._normalize(x)


class InstanceNorm1d(_InstanceNorm):
    _ranks = (3,)


class InstanceNorm2d(_InstanceNorm):
    _ranks = (4,)


class InstanceNorm3d(_InstanceNorm):
    _ranks = (5,)


class LayerNorm(_Affine):
    layer_norm = Part("LayerNorm", INPUT, "gamma", "beta")

    @public("LayerNorm")
    def __init__(
        self,
        normalized_shape: Sequence[int],
        begin_norm_axis: int = -1,
        begin_params_axis: int = -1,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        epsilon: float = 1e-7,
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.epsilon = normalized_shape, epsilon
        self.begin_norm_axis, self.begin_params_axis = begin_norm_axis, begin_params_axis
        self._add_affine((gamma_init, beta_init), normalized_shape, dtype, trained=True)

    @replayed
    def construct(self, input_x: Tensor) -> Tensor:
        return layer_norm_with_moments(
            *(input_x, self.gamma, self.beta),
            begin_norm_axis=self.begin_norm_axis,
            begin_params_axis=self.begin_params_axis,
            epsilon=self.epsilon,
        )[0]


class GroupNorm(_Affine):
    @public("GroupNorm")
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        if positive(num_channels, "num_channels") % positive(num_groups, "num_groups"):
            raise ShapeError(f"cannot split {num_channels} channels in {num_groups} groups")
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self._add_affine((gamma_init, beta_init), num_channels, dtype, affine)

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return group_norm(x, self.num_groups, self.gamma, self.beta, self.eps)


class LRN(Cell):
    @public("LRN")
    def __init__(
        self,
        depth_radius: int = 5,
        bias: float = 1.0,
        alpha: float = 1.0,
        beta: float = 0.5,
        norm_region: Literal["ACROSS_CHANNELS"] = "ACROSS_CHANNELS",
    ) -> None:
        super().__init__()
        self._arguments = depth_radius, bias, alpha, beta, norm_region

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return lrn(x, *self._arguments)


class Moments(Cell):
    """The mean and the variance."""

    @public("Moments")
    def __init__(self, axis: Axes = None, keep_dims: bool | None = None) -> None:
        super().__init__()
        self.axis, self.keep_dims = axis, bool(keep_dims)

    @replayed
    @public("Moments")
    def construct(self, x: Tensor) -> tuple[Tensor, ...]:
        wide, axes = real(x), axes_of(self.axis, x.ndim)
        kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return tuple(
            reshape(convert(v, dtype_of(x)), kept if self.keep_dims else v.shape)
            for v in moments(wide, axes)
        )
