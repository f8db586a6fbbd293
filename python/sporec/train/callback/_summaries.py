"""The callback that writes a run's summaries."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from sporec._public import public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import positive, refuse
from sporec.ops._summaries import is_images
from sporec.train.callback._base import Callback, RunContext
from sporec.train.callback._monitors import is_number, mean_loss
from sporec.train.summary._record import SummaryRecord, exports_tensors

__all__ = ["SummaryCollector"]

_SWITCHES = "metric graph train_lineage eval_lineage input_data dataset_graph".split()
_DEFAULTS: dict[str, Any] = {f"collect_{name}": True for name in _SWITCHES}
_DEFAULTS |= {"histogram_regular": None, "collect_landscape": None}
_HISTOGRAMS, _IMAGES, _TENSOR_RECORDS = 5, 16, 20


class SummaryCollector(Callback):
    """Records the first step and every `collect_freq`-th, and the metrics of each evaluation."""

    @public("SummaryCollector")
    def __init__(
        self,
        summary_dir: Any,
        collect_freq: int = 10,
        num_process: int = 32,
        collect_specified_data: Mapping[str, Any] | None = None,
        keep_default_action: bool = True,
        custom_lineage_data: Mapping[str, Any] | None = None,
        collect_tensor_freq: int | None = None,
        max_file_size: int | None = None,
        export_options: Mapping[str, str | None] | None = None,
    ) -> None:
        given = dict(collect_specified_data or {})
        for name, value in given.items():
            if name not in _DEFAULTS:
                raise ValueError(f"'collect_specified_data' has no {name!r}, only {[*_DEFAULTS]}")
            if _DEFAULTS[name] and not isinstance(value, bool):
                raise TypeError(f"{name!r} must be a bool, got {value!r}")
        refuse("SummaryCollector", collect_landscape=bool(given.get("collect_landscape")))
        self._wanted = _DEFAULTS | given if keep_default_action else given
        try:
            re.compile(given.get("histogram_regular") or "")
        except re.error as error:
            raise ValueError(f"'histogram_regular' is no regular expression: {error}") from None
        self._every = positive(collect_freq, "collect_freq")
        self._tensors_every = collect_tensor_freq
        if collect_tensor_freq is not None:
            positive(collect_tensor_freq, "collect_tensor_freq")
        if max_file_size is not None:
            positive(max_file_size, "max_file_size")
        exports_tensors(export_options)
        self._options: Any = {"max_file_size": max_file_size, "export_options": export_options}
        if summary_dir == "":
            raise ValueError("'summary_dir' must not be empty")
        self._folder = Path(summary_dir).absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._notes = dict(custom_lineage_data or {})
        self._step = self._depth = 0  # a callback may evaluate with this one, within training

    def __enter__(self) -> Self:
        if not self._depth:
            self._record = SummaryRecord(self._folder, **self._options)
        self._depth += 1
        return self

    def __exit__(self, *error: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self._record.close()

    def on_train_begin(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        self._optimizer = _optimizer_of(state)
        self._start: int | None = None

    def on_train_epoch_begin(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if self._start is None:
            is_sunk = state.dataset_sink_mode
            steps = state.batch_num if is_sunk else state.train_dataset.get_dataset_size()
            # A resumed run counts on from where it was, though `cur_step_num` starts again.
            self._start = (state.cur_epoch_num - 1) * steps
            unit = steps if is_sunk else 1
            spread = math.ceil(state.epoch_num * steps / (unit * self._every * _TENSOR_RECORDS))
            self._periods = unit * self._every, unit * (self._tensors_every or self._every * spread)
            self._is_first = True

    def on_train_step_begin(self, run_context: RunContext) -> None:
        """The rate is read now, since the step moves its schedule on."""
        self._step = (self._start or 0) + run_context.original_args().cur_step_num
        self._is_due, self._are_tensors_due = (
            self._is_first or self._step % period == 0 for period in self._periods
        )
        if self._is_due and self._wanted.get("collect_metric") and self._optimizer is not None:
            for number, rate in enumerate(_rates(self._optimizer)):
                self._add("scalar", f"learning_rate{f'_{number}' if number else ''}", rate)

    def on_train_step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if self._is_first:
            self._is_first = False
            self._describe(state)
        if self._is_due:
            self._collect(state)
        if self._is_due or self._are_tensors_due:
            self._record.record(self._step, plugin_filter=self._is_kind_due)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        self._score(run_context.original_args().get("metrics", {}))

    def on_eval_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if "train_network" not in state:  # else it is `fit`, whose epoch is about to end
            self._score(state.metrics)

    def _is_kind_due(self, kind: str) -> bool:
        return self._are_tensors_due if kind == "tensor" else self._is_due

    def _add(self, kind: str, name: str, value: Any) -> None:
        self._record.add_value(kind, f"{name}/auto", Tensor(value))

    def _collect(self, state: Any) -> None:
        if self._wanted.get("collect_metric") and is_number(loss := mean_loss(state.net_outputs)):
            self._add("scalar", "loss", loss)
        first = (state.train_dataset_element or [None])[0]
        if self._wanted.get("collect_input_data") and is_images(getattr(first, "shape", ())):
            self._add("image", "input_data", first.asnumpy()[:_IMAGES])
        if "histogram_regular" in self._wanted:
            pattern, optimizer = self._wanted["histogram_regular"], self._optimizer
            weights = (
                state.network.trainable_params() if optimizer is None else optimizer.parameters
            )
            chosen = [x for x in weights if re.match(pattern or "", x.name)]
            for weight in chosen[: _HISTOGRAMS if pattern is None else None]:
                self._record.add_value("histogram", f"{weight.name}/auto", weight)

    def _describe(self, state: Any) -> None:
        settings = {
            "optimizer": type(self._optimizer).__name__,
            "epochs": state.epoch_num,
            "steps in an epoch": state.batch_num,
            "parallel mode": state.parallel_mode,
            "devices": state.device_number,
        }
        notes = settings | self._notes if self._wanted.get("collect_train_lineage") else self._notes
        texts = {
            "network": self._wanted.get("collect_graph") and repr(state.train_network),
            "dataset": self._wanted.get("collect_dataset_graph")
            and "\n".join(_stages(state.train_dataset)),
            "lineage": "\n".join(f"{name}: {value}" for name, value in notes.items()),
        }
        self._record._values |= {("text", name): text for name, text in texts.items() if text}

    def _score(self, metrics: Mapping[str, Any]) -> None:
        if self._wanted.get("collect_eval_lineage") and metrics:
            for name, value in metrics.items():
                if is_number(value):
                    self._record.add_value("scalar", f"eval/{name}", Tensor(float(value)))
            self._record.set_mode("eval")
            self._record.record(self._step)
            self._record.set_mode("train")


def _optimizer_of(state: Any) -> Any:
    cells = (cell for _, cell in state.train_network.cells_and_names())
    found = (cell for cell in cells if hasattr(cell, "get_lr") or hasattr(cell, "param_groups"))
    return next(found, None) if state.optimizer is None else state.optimizer


def _rates(optimizer: Any) -> list[Any]:
    """One for each group that has its own."""
    if hasattr(optimizer, "param_groups"):
        return [group["lr"] for group in optimizer.param_groups]
    rates = optimizer.get_lr() if hasattr(optimizer, "get_lr") else ()
    return list({id(x): x for x in rates}.values()) if isinstance(rates, tuple) else [rates]


def _stages(dataset: Any) -> Iterator[str]:
    if (parent := getattr(dataset, "_parent", None)) is not None:
        yield from _stages(parent)
    yield getattr(dataset, "_name", type(dataset).__name__) + getattr(dataset, "_detail", "")
