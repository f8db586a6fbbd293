"""Optimizers that keep no average of the gradients' squares."""

from collections.abc import Callable
from typing import Any

from sporec._tape import public
from sporec.common.parameter import Parameter, ParameterTuple
from sporec.common.tensor import Tensor
from sporec.nn._optimizer import Gradients, Optimizer, RuleOptimizer, scalar
from sporec.ops import _update_rules as rules
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._arguments import within
from sporec.ops._operands import widened
from sporec.ops._updating import Values, update
from sporec_dialects import DTypeError, ShapeError

__all__ = ["ASGD", "LARS", "SGD", "Momentum", "Rprop"]


class SGD(RuleOptimizer):
    @public("SGD")
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: Any = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        within("[0, inf)", momentum=momentum, dampening=dampening)
        if nesterov and (dampening or not momentum):
            raise ShapeError("needs a 'momentum' and no 'dampening' with 'nesterov'")
        self.dampening, self.nesterov = dampening, nesterov
        self.momentum = scalar("momentum", momentum)
        self.accum = self.parameters.clone("accum", "zeros")
        self.stat = self.parameters.clone("stat", "ones")

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Tensor) -> None:
        operands = p, gradient, rate, self.accum[at], self.momentum, self.stat[at]
        update(rules.sgd, *operands, dampening=self.dampening, nesterov=self.nesterov)


class Momentum(RuleOptimizer):
    @public("Momentum")
    def __init__(
        self,
        params: Any,
        learning_rate: Any,
        momentum: float,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        within("[0, inf)", momentum=momentum)
        self.use_nesterov, self.momentum = use_nesterov, scalar("momentum", momentum)
        self.params = self.parameters
        self.moments = self.parameters.clone("moments", "zeros")

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Tensor) -> None:
        operands = p, self.moments[at], rate, gradient, self.momentum
        update(rules.momentum, *operands, use_nesterov=self.use_nesterov)


class ASGD(RuleOptimizer):
    """Also keeps in `ax` the mean of each parameter's values since the step `t0`."""

    _runs_on_servers = False

    @public("ASGD")
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self.lambd, self.alpha, self.t0 = lambd, alpha, t0
        self.mu = ParameterTuple(scalar(f"mu_{p.name}", 1) for p in self.parameters)
        self.eta = ParameterTuple(scalar(f"eta_{p.name}", 0) for p in self.parameters)
        self.ax = self.parameters.clone("ax_", "zeros")

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Tensor) -> None:
        def rule(var: Tensor, mean: Tensor, mu: Tensor, eta: Tensor, count: Tensor) -> Values:
            eta = F.where(count == 1, rate, eta)
            var = var * (1 - self.lambd * eta) - eta * gradient
            mean = F.where(mu == 1, var, mean + (var - mean) * mu)
            eta = rate / (1 + self.lambd * rate * count) ** self.alpha
            return var, mean, 1 / F.maximum(count - self.t0, 1), eta

        update(rule, p, self.ax[at], self.mu[at], self.eta[at], self.global_step.reshape(()))


class Rprop(RuleOptimizer):
    """Each element has a step size, which grows for as long as its gradient keeps its sign."""

    _runs_on_servers = False

    @public("Rprop")
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50.0),
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        (self.etaminus, self.etaplus), (self.step_size_min, self.step_size_max) = etas, step_sizes
        within("(0, 1)", etaminus=self.etaminus)
        within("(1, inf)", etaplus=self.etaplus)
        within(f"[{self.step_size_min}, inf]", step_size_max=self.step_size_max)
        self.prev = self.parameters.clone("prev", "zeros")
        self.step_size = self.parameters.clone("step_size", "zeros")

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Tensor) -> None:
        def rule(var: Tensor, previous: Tensor, size: Tensor) -> Values:
            trend = gradient * previous
            size = F.where(self.global_step.reshape(()) == 1, rate, size)
            grown = F.where(trend > 0, size * self.etaplus, size)
            size = F.where(trend < 0, size * self.etaminus, grown)
            size = F.clamp(size, self.step_size_min, self.step_size_max)
            kept = F.where(trend < 0, 0, gradient)
            return var - F.sign(kept) * size, kept, size

        update(rule, p, self.prev[at], self.step_size[at])


def _is_trusted_by_name(parameter: Parameter) -> bool:
    return "LayerNorm" not in parameter.name and "bias" not in parameter.name


class LARS(RuleOptimizer):
    """Scales each gradient to its parameter's norm for `optimizer`.

    It takes over that one's loss scale and weight decay, and decays only what the filter takes.
    """

    _runs_on_servers = False

    @public("LARS")
    def __init__(
        self,
        optimizer: Optimizer,
        epsilon: float = 1e-5,
        coefficient: float = 0.001,
        use_clip: bool = False,
        lars_filter: Callable[[Parameter], bool] = _is_trusted_by_name,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise DTypeError(f"needs an Optimizer, got {type(optimizer).__name__}")
        super().__init__(0.0, optimizer.parameters, loss_scale=optimizer.loss_scale)
        shared = """global_step learning_rate dynamic_lr is_group is_group_lr weight_decay
            dynamic_weight_decay exec_weight_decay decay_flags"""
        for name in shared.split():
            setattr(self, name, getattr(optimizer, name))
        optimizer.need_scale = optimizer.exec_weight_decay = False
        optimizer.decay_flags = (False,) * self.param_length
        self.opt, self.lars_flag = optimizer, tuple(map(lars_filter, self.parameters))
        self.lars = P.LARSUpdate(epsilon, coefficient, use_clip)

    def _apply(self, gradients: Gradients) -> None:
        scaled = list(self.scale_grad(gradients))
        rows = zip(self.parameters, self._decays(), self._for_each(self.get_lr()), strict=True)
        for at, (p, decay, rate) in enumerate(rows):
            if self.lars_flag[at]:
                pair = widened(p), scaled[at]
                squares = [(x * x).sum() for x in pair]
                scaled[at] = self.lars(*pair, *squares, decay / self.loss_scale, rate)
        self.opt(tuple(scaled))
