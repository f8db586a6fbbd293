"""Learning rates that change with the step: as cells, and as lists with a rate for each step."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import positive, within
from sporec.ops._operands import convert
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import F32

__all__ = [
    "CosineDecayLR",
    "ExponentialDecayLR",
    "InverseDecayLR",
    "LearningRateSchedule",
    "NaturalExpDecayLR",
    "PolynomialDecayLR",
    "WarmUpLR",
    "cosine_decay_lr",
    "exponential_decay_lr",
    "inverse_decay_lr",
    "natural_exp_decay_lr",
    "piecewise_constant_lr",
    "polynomial_decay_lr",
    "warmup_lr",
]


class LearningRateSchedule(Cell):
    """`construct(global_step)` gives the rate."""


class _Formula(LearningRateSchedule):
    def _rate(self, step: Any, library: Any) -> Any:
        """Of a Tensor with `ops` as the library, or of an array with numpy."""
        raise NotImplementedError

    def construct(self, global_step: Tensor | int) -> Any:
        return self._rate(convert(global_step, F32), F)

    def _by_epoch(self, total_step: int, step_per_epoch: int) -> list[float]:
        steps = np.arange(positive(total_step, "total_step"), dtype=np.float64)
        return list(map(float, self._rate(steps // positive(step_per_epoch, "step_per_epoch"), np)))


def _floats(interval: str, **values: float) -> None:
    """An int is refused, since it is most likely a count that has slipped to the wrong place."""
    for name, value in values.items():
        if not isinstance(value, float | np.floating):
            raise DTypeError(f"needs a float for '{name}', got {type(value).__name__}")
    within(interval, **values)


class _Decay(_Formula):
    @public("LearningRateSchedule")
    def __init__(
        self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False
    ) -> None:
        super().__init__()
        _floats("(0, inf)", learning_rate=learning_rate, decay_rate=decay_rate)
        self.learning_rate, self.decay_rate, self.is_stair = learning_rate, decay_rate, is_stair
        self.decay_steps = positive(decay_steps, "decay_steps")

    def _periods(self, step: Any) -> Any:
        return step // self.decay_steps if self.is_stair else step / self.decay_steps


class ExponentialDecayLR(_Decay):
    def _rate(self, step: Any, library: Any) -> Any:
        return self.learning_rate * self.decay_rate ** self._periods(step)


class NaturalExpDecayLR(_Decay):
    def _rate(self, step: Any, library: Any) -> Any:
        exponent = -self.decay_rate * self.decay_steps * self._periods(step)
        return self.learning_rate * library.exp(exponent)


class InverseDecayLR(_Decay):
    def _rate(self, step: Any, library: Any) -> Any:
        return self.learning_rate / (1 + self.decay_rate * self._periods(step))


class CosineDecayLR(_Formula):
    @public("CosineDecayLR")
    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        _floats("[0, inf)", min_lr=min_lr)
        _floats(f"({min_lr}, inf)", max_lr=max_lr)
        self.min_lr, self.max_lr = min_lr, max_lr
        self.decay_steps = positive(decay_steps, "decay_steps")

    def _rate(self, step: Any, library: Any) -> Any:
        angle = math.pi * library.minimum(step / self.decay_steps, 1)
        return self.min_lr + (self.max_lr - self.min_lr) / 2 * (1 + library.cos(angle))


class PolynomialDecayLR(_Formula):
    """With `update_decay_steps`, the end moves on by `decay_steps` whenever it is passed."""

    @public("PolynomialDecayLR")
    def __init__(
        self,
        learning_rate: float,
        end_learning_rate: float,
        decay_steps: int,
        power: float,
        update_decay_steps: bool = False,
    ) -> None:
        super().__init__()
        _floats("(0, inf)", learning_rate=learning_rate, power=power)
        _floats("[0, inf)", end_learning_rate=end_learning_rate)
        self.start_learning_rate, self.end_learning_rate = learning_rate, end_learning_rate
        self.decay_steps, self.power = positive(decay_steps, "decay_steps"), power
        self.update_decay_steps = update_decay_steps

    def _rate(self, step: Any, library: Any) -> Any:
        progress = step / self.decay_steps
        if self.update_decay_steps:
            progress = progress / library.maximum(library.ceil(progress), 1)
        left = library.maximum(1 - progress, 0) ** self.power
        return (self.start_learning_rate - self.end_learning_rate) * left + self.end_learning_rate


class WarmUpLR(_Formula):
    @public("WarmUpLR")
    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        _floats("[0, inf)", learning_rate=learning_rate)
        self.learning_rate = learning_rate
        self.warmup_steps = positive(warmup_steps, "warmup_steps")

    def _rate(self, step: Any, library: Any) -> Any:
        return self.learning_rate * library.minimum(step / self.warmup_steps, 1)


def _listed(name: str, schedule: type[_Decay]) -> Any:
    @public(name)
    def rates(
        learning_rate: float,
        decay_rate: float,
        total_step: int,
        step_per_epoch: int,
        decay_epoch: int,
        is_stair: bool = False,
    ) -> list[float]:
        decay = schedule(learning_rate, decay_rate, decay_epoch, is_stair)
        return decay._by_epoch(total_step, step_per_epoch)

    return rates


exponential_decay_lr = _listed("exponential_decay_lr", ExponentialDecayLR)
natural_exp_decay_lr = _listed("natural_exp_decay_lr", NaturalExpDecayLR)
inverse_decay_lr = _listed("inverse_decay_lr", InverseDecayLR)


@public("cosine_decay_lr")
def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    return CosineDecayLR(min_lr, max_lr, decay_epoch)._by_epoch(total_step, step_per_epoch)


@public("polynomial_decay_lr")
def polynomial_decay_lr(
    learning_rate: float,
    end_learning_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    power: float,
    update_decay_epoch: bool = False,
) -> list[float]:
    decay = PolynomialDecayLR(
        learning_rate, end_learning_rate, decay_epoch, power, update_decay_epoch
    )
    return decay._by_epoch(total_step, step_per_epoch)


@public("warmup_lr")
def warmup_lr(
    learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int
) -> list[float]:
    return WarmUpLR(learning_rate, warmup_epoch)._by_epoch(total_step, step_per_epoch)


@public("piecewise_constant_lr")
def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """Each rate lasts until its milestone."""
    if len(milestone) != len(learning_rates):
        raise ShapeError(f"needs a rate for each of the milestones {milestone}")
    rates: list[float] = []
    for end, rate in zip(milestone, learning_rates, strict=True):
        _floats("(-inf, inf)", learning_rates=rate)
        if positive(end, "milestone") < len(rates):
            raise ShapeError(f"needs milestones that do not decrease, got {milestone}")
        rates += [rate] * (end - len(rates))
    return rates
