"""Normalization layers."""

from typing import Any, ClassVar

from sporec._tape import public
from sporec.common.dtype import float32
from sporec.common.initializer import initializer
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import choice, positive
from sporec.ops._operands import tensor
from sporec_dialects import ShapeError

__all__ = ["BatchNorm1d", "BatchNorm2d"]


class _BatchNorm(Cell):
    """`momentum` is the weight of the old moving statistics."""

    _ranks: ClassVar[tuple[int, ...]]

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
        data_format: str = "NCHW",
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        choice(data_format, "data_format", ("NCHW", "NHWC"))
        if not 0 <= momentum <= 1:
            raise ShapeError(f"needs 'momentum' in [0, 1], got {momentum}")
        self.num_features = positive(num_features, "num_features")
        self.eps, self.format, self.use_batch_statistics = eps, data_format, use_batch_statistics
        self.momentum = 1.0 - momentum  # the attribute is the complement in MindSpore too

        def parameter(name: str, init: Any, trained: bool) -> Parameter:
            return Parameter(initializer(init, num_features, dtype), name, requires_grad=trained)

        self.moving_mean = parameter("moving_mean", moving_mean_init, False)
        self.moving_variance = parameter("moving_variance", moving_var_init, False)
        self.gamma = parameter("gamma", gamma_init, affine)
        self.beta = parameter("beta", beta_init, affine)

    @public("BatchNorm")
    def _normalize(self, x: Tensor) -> Tensor:
        if tensor(x).ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ShapeError(f"needs an input of {ranks} dimensions, got {x._type}")
        training = self.training if self.use_batch_statistics is None else self.use_batch_statistics
        state = (self.moving_mean, self.moving_variance, self.gamma, self.beta)
        if self.format == "NCHW":
            return F.batch_norm(x, *state, training, self.momentum, self.eps)
        y = F.batch_norm(F.swapaxes(x, 1, -1), *state, training, self.momentum, self.eps)
        return F.swapaxes(y, 1, -1)

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return self._normalize(x)


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)
