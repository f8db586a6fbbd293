"""JAX workloads: one jit per step, state donated, NHWC. Usage: python jax_workloads.py ROW

A layer is a function of (net, x) that asks net for its parameters in order.
"""

import functools
import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import relu, relu6

import harness
import spec

RNG = np.random.default_rng(0)


def normal(shape, std):
    return RNG.standard_normal(shape, dtype=np.float32) * np.float32(std)


class Net:
    """Hands out parameters and batch-norm statistics in call order, creating missing ones."""

    def __init__(self, params, stats, training):
        self.params, self.stats, self.training = params, list(stats), training
        self.next_param, self.next_stat = itertools.count(), itertools.count()

    def param(self, *shape, std=0.0, mean=0.0):
        i = next(self.next_param)
        if i == len(self.params):
            self.params.append(normal(shape, std) + np.float32(mean))
        return self.params[i]

    def moments(self, x):
        i = next(self.next_stat)
        if i == len(self.stats):
            self.stats.append((np.zeros(x.shape[-1], "f"), np.ones(x.shape[-1], "f")))
        if not self.training:
            return self.stats[i]
        batch = x.mean((0, 1, 2)), x.var((0, 1, 2))
        self.stats[i] = tuple(
            0.9 * old + 0.1 * new for old, new in zip(self.stats[i], batch, strict=False)
        )
        return batch


def dense(net, x, out):
    return x @ net.param(x.shape[-1], out, std=x.shape[-1] ** -0.5) + net.param(out)


def conv(net, x, out, kernel, stride=1, pad=0, groups=1):
    cin = x.shape[-1] // groups
    w = net.param(kernel, kernel, cin, out, std=(2 / (kernel * kernel * cin)) ** 0.5)
    return lax.conv_general_dilated(
        x,
        w,
        (stride, stride),
        [(pad, pad)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )


def normalize(net, x, mean, var):
    n = x.shape[-1]
    return (x - mean) * (lax.rsqrt(var + 1e-5) * net.param(n, mean=1)) + net.param(n)


def conv_bn(net, x, out, kernel, stride=1, groups=1):
    x = conv(net, x, out, kernel, stride, kernel // 2, groups)
    return normalize(net, x, *net.moments(x))


def layer_norm(net, x):
    return normalize(net, x, x.mean(-1, keepdims=True), x.var(-1, keepdims=True))


def max_pool(x, size):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), "SAME")


def lenet(net, x):
    for out in (6, 16):
        x = max_pool(relu(conv(net, x, out, 5) + net.param(out)), 2)
    x = relu(dense(net, x.reshape(len(x), -1), 120))
    return dense(net, relu(dense(net, x, 84)), 10)


def resnet50(net, x):
    x = max_pool(relu(conv_bn(net, x, 64, 7, 2)), 3)
    for cin, width, stride in spec.resnet_blocks():
        y = relu(conv_bn(net, relu(conv_bn(net, x, width, 1)), width, 3, stride))
        skip = conv_bn(net, x, 4 * width, 1, stride) if cin != 4 * width else x
        x = relu(conv_bn(net, y, 4 * width, 1) + skip)
    return dense(net, x.mean((1, 2)), 1000)


def mobilenetv2(net, x):
    x = relu6(conv_bn(net, x, 32, 3, 2))
    for cin, mid, cout, stride in spec.mobilenet_blocks():
        y = relu6(conv_bn(net, x, mid, 1)) if mid != cin else x
        y = conv_bn(net, relu6(conv_bn(net, y, mid, 3, stride, mid)), cout, 1)
        x = x + y if cin == cout else y
    return dense(net, relu6(conv_bn(net, x, 1280, 1)).mean((1, 2)), 1000)


