"""A DarkNet with a focus stem and a cross-stage partial block, trained with TrainOneStepCell."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, context, nn
from mindspore.ops import operations as P


def conv_block(cin, cout, kernel, stride=1):
    conv = nn.Conv2d(cin, cout, kernel, stride, pad_mode="same")
    return nn.SequentialCell([conv, nn.BatchNorm2d(cout, momentum=0.97, eps=1e-3), nn.Mish()])


class CspDarkNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem, self.down = conv_block(12, 4, 3), conv_block(4, 8, 3, 2)
        self.residual = nn.SequentialCell(conv_block(4, 2, 1), conv_block(2, 4, 3))
        self.transition, self.head = conv_block(8, 6, 1), nn.Dense(6, 3)
        self.split, self.concat, self.add = P.Split(1, 2), P.Concat(axis=1), P.Add()
        self.mean = P.ReduceMean(keep_dims=False)

    def construct(self, x):
        x = self.concat(
            (x[..., ::2, ::2], x[..., 1::2, ::2], x[..., ::2, 1::2], x[..., 1::2, 1::2])
        )
        route, main = self.split(self.down(self.stem(x)))
        main = self.add(main, self.residual(main))
        return self.head(self.mean(self.transition(self.concat((main, route))), (2, 3)))


def run():
    context.set_context(mode=context.GRAPH_MODE)
    rng = np.random.RandomState(701)
    net = fill(CspDarkNet(), rng)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Momentum(
        net.trainable_params(),
        Tensor([0.02, 0.05, 0.03], ms.float32),
        0.9,
        weight_decay=5e-4,
        loss_scale=64.0,
    )
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer, sens=64.0).set_train()
    x, y = Tensor(randn(rng, 4, 3, 12, 12)), Tensor([0, 1, 2, 1], ms.int32)
    losses = [step(x, y).asnumpy() for _ in range(3)]
    net.set_train(False)
    return {
        "losses": np.array(losses),
        "logits": net(x).asnumpy(),
        "mean": net.stem[1].moving_mean.asnumpy(),
    }
