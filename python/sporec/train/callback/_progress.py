"""A progress bar, which MindSpore does not have."""

import math
import sys
import time
from typing import Any

from sporec._parallel.context import get_auto_parallel_context
from sporec.train.callback._base import Callback, RunContext
from sporec.train.callback._monitors import is_number, mean_loss

__all__ = ["ProgressBar"]

_REDRAW_SECONDS = 0.2


class ProgressBar(Callback):
    """Shows each epoch's mean loss so far, and its samples a second, on rank 0's stderr.

    Where that is no terminal, it prints only a line at the end of each epoch.
    """

    _bar: Any = None

    def on_train_epoch_begin(self, run_context: RunContext) -> None:
        from tqdm import tqdm  # which is slow to import

        state = run_context.original_args()
        self._is_shown = get_auto_parallel_context("global_rank") == 0
        self._bar = tqdm(
            desc=f"epoch {state.cur_epoch_num}",
            total=state.batch_num,
            initial=state.cur_step_num % state.batch_num,
            unit="step",
            mininterval=_REDRAW_SECONDS,
            leave=False,
            disable=None if self._is_shown else True,
        )
        self._first = self._last = state.cur_step_num
        self._start = self._end = time.perf_counter()
        self._loss = self._samples = 0.0

    def on_train_step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        steps, self._last = state.cur_step_num - self._last, state.cur_step_num
        loss = mean_loss(state.net_outputs)
        self._loss += steps * (float(loss) if is_number(loss) else math.nan)
        self._samples += steps * _batch_size(state)
        self._end = time.perf_counter()
        self._bar.set_postfix_str(self._figures(), refresh=False)
        self._bar.update(steps)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        self._bar.close()
        if self._is_shown and self._last > self._first:
            metrics = state.get("metrics", {}).items()
            scores = "".join(f", {name} {x:.4f}" for name, x in metrics if isinstance(x, float))
            line = f"epoch {state.cur_epoch_num}: {self._figures()}{scores}"
            self._bar.write(line, sys.stderr)

    def __exit__(self, *error: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    def _figures(self) -> str:
        loss = self._loss / (self._last - self._first)
        return f"loss {loss:.4f}, {self._samples / (self._end - self._start):,.0f} samples/s"


def _batch_size(state: Any) -> int:
    """A sunk loop shows no batch to its callbacks."""
    shape = getattr((state.train_dataset_element or [None])[0], "shape", ())
    return int(shape[0] if shape else state.train_dataset.get_batch_size())
