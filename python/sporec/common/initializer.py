"""Initial values for parameters."""

import copy
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from sporec._capture import Guards
from sporec._parallel import context as parallel
from sporec._parallel.slices import Deferred, filled, whole_box
from sporec._servers import context as servers
from sporec._state import state
from sporec._terms import Term
from sporec.common.dtype import _to_numpy, float32
from sporec.common.seed import _generator
from sporec.common.tensor import Tensor
from sporec_dialects import TensorType
from sporec_dialects.tensors import MAX_ELEMENTS, Array, DType, Ints
from sporec_runtime._collectives import Box, common_part

__all__ = [
    "Constant",
    "Dirac",
    "HeNormal",
    "HeUniform",
    "Identity",
    "Initializer",
    "Normal",
    "One",
    "Orthogonal",
    "Sparse",
    "TruncatedNormal",
    "Uniform",
    "VarianceScaling",
    "XavierNormal",
    "XavierUniform",
    "Zero",
    "initializer",
]


_Class = TypeVar("_Class", bound="type[Initializer]")

_INITIALIZER_ALIAS: dict[str, type["Initializer"]] = {}
_BLOCK = 1 << 18  # elements
_TRUNCATED_DEVIATION = 0.8796256610342398  # of a standard normal that is kept within [-2, 2]


def _register(*aliases: str) -> Callable[[_Class], _Class]:
    """Lets `initializer` find a class by its name in lower case, and by these."""

    def decorate(kind: _Class) -> _Class:
        _INITIALIZER_ALIAS.update(dict.fromkeys([kind.__name__.lower(), *aliases], kind))
        return kind

    return decorate


class Initializer:
    """A subclass fills the array that `_initialize` is given."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def _initialize(self, arr: Array) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _initialize")

    def __call__(self, arr: Array) -> None:
        self._initialize(arr)


def _assignment(arr: Array, num: Any) -> Array:
    arr[...] = num.asnumpy() if isinstance(num, Tensor) else num
    return arr


class Constant(Initializer):
    def __init__(self, value: Any) -> None:
        self.value = value

    def _initialize(self, arr: Array) -> None:
        _assignment(arr, self.value)


@_register("zeros")
class Zero(Constant):
    def __init__(self) -> None:
        super().__init__(0)


@_register("ones")
class One(Constant):
    def __init__(self) -> None:
        super().__init__(1)


def _random() -> np.random.Generator:
    if guards := Guards.current():
        guards.note_volatile("a random initializer")
        guards.on_write("a random generator")
    return _generator()


_Draws = Iterator[tuple[Any, Array]]
"""Values, each with a slice of the first axis or with an index array for each axis."""


def _blocks(shape: Ints) -> Iterator[tuple[slice, Ints]]:
    step = max(_BLOCK // max(math.prod(shape[1:]), 1), 1)
    for start in range(0, shape[0], step):
        yield slice(start, min(start + step, shape[0])), (min(step, shape[0] - start), *shape[1:])


def _drawn(draws: _Draws, box: Box, dtype: DType) -> Array:
    array = np.empty([side.stop - side.start for side in box], dtype)
    for key, values in draws:
        if not isinstance(key, slice):
            sides = list(zip(key, box, strict=True))
            inside = np.all([(side.start <= at) & (at < side.stop) for at, side in sides], 0)
            array[tuple(at[inside] - side.start for at, side in sides)] = values[inside]
        elif rows := common_part(box[:1], (key,)):
            array[rows] = values[(*(common_part((key,), box[:1]) or ()), *box[1:])]
    return array


class _Random(Initializer):
    """Draws block by block, so that a rank can keep just its slice of what one device would get."""

    def _draws(self, random: np.random.Generator, shape: Ints) -> _Draws:
        raise NotImplementedError

    def _initialize(self, arr: Array) -> None:
        shape = arr.shape or (1,)
        values = _drawn(self._draws(_random(), shape), whole_box(shape), arr.dtype)
        arr[...] = values.reshape(arr.shape)

    def _deferred(self, type_: TensorType) -> Deferred:
        own, start = copy.copy(self), copy.deepcopy(random := _random())
        for _ in self._draws(random, type_.shape):  # so that later parameters draw as usual
            pass
        return Deferred(type_, functools.partial(own._drawn_again, start, type_))

    def _drawn_again(self, start: np.random.Generator, type_: TensorType, box: Box) -> Array:
        return _drawn(self._draws(copy.deepcopy(start), type_.shape), box, type_.dtype)


@_register()
class Uniform(_Random):
    def __init__(self, scale: float = 0.07) -> None:
        self.scale = scale

    def _draws(self, random: np.random.Generator, shape: Ints) -> _Draws:
        return (
            (rows, random.uniform(-self.scale, self.scale, own)) for rows, own in _blocks(shape)
        )


@_register()
class Normal(_Random):
    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma, self.mean = sigma, mean

    def _draws(self, random: np.random.Generator, shape: Ints) -> _Draws:
        return ((rows, random.normal(self.mean, self.sigma, own)) for rows, own in _blocks(shape))


@_register("truncated_normal")
class TruncatedNormal(_Random):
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

    def _draws(self, random: np.random.Generator, shape: Ints) -> _Draws:
        outside = [np.arange(0)]
        for rows, drawn in Normal(self.sigma, self.mean)._draws(random, shape):
            yield rows, drawn
            first = rows.start * math.prod(shape[1:])
            outside.append(first + np.flatnonzero((drawn < self.a) | (drawn > self.b)))
        pending = np.concatenate(outside)
        while pending.size:
            drawn = random.normal(self.mean, self.sigma, pending.size)
            yield np.unravel_index(pending, shape), drawn
            pending = pending[(drawn < self.a) | (drawn > self.b)]


def _calculate_fan_in_and_fan_out(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) < 2:
        raise ValueError(f"fan-in and fan-out need at least 2 dimensions, got the shape {shape}")
    taps = math.prod(shape[2:])
    return shape[1] * taps, shape[0] * taps


def _calculate_in_and_out(arr: Array) -> tuple[int, int]:
    return _calculate_fan_in_and_fan_out(arr.shape)


def _one_of(name: str, value: str, known: Sequence[str]) -> str:
    if value not in known:
        raise ValueError(f"'{name}' must be one of {list(known)}, got {value!r}")
    return value


def _calculate_correct_fan(shape: Sequence[int], mode: str) -> int:
    fan_in, fan_out = _calculate_fan_in_and_fan_out(shape)
    return fan_in if _one_of("mode", mode.lower(), ("fan_in", "fan_out")) == "fan_in" else fan_out


def _calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """`param` is the slope of a leaky relu."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"'negative_slope' must be a number, got {slope!r}")
        return math.sqrt(2 / (1 + slope**2))
    convolutions = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
    gains = dict.fromkeys(["linear", "sigmoid", *convolutions], 1.0)
    gains.update(tanh=5 / 3, relu=math.sqrt(2))
    return gains[_one_of("nonlinearity", nonlinearity, [*gains, "leaky_relu"])]


