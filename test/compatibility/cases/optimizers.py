"""Runs optimizers for a few steps, and states in numpy the rules that MindSpore's CPU lacks."""

import importlib

import numpy as np

from compatibility.library import ms

nn, ops = ms.nn, ms.ops
optim = importlib.import_module(f"{ms.__name__}.experimental.optim")
SHAPES = {"weight": (2, 16), "bias": (2,), "norm.gamma": (2,)}


def _arrays(seed):
    generator = np.random.RandomState(seed)
    return [generator.uniform(-1, 1, shape).astype(np.float32) for shape in SHAPES.values()]


def weights(dtype="float32"):
    pairs = zip(_arrays(0), SHAPES, strict=True)
    return [ms.Parameter(ms.Tensor(array.astype(dtype)), name) for array, name in pairs]


def _stepped(make, count, dtype):
    optimizer = make(weights(dtype))
    for step in range(count):
        by_name = dict(zip(SHAPES, _arrays(step + 1), strict=True))
        optimizer(tuple(ms.Tensor(by_name[p.name].astype(dtype)) for p in optimizer.parameters))
    return optimizer


def steps(make, count=3, dtype="float32"):
    """The parameters and the optimizer's state, in order and by name."""
    return [(p.name, p) for p in _stepped(make, count, dtype).get_parameters()]


def moved(make, count=3):
    return list(_stepped(make, count, "float32").parameters)


def after(make, read, count=2):
    return read(_stepped(make, count, "float32"))


def groups(w, **first):
    """The matrix in a group with those settings, and the vectors in a plain one before it."""
    return [{"params": w[1:]}, {"params": w[:1], **first}, {"order_params": w}]


class Rising(nn.Cell):
    def construct(self, global_step):
        return (global_step.astype(ms.float32) + 1) * 0.1


class Halving(nn.learning_rate_schedule.LearningRateSchedule):
    def construct(self, global_step):
        return 0.4 / ops.pow(2.0, global_step.astype(ms.float32))


_descend = ops.MultitypeFuncGraph("descend")


@_descend.register("Tensor", "Tensor", "Tensor")
def _descend_one(rate, parameter, gradient):
    return ops.assign_sub(parameter, rate * gradient)


class Own(nn.Optimizer):
    """As the model zoo writes an optimizer."""

    def __init__(self, params, learning_rate, weight_decay=0.0, loss_scale=1.0):
        super().__init__(learning_rate, params, weight_decay, loss_scale)

    def construct(self, gradients):
        gradients = self.decay_weight(self.flatten_gradients(gradients))
        gradients = self.scale_grad(self.gradients_centralization(gradients))
        rate = self.get_lr()
        self.assignadd(self.global_step, self.global_step_increase_tensor)
        if self.is_group_lr:
            return self.hyper_map(_descend, rate, self.parameters, gradients)
        return self.hyper_map(ops.partial(_descend, rate), self._parameters, gradients)


class Slowed(nn.Momentum):
    def construct(self, gradients):
        return super().construct(tuple(g * 0.5 for g in gradients))


def with_rate(make, rate):
    optimizer = _stepped(make, 1, "float32")
    ops.assign(optimizer.learning_rate, ms.Tensor(rate, ms.float32))
    optimizer(tuple(map(ms.Tensor, _arrays(9))))
    return list(optimizer.parameters)


def scheduled(make, *arguments):
    """Two groups' rates after each step, which takes the next of the arguments if there are any."""
    w = weights()
    optimizer = optim.SGD([{"params": w[:1], "lr": 0.5}, {"params": w[1:]}], 0.1)
    scheduler, rates = make(optim.lr_scheduler, optimizer), []
    for given in [(argument,) for argument in arguments] or [()] * 7:
        rates.append([rate.asnumpy().item() for rate in scheduler.get_last_lr()])
        scheduler.step(*given)
    return np.float32(rates), optimizer.param_groups[0]["lr"]


def with_setting(optimizer, **settings):
    optimizer.param_groups[0].update(settings)
    return optimizer


def in_numpy(rule, count=3):
    """`rule(name, w, g, state, step)` gives a parameter's new value, and may keep a state."""
    values, states = [w.astype(float) for w in _arrays(0)], [{} for _ in SHAPES]
    for step in range(1, count + 1):
        rows = zip(SHAPES, values, _arrays(step), states, strict=True)
        values = [rule(*row, step) for row in rows]
    return [value.astype(np.float32) for value in values]


def lamb(rate, decay, eps=1e-6):
    def rule(name, w, g, state, step):
        state["m"] = 0.9 * state.get("m", 0) + 0.1 * g
        state["v"] = 0.999 * state.get("v", 0) + 0.001 * g**2
        m, v = state["m"] / (1 - 0.9**step), state["v"] / (1 - 0.999**step)
        decayed = w * decay * ("gamma" not in name)
        trust = np.linalg.norm(w) / np.linalg.norm(m / np.sqrt(v + eps) + decayed)
        return w - rate * min(trust, 10) * (m / (np.sqrt(v) + eps) + decayed)

    return rule


def lars(rate, decay, scale, coefficient, clips):
    def rule(name, w, g, state, step):
        g, own = g / scale, decay * ("gamma" not in name)
        if name != "bias":
            norm = np.linalg.norm(w)
            trust = coefficient * norm / (np.linalg.norm(g) + own * norm + 1e-5)
            g = (g + own * w) * (min(trust / rate, 1) if clips else trust)
        state["v"] = 0.9 * state.get("v", 0) + g
        return w - rate * state["v"]

    return rule


def ftrl(rate, l1, l2, power=-0.5, decay=0.0):
    def rule(name, w, g, state, step):
        g, old = g + decay * w, state.get("n", 0.1)
        state["n"] = new = old + g**2
        state["z"] = z = state.get("z", 0) + g - (new**-power - old**-power) / rate * w
        return np.where(abs(z) > l1, (np.sign(z) * l1 - z) / (new**-power / rate + 2 * l2), 0)

    return rule


def rmsprop(*shape):
    weight = ms.Parameter(np.ones(shape, np.float32), name="w")
    optimizer = nn.RMSProp([weight], 0.1, 0.7, 0.5, 0.1)
    for step in range(2):
        optimizer((ms.Tensor(np.cos(np.arange(weight.size) + step).reshape(shape), ms.float32),))
    return weight


def clipped(x, norm, axis):
    return x * norm / ops.maximum((x * x).sum(axis, keepdims=True).sqrt(), norm)


def s(value):
    return ms.Tensor(value, ms.float32)
