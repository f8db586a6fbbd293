"""The optimizers. A step reads each group's settings anew."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec._tape import public
from sporec.common.dtype import int32
from sporec.common.parameter import Parameter, ParameterTuple
from sporec.common.row_tensor import Gradient, dense
from sporec.common.tensor import Tensor
from sporec.nn._optimizer import check_gradients
from sporec.nn._parameter_groups import Group, as_rate, distinct, listed
from sporec.nn.cell import Cell
from sporec.ops import _update_rules as rules
from sporec.ops import functional as F
from sporec.ops._arguments import within
from sporec.ops._operands import widened
from sporec.ops._updating import Scalar, Values, update
from sporec_dialects import DTypeError, ShapeError

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop"]


class Optimizer(Cell):
    """A group's `lr` is a Parameter. A number may take its place, and then compiles anew."""

    @public("Optimizer")
    def __init__(self, params: Any, defaults: dict[str, Any]) -> None:
        super().__init__(auto_prefix=False)
        self.defaults, self.group_start_id = defaults, [0]
        self.param_groups: list[Group] = []
        self.lrs: list[Parameter] = []
        self.parameters = ParameterTuple()
        given = listed(params)
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        group, given = self.defaults | param_group, param_group["params"]
        group["params"] = [given] if isinstance(given, Parameter) else list(given)
        rate = as_rate(group["lr"], f"learning_rate_group_{len(self.param_groups)}")
        if not isinstance(rate, Parameter):
            raise DTypeError(f"needs one number for 'lr', got {group['lr']!r}")
        within("[0, inf)", weight_decay=group.setdefault("weight_decay", 0.0))
        self.parameters = ParameterTuple(distinct([*self.parameters, *group["params"]]))
        self.param_groups.append(group | {"lr": rate})
        self.lrs.append(rate)
        self.group_start_id.append(len(self.parameters))


class _RuleOptimizer(Optimizer):
    _decays_gradient = True

    def _keep(self, **starts: Any) -> None:
        """Makes the state of those names, with a tensor for each parameter."""
        self._starts = starts
        for name, start in starts.items():
            old = getattr(self, name, ())
            new = ParameterTuple(self.parameters[len(old) :]).clone(name, start)
            setattr(self, name, ParameterTuple((*old, *new)))

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        self._keep(**getattr(self, "_starts", {}))

    @public("Optimizer", assigns=True, takes_rows=True)
    def construct(self, gradients: Sequence[Gradient]) -> bool:
        check_gradients(self.parameters, gradients)
        self._count()
        for group, start in zip(self.param_groups, self.group_start_id, strict=False):
            for at, p in enumerate(group["params"], start):
                gradient = widened(dense(-gradients[at] if group["maximize"] else gradients[at]))
                if group["weight_decay"] and self._decays_gradient:
                    gradient = gradient + widened(p) * group["weight_decay"]
                self._update(at, p, gradient, group)
        return True

    def _count(self) -> None:
        """Comes first in a step."""

    def _update(self, at: int, p: Parameter, gradient: Tensor, group: Group) -> None:
        raise NotImplementedError


def _settings(arguments: dict[str, Any], non_negative: str) -> dict[str, Any]:
    """A constructor's settings, from its `locals()`."""
    within("[0, inf)", **{name: arguments[name] for name in non_negative.split()})
    return {k: v for k, v in arguments.items() if k not in ("self", "params", "__class__")}


class SGD(_RuleOptimizer):
    accum: ParameterTuple
    stat: ParameterTuple

    @public("SGD")
    def __init__(
        self,
        params: Any,
        lr: float,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals(), "momentum"))
        if nesterov and (dampening or not momentum):
            raise ShapeError("needs a 'momentum' and no 'dampening' with 'nesterov'")
        self._keep(accum="zeros", stat="ones")

    def _update(self, at: int, p: Parameter, gradient: Tensor, group: Group) -> None:
        operands = p, gradient, group["lr"], self.accum[at], group["momentum"], self.stat[at]
        update(rules.sgd, *operands, dampening=group["dampening"], nesterov=group["nesterov"])


class Adam(_RuleOptimizer):
    exp_avg: ParameterTuple
    exp_avg_sq: ParameterTuple
    max_exp_avg_sq: ParameterTuple
    _adds_eps_last = False  # after the bias correction

    @public("Adam")
    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals(), "eps"))
        within("[0, 1)", beta1=betas[0], beta2=betas[1])
        self._keep(exp_avg="zeros", exp_avg_sq="zeros", max_exp_avg_sq="zeros")
        self.state_step = Parameter(Tensor(0, int32), "state_step")

    def _count(self) -> None:
        F.assign_add(self.state_step, 1)

    def _update(self, at: int, p: Parameter, gradient: Tensor, group: Group) -> None:
        rate, eps = group["lr"], group["eps"]
        powers = [beta ** self.state_step.float() for beta in group["betas"]]
        rule: Callable[..., Values] = rules.amsgrad if group["amsgrad"] else rules.adam
        if not self._decays_gradient:
            rule = _after_decay(rule, 1 - rate * group["weight_decay"])
        if self._adds_eps_last:
            eps = eps * F.sqrt(1 - powers[1])
        state = [p, self.exp_avg[at], self.exp_avg_sq[at]]
        if group["amsgrad"]:
            state.append(self.max_exp_avg_sq[at])
        update(rule, *state, rules.corrected(rate, *powers), gradient, *group["betas"], eps)


def _after_decay(rule: Callable[..., Values], kept: Scalar) -> Callable[..., Values]:
    """One rule, as a decay that is rounded on its own is lost in half precision."""
    return lambda var, *operands: rule(var * kept, *operands)


class AdamW(Adam):
    _decays_gradient, _adds_eps_last = False, True

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


class RMSprop(_RuleOptimizer):
    """Unlike in `nn.RMSProp`, `eps` is outside the root and the rate outside the momentum."""

    mean_grad: ParameterTuple
    mean_square: ParameterTuple
    moment: ParameterTuple

    @public("RMSprop")
    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals(), "alpha eps momentum"))
        self._keep(mean_grad="zeros", mean_square="zeros", moment="zeros")

    def _update(self, at: int, p: Parameter, gradient: Tensor, group: Group) -> None:
        def rule(var: Tensor, square: Tensor, mean: Tensor, moment: Tensor, lr: Scalar) -> Values:
            variance = square = rules.averaged(square, gradient * gradient, group["alpha"])
            if group["centered"]:
                mean = rules.averaged(mean, gradient, group["alpha"])
                variance = square - mean * mean
            step = gradient / (F.sqrt(variance) + group["eps"])
            if group["momentum"]:
                step = moment = moment * group["momentum"] + step
            return var - step * lr, square, mean, moment

        update(rule, p, self.mean_square[at], self.mean_grad[at], self.moment[at], group["lr"])


class Adagrad(_RuleOptimizer):
    accum: ParameterTuple

    @public("Adagrad")
    def __init__(
        self,
        params: Any,
        lr: float = 0.01,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals(), "lr_decay initial_accumulator_value eps"))
        self._keep(accum=initial_accumulator_value)
        self.step_t = Parameter(Tensor(0, int32), "step_t")

    def _count(self) -> None:
        F.assign_add(self.step_t, 1)

    def _update(self, at: int, p: Parameter, gradient: Tensor, group: Group) -> None:
        rate = group["lr"] / (1 + (self.step_t - 1) * group["lr_decay"])
        update(rules.adagrad_v2, p, self.accum[at], rate, gradient, epsilon=group["eps"])
