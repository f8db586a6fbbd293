"""These change an optimizer's rates. Their state is in Parameters, so `jit` can step them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from sporec import _lacking
from sporec._capture import converted
from sporec._tape import public
from sporec.common.dtype import float32
from sporec.common.tensor import Tensor
from sporec.experimental.optim._optimizers import Optimizer
from sporec.nn._optimizer import scalar
from sporec.ops import functional as F
from sporec.ops._arguments import positive, within
from sporec_dialects import ShapeError

__all__ = ["ConstantLR", "CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR"]
__all__ += ["LinearLR", "MultiStepLR", "PolynomialLR", "ReduceLROnPlateau", "StepLR"]
__getattr__ = _lacking.in_module(__name__)


class _Scheduler:
    def __init__(self, optimizer: Optimizer, last_epoch: int) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a scheduler needs an optim.Optimizer, got {type(optimizer).__name__}")
        self.optimizer, self._last_lr = optimizer, list(optimizer.lrs)
        for group, rate in zip(optimizer.param_groups, self._last_lr, strict=True):
            if group["lr"] is not rate:  # a number took its place, which no step would change
                F.assign(rate, group["lr"])
                group["lr"] = rate
        self.last_epoch = scalar(f"last_epoch_{type(self).__name__}", last_epoch)

    def get_last_lr(self) -> list[Tensor]:
        return [rate.value() for rate in self._last_lr]

    def _for_each_group(self, value: Any, name: str) -> list[Any]:
        values = list(value) if isinstance(value, list | tuple) else [value] * len(self._last_lr)
        if len(values) != len(self._last_lr):
            raise ShapeError(f"needs one '{name}' for each of {len(self._last_lr)} groups")
        return values


class LRScheduler(_Scheduler):
    """A subclass defines `get_lr`, which gives each group's rate at `last_epoch`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        super().__init__(optimizer, last_epoch)
        within("[-1, inf)", last_epoch=last_epoch)
        for group, rate in zip(optimizer.param_groups, self._last_lr, strict=True):
            if last_epoch == -1:
                group.setdefault("initial_lr", rate.value())
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.step()

    def get_lr(self) -> list[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def _get_closed_form_lr(self) -> list[Any]:
        return list(converted(self.get_lr)())

    def step(self, epoch: int | None = None) -> bool:
        F.assign(self.last_epoch, self.last_epoch + 1 if epoch is None else epoch)
        rates = converted(self.get_lr if epoch is None else self._get_closed_form_lr)()
        for parameter, rate in zip(self._last_lr, rates, strict=True):
            F.assign(parameter, rate)
        return True


class _Scaling(LRScheduler):
    """A step applies only the change of `_scale`, so that several schedulers can share a rate."""

    eta_min = 0.0

    def _scale(self, epoch: Tensor) -> Tensor:
        raise NotImplementedError

    def _get_closed_form_lr(self) -> list[Any]:
        scale = self._scale(self.last_epoch)
        return [self.eta_min + (base - self.eta_min) * scale for base in self.base_lrs]

    def get_lr(self) -> list[Any]:
        before = F.where(self.last_epoch > 0, self._scale(self.last_epoch - 1), 1)
        ratio = self._scale(self.last_epoch) / before
        pairs = zip(self._last_lr, self._get_closed_form_lr(), strict=True)
        return [
            F.where(before == 0, fresh, self.eta_min + (rate - self.eta_min) * ratio)
            for rate, fresh in pairs
        ]


class StepLR(_Scaling):
    @public("StepLR")
    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = positive(step_size, "step_size"), gamma
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: Tensor) -> Tensor:
        return self.gamma ** (epoch // self.step_size)


class ExponentialLR(StepLR):
    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch)


class MultiStepLR(_Scaling):
    @public("MultiStepLR")
    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Tensor(list(milestones), float32), gamma
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: Tensor) -> Tensor:
        return self.gamma ** (epoch >= self.milestones).float().sum()


class LinearLR(_Scaling):
    @public("LinearLR")
    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        within("(0, 1]", start_factor=start_factor)
        within("[0, 1]", end_factor=end_factor)
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = positive(total_iters, "total_iters")
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: Tensor) -> Tensor:
        progress = F.minimum(epoch / self.total_iters, 1)
        return self.start_factor + (self.end_factor - self.start_factor) * progress


class ConstantLR(_Scaling):
    @public("ConstantLR")
    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        within("[0, 1]", factor=factor)
        self.factor, self.total_iters = float(factor), total_iters
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: Tensor) -> Tensor:
        return F.where(epoch < self.total_iters, self.factor, F.ones_like(epoch))


class PolynomialLR(_Scaling):
    @public("PolynomialLR")
    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        within("[0, inf)", power=power)
        self.total_iters, self.power = positive(total_iters, "total_iters"), power
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: Tensor) -> Tensor:
        return F.maximum(1 - epoch / self.total_iters, 0) ** self.power


class CosineAnnealingLR(_Scaling):
    @public("CosineAnnealingLR")
    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = positive(T_max, "T_max"), eta_min
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: Tensor) -> Tensor:
        return (1 + F.cos(epoch / self.T_max * math.pi)) / 2


class LambdaLR(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[..., Any] | Sequence[Callable[..., Any]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        pairs = zip(self.base_lrs, self._for_each_group(self.lr_lambda, "lr_lambda"), strict=True)
        return [base * converted(scale)(self.last_epoch) for base, scale in pairs]


class ReduceLROnPlateau(_Scheduler):
    """Lowers the rates once the metric has not improved for more than `patience` steps."""

    @public("ReduceLROnPlateau")
    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(optimizer, 0)
        within("(-inf, 1)", factor=factor)
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.min_lrs = self._for_each_group(min_lr, "min_lr")
        self._sign = 1 if mode == "max" else -1
        self.best = scalar("best", -self._sign * math.inf)
        self.wait, self.cooldown_counter = scalar("wait", 0), scalar("cooldown_counter", 0)

    def step(self, metrics: Tensor | float) -> bool:
        metric, margin = Tensor(metrics, float32).reshape(()), self._sign * self.threshold
        mark = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        improves = metric * self._sign > mark * self._sign
        wait = F.where(improves | (self.cooldown_counter > 0), 0, self.wait + 1)
        is_due = wait > self.patience
        for rate, floor in zip(self._last_lr, self.min_lrs, strict=True):
            lowered = F.maximum(rate * self.factor, floor)
            F.assign(rate, F.where(is_due & (rate > lowered + self.eps), lowered, rate))
        cooling = F.maximum(self.cooldown_counter - 1, 0)
        F.assign(self.cooldown_counter, F.where(is_due, self.cooldown, cooling))
        F.assign(self.wait, F.where(is_due, 0, wait))
        F.assign(self.best, F.where(improves, metric, self.best))
        F.assign_add(self.last_epoch, 1)
        return True
