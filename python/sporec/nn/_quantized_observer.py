"""The Cell that tracks a tensor's range and rounds it, and the recipes for making one."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sporec._state import state
from sporec._tape import public
from sporec.common.dtype import QuantDtype
from sporec.common.generator import Calls
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._arguments import non_negative, positive, within
from sporec.ops._effects import assign
from sporec.ops._quantization import delayed, fake_quant, flaw_of, range_axes, updated_range
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.ops.fake_quant import FEWEST_BITS, MOST_BITS

__all__ = ["FakeQuantWithMinMaxObserver", "QuantConfig", "quant_config_default"]

_TRAINING = "is training; call set_train(False) first"


class _Recipe(functools.partial[Any]):
    def partial_init(self, **settings: Any) -> "_Recipe":
        return _Recipe(self.func, **self.keywords | settings)


class FakeQuantWithMinMaxObserver(Cell):
    """Rounds x within (`minq`, `maxq`), which training first moves towards the range of x.

    While `enabled` is false, x passes unchanged and the range stays. A reversed range gives NaN.
    """

    @public("FakeQuantWithMinMaxObserver")
    def __init__(
        self,
        min_init: float = -6,
        max_init: float = 6,
        ema: bool = False,
        ema_decay: float = 0.999,
        per_channel: bool = False,
        channel_axis: int = 1,
        num_channels: int = 1,
        quant_dtype: QuantDtype = QuantDtype.INT8,
        symmetric: bool = False,
        narrow_range: bool = False,
        quant_delay: int = 0,
    ) -> None:
        super().__init__()
        if not -math.inf < min_init < max_init < math.inf:
            raise ShapeError(f"needs finite 'min_init' < 'max_init', got {min_init} and {max_init}")
        if not isinstance(quant_dtype, QuantDtype):
            raise DTypeError(f"needs a QuantDtype for 'quant_dtype', got {quant_dtype!r}")
        if not FEWEST_BITS <= quant_dtype.num_bits <= MOST_BITS:
            raise ShapeError(f"needs {FEWEST_BITS} to {MOST_BITS} bits, got {quant_dtype}")
        within("[0, 1]", ema_decay=ema_decay)
        flags = {"ema": ema, "per_channel": per_channel, "symmetric": symmetric}
        for name, flag in {**flags, "narrow_range": narrow_range}.items():
            if not isinstance(flag, bool | np.bool_):  # within a layer, no annotation is checked
                raise DTypeError(f"needs a bool for '{name}', got {type(flag).__name__}")
        self.min_init, self.max_init, self.ema, self.ema_decay = min_init, max_init, ema, ema_decay
        self.quant_dtype, self.symmetric, self.narrow_range = quant_dtype, symmetric, narrow_range
        self.per_channel, self.num_channels = per_channel, positive(num_channels, "num_channels")
        self.channel_axis = non_negative(channel_axis, "channel_axis")
        self.quant_delay = non_negative(quant_delay, "quant_delay")
        self.minq, self.maxq = (
            Parameter(np.full(num_channels if per_channel else 1, end, np.float32), name, False)
            for name, end in (("quant_min", min_init), ("quant_max", max_init))
        )
        self.enabled, self._calls = True, Calls()

    @classmethod
    def partial_init(cls, **settings: Any) -> _Recipe:
        """What makes observers with these settings, for a `QuantConfig`."""
        return _Recipe(cls, **settings)

    def _flaw(self) -> str:
        """Why the stored range is unfit for integers. `compile` leaves no update of it waiting."""
        ends = (self.minq, self.min_init), (self.maxq, self.max_init)
        stored = [(end._term.data, first) for end, first in ends if end._term.array is not None]
        is_initial = sum(np.all(data == np.float32(first)) for data, first in stored) == len(ends)
        is_unused = is_initial and not self._calls.has_begun
        return "has seen no data" if is_unused else flaw_of((self.minq, self.maxq))

    @public("FakeQuantWithMinMaxObserver", assigns=True)
    def _observe(self, x: Tensor) -> Tensor:
        ends, layer = (self.minq, self.maxq), self.minq.name.rpartition(".")[0]
        axes = range_axes(x, ends, self.channel_axis if self.per_channel else None, layer)
        grid = self.quant_dtype.num_bits, bool(self.symmetric), bool(self.narrow_range)
        if not self.training:
            flaw = self._flaw() if state.is_tracing else ""
            # A check that raises would cost each call a branch, and no format could export it.
            low = self.minq + (self.maxq - self.minq).sqrt() * 0  # NaN if it is reversed
            return fake_quant(core.FakeQuant(*grid, axes, layer, flaw), x, (low, self.maxq))
        moved = updated_range(x, ends, axes, self.ema_decay if self.ema else 0)
        for end, new in zip(ends, moved, strict=True):
            assign(end, new)
        y = fake_quant(core.FakeQuant(*grid, axes, layer, _TRAINING), x, moved)
        return delayed(y, x, self._calls.next(), self.quant_delay)

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return self._observe(x) if self.enabled else x

    def extend_repr(self) -> str:
        names = ["quant_dtype", "symmetric", "narrow_range", "per_channel", "quant_delay", "ema"]
        names += ["ema_decay"] * bool(self.ema) + ["enabled"] * (not self.enabled)
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class QuantConfig(NamedTuple):
    """What makes a layer's observers: a class, or the result of its `partial_init`."""

    weight: Callable[..., Cell]
    activation: Callable[..., Cell]


quant_config_default = QuantConfig(*[FakeQuantWithMinMaxObserver.partial_init()] * 2)


def observer_of(config: QuantConfig, kind: str, **settings: Any) -> Cell:
    """Its observer of a "weight" or an "activation". A setting of None is left to the config."""
    if not callable(make := getattr(config, kind, None)):
        raise DTypeError(f"needs a QuantConfig for 'quant_config', got {type(config).__name__}")
    made: Cell = make(**{name: value for name, value in settings.items() if value is not None})
    return made
