"""Cells that join a network, a loss and an optimizer into a training step."""

import functools
from typing import Any

from sporec._capture import converted
from sporec._gradients import Watched
from sporec._parallel import context as parallel
from sporec._precision import cast_floats
from sporec._tape import public
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._reducer import DistributedGradReducer
from sporec.nn._shapes import Identity
from sporec.nn.cell import Cell
from sporec.ops._arguments import positive
from sporec.ops._effects import assign
from sporec.ops.composite import GradOperation
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import F32

__all__ = [
    "GradAccumulationCell",
    "ParameterUpdate",
    "TrainOneStepCell",
    "WithEvalCell",
    "WithLossCell",
]


class WithLossCell(Cell):
    def __init__(self, backbone: Cell, loss_fn: Cell) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone
        self._loss_fn = loss_fn

    @property
    def backbone_network(self) -> Cell:
        return self._backbone

    def construct(self, data: Any, label: Any) -> Any:
        return converted(self._loss_fn)(converted(self._backbone)(data), label)


class WithEvalCell(Cell):
    """Gives the loss, the network's outputs and the label, as metrics take them."""

    @public("WithEvalCell")
    def __init__(self, network: Cell, loss_fn: Cell, add_cast_fp32: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn, self.add_cast_fp32 = network, loss_fn, add_cast_fp32

    def construct(self, data: Any, label: Any) -> tuple[Any, Any, Any]:
        outputs = converted(self._network)(data)
        if self.add_cast_fp32:
            outputs, label = cast_floats((outputs, label), F32)
        return converted(self._loss_fn)(outputs, label), outputs, label


class TrainOneStepCell(Cell):
    """Differentiates `network`, updates its parameters and returns the loss.

    `sens` scales the gradients. With `return_grad`, they are returned too, by parameter name.
    """

    def __init__(
        self, network: Cell, optimizer: Any, sens: float | None = None, return_grad: bool = False
    ) -> None:
        super().__init__(auto_prefix=False)
        if sens == 0:
            raise ValueError("TrainOneStepCell needs a 'sens' other than 0")
        self.network, self.optimizer = network.set_grad(), optimizer
        self.weights = optimizer.parameters
        self.sens, self.sense_flag = 1.0 if sens is None else sens, sens is not None
        self.return_grad, self.weights_name = return_grad, [p.name for p in self.weights]
        # What the `construct` of a subclass expects.
        self.grad = GradOperation(get_by_list=True, sens_param=True)
        self.grad_no_sens = GradOperation(get_by_list=True)
        self.parallel_mode = parallel.get_auto_parallel_context("parallel_mode")
        self.reducer_flag = parallel.reduces_gradients()
        self.grad_reducer: Cell = Identity()
        if self.reducer_flag:
            self.grad_reducer = reducer = DistributedGradReducer(self.weights)
            self.mean, self.degree = reducer.mean, reducer.degree

    def _loss_and_gradients(self, inputs: tuple[Any, ...], sens: Any) -> tuple[Any, Any]:
        call = Watched(self.network, inputs, {}, None, self.weights)
        return call.result, call.pull(sens)

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = self._loss_and_gradients(inputs, None if self.sens == 1 else self.sens)
        gradients = converted(self.grad_reducer)(gradients)
        self.optimizer(gradients)
        if self.return_grad:
            return loss, dict(zip(self.weights_name, gradients, strict=True))
        return loss


class GradAccumulationCell(Cell):
    """The sum of the network's results on `micro_size` equal parts of the batch."""

    @public("GradAccumulationCell")
    def __init__(self, network: Cell, micro_size: int) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(network, Cell):
            raise DTypeError(f"needs a Cell for 'network', got {type(network).__name__}")
        self.network, self.micro_size = network, positive(micro_size, "micro_size")

    @public("GradAccumulationCell")
    def _parts(self, x: Tensor) -> list[Tensor]:
        size, rest = divmod(len(x), self.micro_size)
        if rest:
            raise ShapeError(f"cannot split a batch of {len(x)} into {self.micro_size} parts")
        return [x[part * size : (part + 1) * size] for part in range(self.micro_size)]

    def construct(self, *inputs: Tensor) -> Any:
        batches = zip(*map(self._parts, inputs), strict=True)
        return functools.reduce(_added, [self.network(*batch) for batch in batches])


def _added(total: Any, result: Any) -> Any:
    """Item by item, where `+` would join two tuples."""
    if type(total) is dict:
        return {key: _added(item, result[key]) for key, item in total.items()}
    if type(total) in (tuple, list) or hasattr(total, "_make"):
        sums = [_added(*pair) for pair in zip(total, result, strict=True)]
        return getattr(total, "_make", type(total))(sums)
    return None if total is None else total + result


class ParameterUpdate(Cell):
    """Assigns its input to a parameter."""

    def __init__(self, param: Parameter) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(param, Parameter):
            raise TypeError(f"ParameterUpdate needs a Parameter, got {type(param).__name__}")
        self._param = param

    def construct(self, x: Tensor) -> Tensor:
        assign(self._param, x)
        return x
