"""Small networks, training steps around them, and what a Cell tells of itself."""

import importlib

import numpy as np

from compatibility.inputs import fill
from compatibility.library import ms

nn, ops = ms.nn, ms.ops
amp = importlib.import_module(f"{ms.__name__}.amp")


def _data(seed, *shape):
    return ms.Tensor(np.random.RandomState(seed).uniform(-1, 1, shape).astype(np.float32))


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Dense(3, 4), nn.BatchNorm1d(4)
        self.rest = nn.SequentialCell(nn.ReLU(), nn.Dense(4, 2))
        fill(self)

    def construct(self, x):
        return self.rest(self.norm(self.first(x)))


class Raw(nn.Cell):
    """Uses its parameter and a constant in ops of its own."""

    def __init__(self):
        super().__init__()
        self.weight, self.shift = ms.Parameter(_data(1, 3, 3), "weight"), _data(2, 3)
        self.matmul = ops.MatMul()

    def construct(self, x):
        return ops.tanh(self.matmul(x, self.weight.T) + self.shift)


class Exact(nn.Cell):
    """Its results tell exactly which of its parts rounded the input."""

    def __init__(self):
        super().__init__()
        self.dense, self.mul = nn.Dense(1, 1, "ones", has_bias=False), ops.Mul()

    def construct(self, x):
        through_cell = self.dense(x)
        through_op = self.mul(x, x)
        return through_cell, through_op


def gradients(net):
    """Their dtypes, and their values to the precision that they were computed in."""
    found = ms.grad(lambda x: net(x).sum(), None, net.trainable_params())(_data(0, 4, 3))
    return [(gradient.dtype, gradient.astype(ms.float16)) for gradient in found]


def trained(make, count=3, **settings):
    """The results of some steps of `make(network, optimizer)`, and then the parameters."""
    net = Net()
    step = make(net, nn.Momentum(net.trainable_params(), 0.1, 0.9, **settings)).set_train()
    results = [step(_data(seed, 4, 3), _data(seed + 10, 4, 2)) for seed in range(count)]
    return results, [(p.name, p) for p in net.get_parameters()]


def with_loss(net):
    return nn.WithLossCell(net, nn.MSELoss())


class Clipping(nn.TrainOneStepCell):
    def construct(self, x, y):
        loss = self.network(x, y)
        sens = ops.fill(loss.dtype, loss.shape, self.sens)
        gradients = self.grad_reducer(self.grad(self.network, self.weights)(x, y, sens))
        return ops.depend(loss, self.optimizer(ops.clip_by_global_norm(gradients, 0.1)))


class Accumulating(nn.Cell):
    def __init__(self, network, optimizer):
        super().__init__(auto_prefix=False)
        self.optimizer, self.map = optimizer, ops.HyperMap()
        self.gradients = ms.value_and_grad(network, None, optimizer.parameters)
        self.network = network
        self.sums = optimizer.parameters.clone("sums", "zeros")
        self.zeros = optimizer.parameters.clone("zeros", "zeros")
        self.count = ms.Parameter(ms.Tensor(1, ms.int32), "count")

    def construct(self, x, y):
        loss, gradients = self.gradients(x, y)
        self.map(ops.partial(ops.assign_add), self.sums, gradients)
        if self.count % 2 == 0:
            self.optimizer(self.sums)
            self.map(ops.partial(ops.assign), self.sums, self.zeros)
        ops.assign_add(self.count, ms.Tensor(1, ms.int32))
        return loss


class Scaled(nn.TrainOneStepWithLossScaleCell):
    """On a CPU, MindSpore needs the overflow found from the values."""

    def get_overflow_status(self, status, compute_output):
        return ops.logical_not(amp.all_finite(compute_output))


def scales(adjust, read, overflows="0010000011"):
    found = []
    for overflow in overflows:
        adjust(overflow == "1")
        found.append(float(read()))
    return found


def scaler_scales(scaler):
    return scales(lambda bad: scaler.adjust(ms.Tensor(not bad)), lambda: scaler.scale_value)


def manager_scales(manager):
    return scales(manager.update_loss_scale, manager.get_loss_scale)


def cell_scales(cell):
    scale = ms.Parameter(ms.Tensor(cell.get_loss_scale(), ms.float32), "scale")
    return scales(lambda bad: cell(scale, ms.Tensor(bad)), lambda: scale)


def after(cell, *statements):
    """The cell, named `c` in the statements."""
    for statement in statements:
        exec(statement, globals(), {"c": cell})
    return cell


def names(cell):
    return [(path, p.name) for path, p in cell.parameters_and_names()]


class Holder(nn.Cell):
    def __init__(self, kind):
        super().__init__()
        self.layers = kind([nn.Dense(1, size, has_bias=False) for size in (1, 2, 3)])


def edited(kind, statement):
    holder = after(Holder(kind), statement)
    return names(holder), [layer.out_channels for layer in holder.layers]


def buffered():
    return after(
        Net(),
        "c.register_buffer('count', ms.Tensor(1.0)); c.register_buffer('none', None)",
        "c.first.register_buffer('mask', c.count); c.norm.register_buffer('mean', c.count + 1)",
    )


def appended_names(kind, is_attached, count):
    """Of blocks whose own first layer is numbered as the container's first cell is."""
    holder, layers = (
        ms.nn.Cell(),
        kind([ms.nn.SequentialCell(ms.nn.Dense(1, 1)) for _ in range(count)]),
    )
    if is_attached:
        holder.layers = layers
    for _ in range(3):
        layers.append(ms.nn.SequentialCell(ms.nn.Dense(1, 1)))
    return [parameter.name for parameter in layers.get_parameters()]
