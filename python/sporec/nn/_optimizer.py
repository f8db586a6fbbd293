"""The base of the optimizers: cells that take gradients and update their parameters."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from sporec._advice import warn_once
from sporec._capture import converted
from sporec._hosting import guard_mark, on_host
from sporec._parallel import context as parallel
from sporec._servers import context as servers
from sporec._servers.served import send_pushes
from sporec._state import state
from sporec._tape import public
from sporec.common.dtype import float32, int32
from sporec.common.parameter import Parameter, ParameterTuple
from sporec.common.row_tensor import Gradient, RowTensor
from sporec.common.tensor import Tensor
from sporec.nn import _parameter_groups as groups
from sporec.nn._containers import CellList
from sporec.nn._parameter_groups import RateTable
from sporec.nn.cell import Cell
from sporec.ops import operations as P
from sporec.ops._arguments import choice, within
from sporec.ops._effects import assign_add
from sporec.ops._operands import convert, dtype_of, tensor, widened
from sporec.ops._rows import listed_in
from sporec.ops.composite import HyperMap, Map
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import F32

__all__ = ["Optimizer", "opt_init_args_register"]

_T = TypeVar("_T")
Gradients = Sequence[Any]
"""Tensors, or RowTensors for the code that `takes_rows`."""


def opt_init_args_register(fn: _T) -> _T:
    """MindSpore notes the arguments for its `boost` module, which sporec lacks."""
    return fn


def scalar(name: str, value: Any) -> Parameter:
    return Parameter(Tensor(value, float32), name=name)


def each_once(function: Callable[[Any], _T], items: Iterable[Any]) -> tuple[_T, ...]:
    """Maps over the parameters' settings, with one call for all that share one."""
    items = list(items)
    results = {key: function(item) for key, item in {id(item): item for item in items}.items()}
    return tuple([results[id(item)] for item in items])


