"""Adafactor, which keeps a matrix's second moment as one for the rows and one for the columns."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

from sporec._advice import warn_once
from sporec._tape import public
from sporec.common.dtype import float16, float32
from sporec.common.parameter import Parameter, ParameterTuple
from sporec.common.tensor import Tensor
from sporec.nn._optimizer import Gradients, RuleOptimizer, scalar
from sporec.ops import functional as F
from sporec.ops._arguments import within
from sporec.ops._operands import convert, dtype_of, widened
from sporec.ops._update_rules import averaged
from sporec.ops._updating import Scalar
from sporec_dialects import ShapeError
from sporec_dialects.tensors import Ints

__all__ = ["AdaFactor"]


def _rms(x: Tensor) -> Tensor:
    return F.sqrt(F.mean(x * x))


def _average_in(mean: Parameter, x: Tensor, decay: Tensor | float) -> Tensor:
    new = averaged(widened(mean).reshape(x.shape), x, decay)
    mean._assign(convert(new, dtype_of(mean)).reshape(mean.shape))
    return new


class AdaFactor(RuleOptimizer):
    """With `relative_step` the rate follows from the step's number, and `compression` keeps the
    second moment of a vector in float16."""

    _runs_on_servers = False

    @public("AdaFactor")
    def __init__(
        self,
        params: Any,
        learning_rate: Any = None,
        eps: Sequence[float] = (1e-30, 1e-3),
        clip_threshold: float = 1.0,
        decay_rate: float = 0.8,
        beta1: float | None = 0.9,
        weight_decay: float = 0.0,
        scale_parameter: bool = True,
        relative_step: bool = True,
        warmup_init: bool = False,
        compression: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        if relative_step == (learning_rate is not None):
            raise ShapeError("needs either a 'learning_rate' or 'relative_step'")
        if warmup_init and not relative_step:
            raise ShapeError("takes 'warmup_init' only with 'relative_step'")
        if len(eps) != 2 or min(eps) < 0:
            raise ShapeError(f"needs two numbers of at least 0 for 'eps', got {eps}")
        within("[0, inf)", clip_threshold=clip_threshold)
        within("(0, 1)", decay_rate=decay_rate)
        within("[0, 1)", beta1=beta1 or 0)
        super().__init__(0.0 if relative_step else learning_rate, params, weight_decay, loss_scale)
        if not self.is_group:
            self.decay_flags = (True,) * self.param_length
        if scale_parameter and not (relative_step or isinstance(learning_rate, Real)):
            warn_once("AdaFactor turns 'scale_parameter' off unless 'learning_rate' is a number")
            scale_parameter = False
        self.eps, self.clip_threshold, self.decay_rate = tuple(eps), clip_threshold, decay_rate
        self.beta1, self.scale_parameter = beta1, scale_parameter
        self.relative_step, self.warmup_init = relative_step, warmup_init
        if beta1:
            self.exp_avg = self.parameters.clone("exp_avg", "zeros")
        self.exp_avg_sq_row = self._moments("row_", lambda s: s[1:] and s[:-1])
        self.exp_avg_sq_col = self._moments("col_", lambda s: s[1:] and s[:-2] + s[-1:])
        self.exp_avg_sq = self._moments("", lambda s: () if s[1:] else s, compression)
        self.step = scalar("afactor_step", [0])

    def _moments(
        self, kind: str, shape_for: Callable[[Ints], Ints], is_half: bool = False
    ) -> ParameterTuple:
        """A parameter that has no use for this kind gets one element, as in MindSpore."""

        def moment(p: Parameter) -> Parameter:
            shape = shape_for(p.shape)
            zeros = F.zeros(shape or (1,), float16 if is_half and shape else float32)
            return Parameter(zeros, f"exp_avg_sq_{kind}{p.name}")

        return ParameterTuple(map(moment, self.parameters))

    def _apply(self, gradients: Gradients) -> None:
        self.step._assign(self.step + 1)
        decays, rates, count = self._decays(), self._advance(), self.step.reshape(())
        if self.relative_step:
            limit = count * 1e-6 if self.warmup_init else 1e-2
            rates = (F.minimum(F.rsqrt(count), limit),) * len(rates)
        for at, (rate, decay, gradient) in enumerate(zip(rates, decays, gradients, strict=True)):
            # The step divides by the gradients' size, so only the decay needs unscaling.
            self._move(at, rate, decay / self.loss_scale, gradient)

    def _move(self, at: int, rate: Tensor, weight_decay: Scalar, gradient: Tensor) -> None:
        p = self.parameters[at]
        weight, decay = widened(p), 1 - self.step.reshape(()) ** -self.decay_rate
        if self.scale_parameter:
            rate = rate * F.maximum(_rms(weight), self.eps[1])
        square = gradient * gradient + self.eps[0]
        if p.ndim < 2:
            step = gradient * F.rsqrt(_average_in(self.exp_avg_sq[at], square, decay))
        else:
            rows = _average_in(self.exp_avg_sq_row[at], square.mean(-1), decay)
            columns = _average_in(self.exp_avg_sq_col[at], square.mean(-2), decay)
            step = gradient * F.rsqrt(rows / rows.mean(-1, True))[..., None]
            step = step * F.rsqrt(columns)[..., None, :]
        step = step / F.maximum(_rms(step) / self.clip_threshold, 1) * rate
        if self.beta1:
            step = _average_in(self.exp_avg[at], step, self.beta1)
        p._assign(convert(weight - weight * (weight_decay * rate) - step, dtype_of(p)))
