"""The training and evaluation loops."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from sporec import _lazy, amp, nn
from sporec._parallel.context import get_auto_parallel_context
from sporec._public import public
from sporec.common.tensor import Tensor
from sporec.nn.metrics import Loss, Metric, get_metrics
from sporec.ops._arguments import refuse
from sporec.train._data import DatasetHelper
from sporec.train._plans import check_sink_mode, plan_of, size_of, steps_done, validated_epochs
from sporec.train._sinking import Sink, sinks_graphs
from sporec.train.callback import Callback, RunContext, TimeMonitor, _InternalCallbackParam
from sporec.train.callback._lists import (
    Callbacks,
    callback_list,
    check_hooks_tell_runs_apart,
    entering,
    is_built_in,
    notify,
)

__all__ = ["Model"]


class Model:
    """Trains, evaluates and runs a network.

    The keywords `loss_scale_manager` and `keep_batchnorm_fp32` go to `amp.build_train_network`.
    """

    @public("Model")
    def __init__(
        self,
        network: nn.Cell,
        loss_fn: nn.Cell | None = None,
        optimizer: nn.Cell | None = None,
        metrics: Mapping[str, Metric] | set[str] | None = None,
        eval_network: nn.Cell | None = None,
        eval_indexes: Any = None,
        amp_level: Literal["O0", "O1", "O2", "O3", "auto"] = "O0",
        boost_level: Literal["O0", "O1", "O2"] = "O0",
        **kwargs: Any,
    ) -> None:
        if not isinstance(network, nn.Cell):
            raise TypeError(f"'network' must be a Cell, got a {type(network).__name__}")
        boosts = kwargs.pop("boost_config_dict", None)
        refuse("Model", boost_level=boost_level != "O0", boost_config_dict=bool(boosts))
        for name in kwargs.keys() - {"loss_scale_manager", "keep_batchnorm_fp32"}:
            raise ValueError(f"there is no option {name!r}")
        self._network, self._loss_fn, self._optimizer = network, loss_fn, optimizer
        self._loss_scale_manager = kwargs.get("loss_scale_manager")
        if optimizer is not None:
            network = amp.build_train_network(network, optimizer, loss_fn, amp_level, **kwargs)
        elif amp_level != "O0" or self._loss_scale_manager is not None:
            raise ValueError("'amp_level' and 'loss_scale_manager' need an optimizer")
        elif loss_fn is not None:
            network = nn.WithLossCell(network, loss_fn)
        self._train_network = network
        self._is_training = False
        self._sink = Sink(network)

        self._metric_fns = get_metrics(metrics) or {}
        if self._metric_fns and eval_network is None:
            if loss_fn is None:
                raise ValueError("'metrics' need a 'loss_fn' or an 'eval_network'")
            eval_network = nn.WithEvalCell(self._network, loss_fn, amp_level not in ("O0", "O1"))
            eval_indexes = [0, 1, 2]
        if eval_indexes is not None and not (
            isinstance(eval_indexes, list) and len(eval_indexes) == 3
        ):
            raise ValueError(f"'eval_indexes' must be a list of three, got {eval_indexes!r}")
        self._eval_network: Any = eval_network
        self._eval_indexes = eval_indexes

    @property
    def train_network(self) -> nn.Cell:
        return self._train_network

    @property
    def eval_network(self) -> nn.Cell | None:
        return self._eval_network

    @property
    def predict_network(self) -> nn.Cell:
        return self._network

    def train(
        self,
        epoch: int,
        train_dataset: Any,
        callbacks: Callbacks = None,
        dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Runs the epochs after `initial_epoch`, up to `epoch`."""
        plan = plan_of(epoch, train_dataset, dataset_sink_mode, sink_size, initial_epoch)
        self._train(*plan, train_dataset, callback_list(callbacks))

    def fit(
        self,
        epoch: int,
        train_dataset: Any,
        valid_dataset: Any = None,
        valid_frequency: int | list[int] = 1,
        callbacks: Callbacks = None,
        dataset_sink_mode: bool = False,
        valid_dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Trains, and evaluates after every `valid_frequency` epochs, or after those listed."""
        plan = plan_of(epoch, train_dataset, dataset_sink_mode, sink_size, initial_epoch)
        validated = validated_epochs(epoch, valid_frequency, valid_dataset_sink_mode)
        if valid_dataset is None:
            validated = ()
        else:
            self._need_metrics()
            size_of(valid_dataset)  # now, and not after an epoch of training
        check_hooks_tell_runs_apart(listed := callback_list(callbacks))
        self._train(*plan, train_dataset, listed, valid_dataset, validated)

    def eval(
        self, valid_dataset: Any, callbacks: Callbacks = None, dataset_sink_mode: bool = False
    ) -> dict[str, Any]:
        """The value of each metric."""
        check_sink_mode(dataset_sink_mode)
        self._need_metrics()
        state = _InternalCallbackParam(
            network=self._network, list_callback=callback_list(callbacks)
        )
        with entering(state.list_callback) as entered:
            self._evaluate(valid_dataset, entered, state)
        return state.metrics

    def predict(self, *predict_data: Any, backend: str | None = None, config: Any = None) -> Any:
        refuse("Model.predict", backend=backend is not None, config=config is not None)
        for item in predict_data:
            if not isinstance(item, Tensor | int | float | str | None):
                raise TypeError(f"predict takes Tensors and numbers, got a {type(item).__name__}")
        self._set_training(self._network, False)
        return self._network(*predict_data)

    def infer_predict_layout(self, *predict_data: Any) -> dict[str, Any]:
        """Compiles the network for such inputs, and gives its `parameter_layout_dict`."""
        self._set_training(self._network, False)
        self._network.compile(*predict_data)
        return self._network.parameter_layout_dict

    def infer_train_layout(
        self, train_dataset: Any, dataset_sink_mode: bool = True, sink_size: int = -1
    ) -> dict[str, Any]:
        self.build(train_dataset, sink_size=sink_size, sink_mode=dataset_sink_mode)
        return self._train_network.parameter_layout_dict

    def build(
        self,
        train_dataset: Any = None,
        valid_dataset: Any = None,
        sink_size: int = -1,
        epoch: int = 1,
        sink_mode: bool = True,
    ) -> None:
        """Compiles graph mode's steps for the datasets' first batches, without running them."""
        if train_dataset is None and valid_dataset is None:
            raise ValueError("build needs a 'train_dataset' or a 'valid_dataset'")
        if valid_dataset is not None:
            self._need_metrics()
        steps = (
            (train_dataset, self._train_network, True),
            (valid_dataset, self._eval_network, False),
        )
        for dataset, network, is_training in steps:
            if dataset is not None:
                plan_of(epoch, dataset, sink_mode, sink_size, 0)
                self._set_training(network, is_training)
                network.compile(*next(iter(dataset.create_tuple_iterator(num_epochs=1))))

    def _need_metrics(self) -> None:
        if not self._metric_fns:
            raise ValueError("evaluation needs a Model that was given 'metrics'")

    def _set_training(self, network: nn.Cell, mode: bool) -> None:
        network.set_train(mode)
        self._is_training = mode

    def _step(self, network: nn.Cell, batch: Sequence[Any], is_training: bool) -> Any:
        if self._is_training != is_training:  # and otherwise a callback's choice of modes stays
            self._set_training(network, is_training)
        outputs = network(*batch)
        _lazy.flush()  # so that in PyNative mode too, each step is one graph and always the same
        return outputs

    def _train(
        self,
        epochs: range,
        batch_num: int,
        sinks: bool,
        dataset: Any,
        callbacks: list[Callback],
        valid_dataset: Any = None,
        validated: Sequence[int] = (),
    ) -> None:
        state = _InternalCallbackParam(
            mode="train",
            network=self._network,
            train_network=self._train_network,
            loss_fn=self._loss_fn,
            optimizer=self._optimizer,
            loss_scale_mananger=self._loss_scale_manager,  # MindSpore's spelling
            train_dataset=dataset,
            train_dataset_element=None,
            dataset_sink_mode=sinks,
            list_callback=callbacks,
            epoch_num=len(epochs),
            batch_num=batch_num,
            cur_step_num=0 if sinks else steps_done(dataset),
            parallel_mode=get_auto_parallel_context("parallel_mode"),
            device_number=get_auto_parallel_context("device_num"),
        )
        context = RunContext(state)
        with entering(callbacks) as callbacks:
            batches = DatasetHelper(dataset, sinks, batch_num, len(epochs))
            self._set_training(self._train_network, True)
            notify(callbacks, "on_train_begin", context)
            for epoch in epochs:
                state.cur_epoch_num = epoch
                notify(callbacks, "on_train_epoch_begin", context)
                run = self._sunk_epoch if sinks and sinks_graphs() else self._train_epoch
                run(map(self._checked, batches), callbacks, context)
                if epoch in validated:
                    self._validate(valid_dataset, callbacks, state)
                if not sinks:
                    dataset.reset()
                notify(callbacks, "on_train_epoch_end", context)
                state.pop("metrics", None)
                state.pop("eval_results", None)
                if context.get_stop_requested():
                    break
            notify(callbacks, "on_train_end", context)

    def _checked(self, batch: Sequence[Any]) -> Sequence[Any]:
        if self._loss_fn is not None and len(batch) != 2:
            raise ValueError(f"'loss_fn' needs two columns, data and label, got {len(batch)}")
        return batch

    def _sunk_epoch(self, batches: Any, callbacks: list[Callback], context: RunContext) -> None:
        """The device takes all its steps, which callbacks see as one."""
        state = context.original_args()
        state.cur_step_num += state.batch_num
        notify(callbacks, "on_train_step_begin", context)
        if not self._is_training:
            self._set_training(self._train_network, True)
        state.net_outputs = self._sink.run(batches)
        notify(callbacks, "on_train_step_end", context)

    def _train_epoch(self, batches: Any, callbacks: list[Callback], context: RunContext) -> None:
        state, scaler = context.original_args(), self._loss_scale_manager
        for batch in batches:
            state.cur_step_num += 1
            state.train_dataset_element = batch
            notify(callbacks, "on_train_step_begin", context)
            state.net_outputs = self._step(self._train_network, batch, True)
            if scaler is not None and scaler.get_drop_overflow_update():
                scaler.update_loss_scale(bool(state.net_outputs[1]))
            notify(callbacks, "on_train_step_end", context)
            if context.get_stop_requested():
                break

    def _validate(self, dataset: Any, callbacks: list[Callback], state: Any) -> None:
        shared = "mode", "cur_step_num", "batch_num", "net_outputs", "dataset_sink_mode"
        training = {key: state[key] for key in shared}
        told = [c for c in callbacks if isinstance(c, TimeMonitor) or not is_built_in(c)]
        try:
            self._evaluate(dataset, told, state, with_results=True)
        finally:
            state.update(training)

    def _evaluate(
        self, dataset: Any, callbacks: list[Callback], state: Any, with_results: bool = False
    ) -> None:
        state.update(
            mode="eval",
            eval_network=self._eval_network,
            valid_dataset=dataset,
            dataset_sink_mode=False,
            batch_num=dataset.get_dataset_size(),
            cur_step_num=0,
        )
        context = RunContext(state)
        for metric in self._metric_fns.values():
            metric.clear()
        notify(callbacks, "on_eval_begin", context)
        self._set_training(self._eval_network, False)
        notify(callbacks, "on_eval_epoch_begin", context)
        for batch in dataset.create_tuple_iterator(num_epochs=1):
            state.cur_step_num += 1
            state.eval_dataset_element = batch
            notify(callbacks, "on_eval_step_begin", context)
            outputs = state.net_outputs = self._step(self._eval_network, batch, False)
            notify(callbacks, "on_eval_step_end", context)
            self._update_metrics(outputs if isinstance(outputs, tuple | list) else (outputs,))
            if context.get_stop_requested():
                break
        notify(callbacks, "on_eval_epoch_end", context)
        dataset.reset()
        state.metrics = {name: _plain(metric.eval()) for name, metric in self._metric_fns.items()}
        if with_results:
            state.eval_results = copy.deepcopy(state.metrics)
            if self._eval_indexes:  # the last batch's, as in MindSpore
                state.eval_results["eval_loss"] = Loss()(state.net_outputs[self._eval_indexes[0]])
        notify(callbacks, "on_eval_end", context)

    def _update_metrics(self, outputs: Sequence[Any]) -> None:
        if self._eval_indexes and len(outputs) < 3:
            raise ValueError(f"'eval_indexes' needs at least three outputs, got {len(outputs)}")
        for metric in self._metric_fns.values():
            if self._eval_indexes:
                loss, *compared = (outputs[at] for at in self._eval_indexes)
                metric.update(*([loss] if isinstance(metric, Loss) else compared))
            else:
                metric.update(*outputs)


class _Score(np.float64):
    """Prints in a dict as `0.5`, as MindSpore's logs have it, and not as `np.float64(0.5)`."""

    def __repr__(self) -> str:
        return str(self)


def _plain(value: Any) -> Any:
    return _Score(value) if isinstance(value, np.float64) else value
