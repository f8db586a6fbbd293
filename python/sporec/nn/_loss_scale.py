"""A training step that scales its loss, and skips the update when the gradients overflow."""

from typing import Any

from sporec._capture import converted
from sporec._flow.branches import choose
from sporec.common.dtype import float32, int32
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._optimizer import times
from sporec.nn._training import TrainOneStepCell
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._float_status import all_finite
from sporec.ops.composite import HyperMap

__all__ = [
    "DynamicLossScaleUpdateCell",
    "FixedLossScaleUpdateCell",
    "TrainOneStepWithLossScaleCell",
]


class _LossScaleUpdateCell(Cell):
    def __init__(self, loss_scale_value: float) -> None:
        super().__init__()
        self.loss_scale_value = loss_scale_value

    def get_loss_scale(self) -> float:
        return self.loss_scale_value


class FixedLossScaleUpdateCell(_LossScaleUpdateCell):
    def construct(self, loss_scale: Tensor, overflow: Tensor) -> Tensor:
        return overflow


class DynamicLossScaleUpdateCell(_LossScaleUpdateCell):
    """Lowers the scale on an overflow, and raises it after `scale_window` steps without one."""

    def __init__(self, loss_scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(loss_scale_value)
        self.scale_factor = Tensor(scale_factor, float32)
        self.scale_window = Tensor(scale_window, int32)
        self.cur_iter = Parameter(Tensor(1, int32), name="current_iterator_step")
        self.last_overflow_iter = Parameter(Tensor(0, int32), name="last_overflow_iterator_step")

    def construct(self, loss_scale: Tensor, overflow: Tensor) -> Tensor:
        is_due = self.cur_iter - self.last_overflow_iter >= self.scale_window
        lowered = F.maximum(loss_scale / self.scale_factor, 1)
        raised = loss_scale * self.scale_factor  # an infinite one could never be lowered
        raised = F.where(is_due & F.isfinite(raised), raised, loss_scale)
        F.assign(loss_scale, F.where(overflow, lowered, raised))
        changed_at = F.where(overflow | is_due, self.cur_iter, self.last_overflow_iter)
        F.assign(self.last_overflow_iter, changed_at)
        F.assign_add(self.cur_iter, 1)
        return overflow


class TrainOneStepWithLossScaleCell(TrainOneStepCell):
    """Gives the loss, whether the step overflowed, and the scale.

    `scale_sense` is the scale, or a Cell that updates it.
    """

    def __init__(self, network: Cell, optimizer: Any, scale_sense: Cell | Tensor) -> None:
        super().__init__(network, optimizer)
        manager: Any = scale_sense
        self.loss_scaling_manager = manager if isinstance(scale_sense, Cell) else None
        if isinstance(scale_sense, Cell):
            scale_sense = Tensor(manager.get_loss_scale(), float32)
        elif not isinstance(scale_sense, Tensor):
            raise TypeError(f"'scale_sense' must be a Cell or a Tensor, got {scale_sense!r}")
        elif scale_sense.shape not in ((), (1,)):
            raise ValueError(f"'scale_sense' must have one element, got {scale_sense._type}")
        self.scale_sense = Parameter(scale_sense, name="scale_sense")
        # What the `construct` of a subclass expects.
        self.hyper_map, self.base = HyperMap(), Tensor(1, float32)
        self.reduce_sum, self.less_equal = P.ReduceSum(), P.LessEqual()
        self.is_distributed, self.gpu_target = self.parallel_mode != "stand_alone", False
        self.allreduce = P.AllReduce()

    def set_sense_scale(self, sens: Tensor) -> None:
        if not isinstance(sens, Tensor):
            raise TypeError(f"set_sense_scale needs a Tensor, got {type(sens).__name__}")
        self.scale_sense.set_data(sens)

    def start_overflow_check(self, pre_cond: Any, compute_input: Any) -> tuple[Tensor, Any]:
        """Overflow shows in the values themselves, so there is no status to clear."""
        return F.zeros(8, int32), compute_input

    def get_overflow_status(self, status: Any, compute_output: Any) -> Tensor:
        """True on every rank if it is on one, so that all skip the same steps."""
        overflow = ~all_finite(compute_output)
        is_shared = self.reducer_flag or any(p._served for p in self.weights)
        return self.allreduce(overflow.astype(int32)) > 0 if is_shared else overflow

    def process_loss_scale(self, overflow: Tensor) -> Any:
        if self.loss_scaling_manager is None:
            return overflow
        return self.loss_scaling_manager(self.scale_sense, overflow)

    def construct(self, *inputs: Any) -> tuple[Any, Tensor, Tensor]:
        loss, scaled = self._loss_and_gradients(inputs, self.scale_sense)
        reciprocal = 1 / self.scale_sense.reshape(())
        gradients = tuple([times(g, reciprocal) for g in scaled])
        gradients = converted(self.grad_reducer)(gradients)
        overflow = converted(self.get_overflow_status)(F.zeros(8, int32), gradients)

        def update() -> None:
            self.optimizer(gradients)

        choose(converted(self.process_loss_scale)(overflow), lambda: None, update)
        return loss, overflow, self.scale_sense.value()
