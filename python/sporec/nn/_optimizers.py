"""Optimizers: cells that take gradients and update their parameters."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from sporec._tape import public
from sporec.common.parameter import Parameter, ParameterTuple
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._arguments import refuse
from sporec.ops._operands import convert, dtype_of, tensor, widened
from sporec.ops.functional import add, assign_add, div, mul, sqrt, square, sub
from sporec_dialects import ShapeError

__all__ = ["Adam", "Momentum", "Optimizer"]


def _scalar(name: str, value: float) -> Parameter:
    return Parameter(Tensor(np.array(value, np.float32)), name=name, requires_grad=False)


def _store(parameter: Parameter, value: Tensor) -> None:
    parameter._assign(convert(value, dtype_of(parameter)))


def _require(holds: bool, name: str, bounds: str, value: float) -> None:
    if not holds:
        raise ValueError(f"'{name}' must be {bounds}, got {value}")


class Optimizer(Cell):
    """The learning rate is a Parameter, so changing it compiles nothing."""

    def __init__(
        self,
        learning_rate: float | Tensor,
        parameters: Iterable[Parameter],
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(auto_prefix=False)
        owner, parameters = type(self).__name__, list(parameters)
        if not parameters:
            raise ValueError(f"{owner} needs at least one parameter")
        if any(isinstance(p, dict) for p in parameters):
            raise NotImplementedError(f"{owner} does not support parameter groups in 'params'")
        for parameter, count in Counter(parameters).items():
            if count > 1:
                raise ValueError(f"{owner} got the parameter {parameter.name!r} more than once")
        if isinstance(learning_rate, Tensor) and learning_rate.ndim == 0:
            learning_rate = float(learning_rate.asnumpy())
        if not isinstance(learning_rate, int | float | np.number):
            raise NotImplementedError(f"{owner} does not support a schedule for 'learning_rate'")
        refuse(owner, weight_decay=not isinstance(weight_decay, int | float | np.number))
        _require(learning_rate >= 0, "learning_rate", "at least 0", learning_rate)
        _require(weight_decay >= 0, "weight_decay", "at least 0", weight_decay)
        _require(loss_scale > 0, "loss_scale", "above 0", loss_scale)
        self.weight_decay, self.loss_scale = float(weight_decay), float(loss_scale)
        self.global_step = Parameter(
            Tensor(np.zeros(1, np.int32)), name="global_step", requires_grad=False
        )
        self.learning_rate = _scalar("learning_rate", learning_rate)
        self.parameters = ParameterTuple(parameters)
        # MindSpore leaves the scales and shifts of normalization layers undecayed, by name.
        self.decay_flags = tuple("beta" not in p.name and "gamma" not in p.name for p in parameters)

    def get_lr(self) -> Tensor:
        return self.learning_rate

    @public("Optimizer")
    def _begin_step(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        """Counts the step, and gives the gradients unscaled and with weight decay."""
        if len(gradients) != len(self.parameters):
            raise ShapeError(f"needs {len(self.parameters)} gradients, got {len(gradients)}")
        prepared = []
        for p, gradient, decays in zip(self.parameters, gradients, self.decay_flags, strict=True):
            if tensor(gradient).shape != p.shape:
                raise ShapeError(
                    f"needs a gradient of {p._type} for {p.name}, got {gradient._type}"
                )
            gradient = widened(gradient)
            if self.loss_scale != 1:
                gradient = mul(gradient, 1 / self.loss_scale)
            if decays and self.weight_decay:
                gradient = add(gradient, mul(widened(p), self.weight_decay))
            prepared.append(gradient)
        assign_add(self.global_step, 1)
        return prepared


class Momentum(Optimizer):
    def __init__(
        self,
        params: Iterable[Parameter],
        learning_rate: float | Tensor,
        momentum: float,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _require(momentum >= 0, "momentum", "at least 0", momentum)
        self.use_nesterov = use_nesterov
        self.momentum = _scalar("momentum", momentum)
        self.moments = self.parameters.clone("moments", "zeros")

    @replayed
    def construct(self, gradients: Sequence[Tensor]) -> None:
        gradients, rate = self._begin_step(gradients), self.get_lr()
        for p, moment, gradient in zip(self.parameters, self.moments, gradients, strict=True):
            velocity = add(mul(moment, self.momentum), gradient)
            step = add(mul(velocity, self.momentum), gradient) if self.use_nesterov else velocity
            _store(moment, velocity)
            _store(p, sub(p, mul(step, rate)))


class Adam(Optimizer):
    """Updates never overlap, so `use_locking` cannot change a result."""

    def __init__(
        self,
        params: Iterable[Parameter],
        learning_rate: float | Tensor = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        refuse("Adam", use_amsgrad=use_amsgrad)
        _require(0 < beta1 < 1, "beta1", "in (0, 1)", beta1)
        _require(0 < beta2 < 1, "beta2", "in (0, 1)", beta2)
        _require(eps > 0, "eps", "above 0", eps)
        # Rounded as the powers are, so that 1 - beta cancels against the first bias correction.
        self.beta1, self.beta2 = float(np.float32(beta1)), float(np.float32(beta2))
        self.eps, self.use_nesterov = eps, use_nesterov
        self.beta1_power = _scalar("beta1_power", 1)
        self.beta2_power = _scalar("beta2_power", 1)
        self.moment1 = self.parameters.clone("moment1", "zeros")
        self.moment2 = self.parameters.clone("moment2", "zeros")

    @replayed
    def construct(self, gradients: Sequence[Tensor]) -> None:
        gradients = self._begin_step(gradients)
        _store(self.beta1_power, mul(self.beta1_power, self.beta1))
        _store(self.beta2_power, mul(self.beta2_power, self.beta2))
        rate = div(mul(self.get_lr(), sqrt(sub(1, self.beta2_power))), sub(1, self.beta1_power))
        for p, m, v, g in zip(self.parameters, self.moment1, self.moment2, gradients, strict=True):
            fresh = mul(g, 1 - self.beta1)
            first = add(mul(widened(m), self.beta1), fresh)
            second = add(mul(widened(v), self.beta2), mul(square(g), 1 - self.beta2))
            step = add(mul(first, self.beta1), fresh) if self.use_nesterov else first
            _store(m, first)
            _store(v, second)
            _store(p, sub(p, div(mul(step, rate), add(sqrt(second), self.eps))))
