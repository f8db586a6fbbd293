"""Callbacks that change the learning rate, or stop a run."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from sporec._advice import warn
from sporec._parallel import context as parallel
from sporec._public import public
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.ops._arguments import non_negative
from sporec.ops._collectives import AllReduce
from sporec.train.callback._base import Callback, RunContext
from sporec.train.callback._monitors import mean_loss

__all__ = ["EarlyStopping", "LearningRateScheduler", "ReduceLROnPlateau"]

_Mode = Literal["auto", "min", "max"]
_LOWER_IS_BETTER = ("loss", "eval_loss", "mae", "mse", "perplexity")


def _learning_rate(state: Any) -> tuple[Parameter, float]:
    """The optimizer's parameter, and its value as the short decimal that the user wrote."""
    rate = getattr(state.optimizer, "learning_rate", None)
    if not isinstance(rate, Parameter) or rate.ndim:
        raise ValueError("this callback needs a Model whose optimizer has one fixed learning rate")
    return rate, float(str(rate.asnumpy()[()]))


def _mean_of_ranks(value: float) -> float:
    """Each has batches of its own, but all must stop or change their rates together."""
    is_alone = parallel.get_auto_parallel_context("parallel_mode") == "stand_alone"
    if is_alone or not (parallel.is_distributed and parallel.is_launched()):
        return value
    total, count = AllReduce()(Tensor([value, 1.0])).tolist()
    return float(total / count)


class LearningRateScheduler(Callback):
    """After each step, sets the rate to `learning_rate_function(rate, cur_step_num)`."""

    def __init__(self, learning_rate_function: Callable[[float, int], float]) -> None:
        self.learning_rate_function = learning_rate_function

    def step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        parameter, rate = _learning_rate(state)
        parameter.set_data(float(self.learning_rate_function(rate, state.cur_step_num)))


class _Watcher(Callback):
    """Follows one number from epoch to epoch, and counts the epochs since it last improved."""

    def __init__(
        self, monitor: str, min_delta: float, patience: int, verbose: bool, mode: _Mode
    ) -> None:
        self.monitor, self.min_delta, self.verbose, self.mode = (
            monitor,
            abs(min_delta),
            verbose,
            mode,
        )
        self.patience = non_negative(patience, "patience")
        minimizes = mode == "min" or (mode == "auto" and monitor in _LOWER_IS_BETTER)
        self._sign = -1 if minimizes else 1
        self._restart()

    def _restart(self) -> None:
        self.wait, self.best = 0, -self._sign * math.inf

    def begin(self, run_context: RunContext) -> None:
        if run_context.original_args().get("mode") != "eval":  # which a subclass hears of in `fit`
            self._restart()

    def is_improvement(self, value: float, reference: float) -> bool:
        return self._sign * value > self._sign * reference + self.min_delta

    def _watched(self, state: Any) -> float | None:
        values = {**state.get("eval_results", {}), "loss": mean_loss(state.net_outputs)}
        if self.monitor not in values:
            warn(f"{type(self).__name__} finds no {self.monitor!r} this epoch, only {[*values]}")
            return None
        if np.ndim(value := values[self.monitor]):
            raise ValueError(f"{type(self).__name__} needs {self.monitor!r} to be one number")
        return _mean_of_ranks(float(value))


class EarlyStopping(_Watcher):
    """Stops training when `monitor` has not improved, and passed `baseline`, for some epochs."""

    @public("EarlyStopping")
    def __init__(
        self,
        monitor: str = "eval_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: bool = False,
        mode: _Mode = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        super().__init__(monitor, min_delta, patience, verbose, mode)
        self.baseline, self.restore_best_weights = baseline, restore_best_weights

    def _restart(self) -> None:
        super()._restart()
        self.stopped_epoch = 0
        self._best_weights: dict[Parameter, Tensor] = {}

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if (value := self._watched(state)) is None:
            return
        self.wait += 1
        if self.is_improvement(value, self.best):
            self.best = value
            if self.restore_best_weights:
                self._best_weights = {p: p.value() for p in state.train_network.get_parameters()}
            if self.baseline is None or self.is_improvement(value, self.baseline):
                self.wait = 0
        if self.wait >= self.patience:
            self.stopped_epoch = state.cur_epoch_num
            run_context.request_stop()
            if self._best_weights and self.verbose:
                print("Restoring model weights from the end of the best epoch.")
            for parameter, best in self._best_weights.items():
                parameter.set_data(best)

    def on_train_end(self, run_context: RunContext) -> None:
        if self.stopped_epoch and self.verbose:
            print(f"Epoch {self.stopped_epoch:05d}: early stopping")


class ReduceLROnPlateau(_Watcher):
    """Multiplies the rate by `factor` when `monitor` has not improved for `patience` epochs."""

    @public("ReduceLROnPlateau")
    def __init__(
        self,
        monitor: str = "eval_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        mode: _Mode = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        if not 0 < factor < 1:
            raise ValueError(f"'factor' must be between 0 and 1, got {factor}")
        super().__init__(monitor, min_delta, patience, verbose, mode)
        self.factor, self.min_lr = factor, min_lr
        self.cooldown = non_negative(cooldown, "cooldown")

    def _restart(self) -> None:
        super()._restart()
        self.cooldown_counter = 0

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        parameter, rate = _learning_rate(state)
        if (value := self._watched(state)) is None:
            return
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self.is_improvement(value, self.best):
            self.best, self.wait = value, 0
        elif not self.cooldown_counter:
            self.wait += 1
            if self.wait >= self.patience:
                self.cooldown_counter, self.wait = self.cooldown, 0
                if rate > self.min_lr:
                    self._reduce(parameter, state.cur_epoch_num)

    def _reduce(self, rate: Parameter, epoch: int) -> None:
        rate.set_data(max(rate.asnumpy() * np.float32(self.factor), np.float32(self.min_lr)))
        if self.verbose:
            print(f"Epoch {epoch:05d}: ReduceLROnPlateau reducing learning rate to {rate.value()}.")
