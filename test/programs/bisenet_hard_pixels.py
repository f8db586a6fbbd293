"""BiSeNet's spatial and context paths, trained on the hardest labelled pixels."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


def block(cin, cout, stride):
    return nn.SequentialCell(
        nn.Conv2d(cin, cout, 3, stride, "pad", 1), nn.BatchNorm2d(cout), nn.ReLU()
    )


class BiSeNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.spatial, self.wide = block(3, 4, 2), nn.SequentialCell(block(3, 4, 2), block(4, 4, 2))
        self.refine, self.attend = nn.Conv2d(4, 4, 1), nn.Conv2d(6, 6, 1)
        self.fuse, self.head = block(8, 6, 1), nn.Conv2d(6, 3, 1, has_bias=True)

    def construct(self, x):
        detail, wide = self.spatial(x), self.wide(x)
        pooled = ops.avg_pool2d(wide, wide.shape[2], 1)
        wide = ops.interpolate(
            wide * self.refine(pooled).sigmoid() + pooled, size=detail.shape[2:], mode="nearest"
        )
        fused = self.fuse(ops.cat([detail, wide], 1))
        fused = fused + fused * ops.sigmoid(self.attend(ops.mean(fused, (2, 3), True)))
        return ops.interpolate(
            self.head(fused), size=x.shape[2:], mode="bilinear", align_corners=True
        )


class HardPixelLoss(nn.Cell):
    def __init__(self, keep):
        super().__init__()
        self.keep, self.entropy = keep, nn.CrossEntropyLoss(ignore_index=255, reduction="none")

    def construct(self, logits, labels):
        each = self.entropy(logits.transpose(0, 2, 3, 1).reshape(-1, 3), labels.reshape(-1))
        return ops.topk(each, self.keep)[0].mean()


def run():
    rng = np.random.RandomState(706)
    net = fill(BiSeNet(), rng)
    x, y = Tensor(randn(rng, 2, 3, 8, 8)), Tensor(rng.choice([0, 1, 2, 255], (2, 8, 8)), ms.int32)
    optimizer = nn.Momentum(net.trainable_params(), nn.PolynomialDecayLR(0.05, 0.001, 4, 0.9), 0.9)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, HardPixelLoss(24)), optimizer).set_train()
    losses = [step(x, y).asnumpy() for _ in range(3)]
    return {"losses": np.array(losses), "logits": net.set_train(False)(x).asnumpy()}