class Optimizer(Cell):
    """A subclass defines `construct(gradients)`, and counts its steps in `global_step`.

    Learning rates are Parameters, so changing one compiles nothing.
    """

    # What the `construct` of a subclass expects.
    map_, map_reverse = Map(), Map(reverse=True)
    hyper_map, hyper_map_reverse = HyperMap(), HyperMap(reverse=True)
    use_parallel, unique, _target = False, True, ""
    _takes_batch = False

    @public("Optimizer")
    def __init__(
        self, learning_rate: Any, parameters: Any, weight_decay: Any = 0.0, loss_scale: float = 1.0
    ) -> None:
        super().__init__(auto_prefix=False)
        within("(0, inf)", loss_scale=loss_scale)
        self.loss_scale, self.need_scale = float(loss_scale), loss_scale != 1
        self.reciprocal_scale = Tensor(1 / self.loss_scale, float32)
        self.global_step = Parameter(Tensor([0], int32), name="global_step")
        self.assignadd, self.global_step_increase_tensor = P.AssignAdd(), Tensor([1], int32)
        rate = groups.as_rate(learning_rate, "learning_rate")
        decay = groups.as_decay(weight_decay, self.loss_scale)
        given = groups.listed(parameters)
        self.is_group = all(isinstance(item, dict) for item in given)
        self.is_group_lr = self.is_group and any("lr" in group for group in given)
        self.is_group_params_ordered = self.is_group and any("order_params" in g for g in given)
        defaults = {"lr": rate, "weight_decay": decay, "grad_centralization": False}
        if self.is_group:
            settings = groups.read_groups(given, defaults, self.loss_scale)
        else:
            settings = dict.fromkeys(groups.distinct(given), defaults)
        rates, decays, centralizes = zip(
            *([group[key] for key in defaults] for group in settings.values()), strict=True
        )
        self._set_rates(rate, rates)
        self.parameters = self._parameters = ParameterTuple(settings)
        self.param_length, self.optim_filter = len(settings), (True,) * len(settings)
        self._set_decays(decays)
        self.grad_centralization_flags = centralizes

    def _set_rates(self, default: Any, rates: Sequence[Any]) -> None:
        self.dynamic_lr = any(isinstance(rate, Cell) for rate in (default, *rates))
        self.learning_rate: Any = default
        if self.is_group_lr and self.dynamic_lr:
            cells = each_once(lambda r: r if isinstance(r, Cell) else RateTable(r), rates)
            self.learning_rate = CellList(cells, auto_prefix=False)
        elif self.is_group_lr:
            self.learning_rate = ParameterTuple(rates)

    def _set_decays(self, decays: Sequence[Any]) -> None:
        self.weight_decay: Any = decays if self.is_group else decays[0]
        self.dynamic_weight_decay = any(isinstance(decay, Cell) for decay in decays)
        flags = each_once(lambda decay: isinstance(decay, Cell) or decay.item() > 0, decays)
        self.exec_weight_decay = any(flags)
        # Without groups, MindSpore tells the scales and shifts of norms by their names.
        by_name = tuple("beta" not in p.name and "gamma" not in p.name for p in self.parameters)
        self.decay_flags = flags if self.is_group else by_name

    @property
    def ps_parameters(self) -> tuple[bool, ...]:
        return tuple([p.is_param_ps for p in self.parameters])

    @property
    def cache_enable(self) -> tuple[bool, ...]:
        return tuple([p.cache_enable for p in self.parameters])

    @property
    def target(self) -> str:
        """Where an Ascend applies sparse gradients. Unless it is set, where each table is."""
        return self._target or "CPU"

    @target.setter
    def target(self, value: str) -> None:
        if not isinstance(value, str):
            raise TypeError(f"an optimizer's target must be a str, got {value!r}")
        choice(value, "target", ("CPU", "GPU", "Ascend"))
        self._target = value

    def _current(self, setting: Any) -> Any:
        if not isinstance(setting, Cell):
            return setting
        return convert(setting(self.global_step), F32).reshape(())

    def _for_each(self, settings: Any) -> tuple[Any, ...]:
        return settings if isinstance(settings, tuple) else (settings,) * self.param_length

    def _decays(self) -> list[Any]:
        """Each parameter's weight decay at this step, or 0."""
        decays = self._for_each(converted(self.get_weight_decay)())
        pairs = zip(decays, self.decay_flags, strict=True)
        return [decay if flag and self.exec_weight_decay else 0 for decay, flag in pairs]

    def get_lr(self) -> Any:
        """The rate of this step. If the groups have rates, a tuple with each parameter's."""
        if self.is_group_lr:
            return each_once(self._current, self.learning_rate)
        return self._current(self.learning_rate)

    def get_weight_decay(self) -> Any:
        """The decay of this step, times the loss scale. With groups, each parameter's."""
        if self.is_group:
            return each_once(self._current, self.weight_decay)
        return self._current(self.weight_decay)

    @public("get_lr_parameter", assigns=True)
    def get_lr_parameter(self, param: Any) -> Any:
        """The Parameter or schedule that holds the rate of a parameter, or of each in a list."""
        if isinstance(param, list):
            return [self.get_lr_parameter(one) for one in param]
        if not isinstance(param, Parameter):
            raise DTypeError(f"needs a Parameter or a list of them, got {type(param).__name__}")
        positions = {parameter: at for at, parameter in enumerate(self.parameters)}
        if param not in positions:
            raise ShapeError(f"does not know the parameter {param.name!r}")
        rate = self.learning_rate[positions[param]] if self.is_group_lr else self.learning_rate
        return rate.learning_rate if isinstance(rate, RateTable) else rate

    def decay_weight(self, gradients: Gradients) -> Gradients:
        if not self.exec_weight_decay:
            return gradients
        rows = zip(gradients, self.parameters, self._decays(), self.decay_flags, strict=True)
        return tuple([self._decayed(g, p, decay) if flag else g for g, p, decay, flag in rows])

    def _decayed(self, gradient: Gradient, p: Parameter, decay: Any) -> Gradient:
        """A row decays once for each time that it is listed."""
        if not isinstance(gradient, RowTensor):
            return gradient + _like(gradient, p) * _like(gradient, decay)
        if p._served and servers.post:  # the servers will divide it by the number of workers
            decay = decay * len(servers.post.workers)
        values = gradient.values
        return gradient._with(values + _like(values, listed_in(p, gradient)) * _like(values, decay))

    def gradients_centralization(self, gradients: Gradients) -> Gradients:
        pairs = zip(gradients, self.grad_centralization_flags, strict=True)
        return tuple([_centralized(g) if flag else g for g, flag in pairs])

    def scale_grad(self, gradients: Gradients) -> Gradients:
        if not self.need_scale:
            return gradients
        return tuple([times(g, self.reciprocal_scale) for g in gradients])

    def flatten_gradients(self, gradients: Gradients) -> Gradients:
        """Parameters are never flattened into one buffer, so neither are their gradients."""
        return gradients


