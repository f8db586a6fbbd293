"""Simulated quantization, and the tracking of the ranges that it rounds within."""

from typing import Annotated

import numpy as np

from sporec._tape import apply, public
from sporec.common.generator import Calls
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Count, Probability
from sporec.ops._arithmetic import maximum, minimum
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, real
from sporec.ops._primitive import Prepared
from sporec.ops._reductions import reduce
from sporec.ops._shapes import reshape
from sporec.ops._spellings import primitive
from sporec.ops._value_checks import require_values
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.ops.fake_quant import FEWEST_BITS, MOST_BITS
from sporec_dialects.tensors import F32, FLOATS, Ints

Bits = Annotated[int, f"[{FEWEST_BITS}, {MOST_BITS}]"]
Range = tuple[Tensor, Tensor]

_CROSSED = "has a minimum above its maximum"


def range_axes(x: Tensor, ends: Range, channel_axis: int | None, layer: str = "") -> Ints:
    """The axes of x along which the range varies, once it is known to fit."""
    of = f" in {layer}" if layer else ""
    for given in (x, *ends):
        if dtype_of(given) not in FLOATS:
            raise DTypeError(f"needs floating-point tensors{of}, got {given._type}")
    if channel_axis == x.ndim == 1:  # the default, which MindSpore lets stand for a vector's axis
        channel_axis = 0
    if channel_axis is not None and not 0 <= channel_axis < x.ndim:
        raise ShapeError(f"needs an axis of {x._type} as 'channel_axis'{of}, got {channel_axis}")
    size = 1 if channel_axis is None else x.shape[channel_axis]
    if any(end.shape != (size,) for end in ends):
        raise ShapeError(
            f"needs a range of shape [{size}] for {x._type}{of}, "
            f"got {list(ends[0].shape)} and {list(ends[1].shape)}"
        )
    return () if channel_axis is None else (channel_axis,)


def flaw_of(ends: Range) -> str:
    """Why a range is unfit, if its values are at hand. No graph comes to depend on this look."""
    if not all(end._term.is_on_host for end in ends):
        return ""
    low, high = (end._term.data for end in ends)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        return "has a range that is not finite"
    return _CROSSED if (low > high).any() else ""


def fake_quant(op: core.FakeQuant, x: Tensor, ends: Range) -> Tensor:
    shape = tuple(x.shape[axis] for axis in op.axes)
    return apply(op, x, *(reshape(convert(end, F32), shape) for end in ends))


def delayed(rounded: Tensor, x: Tensor, earlier_calls: Tensor, delay: int) -> Tensor:
    return where(earlier_calls < delay, x, rounded) if delay else rounded


def updated_range(x: Tensor, ends: Range, axes: Ints, decay: float) -> Range:
    """The range moved towards that of x, and widened to hold 0. `decay` weighs the old one."""
    x, others = real(stop_gradient(x)), tuple(a for a in range(x.ndim) if a not in axes)

    def moved(old: Tensor, kind: str) -> Tensor:
        new = reshape(convert(reduce(kind, x, others) if others else x, F32), old.shape)
        if decay:
            new = convert(stop_gradient(old), F32) * decay + new * (1 - decay)
        return convert((minimum if kind == "min" else maximum)(new, 0), dtype_of(old))

    return moved(ends[0], "min"), moved(ends[1], "max")


class _FakeQuant(Prepared):
    """`ema` and `ema_decay` are only notes here, as in MindSpore: the range is an input."""

    channel_axis: int | None = None
    _calls: Calls

    @public("FakeQuantPerLayer")
    def __init__(
        self,
        num_bits: Bits = 8,
        ema: bool = False,
        ema_decay: Probability = 0.999,
        quant_delay: Count = 0,
        symmetric: bool = False,
        narrow_range: bool = False,
        training: bool = True,
    ) -> None:
        self.num_bits, self.symmetric, self.narrow_range = num_bits, symmetric, narrow_range
        self.ema, self.ema_decay = ema, ema_decay
        self.quant_delay, self.training = quant_delay, training
        vars(self).setdefault("_calls", Calls())  # `add_prim_attr` restarts no delay

    def _round(self, x: Tensor, ends: Range) -> Tensor:
        axes = range_axes(x, ends, self.channel_axis)
        require_values(lambda low, high: ~(low > high), *ends, cause=_CROSSED)
        grid = int(self.num_bits), bool(self.symmetric), bool(self.narrow_range)
        y = fake_quant(core.FakeQuant(*grid, axes, flaw=flaw_of(ends)), x, ends)
        if self.training and self.quant_delay:
            return delayed(y, x, self._calls.next(), self.quant_delay)
        return y


@primitive("FakeQuantPerLayer")
class FakeQuantPerLayer(_FakeQuant):
    """Rounds x to the grid of one range, whose ends have the shape [1]."""

    @public("FakeQuantPerLayer", assigns=True)
    def __call__(self, x: Tensor, min: Tensor, max: Tensor) -> Tensor:
        return self._round(x, (min, max))


@primitive("FakeQuantPerChannel")
class FakeQuantPerChannel(_FakeQuant):
    """Rounds each channel of x to the grid of its own range."""

    @public("FakeQuantPerChannel")
    def __init__(
        self,
        num_bits: Bits = 8,
        ema: bool = False,
        ema_decay: Probability = 0.999,
        quant_delay: Count = 0,
        symmetric: bool = False,
        narrow_range: bool = False,
        training: bool = True,
        channel_axis: Count = 1,
    ) -> None:
        super().__init__(num_bits, ema, ema_decay, quant_delay, symmetric, narrow_range, training)
        self.channel_axis = int(channel_axis)

    @public("FakeQuantPerChannel", assigns=True)
    def __call__(self, x: Tensor, min: Tensor, max: Tensor) -> Tensor:
        return self._round(x, (min, max))


# These give the new range and store nothing. `assigns` keeps mixed precision from rounding it.


@primitive("MinMaxUpdatePerLayer", assigns=True)
def _update_per_layer(
    x: Tensor, min: Tensor, max: Tensor, *, ema: bool = False, ema_decay: Probability = 0.999
) -> Range:
    return updated_range(x, (min, max), range_axes(x, (min, max), None), ema_decay if ema else 0)


@primitive("MinMaxUpdatePerChannel", assigns=True)
def _update_per_channel(
    x: Tensor,
    min: Tensor,
    max: Tensor,
    *,
    ema: bool = False,
    ema_decay: Probability = 0.999,
    channel_axis: Count = 1,
) -> Range:
    axes = range_axes(x, (min, max), int(channel_axis))
    return updated_range(x, (min, max), axes, ema_decay if ema else 0)
