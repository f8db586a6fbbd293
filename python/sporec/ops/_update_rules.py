"""The optimizers' rules. Each gives its first operands' new values, or None for one that stays."""

from sporec.common.dtype import float32
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._operands import check_alike
from sporec.ops._spellings import primitive
from sporec.ops._updating import Scalar, Values, update, updating
from sporec_dialects import ShapeError

# The operands' order is MindSpore's, and there are too many for a line each.
# fmt: off


def averaged(mean: Tensor, x: Tensor, decay: Scalar) -> Tensor:
    return mean * decay + x * (1 - decay)


def _shrunk(x: Tensor, amount: Scalar) -> Tensor:
    """Nearer to zero by `amount`, but not beyond it."""
    return x - F.minimum(F.maximum(x, -amount), amount)


@updating("ApplyGradientDescent", gives_all=False)
def descent(var: Tensor, alpha: Scalar, delta: Tensor) -> Values:
    return (var - delta * alpha,)


@updating("ApplyProximalGradientDescent", gives_all=False)
def proximal_descent(var: Tensor, alpha: Scalar, l1: Scalar, l2: Scalar, delta: Tensor) -> Values:
    return (_shrunk(var - delta * alpha, alpha * l1) / (1 + alpha * l2),)


@updating("ApplyMomentum", gives_all=False)
def momentum(
    variable: Tensor, accumulation: Tensor, learning_rate: Scalar, gradient: Tensor,
    momentum: Scalar,
    *, use_nesterov: bool = False, use_locking: bool = False, gradient_scale: float = 1.0,
) -> Values:
    gradient = gradient if gradient_scale == 1 else gradient * gradient_scale
    velocity = accumulation * momentum + gradient
    step = velocity * momentum + gradient if use_nesterov else velocity
    return variable - step * learning_rate, velocity


@updating("ApplyKerasMomentum")
def _keras_momentum(
    var: Tensor, accum: Tensor, lr: Scalar, grad: Tensor, momentum: Scalar,
    *, use_locking: bool = False, use_nesterov: bool = False,
) -> Values:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


@updating("SGD", gives_all=False)
def sgd(
    parameters: Tensor, gradient: Tensor, learning_rate: Scalar, accum: Tensor, momentum: Scalar,
    stat: Tensor, *, dampening: float = 0.0, weight_decay: float = 0.0, nesterov: bool = False,
) -> Values:
    """While `stat` is positive, the gradient becomes the velocity undamped."""
    if nesterov and dampening:
        raise ShapeError(f"needs a 'dampening' of 0 with 'nesterov', got {dampening}")
    grad = gradient + parameters * weight_decay if weight_decay else gradient
    velocity = F.where(stat > 0, grad, accum * momentum + grad * (1 - dampening))
    moves = Tensor(momentum > 0)
    step = F.where(moves, grad + velocity * momentum if nesterov else velocity, grad)
    accum, stat = F.where(moves, velocity, accum), F.where(moves, F.minimum(stat, 0), stat)
    return parameters - step * learning_rate, None, None, accum, None, stat


def corrected(lr: Scalar, beta1_power: Scalar, beta2_power: Scalar) -> Scalar:
    """Adam's rate, which makes up for moments that start at zero."""
    return lr * F.sqrt(Tensor(1 - beta2_power)) / (1 - beta1_power)


def adam(
    var: Tensor, m: Tensor, v: Tensor, rate: Scalar, grad: Tensor,
    beta1: Scalar, beta2: Scalar, epsilon: Scalar, *, use_nesterov: bool = False,
) -> Values:
    m, v = averaged(m, grad, beta1), averaged(v, grad * grad, beta2)
    step = averaged(m, grad, beta1) if use_nesterov else m
    return var - step * rate / (F.sqrt(v) + epsilon), m, v


def amsgrad(
    var: Tensor, m: Tensor, v: Tensor, vhat: Tensor, rate: Scalar, grad: Tensor,
    beta1: Scalar, beta2: Scalar, epsilon: Scalar,
) -> Values:
    m, v = averaged(m, grad, beta1), averaged(v, grad * grad, beta2)
    vhat = F.maximum(vhat, v)
    return var - m * rate / (F.sqrt(vhat) + epsilon), m, v, vhat


@updating("Adam")
def _adam(
    var: Tensor, m: Tensor, v: Tensor, beta1_power: Scalar, beta2_power: Scalar, lr: Scalar,
    beta1: Scalar, beta2: Scalar, epsilon: Scalar, gradient: Tensor,
    *, use_locking: bool = False, use_nesterov: bool = False,
) -> Values:
    rate = corrected(lr, beta1_power, beta2_power)
    return adam(var, m, v, rate, gradient, beta1, beta2, epsilon, use_nesterov=use_nesterov)