def bert(sizes, net, x):
    layers, hidden, heads, ffn = sizes
    shape, x = x.shape, x.reshape(-1, hidden)
    for _ in range(layers):
        q, k, v = (
            dense(net, x, hidden).reshape(*shape[:2], heads, -1).swapaxes(1, 2) for _ in range(3)
        )
        context = jax.nn.softmax(q @ k.swapaxes(2, 3) * (hidden // heads) ** -0.5) @ v
        x = layer_norm(net, x + dense(net, context.swapaxes(1, 2).reshape(x.shape), hidden))
        y = jax.nn.gelu(dense(net, x, ffn), approximate=False)
        x = layer_norm(net, x + dense(net, y, hidden))
    return x.reshape(shape)


def lstm(net, x):
    def cell(w, state, projected):
        i, f, g, o = jnp.split(projected + state[0] @ w, 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    n = spec.LSTM_HIDDEN
    for _ in range(spec.LSTM_LAYERS):
        projected = dense(net, x, 4 * n) + net.param(4 * n)  # two biases, as in nn.LSTM
        w, zero = net.param(n, 4 * n, std=n**-0.5), jnp.zeros((x.shape[1], n))
        _, x = lax.scan(functools.partial(cell, w), (zero, zero), projected)
    return x


def mlp(net, x):
    for out in spec.MLP[1:-1]:
        x = relu(dense(net, x, out))
    return dense(net, x, spec.MLP[-1])


def cross_entropy(logits, y):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], 1).mean()


def mean_square(out, y):
    return jnp.square(out - y).mean()


def logistic(logits, y):
    return (jax.nn.softplus(logits) - logits * y).mean()


def momentum(t, grad, p, m):
    m = spec.MOMENTUM * m + grad
    return p - spec.LR * m, m


def adam(t, grad, p, m, v, decay=0.0):
    m, v = 0.9 * m + 0.1 * grad, 0.999 * v + 0.001 * grad * grad
    rate = spec.LR * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
    return p * (1 - spec.LR * decay) - rate * m / (jnp.sqrt(v) + 1e-8), m, v


def lazy_adam(t, ids, grad, table):
    """Sums duplicate ids, then updates those rows of table = (weights, m, v)."""
    rows, inverse = jnp.unique(ids, return_inverse=True, size=ids.size, fill_value=spec.VOCAB)
    grad = jax.ops.segment_sum(grad, inverse, ids.size)
    new = lax.optimization_barrier(adam(t, grad, *(a[rows] for a in table)))
    return [a.at[rows].set(b, mode="drop") for a, b in zip(table, new, strict=False)]


# row: (model, loss, optimizer, optimizer slots per parameter)
ROWS = {
    "lenet_train": (lenet, cross_entropy, momentum, 1),
    "resnet50_infer": (resnet50, None, None, 0),
    "resnet50_train": (resnet50, cross_entropy, momentum, 1),
    "mobilenetv2_infer": (mobilenetv2, None, None, 0),
    "bert_infer": (functools.partial(bert, spec.BERT_BASE), None, None, 0),
    "bert_train": (
        functools.partial(bert, spec.BERT_SMALL),
        mean_square,
        functools.partial(adam, decay=spec.WEIGHT_DECAY),
        2,
    ),
    "lstm_train": (lstm, mean_square, adam, 2),
    "widedeep_train": (mlp, logistic, adam, 2),
}


def new_table():
    return with_slots(normal((spec.VOCAB, spec.EMBED), 0.01), 2)


def with_slots(p, slots):
    return [p] + [np.zeros_like(p) for _ in range(slots)]


def stepper(update, state, inputs, *shared):
    """update(t, state, input, *shared) returns (result, new state)."""

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def jitted(t, state, *args):
        return t + 1, *update(t, state, *args)

    t, state, inputs, shared = jax.tree.map(jnp.array, (np.float32(1), state, inputs, shared))
    inputs = itertools.cycle(inputs)

    def step():
        nonlocal t, state
        t, result, state = jitted(t, state, next(inputs), *shared)
        return result.block_until_ready()  # all outputs of a computation become ready together

    return step


def build(row):
    x = harness.features(row)
    if row == "sparse_adam":

        def row_update(t, table, ids, grad):
            table = lazy_adam(t, ids.ravel(), grad, table)
            return table[0][0, 0], table

        return stepper(row_update, new_table(), harness.id_batches(), x), spec.VOCAB * spec.EMBED

    model, loss_fn, optimizer, slots = ROWS[row]
    sparse = row == "widedeep_train"
    x = x.transpose(0, 2, 3, 1) if x.ndim == 4 else x
    init = Net([], [], training=False)
    jax.eval_shape(lambda x: model(init, x), np.zeros((1, spec.MLP[0]), "f") if sparse else x)
    count = sum(p.size for p in init.params) + sparse * spec.VOCAB * spec.EMBED
    if row.endswith("_infer"):
        forward = jax.jit(lambda params, stats, x: model(Net(params, stats, False), x))
        args = jax.device_put((init.params, init.stats, x))
        return lambda: forward(*args).block_until_ready(), count

    def objective(params, x, stats, y):
        net = Net(params, stats, training=True)
        return loss_fn(model(net, x), y), net.stats

    def update(t, state, x, y):
        weights, stats, table = state
        inputs = table[0][x].reshape(len(x), -1) if sparse else x
        (loss, stats), (grads, input_grad) = jax.value_and_grad(objective, (0, 1), has_aux=True)(
            [w[0] for w in weights], inputs, stats, y
        )
        if sparse:  # otherwise input_grad is dead code, which jit removes
            table = lazy_adam(t, x.ravel(), input_grad.reshape(-1, spec.EMBED), table)
        return loss, (
            [list(optimizer(t, g, *w)) for g, w in zip(grads, weights, strict=False)],
            stats,
            table,
        )

    state = [with_slots(p, slots) for p in init.params], init.stats, new_table() if sparse else []
    inputs = harness.id_batches() if sparse else [x]
    return stepper(update, state, inputs, harness.target(row)), count


if __name__ == "__main__":
    harness.measure(*build(sys.argv[1]))
