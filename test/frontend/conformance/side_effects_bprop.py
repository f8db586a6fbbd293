"""Assign keeps program order, also under grad; a Cell's own bprop; stop_gradient."""

import mindspore as ms
import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops
from mindspore.ops import composite as C
from mindspore.ops import operations as P


def vector(*values):
    return Tensor(np.array(values, np.float32))


class Stateful(nn.Cell):
    def __init__(self):
        super().__init__()
        self.a = Parameter(vector(1, 2), name="a")
        self.b = Parameter(vector(3, -1), name="b")
        self.assign, self.assign_add, self.addn = P.Assign(), P.AssignAdd(), P.AddN()


class ReadWriteRead(Stateful):
    def construct(self, x):
        before = self.a * x
        self.assign(self.a, self.b + 1)
        after = self.a * x * x
        self.assign_add(self.b, self.a)
        return self.addn((before, after, self.b))


class WriteInBranch(Stateful):
    def construct(self, x):
        if x.sum() > self.a.sum():
            self.assign(self.a, self.a * 2)
        else:
            self.assign_add(self.b, self.a)
        return self.a * x + self.b


class WriteInputToState(Stateful):
    def construct(self, x):
        self.assign(self.a, x * 3)
        return self.a * x


class Gradients(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net, self.weights = net, ParameterTuple([net.a, net.b])
        self.grad = C.GradOperation(get_all=True, get_by_list=True)

    def construct(self, x):
        return self.grad(self.net, self.weights)(x)


class StraightThroughQuantizer(nn.Cell):
    """Rounds to 4 bits; the gradient passes unchanged wherever the input was not clipped."""

    def construct(self, x, step):
        return ops.clip_by_value(ops.floor(x / step + 0.5), -8.0, 7.0) * step

    def bprop(self, x, step, out, dout):
        inside = ops.logical_and(x >= -8 * step, x <= 7 * step).astype(ms.float32)
        return dout * inside, (dout * (out - x)).sum()


class Quantized(nn.Cell):
    def __init__(self):
        super().__init__()
        self.quantize = StraightThroughQuantizer()

    def construct(self, x, step):
        return (self.quantize(x * 2, step) * x + ops.stop_gradient(x * x) * x).sum()


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    out = {}
    x = vector(2, 3)
    for cell in (ReadWriteRead, WriteInBranch, WriteInputToState):
        name, net = cell.__name__, cell()
        out[name + ".calls"] = np.stack([net(x).asnumpy().copy() for _ in range(3)])
        out[name + ".state"] = np.stack([net.a.asnumpy(), net.b.asnumpy()])
        net = cell()
        (dx,), (da, db) = Gradients(net)(x)
        out[name + ".dx"], out[name + ".da"], out[name + ".db"] = (
            dx.asnumpy(),
            da.asnumpy(),
            db.asnumpy(),
        )
        out[name + ".state_after_grad"] = np.stack([net.a.asnumpy(), net.b.asnumpy()])
    x = Tensor(np.random.RandomState(11).randn(8).astype(np.float32))
    value, (dx, dstep) = ms.value_and_grad(Quantized(), (0, 1))(x, Tensor(0.25, ms.float32))
    out.update(
        {"quant.value": value.asnumpy(), "quant.dx": dx.asnumpy(), "quant.dstep": dstep.asnumpy()}
    )
    return out
