"""HRNet's exchange between three resolutions, through nested cell lists."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Fusion(nn.Cell):
    def __init__(self, widths):
        super().__init__()
        self.count = len(widths)
        rows = []
        for i, cout in enumerate(widths):
            row = []
            for j, cin in enumerate(widths):
                if i == j:
                    row.append(nn.Identity())
                else:
                    conv = (
                        nn.Conv2d(cin, cout, 1)
                        if j > i
                        else nn.Conv2d(cin, cout, 3, 2 ** (i - j), "pad", 1)
                    )
                    row.append(nn.SequentialCell(conv, nn.BatchNorm2d(cout)))
            rows.append(nn.CellList(row))
        self.rows = nn.CellList(rows)

    def construct(self, xs):
        fused = []
        for i in range(self.count):
            total = 0
            for j in range(self.count):
                y = self.rows[i][j](xs[j])
                if j > i:
                    y = ops.ResizeNearestNeighbor(xs[i].shape[2:])(y)
                total = total + y
            fused.append(ops.relu(total))
        return fused


class HRNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stems = nn.CellList([nn.Conv2d(3, w, 3, 2**i) for i, w in enumerate((2, 3, 4))])
        self.fusion = Fusion((2, 3, 4))
        self.head = nn.Conv2d(9, 2, 1, has_bias=True)

    def construct(self, x):
        maps = self.fusion([stem(x) for stem in self.stems])
        wide = [
            ops.interpolate(m, size=x.shape[-2:], mode="bilinear", align_corners=True)
            for m in maps[1:]
        ]
        return self.head(ops.concat([maps[0], *wide], 1))


def run():
    rng = np.random.RandomState(4)
    net = fill(HRNet(), rng).set_train()
    optimizer = nn.SGD(net.trainable_params(), 0.03, momentum=0.9, weight_decay=5e-4)
    x, target = Tensor(randn(rng, 3, 3, 8, 8)), Tensor(randn(rng, 3, 2, 8, 8))
    grad_fn = ms.value_and_grad(lambda a, b: ops.mse_loss(net(a), b), None, optimizer.parameters)
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(x, target)
        optimizer(grads)
        losses.append(loss.asnumpy())
    net.set_train(False)
    return {
        "losses": np.array(losses),
        "maps": net(x)[0].asnumpy(),
        "names": np.array([name for name, _ in net.parameters_and_names()]),
    }
