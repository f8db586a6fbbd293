"""Branches and loops on tensors, compiled once and differentiated along several paths."""

import mindspore as ms
import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn
from mindspore.ops import composite as C
from mindspore.ops import operations as P


class Base(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = Parameter(Tensor(np.array([1.5, 1.25, 1.75], np.float32)), name="w")
        self.sum, self.max, self.tanh = P.ReduceSum(), P.ReduceMax(), P.Tanh()


class EarlyReturn(Base):
    def construct(self, x):
        total = self.sum(x)
        if total < 0:
            return x * x
        if total > 5 and self.max(x) > 3:
            y = self.tanh(x / self.w)
        elif not total > 1:
            y = x + self.w
        else:
            y = x * self.w * total
        return y * 2


class GrowUntil(Base):
    def construct(self, x):
        while self.sum(x * x) < 20:
            x = x * self.w + 0.1
        return x


class BreakContinue(Base):
    def construct(self, x):
        acc = x
        for i in range(5):
            acc = acc + 0.5 * self.w
            if self.sum(acc) < 2.3:
                continue
            if self.max(acc) > 6:
                break
            acc = acc + 0.1 * i * x * acc
        return acc


class NestedWhile(Base):
    def __init__(self):
        super().__init__()
        self.zero = Tensor(0, ms.int32)

    def construct(self, x):
        i, acc = self.zero, x
        while i < 3:
            j = self.zero
            while j <= i:
                acc = acc + self.w * x[j] * 0.5
                j = j + 1
            if self.sum(acc) > 9:
                return acc * x
            i = i + 1
        return acc


class Gradients(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net, self.weights = net, ParameterTuple(net.trainable_params())
        self.grad = C.GradOperation(get_all=True, get_by_list=True)

    def construct(self, x):
        return self.grad(self.net, self.weights)(x)


INPUTS = np.array(
    [[-1.0, -2.0, 0.5], [0.1, 0.2, 0.3], [1.0, 0.5, 1.5], [4.0, 2.0, 1.0]], np.float32
)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    out = {}
    for cell in (EarlyReturn, GrowUntil, BreakContinue, NestedWhile):
        net = cell()
        gradients = Gradients(net)
        rows = []
        for x in INPUTS:
            (dx,), (dw,) = gradients(Tensor(x))
            rows.append([t.asnumpy().copy() for t in (net(Tensor(x)), dx, dw)])
        for name, column in zip(("y", "dx", "dw"), zip(*rows, strict=True), strict=True):
            out[f"{cell.__name__}.{name}"] = np.stack(column)
    return out