@updating("ApplyAdamWithAmsgradV2")
def _amsgrad_v2(
    var: Tensor, m: Tensor, v: Tensor, vhat: Tensor, beta1_power: Scalar, beta2_power: Scalar,
    lr: Scalar, beta1: Scalar, beta2: Scalar, epsilon: Scalar, grad: Tensor,
    *, use_locking: bool = False,
) -> Values:
    rate = corrected(lr, beta1_power, beta2_power)
    return amsgrad(var, m, v, vhat, rate, grad, beta1, beta2, epsilon)


@updating("ApplyAdamWithAmsgrad")
def _amsgrad(
    var: Tensor, m: Tensor, v: Tensor, vhat: Tensor, beta1_power: Scalar, beta2_power: Scalar,
    lr: Scalar, grad: Tensor,
    *, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, use_locking: bool = False,
) -> Values:
    return _amsgrad_v2(var, m, v, vhat, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad)


@updating("AdamWeightDecay")
def adam_weight_decay(
    var: Tensor, m: Tensor, v: Tensor, lr: Scalar, beta1: Scalar, beta2: Scalar, epsilon: Scalar,
    decay: Scalar, gradient: Tensor, *, use_locking: bool = False,
) -> Values:
    if isinstance(decay, Tensor) or decay:
        var = var - var * (lr * decay)
    return adam(var, m, v, lr, gradient, beta1, beta2, epsilon)


@updating("FusedCastAdamWeightDecay")
def _clipped_adam_weight_decay(
    var: Tensor, m: Tensor, v: Tensor, lr: Scalar, beta1: Scalar, beta2: Scalar, epsilon: Scalar,
    decay: Scalar, gradient: Tensor, global_norm: Scalar, *, use_locking: bool = False,
) -> Values:
    """The gradient is divided by `global_norm`, unless that is next to 0."""
    gradient = gradient / F.where(Tensor(global_norm < 1e-10), 1, global_norm)
    return adam_weight_decay(var, m, v, lr, beta1, beta2, epsilon, decay, gradient)


@primitive("AdamNoUpdateParam", assigns=True)
def _adam_step(
    m: Tensor, v: Tensor, beta1_power: Scalar, beta2_power: Scalar, lr: Scalar,
    beta1: Scalar, beta2: Scalar, epsilon: Scalar, gradient: Tensor,
    *, use_locking: bool = False, use_nesterov: bool = False,
) -> Tensor:
    """Updates the moments, and gives what Adam would add to the parameter."""
    check_alike(m, v, gradient)
    operands = m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, gradient
    return Tensor(update(_adam, F.zeros_like(m), *operands, use_nesterov=use_nesterov)[0])


@updating("ApplyAdaMax")
def adamax(
    var: Tensor, m: Tensor, v: Tensor, beta1_power: Scalar, lr: Scalar,
    beta1: Scalar, beta2: Scalar, epsilon: Scalar, grad: Tensor,
) -> Values:
    m, v = averaged(m, grad, beta1), F.maximum(v * beta2, abs(grad))
    return var - m * (lr / (1 - beta1_power)) / (v + epsilon), m, v


def lamb(
    var: Tensor, m: Tensor, v: Tensor, lr: Scalar, grad: Tensor,
    beta1: Scalar, beta2: Scalar, epsilon: Scalar, decay: Scalar, count: Tensor,
) -> Values:
    m, v = averaged(m, grad, beta1), averaged(v, grad * grad, beta2)
    mean, square = m / (1 - beta1**count), v / (1 - beta2**count)
    step = mean / (F.sqrt(square) + epsilon) + var * decay
    # As in MindSpore, the trust ratio measures a step whose epsilon is under the root.
    norm, step_norm = _norm(var), _norm(mean / F.sqrt(square + epsilon) + var * decay)
    trust = F.where((norm > 0) & (_norm(grad) > 0), F.minimum(norm / step_norm, 10), 1)
    return var - step * (lr * trust), m, v


def _norm(x: Tensor) -> Tensor:
    return F.sqrt((x * x).sum())


@updating("ApplyAdadelta")
def adadelta(
    var: Tensor, accum: Tensor, accum_update: Tensor, lr: Scalar, rho: Scalar, epsilon: Scalar,
    grad: Tensor,
) -> Values:
    accum = averaged(accum, grad * grad, rho)
    step = grad * F.sqrt(accum_update + epsilon) / F.sqrt(accum + epsilon)
    return var - step * lr, accum, averaged(accum_update, step * step, rho)


