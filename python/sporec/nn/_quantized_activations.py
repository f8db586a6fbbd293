"""Cells that round the result of an op without weights."""

from collections.abc import Callable

from sporec._capture import converted
from sporec._tape import public
from sporec.common.dtype import QuantDtype
from sporec.common.tensor import Tensor
from sporec.nn._quantized_observer import QuantConfig, observer_of, quant_config_default
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec_dialects import DTypeError

__all__ = ["ActQuant", "MulQuant", "TensorAddQuant"]


class ActQuant(Cell):
    """An activation with an observer after it and, with `fake_before`, one before it."""

    @public("ActQuant")
    def __init__(
        self,
        activation: Callable[[Tensor], Tensor],
        ema: bool | None = None,
        ema_decay: float | None = None,
        fake_before: bool = False,
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
    ) -> None:
        super().__init__()
        if not callable(activation):
            raise DTypeError(f"needs a Cell or a Primitive as 'activation', got {activation!r}")
        self.act, self.fake_before = activation, fake_before
        settings = {"ema": ema, "ema_decay": ema_decay, "quant_dtype": quant_dtype}
        if fake_before:
            self.fake_quant_act_before = observer_of(quant_config, "activation", **settings)
        self.fake_quant_act = observer_of(quant_config, "activation", **settings)

    def get_origin(self) -> Callable[[Tensor], Tensor]:
        return self.act

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        x = self.fake_quant_act_before(x) if self.fake_before else x
        return self.fake_quant_act(converted(self.act)(x))


class _BinaryQuant(Cell):
    def __init__(
        self,
        ema_decay: float | None = None,
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
    ) -> None:
        super().__init__()
        self.fake_quant_act = public(type(self).__name__)(observer_of)(
            quant_config, "activation", ema=True, ema_decay=ema_decay, quant_dtype=quant_dtype
        )


class TensorAddQuant(_BinaryQuant):
    """A sum, rounded within a moving average of its ranges."""

    @replayed
    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        return self.fake_quant_act(F.add(x1, x2))


class MulQuant(_BinaryQuant):
    """A product, rounded within a moving average of its ranges."""

    @replayed
    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        return self.fake_quant_act(F.mul(x1, x2))
