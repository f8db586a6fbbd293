"""Optimizers that scale each element's step by a running average of its gradients' sizes.

Updates never overlap, so `use_locking` cannot change a result.
"""

from typing import Any

from sporec._capture import converted
from sporec._tape import public
from sporec.common.parameter import Parameter
from sporec.common.row_tensor import Gradient, is_rows
from sporec.common.tensor import Tensor
from sporec.nn._optimizer import Gradients, RuleOptimizer, each_once, scalar
from sporec.ops import _row_updates as row_rules
from sporec.ops import _update_rules as rules
from sporec.ops._arguments import within
from sporec.ops._updating import update
from sporec_dialects import ShapeError

__all__ = [
    "AdaMax",
    "Adadelta",
    "Adam",
    "AdamOffload",
    "AdamWeightDecay",
    "Lamb",
    "LazyAdam",
    "RMSProp",
]


class _WithMoments(RuleOptimizer):
    def _set_betas(self, beta1: float, beta2: float, eps: float) -> None:
        within("(0, 1)", beta1=beta1, beta2=beta2)
        within("(0, inf)", eps=eps)
        self.beta1, self.beta2, self.eps = beta1, beta2, eps

    def _betas(self) -> tuple[float, float, float]:
        return self.beta1, self.beta2, self.eps


class Adam(_WithMoments):
    """With `use_lazy`, a RowTensor moves only its own rows. `use_offload` changes nothing."""

    _power_start: Any = 1
    _is_lazy = False

    @public("Adam")
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
        *,
        use_lazy: bool = False,
        use_offload: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        if use_amsgrad + use_lazy + use_offload > 1:
            raise ShapeError("takes only one of 'use_amsgrad', 'use_lazy' and 'use_offload'")
        self._set_betas(beta1, beta2, eps)
        self.use_nesterov, self.use_amsgrad = use_nesterov, use_amsgrad
        self.use_lazy, self._takes_rows = use_lazy or self._is_lazy, not use_amsgrad
        self.beta1_power = scalar("beta1_power", self._power_start)
        self.beta2_power = scalar("beta2_power", self._power_start)
        self.moment1 = self.parameters.clone("moment1", "zeros")
        self.moment2 = self.parameters.clone("moment2", "zeros")
        if use_amsgrad:
            self.vhat = self.parameters.clone("vhat", "zeros")

    def _advance(self) -> tuple[Any, ...]:
        self.beta1_power._assign(self.beta1_power * self.beta1)
        self.beta2_power._assign(self.beta2_power * self.beta2)
        powers = self.beta1_power.reshape(()), self.beta2_power.reshape(())
        return each_once(lambda rate: rules.corrected(rate, *powers), super()._advance())

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Gradient) -> None:
        state, rest = (p, self.moment1[at], self.moment2[at]), (rate, gradient, *self._betas())
        if self.use_amsgrad:  # as in MindSpore, it overrides `use_nesterov`
            update(rules.amsgrad, *state, self.vhat[at], *rest)
        elif is_rows(gradient):
            settings = {"use_nesterov": self.use_nesterov, "is_lazy": self.use_lazy}
            update(row_rules.adam, *state, *rest, **settings)
        else:
            update(rules.adam, *state, *rest, use_nesterov=self.use_nesterov)


class LazyAdam(Adam):
    _power_start, _is_lazy = (1,), True


class AdamOffload(LazyAdam):
    """MindSpore keeps its moments on the host, where everything is on a CPU."""

    _is_lazy = False


class AdaMax(_WithMoments):
    @public("AdaMax")
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._set_betas(beta1, beta2, eps)
        self.beta1_power = scalar("beta1_power", [1])
        self.moment1 = self.parameters.clone("moment1", "zeros")
        self.moment2 = self.parameters.clone("moment2", "zeros")

    def _advance(self) -> tuple[Tensor, ...]:
        self.beta1_power._assign(self.beta1_power * self.beta1)
        return super()._advance()

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Tensor) -> None:
        state = p, self.moment1[at], self.moment2[at]
        update(rules.adamax, *state, self.beta1_power.reshape(()), rate, *self._betas(), gradient)


class _Decoupled(_WithMoments):
    """The weight decay goes into the step, and not into the moments."""

    _prefix: str

    @public("Optimizer")
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self._set_betas(beta1, beta2, eps)
        self.moments1 = self.parameters.clone(f"{self._prefix}_m", "zeros")
        self.moments2 = self.parameters.clone(f"{self._prefix}_v", "zeros")

    def _rows(self, gradients: Gradients) -> Any:
        state = self.parameters, self.moments1, self.moments2
        return zip(*state, self._decays(), self._advance(), gradients, strict=True)


class AdamWeightDecay(_Decoupled):
    _prefix = "adam"

    def _apply(self, gradients: Gradients) -> None:
        for *state, decay, rate, gradient in self._rows(gradients):
            update(rules.adam_weight_decay, *state, rate, *self._betas(), decay, gradient)


class Lamb(_Decoupled):
    _prefix, _runs_on_servers = "lamb", False

    def _apply(self, gradients: Gradients) -> None:
        rows = self._rows(converted(self.gradients_centralization)(gradients))
        count = self.global_step.reshape(())
        for *state, decay, rate, gradient in rows:
            update(rules.lamb, *state, rate, gradient, *self._betas(), decay, count)


class RMSProp(RuleOptimizer):
    @public("RMSProp")
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        within("[0, inf)", decay=decay, momentum=momentum)
        within("(0, inf)", epsilon=epsilon)
        self.decay, self.momentum, self.epsilon, self.centered = decay, momentum, epsilon, centered
        if centered:
            self.mg = self.parameters.clone("mean_grad", "zeros")
        self.ms = self.parameters.clone("mean_square", "ones")
        self.moment = self.parameters.clone("moment", "zeros")

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Tensor) -> None:
        state, settings = (self.ms[at], self.moment[at]), (self.decay, self.momentum, self.epsilon)
        if self.centered:
            update(rules.centered_rmsprop, p, self.mg[at], *state, gradient, rate, *settings)
        else:
            update(rules.rmsprop, p, *state, rate, gradient, *settings)


class Adadelta(RuleOptimizer):
    @public("Adadelta")
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1.0,
        rho: float = 0.9,
        epsilon: float = 1e-6,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        within("[0, 1]", rho=rho)
        within("[0, inf)", epsilon=epsilon)
        self.rho, self.epsilon = rho, epsilon
        self.accum = self.parameters.clone("accum", "zeros")
        self.accum_update = self.parameters.clone("accum_update", "zeros")

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Tensor) -> None:
        state = p, self.accum[at], self.accum_update[at]
        update(rules.adadelta, *state, rate, self.rho, self.epsilon, gradient)