class _Xavier(_Random):
    def __init__(self, gain: float = 1) -> None:
        self.gain = gain

    def _deviation(self, shape: Sequence[int]) -> float:
        return self.gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(shape)))


@_register("xavier_normal")
class XavierNormal(_Xavier):
    def _draws(self, random: np.random.Generator, shape: Ints) -> _Draws:
        return Normal(self._deviation(shape))._draws(random, shape)


@_register("xavier_uniform")
class XavierUniform(_Xavier):
    def _draws(self, random: np.random.Generator, shape: Ints) -> _Draws:
        return Uniform(math.sqrt(3) * self._deviation(shape))._draws(random, shape)


class _He(_Random):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        self.negative_slope, self.mode, self.nonlinearity = negative_slope, mode, nonlinearity

    def _deviation(self, shape: Sequence[int]) -> float:
        gain = _calculate_gain(self.nonlinearity, self.negative_slope)
        return gain / math.sqrt(_calculate_correct_fan(shape, self.mode))


@_register("he_normal")
class HeNormal(_He):
    def _draws(self, random: np.random.Generator, shape: Ints) -> _Draws:
        return Normal(self._deviation(shape))._draws(random, shape)


@_register("he_uniform")
class HeUniform(_He):
    def _draws(self, random: np.random.Generator, shape: Ints) -> _Draws:
        return Uniform(math.sqrt(3) * self._deviation(shape))._draws(random, shape)


@_register("variance_scaling")
class VarianceScaling(_Random):
    """The variance is `scale` over the fan, whichever the distribution."""

    def __init__(
        self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal"
    ) -> None:
        if scale <= 0:
            raise ValueError(f"'scale' must be above 0, got {scale}")
        self.scale, self.mode = scale, _one_of("mode", mode, ("fan_in", "fan_out", "fan_avg"))
        known = ("uniform", "truncated_normal", "untruncated_normal")
        self.distribution = _one_of("distribution", distribution, known)

    def _draws(self, random: np.random.Generator, shape: Ints) -> _Draws:
        fan_in, fan_out = _calculate_fan_in_and_fan_out(shape)
        fan = {"fan_in": fan_in, "fan_out": fan_out}.get(self.mode, (fan_in + fan_out) / 2)
        deviation = math.sqrt(self.scale / max(fan, 1))
        if self.distribution == "uniform":
            return Uniform(math.sqrt(3) * deviation)._draws(random, shape)
        if self.distribution == "untruncated_normal":
            return Normal(deviation)._draws(random, shape)
        sigma = deviation / _TRUNCATED_DEVIATION
        return TruncatedNormal(sigma, 0, -2 * sigma, 2 * sigma)._draws(random, shape)


