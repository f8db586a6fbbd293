"""SegFormer: attention on a reduced grid, a convolutional feed-forward, and a linear decoder."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


def tokens(x):
    return x.flatten(start_dim=2).transpose(0, 2, 1)


def grid(x, side):
    return x.transpose(0, 2, 1).reshape(x.shape[0], -1, side, side)


class Stage(nn.Cell):
    def __init__(self, cin):
        super().__init__()
        self.patch, self.reduce = (
            nn.Conv2d(cin, 6, 3, 2, "pad", 1, has_bias=True),
            nn.Conv2d(6, 6, 2, 2),
        )
        self.norm, self.attention = (
            nn.LayerNorm((6,), epsilon=1e-6),
            nn.MultiheadAttention(6, 2, batch_first=True),
        )
        self.mix = nn.SequentialCell(nn.Conv2d(6, 6, 3, group=6), nn.GELU(), nn.Conv2d(6, 6, 1))

    def construct(self, x):
        x = self.patch(x)
        side, queries, keys = x.shape[-1], self.norm(tokens(x)), tokens(self.reduce(x))
        x = x + grid(self.attention(queries, keys, keys, need_weights=False)[0], side)
        return x + self.mix(x)


class SegFormer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stages, self.linears = (
            nn.CellList([Stage(3), Stage(6)]),
            nn.CellList([nn.Dense(6, 3), nn.Dense(6, 3)]),
        )
        self.fuse = nn.SequentialCell(
            nn.Conv2d(6, 4, 1), nn.GroupNorm(2, 4), nn.ReLU(), nn.Conv2d(4, 3, 1)
        )

    def construct(self, x):
        maps = []
        for i in range(2):
            x = self.stages[i](x)
            maps.append(
                ops.interpolate(
                    grid(self.linears[i](tokens(x)), x.shape[2]), (8, 8), mode="bilinear"
                )
            )
        return self.fuse(ops.concat(maps[::-1], 1))


def run():
    rng = np.random.RandomState(805)
    net = fill(SegFormer(), rng)
    x, y = Tensor(randn(rng, 2, 3, 16, 16)), Tensor(rng.choice([0, 1, 2, 255], (2, 8, 8)), ms.int32)
    optimizer = nn.AdamWeightDecay(net.trainable_params(), 2e-3, eps=1e-4, weight_decay=0.01)
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.CrossEntropyLoss(ignore_index=255)), optimizer
    ).set_train()
    losses = [step(x, y).asnumpy() for _ in range(3)]
    return {"losses": np.array(losses), "logits": net.set_train(False)(x).asnumpy()}
