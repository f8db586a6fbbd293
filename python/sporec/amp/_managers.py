"""Loss scales as `Model` and `build_train_network` take them."""

from sporec import nn
from sporec.amp._scalers import checked_scale
from sporec.ops._arguments import positive

__all__ = ["DynamicLossScaleManager", "FixedLossScaleManager", "LossScaleManager"]


class LossScaleManager:
    def get_loss_scale(self) -> float | None:
        """The current scale."""

    def update_loss_scale(self, overflow: bool) -> None:
        """Comes after each step."""

    def get_update_cell(self) -> nn.Cell | None:
        """What updates the scale within a step. With None, no step is skipped."""


class FixedLossScaleManager(LossScaleManager):
    """Without `drop_overflow_update`, the optimizer needs the same `loss_scale`."""

    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        self._loss_scale = checked_scale(loss_scale, "loss_scale")
        self._drop_overflow_update = drop_overflow_update

    def get_loss_scale(self) -> float:
        return self._loss_scale

    def get_drop_overflow_update(self) -> bool:
        return self._drop_overflow_update

    def get_update_cell(self) -> nn.Cell | None:
        return nn.FixedLossScaleUpdateCell(self._loss_scale) if self._drop_overflow_update else None


class DynamicLossScaleManager(LossScaleManager):
    def __init__(
        self, init_loss_scale: float = 2**24, scale_factor: float = 2, scale_window: int = 2000
    ) -> None:
        if scale_factor <= 0:
            raise ValueError(f"'scale_factor' must be above 0, got {scale_factor}")
        self.loss_scale = checked_scale(init_loss_scale, "init_loss_scale")
        self.scale_factor, self.scale_window = scale_factor, positive(scale_window, "scale_window")
        self.cur_iter, self.last_overflow_iter = 1, 0
        self.bad_step, self.bad_step_max = 0, 1000

    def get_loss_scale(self) -> float:
        return self.loss_scale

    def update_loss_scale(self, overflow: bool) -> None:
        self.bad_step = self.bad_step + 1 if overflow else 0
        if overflow:
            self.loss_scale = max(self.loss_scale / self.scale_factor, 1)
            self.last_overflow_iter = self.cur_iter
        elif (self.cur_iter - self.last_overflow_iter) % self.scale_window == 0:
            self.loss_scale *= self.scale_factor
        if self.bad_step > self.bad_step_max:
            raise RuntimeError(f"the gradients overflowed in {self.bad_step} steps in a row")
        self.cur_iter += 1

    def get_drop_overflow_update(self) -> bool:
        return True

    def get_update_cell(self) -> nn.Cell:
        return nn.DynamicLossScaleUpdateCell(self.loss_scale, self.scale_factor, self.scale_window)