@updating("ApplyAdagradV2")
def adagrad_v2(
    var: Tensor, accum: Tensor, lr: Scalar, grad: Tensor,
    *, epsilon: float, update_slots: bool = True,
) -> Values:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (F.sqrt(accum) + epsilon), accum


@updating("ApplyAdagrad")
def adagrad(
    var: Tensor, accum: Tensor, lr: Scalar, grad: Tensor, *, update_slots: bool = True
) -> Values:
    accum = accum + grad * grad if update_slots else accum
    # Said outright, so that a row with no gradient is known to stay whatever `accum` holds.
    return var - F.where(grad == 0, 0, grad * lr / F.sqrt(accum + 1e-8)), accum


@updating("ApplyAdagradDA", gives_all=False)
def _adagrad_dual_averaging(
    var: Tensor, gradient_accumulator: Tensor, gradient_squared_accumulator: Tensor, grad: Tensor,
    lr: Scalar, l1: Scalar, l2: Scalar, global_step: Scalar, *, use_locking: bool = False,
) -> Values:
    total, squares = gradient_accumulator + grad, gradient_squared_accumulator + grad * grad
    var = _shrunk(total, l1 * global_step) * -lr / (F.sqrt(squares) + l2 * global_step * lr)
    return var, total, squares


@updating("ApplyProximalAdagrad")
def proximal_adagrad(
    var: Tensor, accum: Tensor, lr: Scalar, l1: Scalar, l2: Scalar, grad: Tensor,
    *, use_locking: bool = False,
) -> Values:
    accum = accum + grad * grad
    return *proximal_descent(var, lr / F.sqrt(accum), l1, l2, grad), accum


@updating("ApplyFtrl", gives_all=False)
def ftrl(
    var: Tensor, accum: Tensor, linear: Tensor, grad: Tensor,
    lr: Scalar, l1: Scalar, l2: Scalar, lr_power: Scalar, *, use_locking: bool = False,
) -> Values:
    is_root = not isinstance(lr_power, Tensor) and lr_power == -0.5
    old, accum = accum, accum + grad * grad
    old, new = (F.sqrt(x) if is_root else x**-lr_power for x in (old, accum))
    linear = linear + grad - (new - old) / lr * var
    var = F.where(abs(linear) <= l1, 0, -_shrunk(linear, l1) / (new / lr + 2 * l2))
    return var, accum, linear


@updating("ApplyRMSProp", gives_all=False)
def rmsprop(
    var: Tensor, mean_square: Tensor, moment: Tensor, learning_rate: Scalar, grad: Tensor,
    decay: Scalar, momentum: Scalar, epsilon: Scalar, *, use_locking: bool = False,
) -> Values:
    """`epsilon` goes where MindSpore's CPU kernel has it, so that a run there is reproduced: beside
    the root in each whole group of eight float32 elements, and under it in the rest."""
    mean_square = averaged(mean_square, grad * grad, decay)
    grouped = var.size // 8 * 8 if var.dtype == float32 else 0
    is_beside = F.arange(var.size).reshape(var.shape) < grouped
    root = F.sqrt(F.where(is_beside, mean_square, mean_square + epsilon))
    moment = moment * momentum + grad * learning_rate / F.where(is_beside, root + epsilon, root)
    return var - moment, mean_square, moment


@updating("ApplyCenteredRMSProp", gives_all=False)
def centered_rmsprop(
    var: Tensor, mean_gradient: Tensor, mean_square: Tensor, moment: Tensor, grad: Tensor,
    learning_rate: Scalar, decay: Scalar, momentum: Scalar, epsilon: Scalar,
    *, use_locking: bool = False,
) -> Values:
    mean, square = averaged(mean_gradient, grad, decay), averaged(mean_square, grad * grad, decay)
    variance = square - mean * mean + epsilon
    step = moment * momentum + grad * learning_rate / F.sqrt(variance)
    stays = variance <= 0  # rounding can make it so
    return F.where(stays, var, var - step), mean, square, F.where(stays, moment, step)


@updating("ApplyAddSign")
def _add_sign(
    var: Tensor, m: Tensor, lr: Scalar, alpha: Scalar, sign_decay: Scalar, beta: Scalar,
    grad: Tensor,
) -> Values:
    m = averaged(m, grad, beta)
    return var - grad * lr * (F.sign(grad) * F.sign(m) * sign_decay + alpha), m


@updating("ApplyPowerSign")
def _power_sign(
    var: Tensor, m: Tensor, lr: Scalar, logbase: Scalar, sign_decay: Scalar, beta: Scalar,
    grad: Tensor,
) -> Values:
    m = averaged(m, grad, beta)
    return var - grad * lr * F.exp(F.sign(grad) * F.sign(m) * sign_decay * logbase), m
