"""What a conversion adds to a network."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

from sporec._capture import converted, depend_on
from sporec._tape import public
from sporec.common.tensor import Tensor, is_tensor
from sporec.compression.quant._grids import current_grids, following_grids
from sporec.nn import BatchNorm2d, Cell, FakeQuantWithMinMaxObserver
from sporec.nn._replay import replayed
from sporec.ops import concat, where
from sporec.ops._effects import assign
from sporec.ops._quantization import updated_range
from sporec_dialects.tensors import FLOATS


class ActivationObserver(FakeQuantWithMinMaxObserver):
    """Its moving range starts at the first batch's, and later observers know of its result."""

    @public("FakeQuantWithMinMaxObserver", assigns=True)
    def _observe(self, x: Tensor) -> Tensor:
        if self.training:
            ends = self.minq, self.maxq
            is_initial = (self.minq == self.min_init) & (self.maxq == self.max_init)
            for end, first in zip(ends, updated_range(x, ends, (), 0), strict=True):
                assign(end, where(is_initial, first, end))
        return super()._observe(x)

    def construct(self, x: Tensor) -> Tensor:
        if not (self.enabled and is_tensor(x) and x._type.dtype in FLOATS):
            return x
        rounded = super().construct(x)
        current_grids().note(rounded, self)
        return rounded


class InputObserver(ActivationObserver):
    """Stands aside if its input is on a grid. Otherwise, other readers share its result."""

    def construct(self, x: Tensor) -> Tensor:
        if not (self.enabled and is_tensor(x)):
            return x
        grids = current_grids()
        leader, rounded = grids.find(x) or (None, x)
        if leader is None or leader.quant_dtype.num_bits > self.quant_dtype.num_bits:
            rounded = super().construct(x)
            grids.share(x, self, rounded)
        elif self.training and leader is not self:
            self._follow(Tensor(leader.minq), Tensor(leader.maxq))
        return rounded

    @replayed
    @public("FakeQuantWithMinMaxObserver", assigns=True)
    def _follow(self, low: Tensor, high: Tensor) -> None:
        """Keeps a range at hand, since the leader may be left in float or only run in training."""
        self._observe(concat([low, high]))


class _InPlaceOfPrimitive(Cell):
    def __getattr__(self, name: str) -> Any:
        """The network may go on reading the primitive's settings."""
        primitive = vars(self).get("subcell")
        if name.startswith("_") or name not in getattr(primitive, "__dict__", ()):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(primitive, name)


class ObservedResult(_InPlaceOfPrimitive):
    """Takes the place of a primitive."""

    def __init__(self, subcell: Callable[..., Any], observer: Cell) -> None:
        super().__init__()
        self.subcell, self.fake_quant_act = subcell, observer

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return self.fake_quant_act(self.subcell(*args, **kwargs))


class ObservedOperand(_InPlaceOfPrimitive):
    """Takes the place of a primitive that averages. Only of an image is that a pooling."""

    def __init__(self, subcell: Callable[..., Any], observer: Cell) -> None:
        super().__init__()
        self.subcell, self.fake_quant_input = subcell, observer

    def construct(self, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        return self.subcell(self.fake_quant_input(x) if x.ndim == 4 else x, *args, **kwargs)


class FoldedBatchNorm2d(BatchNorm2d):
    """The convolution before it does its work. It stays to give its parameters their paths."""

    def construct(self, x: Tensor) -> Tensor:
        return x


class Observed(Cell):
    """A layer that has become a quantized one. See `observed_class`."""

    fake_quant_input: Cell
    _recipe: tuple[type, type, type]
    _norm: BatchNorm2d | None = None  # folded in, but a child of another Cell

    def _uses_batch(self) -> bool:
        norm: Any = self._norm or self
        return bool(norm.training if (own := norm.use_batch_statistics) is None else own)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _blank, self._recipe, vars(self)


@functools.cache
def observed_class(own: type, kind: Any, quantized: Any) -> type:
    """What a layer of the class `own` becomes: `quantized` behind an input observer.

    That takes the place of `kind` among the bases, so a subclass's `super().construct` reaches it.
    """

    @functools.wraps(kind.construct)
    def construct(self: Observed, *args: Any, **kwargs: Any) -> Any:
        if len(inputs := (*args, *kwargs.values())) != 1:
            raise TypeError(f"{kind.__name__} takes one input, got {len(inputs)}")
        return quantized.construct(self, self.fake_quant_input(*inputs))

    members = {"__module__": __name__, "_recipe": (own, kind, quantized)}
    bases = tuple(dict.fromkeys([Observed, quantized, kind]))
    made = type(quantized.__name__, bases, members | {"construct": construct})
    if own is kind:
        return made
    return type(own.__name__, (own, made), members | {"__module__": own.__module__})


def _blank(*recipe: type) -> Any:
    return object.__new__(observed_class(*recipe))


class SharingConstruct:
    """Stands for a network's `construct`, within which the observers share their results."""

    __name__ = "construct"
    _guards_itself = True

    def __init__(self, network: Cell) -> None:
        self.__self__, self._own = network, vars(network).get("construct")
        self.__qualname__ = f"{type(network).__qualname__}.construct"

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        depend_on(type(self.__self__), "construct")
        return self._own or MethodType(type(self.__self__).construct, self.__self__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with following_grids():
            return converted(self.__wrapped__)(*args, **kwargs)
