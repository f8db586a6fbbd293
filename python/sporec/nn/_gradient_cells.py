"""Cells that give a network's gradients."""

from typing import Any

from sporec._capture import converted
from sporec.nn._training import WithLossCell
from sporec.nn.cell import Cell
from sporec.ops.composite import GradOperation

__all__ = ["ForwardValueAndGrad", "WithGradCell"]


class ForwardValueAndGrad(Cell):
    """The network's result, and the gradients that `GradOperation` gives, from one call."""

    def __init__(
        self,
        network: Any,
        weights: Any = None,
        get_all: bool = False,
        get_by_list: bool = False,
        sens_param: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        if not callable(network):
            raise TypeError(f"ForwardValueAndGrad needs a Cell or a function, got {network!r}")
        if get_by_list and not isinstance(weights, tuple | list):
            raise TypeError("ForwardValueAndGrad with get_by_list needs a tuple or list of weights")
        self.network, self.weights = network, weights
        self.grad = GradOperation(get_all, get_by_list, sens_param)

    def construct(self, *inputs: Any) -> tuple[Any, Any]:
        result = None

        def forward(*args: Any) -> Any:
            nonlocal result
            result = converted(self.network)(*args)
            return result

        gradients = self.grad(forward, self.weights)(*inputs)
        return result, gradients


class WithGradCell(Cell):
    """The gradients of the network's trainable parameters. It sets the network to training."""

    def __init__(self, network: Cell, loss_fn: Cell | None = None, sens: Any = None) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.loss_fn, self.sens = network, loss_fn, sens
        self.weights = tuple(network.trainable_params())
        self.network_with_loss = network if loss_fn is None else WithLossCell(network, loss_fn)
        self.network_with_loss.set_train()

    def construct(self, *inputs: Any) -> Any:
        grad = GradOperation(get_by_list=True, sens_param=True)
        return grad(self.network_with_loss, self.weights)(*inputs, sens=self.sens)
