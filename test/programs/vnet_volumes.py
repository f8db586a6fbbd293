"""A V-Net segments small volumes with PReLU, strided 3-D convolutions and a soft dice loss."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class VNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.enter = nn.SequentialCell(nn.Conv3d(1, 2, 3), nn.BatchNorm3d(2))
        self.act = nn.PReLU(2)
        self.down = nn.SequentialCell(nn.Conv3d(2, 4, 2, stride=2, pad_mode="valid"), nn.ELU())
        self.middle = nn.Conv3d(4, 4, 3, pad_mode="pad", padding=1, has_bias=True)
        self.up = nn.Conv3dTranspose(4, 2, 2, stride=2, pad_mode="valid")
        self.leave = nn.Conv3d(4, 2, 1)

    def construct(self, x):
        fine = self.act(self.enter(x) + ops.tile(x, (1, 2, 1, 1, 1)))
        coarse = self.down(fine)
        coarse = coarse + ops.tanh(self.middle(coarse))
        return ops.softmax(self.leave(ops.concat((self.up(coarse), fine), 1)), axis=1)[:, 1]


def run():
    rng = np.random.RandomState(25)
    net = fill(VNet(), rng)
    volume = randn(rng, 2, 1, 4, 6, 4)
    x, mask = Tensor(volume), Tensor(volume[:, 0] > 0.3).astype(ms.float32)
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.DiceLoss(smooth=1e-5)),
        nn.Momentum(net.trainable_params(), 0.1, 0.9),
    ).set_train()
    losses = [step(x, mask).asnumpy() for _ in range(3)]
    chances = net.set_train(False)(x)
    dice = ms.train.Dice()
    dice.update(chances, mask)
    return {
        "losses": np.array(losses),
        "chances": chances.asnumpy(),
        "dice": np.array(dice.eval(), np.float64),
        "slopes": net.act.w.asnumpy(),
    }
