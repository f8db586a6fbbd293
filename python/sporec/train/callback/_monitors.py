"""Callbacks that report on a run."""

import math
import time
from typing import Any

import numpy as np

from sporec._public import public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import non_negative, positive
from sporec.train.callback._base import Callback, RunContext, step_in_epoch
from sporec_dialects.tensors import BF16

__all__ = ["History", "LossMonitor", "TimeMonitor"]


def mean_loss(outputs: Any) -> Any:
    """Of several outputs, the first is the loss."""
    loss = outputs[0] if isinstance(outputs, tuple | list) else outputs
    if not isinstance(loss, Tensor):
        return loss
    losses = loss.asnumpy()  # of which numpy would sum bfloat16 in bfloat16
    return losses.mean(dtype=np.float32 if losses.dtype == BF16 else None)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) or getattr(value, "shape", None) == ()


class LossMonitor(Callback):
    """Prints the loss every `per_print_times` steps, and raises if a lone loss is not finite."""

    @public("LossMonitor")
    def __init__(self, per_print_times: int = 1) -> None:
        self._per_print_times = non_negative(per_print_times, "per_print_times")

    def step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        where = f"epoch: {state.get('cur_epoch_num', 1)} step: {step_in_epoch(state)}"
        loss = state.net_outputs
        if isinstance(loss, tuple | list):
            loss = loss[0]  # with a loss scale, a step that overflows is skipped and no error
        elif isinstance(loss, Tensor):
            loss = float(mean_loss(loss))
        if isinstance(loss, float) and not math.isfinite(loss):
            raise ValueError(f"{where}, the loss is {loss}, so training stops")
        if self._per_print_times and state.cur_step_num % self._per_print_times == 0:
            print(f"{where}, loss is {loss}", flush=True)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if state.get("metrics"):
            print(f"Eval result: epoch {state.cur_epoch_num}, metrics: {state.metrics}")


class TimeMonitor(Callback):
    """Prints each epoch's time. `data_size` is its steps, where the run does not say."""

    @public("TimeMonitor")
    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        self.data_size, self.data_time = data_size, data_time
        self._starts: dict[str, float] = {}  # by mode, as `fit` evaluates within an epoch
        self._waited = self._last_step = 0.0

    def epoch_begin(self, run_context: RunContext) -> None:
        mode = run_context.original_args().get("mode", "")
        self._starts[mode] = self._last_step = time.perf_counter()
        if mode != "eval":
            self._waited = 0.0

    def on_train_step_begin(self, run_context: RunContext) -> None:
        self._waited += time.perf_counter() - self._last_step

    def on_train_step_end(self, run_context: RunContext) -> None:
        self._last_step = time.perf_counter()

    def epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        mode = state.get("mode", "")
        steps = positive(state.get("batch_num") or self.data_size, "data_size")
        total = (time.perf_counter() - self._starts[mode]) * 1000
        line = f"{mode.title()} epoch time: {total:5.3f} ms, per step time: {total / steps:5.3f} ms"
        if self.data_time and mode != "eval":
            line += f" (data time: {self._waited * 1000 / steps:5.3f} ms)"
        print(line, flush=True)


class History(Callback):
    """Records each epoch's number in `epoch`, and its last loss and its metrics in `history`."""

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: Any = None

    def begin(self, run_context: RunContext) -> None:
        self.epoch = {"epoch": []}

    def epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        self.epoch["epoch"].append(state.get("cur_epoch_num", 1))
        record = {"net_output": mean_loss(state.net_outputs), **state.get("metrics", {})}
        for name, value in record.items():
            self.history.setdefault(name, []).append(value)
