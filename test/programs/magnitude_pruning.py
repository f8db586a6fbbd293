"""Gradual magnitude pruning with masked layers, then removal of the weakest filter."""

from collections import OrderedDict

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops


class MaskedDense(nn.Dense):
    def __init__(self, source):
        super().__init__(source.in_channels, source.out_channels, source.weight, source.bias)
        self.mask = Parameter(ops.ones_like(self.weight), name="mask", requires_grad=False)

    def construct(self, x):
        return ops.dense(x, self.weight * self.mask, self.bias)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3, pad_mode="valid")
        self.classifier = nn.SequentialCell(
            OrderedDict(fc1=nn.Dense(16, 6), act=nn.Tanh(), fc2=nn.Dense(6, 3))
        )
        self.out = nn.Dense(3, 3)

    def construct(self, x):
        x = ops.max_pool2d(ops.relu(self.conv(x)), kernel_size=2, stride=2)
        return self.out(self.classifier(ops.flatten(x)))


def add_masks(cell):
    for name, child in cell.name_cells().items():
        if isinstance(child, nn.Dense):
            cell.insert_child_to_cell(name, MaskedDense(child))
        else:
            add_masks(child)
    if isinstance(cell, nn.SequentialCell):
        cell.cell_list = list(cell.cells())


def prune(layers, sparsity):
    sizes = ops.cat([(layer.weight * layer.mask).abs().ravel() for layer in layers])
    threshold = ops.topk(sizes, int(sizes.numel() * (1 - sparsity)))[0][-1]
    for layer in layers:
        keep = ops.ge(ops.abs(layer.weight * layer.mask), threshold)
        layer.mask.set_data(keep.astype(layer.mask.dtype))
    return threshold.item()


def run():
    rng = np.random.RandomState(118)
    net = fill(Net(), rng)
    add_masks(net)
    net.update_parameters_name()
    layers = [cell for _, cell in net.cells_and_names() if isinstance(cell, MaskedDense)]
    x, y = Tensor(randn(rng, 8, 1, 6, 6)), Tensor(rng.randint(0, 3, 8), ms.int32)

    def forward():
        lasso = net.conv.weight.pow(2).sum(axis=(1, 2, 3)).sqrt().sum()
        return nn.CrossEntropyLoss()(net(x), y) + 0.01 * lasso

    optimizer = nn.Momentum(net.trainable_params(), 0.05, 0.9)
    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters)
    losses, thresholds = [], []
    for sparsity in (0.2, 0.4, 0.6):
        thresholds.append(prune(layers, sparsity))
        for _ in range(2):
            loss, grads = grad_fn()
            optimizer(grads)
            losses.append(loss.asnumpy())
    weakest = int(net.conv.weight.abs().reshape(4, -1).sum(1).argmin())
    net.conv.weight[weakest] = 0.0
    first = net.classifier[0]
    return {
        "losses": np.array(losses),
        "thresholds": np.array(thresholds),
        "zeros": np.array([int((layer.mask == 0).sum()) for layer in layers]),
        "weight": (first.weight * first.mask).asnumpy(),
        "filters": net.conv.weight.asnumpy(),
        "logits": net(x).asnumpy(),
        "frozen": np.array([param.name for param in net.untrainable_params()]),
    }