def times(gradient: Any, factor: Tensor) -> Any:
    """Rounds only the product, since float16 cannot hold the reciprocal of a large loss scale."""
    return (gradient * factor).astype(gradient.dtype)


def _like(gradient: Gradient, x: Any) -> Tensor:
    return convert(x, dtype_of(gradient.values if isinstance(gradient, RowTensor) else gradient))


def _centralized(gradient: Gradient) -> Any:
    """MindSpore leaves alone a gradient whose second size is no multiple of 16."""
    if isinstance(gradient, RowTensor):
        return gradient._with(_centralized(gradient.values))
    if gradient.ndim < 2 or gradient.shape[1] % 16:
        return gradient
    return gradient - gradient.mean(tuple(range(1, gradient.ndim)), True)


def check_gradients(parameters: Sequence[Parameter], gradients: Gradients) -> None:
    if len(gradients) != len(parameters):
        raise ShapeError(f"needs {len(parameters)} gradients, got {len(gradients)}")
    for p, gradient in zip(parameters, gradients, strict=True):
        is_rows = isinstance(gradient, RowTensor)
        if (gradient if is_rows else tensor(gradient)).shape != p.shape:
            got = f"rows of {list(gradient.shape)}" if is_rows else gradient._type
            raise ShapeError(f"needs a gradient of {p._type} for {p.name}, got {got}")


class RuleOptimizer(Optimizer):
    """One of ours. A subclass says how one parameter moves, in `_update`."""

    _takes_rows = False  # and otherwise gets the dense gradient that a RowTensor stands for
    _runs_on_servers = True  # its rule takes some rows of the workers' mean gradient, and no norm

    def construct(self, gradients: Gradients) -> Any:
        # MindSpore compiles a step in both modes, so a user's schedule may be replayed too.
        if state.is_tracing:
            return self._step(gradients)
        result = self._cell_graphs.replay(self._step, (gradients,), {})
        send_pushes()
        return result

    @public("Optimizer", assigns=True, takes_rows=True)
    def _step(self, gradients: Gradients) -> Any:
        check_gradients(self.parameters, gradients)
        for p in self.parameters if servers.post else ():
            if p._served and not self._runs_on_servers:
                raise p._served.refusal(type(self).__name__)
            if not p._served and parallel.is_distributed and not parallel.reduces_gradients():
                warn_once(f"each worker trains its own {p.name}: see set_param_ps or data_parallel")
        self._apply(tuple(map(self._prepared, gradients)))
        return True

    def _prepared(self, gradient: Gradient) -> Gradient:
        if not isinstance(gradient, RowTensor):
            return widened(gradient)
        rows = gradient._with(widened(gradient.values))
        return rows if self._takes_rows else rows.to_dense()

    def _apply(self, gradients: Gradients) -> None:
        for method in (self.decay_weight, self.gradients_centralization, self.scale_grad):
            gradients = converted(method)(gradients)
        for at, (rate, gradient) in enumerate(zip(self._advance(), gradients, strict=True)):
            with self._placed(self.parameters[at], gradient):
                self._update(at, self.parameters[at], rate, gradient)

    def _placed(self, p: Parameter, gradient: Gradient) -> AbstractContextManager[None]:
        guard_mark(self, "_target")
        is_asked = self._target == "CPU" and isinstance(gradient, RowTensor)
        is_there = self.target == "CPU" and p._is_hosted
        return on_host([p]) if is_asked or is_there else nullcontext()

    def _advance(self) -> tuple[Tensor, ...]:
        """Counts the step, and gives each parameter's rate for it."""
        rates = self._for_each(converted(self.get_lr)())
        assign_add(self.global_step, 1)
        return rates

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Any) -> None:
        raise NotImplementedError
