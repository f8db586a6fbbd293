"""vmap (nested, unbatched arguments, over grad), jvp, vjp, Jacobians and higher-order gradients."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops


def layer(w, x):
    return ops.tanh(ops.matmul(w, x.reshape(-1, 1))).reshape(-1)


def example_loss(w, x, y):
    return ops.square(layer(w, x) - y).sum()


def distance(a, b):
    return ops.sqrt(ops.square(a - b).sum())


def wave(x):
    return (ops.sin(x) * x * x).sum()


def slope_penalty(w, x, y):
    return ops.square(ms.grad(example_loss, 1)(w, x, y)).sum()


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(13)
    w, xs, ys, dw, dx, cotangent = (
        Tensor((0.6 * rng.randn(*s)).astype(np.float32))
        for s in ((3, 4), (5, 4), (5, 3), (3, 4), (4,), (3,))
    )
    x, y = Tensor(xs.asnumpy()[0]), Tensor(ys.asnumpy()[0])
    out = {
        "vmap": ms.vmap(layer, in_axes=(None, 0), out_axes=1)(w, xs),
        "pairwise": ms.vmap(ms.vmap(distance, (None, 0)), (0, None))(xs, w),
        "per_example_grad": ms.vmap(ms.grad(example_loss), in_axes=(None, 0, 0))(w, xs, ys),
    }
    out["jvp_value"], out["jvp_tangent"] = ms.jvp(layer, (w, x), (dw, dx))
    _, pullback = ms.vjp(layer, w, x)
    out["vjp_w"], out["vjp_x"] = pullback(cotangent)
    out["jacrev"] = ms.jacrev(layer, 1)(w, x)
    out["first"] = ms.grad(wave)(x)
    out["second"] = ms.grad(ms.grad(wave))(x)
    out["third"] = ms.grad(ms.grad(ms.grad(wave)))(x)
    out["penalty_grad"] = ms.grad(slope_penalty)(w, x, y)
    return {name: t.asnumpy() for name, t in out.items()}
