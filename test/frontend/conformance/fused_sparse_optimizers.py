"""The four FusedSparse* primitives, two steps each, with repeated and missing row indices.

Only the updated Parameters are recorded; the values the primitives return are not used.
"""

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn
from mindspore.ops import operations as P

SHAPE = (6, 2, 3)
INDICES = ([4, 1, 4, 0, 4], [1, 2, 2, 1, 3])


class State(nn.Cell):
    def __init__(self, rng, op):
        super().__init__()
        self.op = op
        self.var = Parameter(Tensor(rng.randn(*SHAPE).astype(np.float32)), name="var")
        self.first = Parameter(Tensor(rng.uniform(0.1, 1, SHAPE).astype(np.float32)), name="first")
        self.second = Parameter(
            Tensor(rng.uniform(0.1, 1, SHAPE).astype(np.float32)), name="second"
        )


class AdamStep(State):
    def construct(self, grad, rows):
        # After the state: beta1**t, beta2**t, lr, beta1, beta2, epsilon.
        return self.op(
            self.var, self.first, self.second, 0.81, 0.9801, 0.1, 0.9, 0.99, 1e-3, grad, rows
        )


class FtrlStep(State):
    def construct(self, grad, rows):
        return self.op(self.var, self.first, self.second, grad, rows)


class ProximalStep(State):
    def construct(self, grad, rows):
        # After the state: lr, l1, l2.
        return self.op(self.var, self.first, 0.3, 0.8, 0.2, grad, rows)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(8)
    cases = [
        ("adam", AdamStep, P.FusedSparseAdam()),
        ("lazy_adam_nesterov", AdamStep, P.FusedSparseLazyAdam(use_nesterov=True)),
        ("lazy_adam", AdamStep, P.FusedSparseLazyAdam()),
        ("ftrl", FtrlStep, P.FusedSparseFtrl(lr=0.3, l1=0.8, l2=0.2, lr_power=-0.5)),
        ("proximal_adagrad", ProximalStep, P.FusedSparseProximalAdagrad()),
    ]
    out = {}
    for name, cell, op in cases:
        net = cell(rng, op)
        for i, rows in enumerate(INDICES):
            net(Tensor(rng.randn(5, 2, 3).astype(np.float32)), Tensor(np.array(rows, np.int32)))
            for p in (net.var, net.first, net.second):
                out[f"{name}.step{i}.{p.name}"] = p.asnumpy().copy()
    return out