def _check_rank(owner: Initializer, arr: Array, fits: bool, wanted: str) -> None:
    if not fits:
        raise ValueError(f"{type(owner).__name__} needs {wanted} dimensions, got {arr.shape}")


@_register()
class Identity(Initializer):
    def _initialize(self, arr: Array) -> None:
        _check_rank(self, arr, arr.ndim == 2, "2")
        arr[...] = np.eye(arr.shape[0], arr.shape[1])


@_register()
class Dirac(Initializer):
    """The filter of a convolution that passes each group's channels through."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = groups

    def _initialize(self, arr: Array) -> None:
        _check_rank(self, arr, 3 <= arr.ndim <= 5, "3 to 5")
        outputs, inputs, *window = arr.shape
        if outputs % self.groups:
            raise ValueError(f"Dirac cannot split {outputs} channels into {self.groups} groups")
        arr[...] = 0
        centre = arr[:, :, *(size // 2 for size in window)]
        centre[...] = np.tile(np.eye(outputs // self.groups, inputs), (self.groups, 1))


@_register()
class Sparse(Initializer):
    """Normal values, but for a share of each column, which is zero."""

    def __init__(self, sparsity: float, sigma: float = 0.01) -> None:
        self.sparsity, self.sigma = sparsity, sigma

    def _initialize(self, arr: Array) -> None:
        _check_rank(self, arr, arr.ndim == 2, "2")
        Normal(self.sigma)(arr)
        ranks = _random().permuted(np.indices(arr.shape)[0], axis=0)
        arr[ranks < math.ceil(self.sparsity * len(arr))] = 0


@_register()
class Orthogonal(Initializer):
    """A matrix, with the later axes as one, whose rows or columns are orthogonal."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def _initialize(self, arr: Array) -> None:
        _check_rank(self, arr, arr.ndim >= 2, "at least 2")
        rows, columns = len(arr), math.prod(arr.shape[1:])
        q, r = np.linalg.qr(_random().normal(size=(max(rows, columns), min(rows, columns))))
        q *= self.gain * np.sign(np.diag(r))  # without these signs, q would not be uniform
        arr[...] = (q if rows >= columns else q.T).reshape(arr.shape)


def _deferred(init: Initializer, type_: TensorType) -> Term | None:
    """None for an initializer that needs the whole array, as a user's own may."""
    if type(init).__call__ is not Initializer.__call__:
        return None
    if isinstance(init, _Random) and type(init)._initialize is _Random._initialize:
        return init._deferred(type_)
    if isinstance(init, Constant) and type(init)._initialize is Constant._initialize:
        value = _assignment(np.empty(np.shape(init.value), type_.dtype), init.value)
        np.broadcast_to(value, type_.shape)  # raises now if it does not fit
        return filled(value, type_)
    return None


def initializer(init: Any, shape: Any = None, dtype: Any = float32) -> Tensor:
    """A tensor from an Initializer, the name of one, a number, or a Tensor of that shape."""
    if shape is not None:
        shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
            raise ValueError(f"initializer: needs a shape of sizes, got {shape}")
    if isinstance(init, Tensor):
        if shape not in (None, init.shape):
            raise ValueError(f"initializer: needs a Tensor of shape {shape}, got {init.shape}")
        return init
    if isinstance(init, str):
        init = _INITIALIZER_ALIAS[_one_of("init", init.lower(), list(_INITIALIZER_ALIAS))]()
    elif isinstance(init, int | float | np.number):
        init = Constant(init)
    if not isinstance(init, Initializer):
        raise TypeError(f"initializer: cannot initialize from a {type(init).__name__}")
    if shape is None:
        raise ValueError("initializer: needs a shape")
    type_ = TensorType(tuple(map(int, shape)), _to_numpy(dtype))
    if type_.size > MAX_ELEMENTS:
        raise ValueError(f"initializer: takes at most 2**56 elements, got the shape {list(shape)}")
    is_shared = parallel.job or servers.post  # so this process may never need all of it
    if is_shared and shape and not state.scope and (term := _deferred(init, type_)):
        return Tensor._of(term)
    array = np.zeros(*type_)
    init(array)
    return Tensor(array)
