"""Cells that join a network, a loss and an optimizer into a training step."""

from typing import Any

from sporec.common.api import value_and_grad
from sporec.nn._optimizers import Optimizer
from sporec.nn.cell import Cell
from sporec.ops import functional as F

__all__ = ["TrainOneStepCell", "WithLossCell"]


class WithLossCell(Cell):
    def __init__(self, backbone: Cell, loss_fn: Cell) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone
        self._loss_fn = loss_fn

    @property
    def backbone_network(self) -> Cell:
        return self._backbone

    def construct(self, data: Any, label: Any) -> Any:
        return self._loss_fn(self._backbone(data), label)


class TrainOneStepCell(Cell):
    """Differentiates `network`, updates its parameters and returns the loss.

    `sens` scales the gradients. With `return_grad`, they are returned too, by parameter name.
    """

    def __init__(
        self,
        network: Cell,
        optimizer: Optimizer,
        sens: float | None = None,
        return_grad: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network = network
        self.optimizer = optimizer
        self.sens, self.return_grad = 1.0 if sens is None else sens, return_grad

    @property
    def weights(self) -> Any:
        return self.optimizer.parameters

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = value_and_grad(self.network, None, self.weights)(*inputs)
        if self.sens != 1:
            gradients = tuple(F.mul(gradient, self.sens) for gradient in gradients)
        self.optimizer(gradients)
        if self.return_grad:
            return loss, {p.name: g for p, g in zip(self.weights, gradients, strict=True)}
        return loss
