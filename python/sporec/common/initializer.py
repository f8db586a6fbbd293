"""Initial values for parameters."""

import math
from typing import Any

import numpy as np

from sporec._capture import Guards
from sporec.common.dtype import _to_numpy, float32
from sporec.common.seed import _generator
from sporec.common.tensor import Tensor
from sporec_dialects.tensors import Array, Ints

__all__ = [
    "Constant",
    "HeNormal",
    "HeUniform",
    "Initializer",
    "Normal",
    "One",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "Zero",
    "initializer",
]


class Initializer:
    """A subclass fills the array that `_initialize` is given."""

    def _initialize(self, arr: Array) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _initialize")

    def __call__(self, arr: Array) -> None:
        self._initialize(arr)


class Constant(Initializer):
    def __init__(self, value: Any) -> None:
        self.value = value

    def _initialize(self, arr: Array) -> None:
        arr[...] = self.value.asnumpy() if isinstance(self.value, Tensor) else self.value


class Zero(Constant):
    def __init__(self) -> None:
        super().__init__(0)


class One(Constant):
    def __init__(self) -> None:
        super().__init__(1)


def _random() -> np.random.Generator:
    if guards := Guards.current():
        guards.note_volatile("a random initializer")
        guards.on_write("a random generator")
    return _generator()


class Uniform(Initializer):
    def __init__(self, scale: float = 0.07) -> None:
        self.scale = scale

    def _initialize(self, arr: Array) -> None:
        arr[...] = _random().uniform(-self.scale, self.scale, arr.shape)


class Normal(Initializer):
    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma, self.mean = sigma, mean

    def _initialize(self, arr: Array) -> None:
        arr[...] = _random().normal(self.mean, self.sigma, arr.shape)


class TruncatedNormal(Initializer):
    """Normal values that are drawn again until they lie in [a, b]."""

    def __init__(
        self, sigma: float = 0.01, mean: float = 0.0, a: float = -2.0, b: float = 2.0
    ) -> None:
        below_a, below_b = (math.erf((x - mean) / (sigma * math.sqrt(2))) / 2 for x in (a, b))
        if below_b - below_a < 1e-3:
            raise ValueError(
                f"TruncatedNormal: almost no value of N({mean}, {sigma}) is in [{a}, {b}]"
            )
        self.sigma, self.mean, self.a, self.b = sigma, mean, a, b

    def _initialize(self, arr: Array) -> None:
        values, pending = np.empty(arr.size), np.arange(arr.size)
        while pending.size:
            values[pending] = drawn = _random().normal(self.mean, self.sigma, pending.size)
            pending = pending[(drawn < self.a) | (drawn > self.b)]
        arr[...] = values.reshape(arr.shape)


def _fans(shape: Ints) -> dict[str, int]:
    if len(shape) < 2:
        raise ValueError(f"fan-in and fan-out need at least 2 dimensions, got the shape {shape}")
    taps = math.prod(shape[2:])
    return {"fan_in": shape[1] * taps, "fan_out": shape[0] * taps}


class _Xavier(Initializer):
    def __init__(self, gain: float = 1) -> None:
        self.gain = gain

    def _deviation(self, shape: Ints) -> float:
        return self.gain * math.sqrt(2 / sum(_fans(shape).values()))


class XavierNormal(_Xavier):
    def _initialize(self, arr: Array) -> None:
        Normal(self._deviation(arr.shape))(arr)


class XavierUniform(_Xavier):
    def _initialize(self, arr: Array) -> None:
        Uniform(math.sqrt(3) * self._deviation(arr.shape))(arr)


class _He(Initializer):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        gains = dict.fromkeys(("linear", "conv1d", "conv2d", "conv3d", "sigmoid"), 1.0)
        gains.update(
            tanh=5 / 3, relu=math.sqrt(2), leaky_relu=math.sqrt(2 / (1 + negative_slope**2))
        )
        if nonlinearity not in gains:
            raise ValueError(f"'nonlinearity' must be one of {list(gains)}, got {nonlinearity!r}")
        if mode not in ("fan_in", "fan_out"):
            raise ValueError(f"'mode' must be 'fan_in' or 'fan_out', got {mode!r}")
        self.mode, self._gain = mode, gains[nonlinearity]

    def _deviation(self, shape: Ints) -> float:
        return self._gain / math.sqrt(_fans(shape)[self.mode])


class HeNormal(_He):
    def _initialize(self, arr: Array) -> None:
        Normal(self._deviation(arr.shape))(arr)


class HeUniform(_He):
    def _initialize(self, arr: Array) -> None:
        Uniform(math.sqrt(3) * self._deviation(arr.shape))(arr)


_BY_NAME: dict[str, type[Initializer]] = {
    "zeros": Zero,
    "ones": One,
    **{kind.__name__.lower(): kind for kind in (Zero, One, Uniform, Normal, TruncatedNormal)},
    **{kind.__name__.lower(): kind for kind in (XavierNormal, XavierUniform, HeNormal, HeUniform)},
}


def initializer(init: Any, shape: Any = None, dtype: Any = float32) -> Tensor:
    """A tensor from an Initializer, the name of one, a number, or a Tensor of that shape."""
    if shape is not None:
        shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if isinstance(init, Tensor):
        if shape not in (None, init.shape):
            raise ValueError(f"initializer: needs a Tensor of shape {shape}, got {init.shape}")
        return init
    if isinstance(init, str):
        kind = _BY_NAME.get(init.lower().replace("_", ""))
        if kind is None:
            raise ValueError(f"initializer: knows {', '.join(_BY_NAME)}, got {init!r}")
        init = kind()
    elif isinstance(init, int | float | np.number):
        init = Constant(init)
    if not isinstance(init, Initializer):
        raise TypeError(f"initializer: cannot initialize from a {type(init).__name__}")
    if shape is None:
        raise ValueError("initializer: needs a shape")
    array = np.zeros(shape, _to_numpy(dtype))
    init(array)
    return Tensor(array)
