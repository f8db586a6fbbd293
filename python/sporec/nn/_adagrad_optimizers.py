"""Optimizers that sum the squares of all past gradients.

Updates never overlap, so `use_locking` cannot change a result.
"""

from typing import Any

from sporec._tape import public
from sporec.common.parameter import Parameter
from sporec.common.row_tensor import Gradient, is_rows
from sporec.common.tensor import Tensor
from sporec.nn._optimizer import RuleOptimizer
from sporec.ops import _row_updates as row_rules
from sporec.ops import _update_rules as rules
from sporec.ops._arguments import within
from sporec.ops._updating import update
from sporec_dialects import ShapeError

__all__ = ["FTRL", "Adagrad", "ProximalAdagrad"]


class Adagrad(RuleOptimizer):
    @public("Adagrad")
    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Any = 1e-3,
        update_slots: bool = True,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        within("[0, inf)", accum=accum)
        self.update_slots, self.accum = update_slots, self.parameters.clone("accum", accum)

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Tensor) -> None:
        update(rules.adagrad, p, self.accum[at], rate, gradient, update_slots=self.update_slots)


class ProximalAdagrad(RuleOptimizer):
    _takes_rows = True

    @public("ProximalAdagrad")
    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Any = 1e-3,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        within("[0, inf)", accum=accum, l1=l1, l2=l2)
        self.l1, self.l2, self.accum = l1, l2, self.parameters.clone("accum", accum)

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Gradient) -> None:
        rule = (row_rules if is_rows(gradient) else rules).proximal_adagrad
        update(rule, p, self.accum[at], rate, self.l1, self.l2, gradient)


class FTRL(RuleOptimizer):
    _takes_rows = True

    @public("FTRL")
    def __init__(
        self,
        params: Any,
        initial_accum: float = 0.1,
        learning_rate: Any = 1e-3,
        lr_power: float = -0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        if self.dynamic_lr or self.is_group_lr:
            raise ShapeError("needs one learning rate for all steps and parameters")
        within("(0, inf)", learning_rate=learning_rate)  # the rule divides by it
        within("[0, inf)", initial_accum=initial_accum, l1=l1, l2=l2)
        within("(-inf, 0]", lr_power=lr_power)
        self.l1, self.l2, self.lr_power = l1, l2, lr_power
        self.moments = self.parameters.clone("moments", initial_accum)
        self.linear = self.parameters.clone("linear", "zeros")
        if not self.is_group:
            self.decay_flags = (True,) * self.param_length

    def _update(self, at: int, p: Parameter, rate: Tensor, gradient: Gradient) -> None:
        state = p, self.moments[at], self.linear[at]
        rule = (row_rules if is_rows(gradient) else rules).ftrl
        update(rule, *state, gradient, rate, self.l1, self.l2, self.lr_power)
