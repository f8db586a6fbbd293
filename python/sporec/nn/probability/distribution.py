"""The distributions that policies and variational models use."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from sporec import _lacking
from sporec._tape import public
from sporec.common.dtype import Type, float32, int32
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._operands import widened
from sporec_dialects import DTypeError

__all__ = ["Bernoulli", "Categorical", "Distribution", "Normal", "Uniform"]
__getattr__ = _lacking.in_module(__name__)

_Shape = Sequence[int]
_LOG_ROOT_TAU = math.log(math.tau) / 2
_EPSILON = 2**-23  # float32's


def _real(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) and x.dtype.is_floating_point else Tensor(x, float32)


def _method(name: str, leading: int = 0) -> Any:
    """Calls `_name` with its `leading` arguments, and then the distribution's parameters."""

    @public(name)
    def call(self: Any, *args: Any, **kwargs: Any) -> Tensor:
        if leading and not args:
            if "value" not in kwargs:
                raise DTypeError("needs a 'value'")
            args = (kwargs.pop("value"),)
        parameters = self._parameters(args[leading:], kwargs)
        return getattr(self, f"_{name}")(*map(_real, args[:leading]), *parameters)

    return call


class Distribution(Cell):
    """A method's last arguments may give the parameters, in place of the constructor's."""

    _names: ClassVar[tuple[str, ...]]

    def __init__(self, given: Sequence[Any], seed: int | None, dtype: Type, name: str) -> None:
        super().__init__()
        self._given = tuple(x if x is None else _real(x) for x in given)
        self.seed, self.dtype, self.name = seed, dtype, name

    def _parameters(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        given = dict(zip(self._names, args, strict=False)) | kwargs
        if len(args) > len(self._names) or given.keys() - self._names:
            raise DTypeError(f"takes the parameters {self._names}")
        found = [
            own if given.get(name) is None else given[name]
            for name, own in zip(self._names, self._given, strict=True)
        ]
        if any(x is None for x in found):
            raise DTypeError(f"needs {self._names}, here or in the constructor")
        zero = sum(F.zeros_like(_real(x)) for x in found)
        return [_real(x) + zero for x in found]

    log_prob, cdf = _method("log_prob", 1), _method("cdf", 1)
    mean, mode, var, entropy = map(_method, ("mean", "mode", "var", "entropy"))

    def prob(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.log_prob(*args, **kwargs).exp()

    def sd(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.var(*args, **kwargs).sqrt()

    @public("sample")
    def sample(self, shape: _Shape = (), *args: Any, **kwargs: Any) -> Tensor:
        return self._sample(tuple(shape), *self._parameters(args, kwargs)).astype(self.dtype)

    def _sample(self, shape: tuple[int, ...], *parameters: Any) -> Tensor:
        raise NotImplementedError

    @public("kl_loss")
    def kl_loss(self, dist: str, *args: Any, **kwargs: Any) -> Tensor:
        """From the distribution of the class `dist` whose parameters come first."""
        if dist != type(self).__name__:
            raise NotImplementedError(f"kl_loss needs another {type(self).__name__}, got {dist}")
        other, own = args[: len(self._names)], args[len(self._names) :]
        return getattr(self, "_kl_loss")(*map(_real, other), *self._parameters(own, kwargs))  # noqa: B009

    def cross_entropy(self, dist: str, *args: Any, **kwargs: Any) -> Tensor:
        own = args[len(self._names) :]
        return self.entropy(*own, **kwargs) + self.kl_loss(dist, *args, **kwargs)

    def construct(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, name)(*args, **kwargs)


class Normal(Distribution):
    _names = ("mean", "sd")

    def __init__(
        self, mean: Any = None, sd: Any = None, seed: int | None = None, dtype: Type = float32,
        name: str = "Normal",
    ) -> None:  # fmt: skip
        super().__init__((mean, sd), seed, dtype, name)

    def _log_prob(self, x: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        return -(((x - mean) / sd) ** 2) / 2 - sd.log() - _LOG_ROOT_TAU

    def _cdf(self, x: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        return F.erfc((mean - x) / (sd * math.sqrt(2))) / 2

    def _mean(self, mean: Tensor, sd: Tensor) -> Tensor:
        return mean

    _mode = _mean

    def _var(self, mean: Tensor, sd: Tensor) -> Tensor:
        return sd**2

    def _entropy(self, mean: Tensor, sd: Tensor) -> Tensor:
        return sd.log() + (_LOG_ROOT_TAU + 0.5)

    def _kl_loss(self, mean_b: Tensor, sd_b: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        log_ratio = sd.log() - sd_b.log()
        return (((mean - mean_b) / sd_b) ** 2 + F.expm1(2 * log_ratio)) / 2 - log_ratio

    def _sample(self, shape: tuple[int, ...], *parameters: Tensor) -> Tensor:
        return F.normal(shape + parameters[0].shape, *parameters, self.seed)


class Uniform(Distribution):
    _names = ("low", "high")

    def __init__(
        self, low: Any = None, high: Any = None, seed: int | None = None, dtype: Type = float32,
        name: str = "Uniform",
    ) -> None:  # fmt: skip
        super().__init__((low, high), seed, dtype, name)

    def _log_prob(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return F.where((x < low) | (x > high), -math.inf, -(high - low).log())

    def _cdf(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return ((x - low) / (high - low)).clamp(0, 1)

    def _mean(self, low: Tensor, high: Tensor) -> Tensor:
        return (low + high) / 2

    def _var(self, low: Tensor, high: Tensor) -> Tensor:
        return (high - low) ** 2 / 12

    def _entropy(self, low: Tensor, high: Tensor) -> Tensor:
        return (high - low).log()

    def _kl_loss(self, low_b: Tensor, high_b: Tensor, low: Tensor, high: Tensor) -> Tensor:
        is_within = (low_b <= low) & (high <= high_b)
        return F.where(is_within, ((high_b - low_b) / (high - low)).log(), math.inf)

    def _sample(self, shape: tuple[int, ...], *parameters: Tensor) -> Tensor:
        low, high = parameters
        return low + F.rand(shape + low.shape, seed=self.seed) * (high - low)


class Categorical(Distribution):
    """The last axis of `probs` lists the classes' probabilities."""

    _names = ("probs",)

    def __init__(
        self, probs: Any = None, seed: int | None = None, dtype: Type = int32, name: str = ""
    ) -> None:
        super().__init__((probs,), seed, dtype, name or type(self).__name__)

    def _table(self, probs: Tensor) -> Tensor:
        return probs

    def _log_prob(self, x: Tensor, probs: Tensor) -> Tensor:
        table = self._table(probs)
        return F.where(x[..., None] == F.arange(table.shape[-1]), table, 0).sum(-1).log()

    def _cdf(self, x: Tensor, probs: Tensor) -> Tensor:
        table = self._table(probs)
        return F.where(x[..., None] >= F.arange(table.shape[-1]), table, 0).sum(-1)

    def _moment(self, probs: Tensor, order: int) -> Tensor:
        table = self._table(probs := widened(probs))
        return (table * F.arange(table.shape[-1]) ** order).sum(-1, keepdims=table is probs)

    def _mean(self, probs: Tensor) -> Tensor:
        return self._moment(probs, 1).astype(probs.dtype)

    def _mode(self, probs: Tensor) -> Tensor:
        return self._table(probs).argmax(-1).astype(self.dtype)

    def _var(self, probs: Tensor) -> Tensor:
        return (self._moment(probs, 2) - self._moment(probs, 1) ** 2).astype(probs.dtype)

    def _entropy(self, probs: Tensor) -> Tensor:
        return -F.xlogy(table := self._table(probs), table).sum(-1)

    def _kl_loss(self, probs_b: Tensor, probs: Tensor) -> Tensor:
        table = self._table(probs)
        return (F.xlogy(table, table) - F.xlogy(table, self._table(probs_b))).sum(-1)

    def _sample(self, shape: tuple[int, ...], *parameters: Tensor) -> Tensor:
        totals = self._table(*map(widened, parameters)).cumsum(-1)
        drawn = F.rand((*shape, *totals.shape[:-1], 1), seed=self.seed) * totals[..., -1:]
        return (totals[..., :-1] <= drawn).sum(-1)


class Bernoulli(Categorical):
    """`probs` is the probability of a 1."""

    def _table(self, probs: Tensor) -> Tensor:
        return F.stack([1 - probs, probs], -1)

    def _log_prob(self, x: Tensor, probs: Tensor) -> Tensor:
        """As in MindSpore, it is finite for a saturated sigmoid, and `x` may be a shade of grey."""
        x, one = widened(x), widened(probs).clamp(_EPSILON, 1 - _EPSILON)
        return (x * one.log() + (1 - x) * (1 - one).log()).astype(probs.dtype)
