"""RetinaFace's context module and heads, with negative mining and five landmarks a face."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.ops import functional as F
from mindspore.ops import operations as P


class RetinaFace(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.SequentialCell(nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.LeakyReLU(0.1))
        self.near, self.far = nn.Conv2d(4, 3, 3), nn.Conv2d(3, 3, 3)
        self.heads = nn.CellList([nn.Conv2d(6, 2 * n, 1, has_bias=True) for n in (2, 4, 10)])

    def construct(self, x):
        near = self.near(self.stem(x))
        x = P.ReLU()(P.Concat(1)((near, self.far(near))))
        outs = ()
        for head in self.heads:
            outs += (P.Reshape()(P.Transpose()(head(x), (0, 2, 3, 1)), (F.shape(x)[0], 18, -1)),)
        return outs


class MultiBoxLoss(nn.Cell):
    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net, self.smooth, self.topk, self.total = (
            net,
            P.SmoothL1Loss(),
            P.TopK(True),
            P.ReduceSum(),
        )

    def construct(self, x, labels, boxes, marks):
        conf, loc, landmarks = self.net(x)
        faces = F.cast(P.NotEqual()(labels, 0), ms.float32)
        marked = F.cast(P.Greater()(labels, 0), ms.float32)
        box_loss = self.total(self.smooth(loc, boxes) * F.expand_dims(faces, -1))
        mark_loss = self.total(
            self.smooth(landmarks, marks) * P.Tile()(F.expand_dims(marked, -1), (1, 1, 10))
        )
        picked = P.GatherD()(conf, 2, F.expand_dims(F.cast(faces, ms.int32), -1)).squeeze(-1)
        entropy = ops.logsumexp(conf, -1) - picked
        hardest, _ = self.topk(entropy * (1 - faces), 18)
        wanted = P.Less()(mnp.arange(18), P.Minimum()(2 * faces.sum(1, keepdims=True), 17.0))
        class_loss = self.total(entropy * faces) + self.total(hardest * wanted)
        return (2 * box_loss + class_loss) / self.total(faces) + mark_loss / self.total(marked)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(707)
    net = fill(RetinaFace(), rng)
    labels = np.zeros((2, 18), np.int32)
    labels[0, [3, 8]], labels[1, [1, 9, 14]] = 1, (1, -1, 1)
    batch = [
        Tensor(a)
        for a in (randn(rng, 2, 3, 6, 6), labels, randn(rng, 2, 18, 4), randn(rng, 2, 18, 10))
    ]
    step = nn.TrainOneStepCell(
        MultiBoxLoss(net), nn.SGD(net.trainable_params(), 0.01, 0.9)
    ).set_train()
    losses = [step(*batch).asnumpy() for _ in range(3)]
    conf, _, marks = net.set_train(False)(batch[0])
    centres = Tensor(rng.rand(18, 1, 2), ms.float32)
    points = centres + 0.1 * marks[0].view(18, 5, 2)
    return {
        "losses": np.array(losses),
        "scores": P.Softmax(-1)(conf).asnumpy(),
        "points": points.asnumpy(),
    }
